"""Computes log Z exactly, or estimates it by AIS runs that grow within a compute budget.

A budget counts floating-point operations and never seconds, so a result does not depend on the
machine's speed or load.
"""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..applicability import reject_inapplicable_options
from ..backends import Draws
from ..errors import OptionError
from ..model.rbm import RBM
from ..options.arguments import EVALUATE
from ..options.requirements import Requirement
from ..rows import spread_sample
from ..sampling.annealing import Report, sweep_work
from ..sampling.population import Population
from . import likelihood
from .likelihood import Estimate

_log = logging.getLogger(__name__)

MIN_FLOP_BUDGET = 2e12
"""The lower bound of an evaluation's budget: about 10 s of AIS on two cores."""

# At level 0, a run has the standard size. Two levels higher, it has twice the chains and steps.
_STANDARD_CHAINS = 400
_STANDARD_STEPS = 2500
_MIN_LEVEL = -4
_MAX_LEVEL = 4
_MIN_STEPS = 20
_FIRST_RUN_FLOP_COUNT = 5e10
"""A small model skips the levels that cost less than this, which would save no noticeable time."""

_MAX_PRECISE_MARGIN = 0.1
"""The largest half-width of the 95% interval, in nats, at which an estimate is precise."""
_MIN_EFFECTIVE_CHAINS = 20
_MIN_EFFECTIVE_REVERSE_CHAINS = 5
_MAX_REVERSE_GAP = 2
"""In nats. A larger gap is unreliable if it comes from few effective reverse chains."""

_MIN_IMPROVEMENT_FACTOR = 1.3
"""The factor by which a diagnostic must improve between runs for AIS to count as converging."""
_MIN_INFORMATIVE_CHAINS = 4
"""Below this effective chain count, a change in that count is noise."""
_EARLY_STOP_BUDGET_FRACTION = 0.1
"""AIS does not stop for lack of convergence until it has spent this fraction of the budget."""


class _RunSize(NamedTuple):
    chains: int
    steps: int


class _AISResult(NamedTuple):
    size: _RunSize
    forward: Estimate
    reverse: Estimate | None
    log_weight_variance: float
    """The variance of the forward chains' log importance weights."""

    @property
    def failure(self) -> str | None:
        """The description of the first reliability check that fails, or None."""
        return _find_reliability_failure(self.forward, self.reverse, self.size.chains)

    @property
    def is_precise(self) -> bool:
        return self.forward.interval[1] - self.forward.value <= _MAX_PRECISE_MARGIN

    @property
    def reverse_gap(self) -> float:
        """The absolute difference of the two estimates in nats, or 0 without reverse AIS."""
        return abs(self.reverse.value - self.forward.value) if self.reverse else 0.0


