"""Selects the decay, the epoch count and the linear units on rows that a pilot run does not see.

The pilot trains in stages with a decreasing decay, each from where the previous one ended. After
each stage it masks some cells of the held-out rows and scores their conditional probabilities, which
needs no log Z. It stops when that score clearly falls. Data that passes more stages has more structure to
learn, and gets a longer run.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend, Draws, Team
from ..errors import DivergedError
from ..model.network import Stack
from ..model.rbm import RBM
from ..model.units.base import units_of
from ..progress import track_stage
from ..rows import shuffle_groups, spread_sample
from ..sampling.forward import ForwardPass, Inputs
from ..sampling.impute import filled
from ..sampling.weighted import compute_effective_count
from . import recipes
from .plan import Plan, TrainingState
from .pretrain import Pretraining
from .recipes import DecaySearch, Profile

_log = logging.getLogger(__name__)

_MIN_ROWS = 40
_MAX_ROWS = 20_000
_MAX_VALUES = 2**24
_HELD_OUT_FRACTION = 0.2
_SCORED_ROW_COUNT = 2000
_MAX_SCORED_CELLS = 10**6
_MASKED_FRACTION = 0.25
_IMPUTATION_SWEEPS = 32
# Linear units slow the chains, so a short imputation would count against them.
_COMPARISON_SWEEPS = 512
_COMPARISON_ROW_COUNT = 200
# With fewer held-out rows, a stage must improve the score by the margin. With more, it may worsen
# the score by the margin, since one stage too many then costs little.
_MIN_ROWS_FOR_LENIENT_MARGIN = 100
_MARGIN_STANDARD_ERRORS = 0.5
_CLEAR_STANDARD_ERRORS = 2  # a smaller difference may be noise
# Past this row count, data that passes more than two stages gets a proportionally longer run.
_LARGE_ROW_COUNT = 4000
_MAX_LENGTH_FACTOR = 3
_MIN_UPDATES_PER_ROW = 0.6


class _PilotResult(NamedTuple):
    stage_count: int
    """The number of stages up to the selected one."""
    layer: RBM | None
    """The model after that stage, or None if the first stage diverged."""


@track_stage("Choosing settings on held-out rows")
def select_plan(
    backend: Backend, given: Mapping[str, Any], profile: Profile, inputs: Inputs
) -> Plan:
    """Return the plan for `inputs`. Settings that are not None in `given` are kept."""
    plan = recipes.pretraining(given, profile)
    search = profile.recipe.search
    if not (search and plan.fits_distribution):
        return plan
    names = [name for name in (search.setting, "epochs") if given[name] is None]
    if plan.linear and given["linear"] is None:
        names.append("linear")
    indices = np.arange(profile.rows) if inputs.weights is None else np.flatnonzero(inputs.weights)
    is_short = "epochs" not in names and plan.updates(profile.rows) < search.updates_per_stage
    if not names or is_short or len(indices) < _MIN_ROWS:
        return plan

    row_limit = int(np.clip(_MAX_VALUES // profile.columns, _MIN_ROWS, _MAX_ROWS))
    pilot = _Pilot(backend, profile, inputs, spread_sample(indices, row_limit), plan.seed)
    varies_decay = search.setting in names
    result = pilot.run_stages(plan, search, varies_decay)
    linear = plan.linear
    max_stage_count = result.stage_count
    if "linear" in names:
        plain_result = pilot.run_stages(replace(plan, linear=0), search, varies_decay)
        # Binary units need the longer of the two runs to correct the linear units' marginals.
        max_stage_count = max(max_stage_count, plain_result.stage_count)
        if pilot.is_clearly_better(plain_result.layer, result.layer):
            result = plain_result
            linear = 0
    prior = search.priors[result.stage_count - 1]
    selected = {
        search.setting: search.compute_decay(prior, profile, plan.hidden[0]),
        "epochs": _count_epochs(
            _count_updates(search, max_stage_count, profile.rows, plan.batch_size), profile, plan
        ),
        "linear": linear,
    }
    selected = {name: selected[name] for name in names}
    description = ", ".join(f"`{name}={value:g}`" for name, value in selected.items())
    _log.info("Chose %s on held-out rows", description)
    return recipes.pretraining({**given, **selected, "batch_size": plan.batch_size}, profile)


def _count_updates(search: DecaySearch, stage_count: int, row_count: int, batch_size: int) -> float:
    update_count: float = search.updates_per_stage * stage_count
    minimum = _MIN_UPDATES_PER_ROW * min(row_count, _LARGE_ROW_COUNT)
    if stage_count <= 2:
        return min(max(update_count, minimum), search.max_updates)
    update_count *= min(max(row_count / _LARGE_ROW_COUNT, 1), _MAX_LENGTH_FACTOR)
    update_count = min(max(update_count, minimum), search.max_updates)
    epoch_updates = search.min_epochs * row_count / batch_size
    return max(update_count, min(epoch_updates, _MAX_LENGTH_FACTOR * search.max_updates))


def _count_epochs(update_count: float, profile: Profile, plan: Plan) -> int:
    return math.ceil(update_count / math.ceil(profile.rows / plan.batch_size))


def _split_indices(
    row_count: int,
    held_out_count: int,
    groups: NDArray[np.intp] | None,
    generator: np.random.Generator,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return shuffled held-out and training indices. At most one group has rows in both."""
    order = generator.permutation(row_count)
    if groups is None:
        return order[:held_out_count], order[held_out_count:]
    is_held_out = np.zeros(row_count, bool)
    is_held_out[shuffle_groups(groups[order], generator)[:held_out_count]] = True
    return order[is_held_out], order[~is_held_out]


