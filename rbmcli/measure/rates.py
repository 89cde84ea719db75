"""Tests whether an event is as frequent in the samples as in the real rows.

The margin is z · √(p(1 - p)(1/n + 1/m)) for n real rows and m samples, where p is the real rate
with two pseudocounts of each outcome. z = √(2 ln(tests / 0.001)) allows for the number of tests.
"""

import math
from typing import NamedTuple

from .comparison import Check

_FALSE_ALARM_RATE = 0.001
_PSEUDOCOUNT = 2
_MIN_MARGIN = 1e-12


class Rate(NamedTuple):
    """The frequency of an event."""

    fraction: float
    observation_count: float
    """The number of independent observations: people, if they have several rows each."""


def compare_rates(
    samples: Rate, real: Rate, test_count: int, tolerance: float = 0, is_two_sided: bool = False
) -> Check:
    """Return the check of one among `test_count` rates. Its margin is at least `tolerance`."""
    real_count = max(real.observation_count, 1)
    sample_count = max(samples.observation_count, 1)
    probability = (real.fraction * real_count + _PSEUDOCOUNT) / (real_count + 2 * _PSEUDOCOUNT)
    variance = probability * (1 - probability) * (1 / real_count + 1 / sample_count)
    margin = math.sqrt(2 * math.log(test_count / _FALSE_ALARM_RATE) * variance)
    return Check(samples.fraction, real.fraction, max(margin, tolerance), is_two_sided)


def compute_severity(check: Check) -> float:
    """Return the samples' excess as a multiple of the margin. Above 1, the check fails."""
    excess = check.samples - check.real
    return (abs(excess) if check.either_way else excess) / max(check.margin, _MIN_MARGIN)
