"""Sweeps seeded single operators, in every type, against TFLite Micro and ONNX Runtime.

The compiler and the reference share the importers, so only an outside interpreter can show that one misreads a file.
Each operator must give that interpreter's answer, or be refused, or else give what real arithmetic does while `check`
explains that it differs on purpose. Starting the cross compiler costs more than an operator does, so many stand side by
side in one model.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import numpy as np

from graph import Array
from sweep import onnx_operators, tflite
from sweep.trial import Trial

SIDE_BY_SIDE = 40
BAD_FILE = 2
DELIBERATE = "on purpose"


@dataclass
class Case:
    name: str
    operator: str
    format: ModuleType
    trial: Trial


@dataclass
class Sweep:
    program: str
    folder: Path
    findings: Path
    counts: Counter[str] = field(default_factory=Counter)
    compared: set[str] = field(default_factory=set)
    refusals: list[str] = field(default_factory=list)

    def save(self, cases: Sequence[Case], folder: Path) -> Path:
        """Writes one model of these cases, with a data set of their inputs and answers."""
        shutil.rmtree(folder, ignore_errors=True)
        data = folder / "test_data_set_0"
        data.mkdir(parents=True)
        for role, arrays in ("input", "inputs"), ("output", "answers"):
            for index, array in enumerate(array for case in cases for array in getattr(case.trial, arrays)):
                np.save(data / f"{role}_{index}.npy", np.array(array, order="C"))
        model: Path = folder / cases[0].format.FILE
        model.write_bytes(cases[0].format.join([case.trial.graph for case in cases]))
        return model

    def microrig(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, *arguments], capture_output=True, text=True, check=False)

    def is_refused(self, case: Case) -> bool:
        """This stops before the cross compiler."""
        result = self.microrig("build", self.save([case], self.folder / "case"), "--emit-ir")
        if result.returncode == BAD_FILE:
            self.counts["refused"] += 1
            self.refusals.append(
                f"{case.name}: {' '.join(result.stderr.split()).partition(case.format.FILE + ': ')[2]}"
            )
        return result.returncode == BAD_FILE

    def compare(self, cases: Sequence[Case]) -> None:
        model, outputs = self.save(cases, self.folder / "case"), self.folder / "case" / "outputs"
        count = sum(len(case.trial.inputs) for case in cases)
        inputs = [f"--input={model.parent}/test_data_set_0/input_{index}.npy" for index in range(count)]
        result = self.microrig("check", model, *inputs, "--output-dir", outputs, "--no-sanitize", "--cflags=-O1 -g0")
        if result.returncode != 0 and len(cases) > 1:
            self.compare(cases[: len(cases) // 2])
            self.compare(cases[len(cases) // 2 :])
            return
        self.compared.update(case.operator for case in cases)
        if result.returncode != 0:
            self.report(cases[0], f"`check` fails:\n{result.stdout}{result.stderr}")
            return
        ours: list[Array] = [
            np.load(outputs / f"output_{index}.npy") for index in range(len(list(outputs.glob("*.npy"))))
        ]
        for case in cases:
            own, ours = ours[: len(case.trial.answers)], ours[len(case.trial.answers) :]
            if (difference := case.trial.first_difference(own)) is None:
                self.counts["equal"] += 1
            elif case.trial.is_nearly_exact(own) and self.is_deliberate(case):
                self.counts["different on purpose"] += 1
            else:
                self.report(case, difference)

    def is_deliberate(self, case: Case) -> bool:
        model = self.save([case], self.folder / "case")
        report = self.microrig("check", model, "--data-set", model.parent / "test_data_set_0", "--json", "-").stdout
        runs = json.loads(report)["runs"] if report else []
        return any(DELIBERATE in ((run.get("mismatch") or {}).get("explanation") or "") for run in runs)

    def report(self, case: Case, problem: str) -> None:
        self.counts["wrong"] += 1
        self.save([case], self.findings / case.name)
        print(f"WRONG {case.name}, against {case.trial.oracle}: {problem}", flush=True)


def cases_of(seed: int, operators: Sequence[str], turns: int) -> Iterator[Case]:
    """Each operator in each type in turn. A case depends only on its name and the seed."""
    kinds = [
        (module, operator, dtype)
        for module in (tflite, onnx_operators)
        for operator, (_, dtypes) in module.RECIPES.items()
        for dtype in dtypes
        if not operators or operator in operators
    ]
    for turn in range(turns):
        for module, operator, dtype in kinds:
            name = f"{operator}-{dtype}-{turn}"
            if trial := module.trial(np.random.default_rng([seed, *name.encode()]), operator, dtype):
                yield Case(name, operator, module, trial)


def main() -> int:
    known = [*tflite.RECIPES, *onnx_operators.RECIPES]
    parser = argparse.ArgumentParser(prog="sweep", description=__doc__)
    parser.add_argument("program", help="the microrig to try")
    parser.add_argument("--count", type=int, default=2000, help="how many operators to compare")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[], choices=known, metavar="OPERATOR")
    parser.add_argument("--findings", type=Path, default=Path("target/sweep"), help="where wrong cases are saved")
    parser.add_argument("--refusals", action="store_true", help="print why each refused operator is refused")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        sweep, accepted = Sweep(arguments.program, Path(folder), arguments.findings), list[Case]()
        for case in cases_of(arguments.seed, arguments.only, turns=arguments.count):
            if not sweep.is_refused(case):
                accepted.append(case)
            if len(accepted) == arguments.count:
                break
        for module in (tflite, onnx_operators):
            own = [case for case in accepted if case.format is module]
            for start in range(0, len(own), SIDE_BY_SIDE):
                sweep.compare(own[start : start + SIDE_BY_SIDE])

    if arguments.refusals:
        print(*sweep.refusals, sep="\n")
    oracles = Counter(case.trial.oracle for case in accepted)
    print(f"{len(accepted)} operators compared:", "; ".join(f"{count} with {name}" for name, count in oracles.items()))
    print(", ".join(f"{sweep.counts[kind]} {kind}" for kind in ("equal", "different on purpose", "wrong", "refused")))
    if missed := sorted(set(arguments.only or known) - sweep.compared):
        print("never compared, so the sweep is too short or they are always refused:", *missed)
    if sweep.counts["wrong"]:
        print(f"The wrong cases are in {arguments.findings}.")
    return 1 if missed or sweep.counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
