"""What the sweep's two formats have in common: one operator with an outside interpreter's answers."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from graph import Array, Shape

T = TypeVar("T")
FLOAT_RTOL = 1e-4
FLOAT_ATOL = 1e-5


@dataclass
class Trial:
    graph: Any
    """In the form that its format's `join` takes."""
    inputs: list[Array]
    answers: list[Array]
    oracle: str
    slack: float = 0.0
    """How far an element may be from its answer, beyond the rounding of floats."""
    exact: list[Array] | None = None
    """What real arithmetic gives, if the operator may differ from its answers on purpose."""

    def first_difference(self, outputs: Sequence[Array]) -> str | None:
        for index, (answer, output) in enumerate(zip(self.answers, outputs, strict=True)):
            if (answer.dtype, answer.shape) != (output.dtype, output.shape):
                return f"output {index} is {output.dtype}{list(output.shape)}, not {answer.dtype}{list(answer.shape)}"
            if answer.dtype.kind == "f":
                wrong = ~np.isclose(output, answer, FLOAT_RTOL, FLOAT_ATOL + self.slack, equal_nan=True)
            elif self.slack:
                wrong = np.abs(output.astype(np.int64) - answer) > self.slack
            else:
                wrong = output != answer
            if wrong.any():
                return (
                    f"{wrong.sum()} of {wrong.size} elements of output {index} differ; "
                    f"the first is {output[wrong][0]}, not {answer[wrong][0]}"
                )
        return None

    def is_nearly_exact(self, outputs: Sequence[Array]) -> bool:
        if self.exact is None:
            return False
        # A sum of int16 is rescaled with a multiplier of only 15 bits.
        slack = {"int16": 2, "bool": 0}.get(self.exact[0].dtype.name, 1)
        return replace(self, answers=self.exact, slack=slack).first_difference(outputs) is None


class Dice:
    """The random choices that recipes make."""

    def __init__(self, rng: np.random.Generator, dtype: str) -> None:
        self.rng = rng
        self.dtype = dtype

    def within(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def flag(self) -> bool:
        return bool(self.within(0, 1))

    def pick(self, *choices: T) -> T:
        return choices[self.within(0, len(choices) - 1)]

    def shape(self, rank: int | None = None) -> Shape:
        rank = rank or self.within(1, 4)
        return tuple(self.within(2, [100, 12, 6, 4, 3][rank - 1]) for _ in range(rank))

    def broadcast_to(self, shape: Shape) -> Shape:
        """As often as not, a smaller shape that broadcasts to this one."""
        if self.flag():
            return shape
        return tuple(self.pick(size, 1) for size in shape[self.within(0, len(shape) - 1) :])

    def axis(self, rank: int) -> int:
        return self.within(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        return [int(axis) - self.pick(0, rank) for axis in self.rng.permutation(rank)[: self.within(1, rank)]]

    def integers(self, shape: Shape, dtype: str) -> Array:
        """Small numbers, which are often equal, or numbers from all of the type's range."""
        if dtype == "bool":
            return self.rng.integers(0, 2, shape).astype(bool)
        limits = np.iinfo(dtype)
        low, high = self.pick((max(limits.min, -4), 4), (limits.min, limits.max))
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)


def in_own_process(work: Callable[[], T]) -> T | None:
    """What `work` gives, or None if it fails. Interpreters abort on some of the models that they lack a kernel for."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            silence = os.open(os.devnull, os.O_WRONLY)
            os.dup2(silence, 1)
            os.dup2(silence, 2)
            with open(writer, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result) if result else None
