"""Binary units: P(s = 1) = sigmoid(x)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Draws, Ops, Value
from .base import Unit

_RAREST = 1e-3  # a column that is always off still gets a finite bias


class Bernoulli(Unit):
    name = "bernoulli"
    is_discrete = is_binary = True
    onnx_operator = "Sigmoid"

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        return ops.sigmoid(x)

    def variance(self, ops: Ops, x: Value, mean: Value, *own: Value) -> Value:
        return mean * (1.0 - mean)

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        return ops.gt(mean, ops.uniform(draws))

    def log_partition(self, ops: Ops, x: Value, *own: Value) -> Value:
        return ops.softplus(x)

    def states(self, lowest: float, highest: float, *own: Any) -> NDArray[Any]:
        return np.array([[0.0], [1.0]])

    def bias_for(self, means: NDArray[Any], *own: Any) -> NDArray[Any]:
        p = np.clip(means, _RAREST, 1 - _RAREST)
        return np.asarray(np.log(p / (1 - p)))
