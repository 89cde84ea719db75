"""Sizes the work that surrounds a run's epochs, as fractions of the work of those epochs.

Work is counted in sweeps of one Gibbs chain, never in seconds, so that a seeded run repeats. The
fractions sum to about a third. See benchmarks/overhead.py.
"""

import math
from typing import NamedTuple

import numpy as np

from ..sampling.annealing import estimate_sweep_flop_count
from .plan import Plan

_BALANCING_FRACTION = 0.22
_ACTIVITY_FRACTION = 0.15
_SAMPLE_CHECK_FRACTION = 0.1
_MONITORING_FRACTION = 0.03
_MIN_PHASE_FLOP_COUNT = 2e10
"""Balancing and the sample check may always take this much: about 0.2 s each."""
_MAX_BALANCING_FLOP_COUNT = 8e12
_MIN_MONITORING_FLOP_COUNT = 1e9
_SWEEPS_PER_ANNEALING_STEP = 1.5
_MIN_ANNEALING_STEPS = 20
_MAX_ANNEALING_STEPS = 1000
_MIN_ANNEALING_CHAINS = 160
_MIN_UPDATES_FOR_SAMPLE_CHECK = 500
_MAX_SAMPLE_CHECK_SWEEPS = 1.5e6


class Budget(NamedTuple):
    """The allowances for one layer's training."""

    plan: Plan
    update_count: float
    weight_shape: tuple[int, ...]

    @property
    def training_sweep_count(self) -> float:
        """The work of the epochs. A sweep takes 4 floating-point operations for each weight."""
        return self.update_count * self.plan.work_per_step(1) / 4

    @property
    def annealing_step_count(self) -> int:
        """The temperatures in balancing. A longer run makes a sharper model, which needs more."""
        step_count = 2.5 * math.sqrt(self.update_count)
        return int(np.clip(step_count, _MIN_ANNEALING_STEPS, _MAX_ANNEALING_STEPS))

    @property
    def annealing_chain_count(self) -> int:
        """The chains in all the rounds of balancing together."""
        sweeps_per_chain = _SWEEPS_PER_ANNEALING_STEP * self.annealing_step_count
        return max(int(self.balancing_sweep_count / sweeps_per_chain), _MIN_ANNEALING_CHAINS)

    @property
    def balancing_sweep_count(self) -> float:
        sweep_count = self._allocate_sweeps(_BALANCING_FRACTION, _MIN_PHASE_FLOP_COUNT)
        return min(sweep_count, self._to_sweep_count(_MAX_BALANCING_FLOP_COUNT))

    @property
    def activity_sweep_count(self) -> float:
        """For matching the mean activity, which replaces balancing if the chains mix."""
        return _ACTIVITY_FRACTION * self.training_sweep_count

    @property
    def sample_check_sweep_count(self) -> float:
        """Zero if the run has no sample check."""
        if not self.plan.balance or self.update_count < _MIN_UPDATES_FOR_SAMPLE_CHECK:
            return 0
        sweep_count = self._allocate_sweeps(_SAMPLE_CHECK_FRACTION, _MIN_PHASE_FLOP_COUNT)
        return min(sweep_count, _MAX_SAMPLE_CHECK_SWEEPS)

    @property
    def monitoring_step_count(self) -> float:
        """The steps of one annealed chain, for all the validation likelihoods together."""
        sweep_count = self._allocate_sweeps(_MONITORING_FRACTION, _MIN_MONITORING_FLOP_COUNT)
        return sweep_count / _SWEEPS_PER_ANNEALING_STEP

    @property
    def finishing_ratio(self) -> float:
        """The expected time of balancing and the sample check, over that of the epochs.

        It omits `_MIN_PHASE_FLOP_COUNT`. A run that small spends its time on overhead, so its ratio
        of work would overstate the time left by orders of magnitude.
        """
        if not self.plan.balance:
            return 0
        training_count = self.training_sweep_count
        balancing_ratio = min(self.balancing_sweep_count / training_count, _BALANCING_FRACTION)
        check_ratio = min(self.sample_check_sweep_count / training_count, _SAMPLE_CHECK_FRACTION)
        return balancing_ratio + check_ratio

    @property
    def finishing_flop_count(self) -> float:
        """The expected work of balancing and the sample check, for choosing a device."""
        if not self.plan.balance:
            return 0
        sweep_count = self.balancing_sweep_count + self.sample_check_sweep_count
        return sweep_count / self._to_sweep_count(1)

    def _allocate_sweeps(self, fraction: float, min_flop_count: float) -> float:
        return max(fraction * self.training_sweep_count, self._to_sweep_count(min_flop_count))

    def _to_sweep_count(self, flop_count: float) -> float:
        visible_count, hidden_count = self.weight_shape
        return flop_count / estimate_sweep_flop_count(visible_count, hidden_count)