@dataclass(frozen=True)
class Method:
    """How log Z is computed. The fields after `name` configure AIS.

    `chains` and `steps` are chosen within the budget if they are None, and are fixed otherwise.
    """

    name: str = "auto"
    chains: int | None = None
    steps: int | None = None
    reverse: bool = False
    report: Report | None = None

    def __post_init__(self) -> None:
        EVALUATE["method"].validate_value("method", self.name)
        size_options = {"chains": self.chains, "steps": self.steps}
        for name, value in size_options.items():
            if value is not None:
                EVALUATE[name].validate_value(name, value)
        ais_options = {"reverse": self.reverse or None, **size_options}
        may_use_ais = self.name not in ("exact", "none")
        reject_inapplicable_options(ais_options, {Requirement.AIS: may_use_ais})

    def is_exact(self, rbm: RBM) -> bool:
        return likelihood.fewest_states(rbm) <= likelihood.MOST_STATES and self.name != "ais"

    def check_feasible(self, rbm: RBM) -> None:
        """Raise `OptionError` if the method is "exact" and `rbm` has too many states."""
        if self.name == "exact" and not self.is_exact(rbm):
            raise OptionError(
                "Both layers have over 2^20 states, too many to sum exactly. Use `method='ais'`."
            )

    def estimate_flop_count(self, rbm: RBM, flop_budget: float) -> float:
        """Return the typical cost of `compute_log_z`, for selecting a device."""
        if self.name == "none":
            return 0
        if self.is_exact(rbm):
            return float(likelihood.fewest_states(rbm) * (2 * rbm.weights.size + 1e4))
        flop_count = self._count_run_flops(rbm, self._get_run_size(0))
        return flop_count if self._has_fixed_dimension else min(flop_count, flop_budget)

    def compute_log_z(
        self, rbm: RBM, rows: NDArray[Any], draws: Draws, flop_budget: float
    ) -> tuple[dict[str, Any], str | None]:
        """Return the metrics of log Z, and a note if they are unreliable.

        Reverse AIS starts from `rows`.
        """
        self.check_feasible(rbm)
        if self.is_exact(rbm):
            return {"log_z": likelihood.exact_log_z(rbm), "log_z_method": "exact"}, None
        result = self._run_adaptive_ais(rbm, rows, draws, flop_budget)
        metrics = {
            "log_z": result.forward.value,
            "log_z_method": "ais",
            "reliable": not result.failure,
            "log_z_interval": list(result.forward.interval),
            "ais_chains": result.size.chains,
            "ais_steps": result.size.steps,
        }
        if result.reverse:
            metrics["reverse_log_z"] = result.reverse.value
        if not result.failure:
            return metrics, None
        note = (
            f"The likelihood is unreliable: {result.failure}. AIS used `steps={result.size.steps}`"
            f" and `chains={result.size.chains}`. Pass larger values, which the budget does not limit."
        )
        return metrics, note

    @property
    def _has_fixed_dimension(self) -> bool:
        return self.chains is not None or self.steps is not None

    def _run_adaptive_ais(
        self, rbm: RBM, rows: NDArray[Any], draws: Draws, flop_budget: float
    ) -> _AISResult:
        """Run AIS at increasing sizes, and return the last result."""
        level, size = self._select_first_run(rbm, flop_budget)
        spent_flop_count = 0.0
        previous = None
        while True:
            result = self._run_ais(rbm, rows, draws, size)
            spent_flop_count += self._count_run_flops(rbm, size)
            # Above the standard size, only a failed reliability check justifies a larger run.
            if not result.failure and (result.is_precise or level >= 0):
                return result
            may_stop_early = spent_flop_count >= _EARLY_STOP_BUDGET_FRACTION * flop_budget
            if may_stop_early and previous and _has_stalled(previous, result):
                return result
            # A reliable but imprecise estimate skips to the standard size.
            max_level = min(level + 2, _MAX_LEVEL) if result.failure else 0
            levels = range(level + 1, max_level + 1)
            next_level = self._find_affordable_level(rbm, levels, flop_budget - spent_flop_count)
            if next_level is None or self._get_run_size(next_level) == size:
                return result
            previous = result
            level = next_level
            size = self._get_run_size(level)

    def _select_first_run(self, rbm: RBM, flop_budget: float) -> tuple[int, _RunSize]:
        """Return the level and the size of the first run."""
        if self._has_fixed_dimension:
            # Raising one of `chains` and `steps` must not lower the other.
            return 0, self._get_run_size(0)
        max_flop_count = min(_FIRST_RUN_FLOP_COUNT, flop_budget)
        level = self._find_affordable_level(rbm, range(_MIN_LEVEL, 1, 2), max_flop_count)
        if level is not None:
            return level, self._get_run_size(level)
        size = self._get_run_size(_MIN_LEVEL)
        step_flop_count = self._count_run_flops(rbm, size._replace(steps=1))
        affordable_steps = max(int(flop_budget / step_flop_count), _MIN_STEPS)
        return _MIN_LEVEL, size._replace(steps=min(size.steps, affordable_steps))

    def _find_affordable_level(self, rbm: RBM, levels: range, max_flop_count: float) -> int | None:
        """Return the highest of `levels` whose run costs at most `max_flop_count`, if any."""
        for level in reversed(levels):
            if self._count_run_flops(rbm, self._get_run_size(level)) <= max_flop_count:
                return level
        return None

    def _get_run_size(self, level: int) -> _RunSize:
        scale = 2 ** (level / 2)
        return _RunSize(
            chains=self.chains or round(_STANDARD_CHAINS * scale),
            steps=self.steps or round(_STANDARD_STEPS * scale),
        )

    def _count_run_flops(self, rbm: RBM, size: _RunSize) -> float:
        direction_count = 2 if self.reverse else 1
        return direction_count * size.chains * size.steps * sweep_work(rbm)

    def _run_ais(self, rbm: RBM, rows: NDArray[Any], draws: Draws, size: _RunSize) -> _AISResult:
        chains, steps = size
        _log.info(f"Estimating log Z by AIS: {chains:,} chains, {steps:,} temperatures")
        forward = Population(rbm, chains, steps, draws.branch("ais"), self.report)
        reverse_estimate = None
        if self.reverse and len(rows):
            start_rows = spread_sample(rows, chains)
            start_rows = start_rows[np.arange(chains) % len(start_rows)]
            backward = Population(rbm, chains, steps, draws.branch("back"), self.report, start_rows)
            reverse_estimate = likelihood.pool_backward(forward, backward)
        return _AISResult(
            size=size,
            forward=likelihood.pool(forward.log_weights),
            reverse=reverse_estimate,
            log_weight_variance=float(forward.log_weights.var()),
        )


def _has_stalled(previous: _AISResult, current: _AISResult) -> bool:
    """Return whether two consecutive runs are unreliable, and no diagnostic has improved."""
    if not (previous.failure and current.failure):
        return False
    factor = _MIN_IMPROVEMENT_FACTOR
    if previous.forward.effective_chains >= _MIN_EFFECTIVE_CHAINS:  # a reverse check failed
        return not factor * current.reverse_gap <= previous.reverse_gap
    expected_chains = max(factor * previous.forward.effective_chains, _MIN_INFORMATIVE_CHAINS)
    has_more_chains = current.forward.effective_chains >= expected_chains
    has_lower_variance = factor * current.log_weight_variance <= previous.log_weight_variance
    return not (has_more_chains or has_lower_variance)


def _find_reliability_failure(
    forward: Estimate, reverse: Estimate | None, chain_count: int
) -> str | None:
    """Return a description of the first reliability check that fails, or None."""
    if not forward.effective_chains >= _MIN_EFFECTIVE_CHAINS:  # also if it is NaN
        return (
            f"the effective sample size is {forward.effective_chains:.1f} of {chain_count:,} chains,"
            f" below {_MIN_EFFECTIVE_CHAINS}"
        )
    if reverse is None:
        return None
    if reverse.interval[1] < forward.interval[0]:
        return "reverse AIS, which should underestimate the likelihood, gives the higher value"
    has_few_chains = reverse.effective_chains < _MIN_EFFECTIVE_REVERSE_CHAINS
    if has_few_chains and reverse.value > forward.value + _MAX_REVERSE_GAP:
        return "a few of the rows lie in a mode that the forward chains do not reach"
    return None
