"""Compares a trained stack's samples with its training rows, before the model is saved.

The checks are those of `rbmcli.compare` that a model can fail by being wrong, as opposed to merely
smoother than its data.
"""

import math
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError
from ..measure.comparison import Comparison
from ..measure.matched_rows import FEWEST_SAMPLES, match_rows
from ..model.network import Stack
from ..model.units.base import units_of
from ..progress import track_stage
from ..sampling import generate
from ..sampling.forward import Inputs
from ..sampling.weighted import compute_effective_count

_MIN_SAMPLE_COUNT = 400
_MAX_SAMPLE_COUNT = 1000
_MIN_STEP_FRACTION = 1 / 3  # of the sweeps that `rbmcli.sample` gives a chain
_TYPICAL_REQUEST_SIZE = 2000  # decides the number of sweeps, as it does in `rbmcli.sample`
_MAX_RATIO_AFTER_REPAIR = 0.9
_MARGINAL_TOLERANCE = 0.07
# A marginal may also be off by these multiples of 1 / sqrt(count), which sampling noise explains.
_ROW_NOISE_FACTOR = 1.2
_SAMPLE_NOISE_FACTOR = 2.2


class Metric(TypedDict):
    value: float
    limit: float


class SampleCheck(TypedDict):
    """The `sample_check` of a model's last history record."""

    metrics: dict[str, Metric]
    failed: list[str]
    """The names of the metrics that exceed their limits."""
    cluster_weights: str
    """Whose cluster weights the sampler uses: "model", or "data" if those give better samples."""


def check_and_repair(
    stack: Stack, real: Inputs, unbalanced_bias: NDArray[Any], seed: int, sweep_budget: float
) -> SampleCheck | None:
    """Return the outcome of the check, or None if it cannot be made.

    `real` holds training rows as the first layer's visible units, with no NaN. If the samples have
    wrong frequencies, two repairs are tried in turn: sampling with the data's cluster weights, and
    also restoring the top layer's `unbalanced_bias`. One is kept only if it is clearly better.
    `sweep_budget` is for all the chains of one attempt together.
    """
    # Weighted rows are thinned at random, so this is an expected count, and needs a margin.
    row_count = len(real.rows) if real.weights is None else real.weights.sum() / real.weights.max()
    if row_count < 3 * FEWEST_SAMPLES:
        return None
    top = stack.layers[-1]
    steps = generate.steps_for(stack, None, _TYPICAL_REQUEST_SIZE)
    count = int(np.clip(sweep_budget / steps, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT))
    steps = int(np.clip(sweep_budget / count, _MIN_STEP_FRACTION * steps, steps))

    best_bias = top.backend.to_numpy(top.visible.bias)
    candidates = [(best_bias, "model"), (best_bias, "data")]
    if not np.array_equal(best_bias, unbalanced_bias):
        candidates.append((unbalanced_bias, "data"))
    best_check = None
    for bias, cluster_weights in candidates:
        top.backend.write(top.visible.bias, bias)
        try:
            with track_stage("Checking samples against the training rows") as stage:
                report = stage.report_fraction
                samples = generate.samples(
                    stack, count, steps, seed, report=report, cluster_weights=cluster_weights
                )
        except OptionError:  # the chains diverge, which `rbmcli.sample` reports itself
            break
        metrics = _compute_metrics(stack, real, samples[0], seed)
        failed = [name for name, metric in metrics.items() if metric["value"] > metric["limit"]]
        check = SampleCheck(metrics=metrics, failed=failed, cluster_weights=cluster_weights)
        if best_check is None or _is_clearly_better(check, best_check):
            best_check = check
            best_bias = bias
        if not has_wrong_frequencies(best_check):
            break
    top.backend.write(top.visible.bias, best_bias)
    return best_check


def has_wrong_frequencies(check: SampleCheck, limit_factor: float = 1) -> bool:
    """Return whether the marginals or the cluster shares exceed `limit_factor` times their limit."""
    metrics = (check["metrics"][name] for name in ("marginals", "cluster_shares"))
    return any(metric["value"] > limit_factor * metric["limit"] for metric in metrics)


def describe_failure(check: SampleCheck) -> str:
    """Return a warning that names the failed checks and the next step."""
    details = " and ".join(
        f"{name.replace('_', ' ')} ({metric['value']:.2f}, limit {metric['limit']:.2f})"
        for name, metric in check["metrics"].items()
        if name in check["failed"]
    )
    remedy = "a higher `k`" if has_wrong_frequencies(check) else "more `hidden` units"
    return (
        f"This model's samples differ from its training rows in their {details}. `rbmcli.compare`"
        f" names the columns. For closer samples, train with more `epochs` or {remedy}."
    )


def _is_clearly_better(check: SampleCheck, other: SampleCheck) -> bool:
    return _compute_worst_ratio(check) < _MAX_RATIO_AFTER_REPAIR * _compute_worst_ratio(other)


def _compute_worst_ratio(check: SampleCheck) -> float:
    return max(metric["value"] / metric["limit"] for metric in check["metrics"].values())


def _compute_metrics(
    stack: Stack, real: Inputs, samples: NDArray[Any], seed: int
) -> dict[str, Metric]:
    backend = stack.backend
    blocks = stack.layers[0].inputs
    rows = match_rows(backend, blocks, real, Inputs(samples), len(samples), seed)
    comparison = Comparison(backend, rows.real, rows.samples, seed)
    metrics = {"marginals": _compare_marginals(stack, real, samples)}
    checks = {
        "pair_correlations": comparison.check_pair_correlations(),
        "cluster_shares": comparison.check_cluster_shares(),
    }
    for name, check in checks.items():
        metrics[name] = Metric(value=check.samples, limit=check.threshold)
    return metrics


def _compare_marginals(stack: Stack, real: Inputs, samples: NDArray[Any]) -> Metric:
    """Return the largest gap between a unit's distribution functions in all rows and all samples.

    This is stricter than `Comparison`, which halves the rows because it cannot assume that the model
    was trained on them.
    """
    rows = real.rows[:]
    weights = np.ones(len(rows)) if real.weights is None else real.weights
    mean_gaps = np.average(rows, 0, weights) - samples.mean(0)
    largest_gap = 0.0
    for unit, span in units_of(stack.layers[0].inputs):
        if not unit.is_discrete:
            thresholds = _select_thresholds(rows[:, span.start])
            gaps = np.average(rows[:, span] <= thresholds, 0, weights)
            gaps -= (samples[:, span] <= thresholds).mean(0)
        else:
            gaps = mean_gaps[span].cumsum() if unit.is_ordered else mean_gaps[span]
        largest_gap = max(largest_gap, float(np.abs(gaps).max(initial=0)))
    limit = max(
        _MARGINAL_TOLERANCE,
        _ROW_NOISE_FACTOR / math.sqrt(compute_effective_count(weights)),
        _SAMPLE_NOISE_FACTOR / math.sqrt(len(samples)),
    )
    return Metric(value=largest_gap, limit=limit)


def _select_thresholds(values: NDArray[Any]) -> NDArray[Any]:
    """Return points near ten quantiles, midway between distinct values, where rounding has no effect."""
    distinct = np.unique(values)
    indices = np.searchsorted(distinct, np.quantile(values, np.linspace(0.05, 0.95, 10)))
    indices = indices[indices < len(distinct) - 1]
    return np.asarray((distinct[indices] + distinct[indices + 1]) / 2)
