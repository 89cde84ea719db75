"""Noisy rectified linear units: s = max(0, x + N(0, variance sigmoid(x))) (Nair and Hinton, 2010).

They approximate a stack of tied binary units, and have no energy function of their own.
"""

from ...backends import Draws, Ops, Value
from .base import Unit


class NoisyRelu(Unit):
    name = "nrelu"
    sides = ("hidden",)
    has_energy = False
    onnx_operator = "Relu"

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        return ops.maximum(x, 0.0)

    def variance(self, ops: Ops, x: Value, mean: Value, *own: Value) -> Value:
        """The derivative of the activation, as for the stack of binary units."""
        return ops.gt(mean, 0.0)

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        return ops.maximum(ops.gaussian(draws, x, ops.sqrt(ops.sigmoid(x))), 0.0)