class _Pilot:
    """A split of the rows at `indices` into training and held-out rows."""

    def __init__(
        self, backend: Backend, profile: Profile, inputs: Inputs, indices: NDArray[Any], seed: int
    ) -> None:
        generator = np.random.default_rng(seed)
        held_out_count = min(int(_HELD_OUT_FRACTION * len(indices)), _SCORED_ROW_COUNT)
        groups = None if inputs.groups is None else inputs.groups[indices]
        held_out, training = _split_indices(len(indices), held_out_count, groups, generator)
        rows = inputs.rows[indices]
        weights = None
        self._held_out_weights = np.ones(held_out_count)
        if inputs.weights is not None:
            weights = inputs.weights[indices][training]
            self._held_out_weights = inputs.weights[indices][held_out]
        self._backend = backend
        self._seed = seed
        self._inputs = Inputs(rows[training], inputs.scaling, inputs.has_missing, weights)
        self._profile = profile._replace(rows=len(training), weights=weights)
        held_out_inputs = Inputs(rows[held_out], inputs.scaling)
        self._test = _MaskedCellTest(backend, held_out_inputs, profile, generator)

    def run_stages(self, plan: Plan, search: DecaySearch, varies_decay: bool) -> _PilotResult:
        """Train stage after stage, until the held-out score clearly falls or the stage diverges."""
        plan = replace(
            plan, hidden=plan.hidden[:1], batch_size=min(plan.batch_size, self._profile.rows)
        )
        plan = replace(plan, epochs=_count_epochs(search.pilot_updates, self._profile, plan))
        layers: list[RBM] = []
        best_scores = None
        weights = self._held_out_weights
        is_lenient = compute_effective_count(weights) >= _MIN_ROWS_FOR_LENIENT_MARGIN
        min_gain = -_MARGIN_STANDARD_ERRORS if is_lenient else _MARGIN_STANDARD_ERRORS
        result = _PilotResult(1, None)
        for stage_count, prior in enumerate(search.priors, 1):
            if varies_decay:
                decay = search.compute_decay(prior, self._profile, plan.hidden[0])
                changes: dict[str, Any] = {search.setting: decay}
                plan = replace(plan, **changes)
            try:
                name = f"Choosing settings: pilot stage {stage_count} of up to {len(search.priors)}"
                layers = self._train_stage(plan, layers, name)
            except DivergedError:
                break
            scores = self._test.score_rows(layers[0], Draws.of(plan.seed, "test"))
            gain = (
                math.inf if best_scores is None else _compute_z_score(scores - best_scores, weights)
            )
            if gain >= min_gain:
                best_scores = scores
                result = _PilotResult(stage_count, layers[0])
            elif gain < -_CLEAR_STANDARD_ERRORS:
                break
        return result

    def is_clearly_better(self, layer: RBM | None, other: RBM | None) -> bool:
        """Return whether `layer` imputes the held-out cells better than `other`, beyond noise."""
        if layer is None or other is None:
            return other is None
        draws = Draws.of(self._seed, "test")
        gains = self._test.compute_errors(other, draws) - self._test.compute_errors(layer, draws)
        weights = self._held_out_weights[: len(gains)]
        return _compute_z_score(gains, weights) > _CLEAR_STANDARD_ERRORS

    def _train_stage(self, plan: Plan, initial_layers: list[RBM], name: str) -> list[RBM]:
        training = Pretraining(
            backend=self._backend,
            team=Team(),
            stack=Stack([]),
            state=TrainingState(),
            plan=plan,
            profile=self._profile,
            train=self._inputs,
            first=initial_layers,
            finishes=False,
        )
        with track_stage(name) as stage:
            for event in training:
                stage.report_fraction(event.done)
        return training.stack.layers


