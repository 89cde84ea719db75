"""A layer's learning rate and first parameters, from its units, its size and its input.

Each regime gives a rate for batches of 100. `variance` is the input's along its first principal axis,
which bounds the rate that is stable.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.rbm import RBM
from ..model.units.base import unit_count
from .plan import LayerPlan, Plan
from .recipes import Recipe

_USUAL_BATCH, _MOST_UNCENTERED, _MOST_FOR_ADAM = 100, 0.05, 0.002
_KEPT_UP_WITH = 0.06  # by persistent chains between far modes, with 500 hidden units
_EVEN, _FEW_UNITS = 0.1, 32


class _Regime(NamedTuple):
    rate: float
    hidden_bias: float
    momentum: float = 0.8
    """That which the rate suits."""


def for_layer(plan: Plan, rbm: RBM, rows: int, variance: float, recipe: Recipe) -> LayerPlan:
    """A setting that was given is kept."""
    (visible, hidden), variance = rbm.weights.shape, max(variance, 1e-9)
    if not rbm.hidden_unit.is_discrete:
        regime = _Regime(min(0.4 / variance, 0.005, 2.5 / hidden, 5 / visible), 0.0)
    elif not all(block.unit.is_discrete for block in rbm.inputs):
        regime = _continuous_visible(plan, plan.updates(rows), hidden, variance)
    else:
        regime = _discrete(plan, plan.updates(rows), hidden, variance, recipe)
        if plan.algorithm != "cd" and abs(rbm.input_means().mean() - 0.5) < _EVEN:
            # Sparse features suit marks on a ground. Where 0 and 1 are alike, they favour one.
            regime = regime._replace(hidden_bias=0.0)
    for_batch = min(math.sqrt(plan.batch_size / _USUAL_BATCH), 1)
    for_momentum = min((1 - plan.momentum) / (1 - regime.momentum), 1)
    rate = regime.rate * for_batch * for_momentum
    # About the first weights' largest singular value.
    gain = 0.6 if rbm.hidden_unit.is_discrete else 0.15
    if plan.optimizer == "adam" and recipe.adam_rate:  # each visible unit adds its step to an input
        rate = recipe.adam_rate * min(math.sqrt(_FEW_UNITS / unit_count(rbm.inputs)), 1)
        rate = min(rate, recipe.max_adam_rate)
    elif plan.optimizer == "adam":
        rate = min(rate, _MOST_FOR_ADAM)
    chosen = {
        "learning_rate": rate,
        "init_hidden_bias": regime.hidden_bias,
        "init_std": min(0.01, gain / (math.sqrt(visible) + math.sqrt(hidden))),
    }
    if recipe.starts_even or recipe.has_zero_hidden_bias:
        chosen["init_hidden_bias"] = 0.0
    given = {name: plan.settings[name] for name in chosen if plan.settings[name] is not None}
    return LayerPlan(**{name: float(f"{value:.3g}") for name, value in chosen.items()} | given)


def even_start(draws: NDArray[Any], variances: NDArray[Any]) -> NDArray[Any]:
    """Weights from normal draws, with which half-on binary units give Gaussian ones these variances.

    Many such units are nearly linear, with a slope of 1/4. So with orthogonal rows w, a column's
    variance is 1 / (1 - |w|²/4).
    """
    left, _, right = np.linalg.svd(draws.astype(float), full_matrices=False)
    return np.asarray(2 * np.sqrt(1 - 1 / variances.clip(1))[:, None] * (left @ right))


def _continuous_visible(plan: Plan, updates: float, hidden: int, variance: float) -> _Regime:
    for_chains = 1 if plan.algorithm == "cd" else 0.3
    rate = min(1 / variance, 0.01, 2.5 / hidden) * for_chains
    return _Regime(rate, max(_sparse_bias(updates, hidden), -2))


def _discrete(plan: Plan, updates: float, hidden: int, variance: float, recipe: Recipe) -> _Regime:
    stable = min(6 / variance, 1) * min(math.sqrt(1000 / hidden), 1)
    most = math.inf if plan.center else _MOST_UNCENTERED
    if plan.algorithm == "cd":
        rate = 0.5 * min(1 / _run_length(updates), stable)
        return _Regime(min(rate, most), _sparse_bias(updates, hidden))
    # With no schedule, the last updates decide which modes are strong.
    for_schedule = 1 / 8 if plan.schedule == "constant" else 1
    rate = min(0.4 * stable * min(3000 / updates, 1) ** 0.25 * for_schedule, most)
    # Units that start off take long to wake, and a short run would end before they had.
    for_length = min(math.sqrt(updates / 3000), 1)
    if recipe.has_near_modes:
        return _Regime(rate, -min(max(math.log(hidden / 10), 0), 4) * for_length, momentum=0.5)
    kept_up_with = recipe.renewed_rate if plan.renews_chains else _KEPT_UP_WITH
    rate = min(rate, kept_up_with * math.sqrt(500 / hidden))
    return _Regime(rate, max(_sparse_bias(updates, hidden), -2) * for_length, momentum=0.5)


def _run_length(updates: float) -> float:
    """From 1 to 5. A longer run can afford a lower rate and a sparser start, for cleaner features."""
    return min(max(updates / 1000, 1), 5)


def _sparse_bias(updates: float, hidden: int) -> float:
    """Low, but so that about 16 units stay on."""
    return -min(2.25 + 1.1 * math.log(_run_length(updates)), max(math.log(hidden / 16), 0))
