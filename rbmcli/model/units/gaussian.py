"""Linear units with unit variance: s ~ N(x, 1) (Hinton, 2010, section 13)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Draws, Ops, Value
from .base import Unit

_TAIL = 6  # standard deviations


class Gaussian(Unit):
    name = "gaussian"
    is_linear = True
    onnx_operator = "Identity"

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        return x

    def variance(self, ops: Ops, x: Value, mean: Value, *own: Value) -> Value:
        return 1.0

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        return ops.gaussian(draws, mean)

    def log_partition(self, ops: Ops, x: Value, *own: Value) -> Value:
        return 0.5 * x * x + 0.5 * math.log(2 * math.pi)

    def base_energy(self, ops: Ops, state: Value, *own: Value) -> Value:
        return 0.5 * state * state

    def states(self, lowest: float, highest: float, *own: Any) -> NDArray[Any]:
        # Summing a unit Gaussian at unit spacing gives its integral to 6 parts in 10⁹.
        return np.arange(lowest - _TAIL, highest + _TAIL + 1)[:, None]
