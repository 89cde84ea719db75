"""xReLU units: continuous, with a quadratic energy of its own on each side of zero.

    base_energy(h) = (γh²/2 - Δ|h|) / (1 ± η),      η = ξ/(1 + |ξ|),      ± is the sign of h

This is the dReLU unit of Tubiana, Cocco and Monasson (2019), in the parameters of
RestrictedBoltzmannMachines.jl, whose θ is the bias here. Δ = ξ = 0 gives a Gaussian unit. A negative Δ
makes it sparse, a positive one bimodal, and a large ξ rectifies it. Given the total input x, each side
is a truncated normal with the deviation σ± = √((1 ± η)/γ), and |h|/σ± has the location σ±(Δ/(1 ± η) ± x).
"""

from typing import ClassVar, NamedTuple

from ...backends import Draws, Ops, Value
from ..truncated_normal import TruncatedNormal, compute_quantile, select_value, truncate_normal
from .base import Unit

_MIN_PROBABILITY = 2.0**-25  # half the spacing of uniform samples


class _Half(NamedTuple):
    """The conditional distribution of |h| on one side of zero."""

    probability: Value
    asymmetry: Value
    """1 ± η."""
    deviation: Value
    normal: TruncatedNormal
    """The distribution of |h| / deviation."""

    @property
    def mean(self) -> Value:
        return self.deviation * self.normal.mean


class XRelu(Unit):
    name = "xrelu"
    sides = ("hidden",)
    # They start rectified: Gaussian units could be rotated into any mixture of each other.
    parameters: ClassVar = {"gamma": 1.0, "delta": 0.0, "xi": 5.0}
    # γ only sets the scale of h. If it were trained, the weights could shrink to evade any penalty.
    frozen_parameters = ("gamma",)
    linear_parameters = ("delta",)

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        positive, negative, _ = _condition(ops, x, *own)
        return positive.probability * positive.mean - negative.probability * negative.mean

    def variance(self, ops: Ops, x: Value, mean: Value, *own: Value) -> Value:
        positive, negative, _ = _condition(ops, x, *own)
        distance = positive.mean + negative.mean
        total = positive.probability * negative.probability * distance * distance
        for half in (positive, negative):
            total += half.probability * half.deviation * half.deviation * half.normal.variance
        return total

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        return self.compute_quantile(ops, x, ops.uniform(draws), *own)

    def compute_quantile(self, ops: Ops, x: Value, level: Value, *own: Value) -> Value:
        """Return the state at which the conditional distribution function equals `level`."""
        positive, negative, _ = _condition(ops, x, *own)
        level = ops.maximum(level, _MIN_PROBABILITY)
        is_negative = ops.gt(negative.probability, level)
        pairs = zip(negative.normal, positive.normal, strict=True)
        normal = TruncatedNormal(*(select_value(is_negative, *pair) for pair in pairs))
        probability = select_value(is_negative, negative.probability, positive.probability)
        inner_mass = (1.0 - 2.0 * is_negative) * (level - negative.probability)
        below = ops.maximum(inner_mass, _MIN_PROBABILITY) / probability
        above = select_value(is_negative, level, 1.0 - level) / probability
        scale = select_value(is_negative, -negative.deviation, positive.deviation)
        return scale * compute_quantile(ops, normal, below, above)

    def log_partition(self, ops: Ops, x: Value, *own: Value) -> Value:
        positive, negative, scaled_sum = _condition(ops, x, *own)
        return ops.maximum(positive.normal.exponent, negative.normal.exponent) + ops.log(scaled_sum)

    def base_energy(self, ops: Ops, state: Value, *own: Value) -> Value:
        gamma, delta, xi = own
        asymmetry = select_value(ops.gt(state, 0.0), *_compute_asymmetries(ops, xi))
        return (0.5 * gamma * state * state - delta * ops.maximum(state, -state)) / asymmetry

    def expected_statistics(self, ops: Ops, x: Value, *own: Value) -> tuple[Value, ...]:
        gamma, delta, xi = own
        positive, negative, _ = _condition(ops, x, *own)
        by_gamma, by_delta, by_eta = 0.0, 0.0, 0.0
        for sign, half in ((1.0, positive), (-1.0, negative)):
            quadratic = 0.5 * half.probability * half.normal.second_moment
            linear = half.probability * half.mean / half.asymmetry
            by_gamma -= quadratic / gamma
            by_delta += linear
            by_eta += sign * (quadratic - delta * linear) / half.asymmetry
        denominator = 1.0 + ops.maximum(xi, -xi)
        return by_gamma, by_delta, by_eta / (denominator * denominator)


def _compute_asymmetries(ops: Ops, xi: Value) -> tuple[Value, Value]:
    """Return 1 + η and 1 - η, which is precise even if ξ is large."""
    factor = 1.0 / (1.0 + ops.maximum(xi, -xi))
    return ops.maximum(1.0 + 2.0 * xi, 1.0) * factor, ops.maximum(1.0 - 2.0 * xi, 1.0) * factor


def _condition(
    ops: Ops, x: Value, gamma: Value, delta: Value, xi: Value
) -> tuple[_Half, _Half, Value]:
    """Return the positive half, the negative half, and the partition function over e^(larger exponent)."""
    asymmetries = _compute_asymmetries(ops, xi)
    deviations = [ops.sqrt(asymmetry / gamma) for asymmetry in asymmetries]
    normals = [
        truncate_normal(ops, deviation * (delta / asymmetry + signed_input))
        for deviation, asymmetry, signed_input in zip(deviations, asymmetries, (x, -x), strict=True)
    ]
    larger_exponent = ops.maximum(normals[0].exponent, normals[1].exponent)
    masses = [
        deviation * normal.factor * ops.exp(normal.exponent - larger_exponent)
        for deviation, normal in zip(deviations, normals, strict=True)
    ]
    scaled_sum = masses[0] + masses[1]
    probabilities = [mass / scaled_sum for mass in masses]
    positive, negative = map(_Half, probabilities, asymmetries, deviations, normals)
    return positive, negative, scaled_sum
