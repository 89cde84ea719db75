"""A unit-variance normal with location z, truncated to t > 0, as formulas that hold in float32.

Its normalizer is R(z) = ∫₀^∞ exp(zt - t²/2) dt = √(π/2)·erfcx(-z/√2). For a ≥ 0, Laplace's continued
fraction gives

    R(-a) = 1/(a + m),      m = 1/(a + c),      c = 2/(a + 3/(a + ...)),

where m is the mean of t and c·m its second moment. Approximating c therefore gives all three without
cancellation. For z > 0 they follow from R(z) = √(2π)·exp(z²/2) - R(-z).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..backends import Ops, Value

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# Both are least-squares fits at Chebyshev nodes, with the constant term first.
# c/u as a polynomial in 2u - 1, for u = 3/(3 + a). The relative error is under 5e-7 for all a ≥ 0.
_FRACTION_COEFFICIENTS = (
    1.06467467,
    0.370579621,
    -0.143129333,
    -0.100379333,
    0.0576688894,
    0.0287187756,
    -0.0277797841,
    -0.00627292315,
    0.0107191471,
    0.000677418768,
    -0.00216356696,
)
# r + Φ⁻¹(p) as a polynomial in 4/(r + 2) - 1, for r = √(-2 log p). The error is under 1e-7 for r < 11.
_QUANTILE_COEFFICIENTS = (
    0.898480356,
    0.978121629,
    0.307482731,
    0.245796529,
    0.142688416,
    0.132542806,
    0.092283635,
    0.106987909,
    0.104163108,
    0.0649859508,
)
_MIN_PROBABILITY = 1e-26  # r = 10.9
_TAIL_LOCATION = -8.0


class TruncatedNormal(NamedTuple):
    """The normalizer is R(z) = factor·exp(exponent), so that it cannot overflow."""

    location: Value
    exponent: Value
    factor: Value
    mean: Value
    second_moment: Value
    variance: Value
    kept_mass: Value
    """Φ(z), the untruncated normal's probability of t > 0."""
    removed_mass: Value
    """Φ(-z)."""


def truncate_normal(ops: Ops, location: Value) -> TruncatedNormal:
    """Return the distribution's normalizer and moments. A kernel computes only those that it uses."""
    distance = ops.maximum(location, -location)
    u = 3.0 / (3.0 + distance)
    fraction = u * _evaluate_polynomial(_FRACTION_COEFFICIENTS, 2.0 * u - 1.0)
    tail_mean = 1.0 / (distance + fraction)
    mills_ratio = 1.0 / (distance + tail_mean)

    density = ops.exp(-0.5 * distance * distance) * (1 / _ROOT_TWO_PI)
    tail_mass = density * mills_ratio
    bulk_mass = 1.0 - tail_mass
    hazard = density / bulk_mass
    bulk_mean = distance + hazard

    is_bulk = ops.gt(location, 0.0)
    positive_part = ops.maximum(location, 0.0)
    return TruncatedNormal(
        location=location,
        exponent=0.5 * positive_part * positive_part,
        factor=select_value(is_bulk, _ROOT_TWO_PI * bulk_mass, mills_ratio),
        mean=select_value(is_bulk, bulk_mean, tail_mean),
        second_moment=select_value(is_bulk, 1.0 + positive_part * bulk_mean, fraction * tail_mean),
        variance=select_value(
            is_bulk, 1.0 - hazard * bulk_mean, tail_mean * (fraction - tail_mean)
        ),
        kept_mass=select_value(is_bulk, bulk_mass, tail_mass),
        removed_mass=select_value(is_bulk, tail_mass, bulk_mass),
    )


def compute_quantile(ops: Ops, normal: TruncatedNormal, below: Value, above: Value) -> Value:
    """Return the t that has the probabilities `below` and `above` on its two sides.

    They are positive and sum to 1. Both are given, because either may be too small to get by subtraction.
    """
    upper_mass = above * normal.kept_mass
    lower_mass = below + above * normal.removed_mass
    is_upper = ops.gt(lower_mass, upper_mass)
    smaller_mass = ops.maximum(select_value(is_upper, upper_mass, lower_mass), _MIN_PROBABILITY)
    radius = ops.sqrt(-2.0 * ops.log(smaller_mass))
    deviate = radius - _evaluate_polynomial(_QUANTILE_COEFFICIENTS, 4.0 / (radius + 2.0) - 1.0)
    by_inversion = normal.location + (2.0 * is_upper - 1.0) * deviate

    # Far in the tail that sum cancels, but the hazard rate is almost linear in t.
    cumulative_hazard = -ops.log(above)
    inverse_rate = normal.factor
    growth = 2.0 * (1.0 - normal.variance) * cumulative_hazard * inverse_rate * inverse_rate
    root = ops.sqrt(ops.maximum(1.0 + growth, 0.0))
    by_hazard = 2.0 * cumulative_hazard * inverse_rate / (1.0 + root)

    is_tail = ops.gt(_TAIL_LOCATION, normal.location)
    return ops.maximum(select_value(is_tail, by_hazard, by_inversion), 0.0)


def select_value(condition: Value, if_one: Value, if_zero: Value) -> Value:
    """Return one of two finite values exactly, by a `condition` that is 1.0 or 0.0."""
    return condition * if_one + (1.0 - condition) * if_zero


def _evaluate_polynomial(coefficients: Sequence[float], x: Value) -> Value:
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
