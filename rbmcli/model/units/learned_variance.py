"""Gaussian units that learn their variance: s ~ N(σ²x, σ²), with log σ² trained for each column.

This is the energy of Cho, Ilin and Raiko (2011), with 1/σ² taken into the weights and the biases.
"""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...backends import Draws, Ops, Value
from .base import Unit
from .gaussian import Gaussian


class LearnedVariance(Unit):
    name = "learned-variance"
    sides = ("visible",)
    parameters: ClassVar = {"log_variance": 0.0}
    # A column that is constant, or has few values, would otherwise shrink its variance without end.
    floors: ClassVar = {"log_variance": math.log(0.01)}

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        return ops.exp(own[0]) * x

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        return ops.gaussian(draws, mean, ops.exp(0.5 * own[0]))

    def log_partition(self, ops: Ops, x: Value, *own: Value) -> Value:
        return 0.5 * (ops.exp(own[0]) * x * x + own[0] + math.log(2 * math.pi))

    def base_energy(self, ops: Ops, state: Value, *own: Value) -> Value:
        return 0.5 * state * state * ops.exp(-own[0])

    def statistics(self, ops: Ops, state: Value, *own: Value) -> tuple[Value, ...]:
        return (self.base_energy(ops, state, *own),)

    def bias_for(self, means: NDArray[Any], *own: Any) -> NDArray[Any]:
        return np.asarray(means * np.exp(-own[0]))

    def states(self, lowest: float, highest: float, *own: Any) -> NDArray[Any]:
        deviation = math.exp(0.5 * np.max(own)) if own else 1.0
        return np.asarray(deviation * Gaussian().states(deviation * lowest, deviation * highest))
