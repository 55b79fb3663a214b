"""Vectors for the kinds of operator in which the sweep has found errors, so that CI holds them without Python."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from case import Case
from sweep import onnx_operators, tflite
from sweep.trial import Trial


def side_by_side(module: ModuleType, kinds: str, count: int = 2) -> Callable[[np.random.Generator], Case]:
    """One model with so many of each kind of operator, which is written as `OPERATOR:TYPE`."""

    def make(rng: np.random.Generator) -> Case:
        trials: list[Trial] = [module.trial(rng, *kind.split(":")) for kind in kinds.split() for _ in range(count)]
        return Case(
            module.join([trial.graph for trial in trials]),
            [array for trial in trials for array in trial.inputs],
            [array for trial in trials for array in trial.answers],
            " and ".join(sorted({trial.oracle for trial in trials})),
            module.FILE,
        )

    return make


CASES = {
    "rsqrt-int16": side_by_side(tflite, "RSQRT:int16"),
    "prelu-int16": side_by_side(tflite, "PRELU:int16"),
    "softmax-widening-int8": side_by_side(tflite, "SOFTMAX:int8-to-int16", 6),
    "whole-range-int32": side_by_side(tflite, "ADD:int32 SUB:int32 ADD_N:int32"),
    "whole-range-int64": side_by_side(tflite, "EQUAL:int64 LESS:int64 GREATER_EQUAL:int64"),
    "whole-range-casts": side_by_side(tflite, "CAST:float32 CAST:int32 CAST:int64", 4),
    "onnx-stored-integers": side_by_side(onnx_operators, "Greater:raw-int8 Less:raw-uint8 Where:raw-uint8", 1),
}