def _compute_z_score(differences: NDArray[np.float64], weights: NDArray[Any]) -> float:
    """Return the weighted mean of paired `differences`, in standard errors."""
    mean = np.average(differences, weights=weights)
    standard_error = np.linalg.norm(weights * (differences - mean)) / weights.sum()
    return float(mean / (standard_error + 1e-12))


class _MaskedCellTest:
    """Copies of the held-out rows as visible units, each copy with different cells masked."""

    def __init__(
        self, backend: Backend, inputs: Inputs, profile: Profile, generator: np.random.Generator
    ) -> None:
        rows = ForwardPass(backend, inputs).activations()
        self._row_count = len(rows)
        copy_count = max(min(_SCORED_ROW_COUNT, _MAX_SCORED_CELLS // rows.shape[1]) // len(rows), 1)
        self._rows = np.tile(rows, (copy_count, 1))
        units = [unit for unit, _ in units_of(profile.visible)]
        sizes = [unit.size for unit in units]
        self._is_binary = np.repeat([unit.is_binary for unit in units], sizes)
        is_masked = generator.random((len(self._rows), len(units))) < _MASKED_FRACTION
        self._is_masked = is_masked.repeat(sizes, 1) & ~np.isnan(self._rows)

    def score_rows(self, rbm: RBM, draws: Draws) -> NDArray[np.float64]:
        """Return, for each held-out row, the mean log-probability of its masked cells."""
        masked = Inputs(np.where(self._is_masked, np.float32("nan"), self._rows))
        probabilities = filled(rbm, masked, _IMPUTATION_SWEEPS, draws, True, None)
        probabilities = probabilities.clip(1e-4, 1 - 1e-4)
        terms = self._rows * np.log(probabilities)
        terms += self._is_binary * (1 - self._rows) * np.log1p(-probabilities)
        totals = terms.sum(1, where=self._is_masked)
        return np.asarray(totals.reshape(-1, self._row_count).mean(0), float)

    def compute_errors(self, rbm: RBM, draws: Draws) -> NDArray[np.float64]:
        """Return the ranked probability score of the masked cells, for each of the first rows.

        It is the squared error of a unit's probabilities, which are cumulated if its states are ordered.
        Unlike a log-probability, it is insensitive to the sampling noise in small probabilities.
        """
        count = min(self._row_count, _COMPARISON_ROW_COUNT)
        rows = self._rows[:count]
        masked = Inputs(np.where(self._is_masked[:count], np.float32("nan"), rows))
        errors = filled(rbm, masked, _COMPARISON_SWEEPS, draws, True, None) - rows
        errors = np.where(self._is_masked[:count], errors, 0)
        for unit, span in units_of(rbm.inputs):
            if unit.is_ordered:
                errors[:, span] = errors[:, span].cumsum(1) / math.sqrt(unit.size)
        return np.asarray(np.square(errors).sum(1), float)
