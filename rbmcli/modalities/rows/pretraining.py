"""Plans the pre-training of a stack of RBMs on rows."""

import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...applicability import reject_inapplicable_options
from ...backends import Backend
from ...data.dataset import Dataset
from ...errors import DivergedError, OptionError, ResumeError
from ...learn import pretrain, recipes, search, weight_mask
from ...learn.loop import Tick
from ...learn.plan import Plan, TrainingState
from ...learn.sample_check import has_wrong_frequencies
from ...model.network import Stack
from ..base import TrainingJob, TrainingRequest
from ..model import Model, Provenance
from .codec import CodecFitter, RowCodec
from .column_names import locate_units
from .holdout import Holdout

_log = logging.getLogger(__name__)

_LIMIT_FACTOR_WITH_MISSING_CELLS = 2
"""Such data is likely to be imputed, and without linear units that error can double."""
_FALLBACK_KEY = "may_drop_linear"
"""Among the saved settings, so that a resumed run falls back as an uninterrupted one does."""


def plan_pretraining(
    dataset: Dataset, request: TrainingRequest, fit_codec: CodecFitter
) -> TrainingJob:
    """Hold out validation rows, fit a codec to the others unless there is one, and plan the run."""
    settings, options, team = request.settings, request.options, request.team
    _warn_if_below_limit(dataset, request)
    holdout = Holdout(dataset, request)

    def make_codec() -> RowCodec:
        if isinstance(request.known_codec, RowCodec):
            return request.known_codec.match_scale(holdout.training_data)
        return fit_codec(holdout.training_data, settings)

    model = request.resumed_model or Model(team.from_leader(make_codec), Stack([]))
    codec = model.get_codec(RowCodec)
    row_count = codec.count_input_rows(holdout.training_data)
    reject_inapplicable_options(options, codec.satisfied_requirements)
    mask = _select_weight_mask(request, codec)
    if mask is not None:
        settings = weight_mask.adapt_settings(settings, mask)
    recipe = recipes.adapt_recipe(codec.default_hyperparameters, settings)
    profile = recipes.Profile(recipe, row_count, codec.blocks, weight_mask=mask)
    initial_plan = recipes.pretraining(settings, profile)
    reject_inapplicable_options(options, initial_plan.satisfied_requirements)
    if dataset.weights is not None and options.get("reweight"):
        raise OptionError("`weights` and `reweight` both weight the rows. Give only one of them.")
    unweighted_inputs, validation_inputs = holdout.make_inputs(codec, options)

    def start(backend: Backend) -> tuple[Model, Iterable[Tick]]:
        level = initial_plan.settings["reweight"]
        weights = team.from_leader(
            lambda: codec.compute_row_weights(backend, holdout.training_data, level)
        )
        inputs = unweighted_inputs._replace(weights=weights)
        weighted_profile = profile._replace(weights=weights)
        plan = team.from_leader(
            functools.partial(search.select_plan, backend, settings, weighted_profile, inputs)
        )
        widths = "-".join(map(str, (profile.columns, *plan.hidden)))
        algorithm = f"{plan.algorithm.upper()}-{plan.k}"
        _log.info(
            f"Training {widths} by {algorithm} for {plan.epochs} epochs on {backend.description}"
        )
        trained = model.copy_to(backend)
        trained.provenance = Provenance(dict(plan.settings), {})
        if _may_drop_linear_units(plan, request):
            trained.provenance.settings[_FALLBACK_KEY] = True
        training = pretrain.Pretraining(
            backend=backend,
            team=team,
            stack=trained.get_stack("be pre-trained"),
            state=trained.training,
            plan=plan,
            profile=weighted_profile,
            train=inputs,
            valid=validation_inputs,
            first=request.initial_layers,
            doubling=request.reports_doubling_steps,
        )
        return trained, _train_with_fallback(trained, training)

    return TrainingJob(
        training_data=holdout.training_data,
        validation_data=holdout.validation_data,
        valid=holdout.valid_option,
        saved_split=holdout.saved_split,
        row_count=row_count,
        epoch_count=initial_plan.epochs,
        flop_count=pretrain.work(initial_plan, profile),
        start=start,
    )


def _select_weight_mask(request: TrainingRequest, codec: RowCodec) -> NDArray[np.bool_] | None:
    """Return the mask that was given, or else that of the resumed or the initial model."""
    layers = request.resumed_model.layers if request.resumed_model else request.initial_layers
    saved_mask = layers[0].weight_mask if layers else None
    if request.weight_mask is None:
        return saved_mask
    mask = weight_mask.expand_weight_mask(request.weight_mask, codec.blocks, locate_units(codec))
    if request.resumed_model and (saved_mask is None or not np.array_equal(mask, saved_mask)):
        raise ResumeError(
            "Cannot resume: `weight_mask` differs from the saved run. Undo the change, or restart"
            " training with `force=True` instead of `resume`."
        )
    return mask


def _may_drop_linear_units(plan: Plan, request: TrainingRequest) -> bool:
    """Return whether the run has linear units that the user did not ask for."""
    if request.resumed_model:
        return bool(request.resumed_model.settings.get(_FALLBACK_KEY))
    return plan.linear > 0 and request.settings["linear"] is None


def _train_with_fallback(model: Model, training: pretrain.Pretraining) -> Iterator[Tick]:
    """Train `model`. If it has linear units by default and fails, train it again without them.

    Their copula is fixed before training, so gradient steps cannot correct one that fits badly.
    """
    may_fall_back = model.settings.get(_FALLBACK_KEY, False)
    limit_factor = _LIMIT_FACTOR_WITH_MISSING_CELLS if training.train.has_missing else 1
    try:
        yield from training
        check = model.sample_check
        has_failed = check is not None and has_wrong_frequencies(check, limit_factor)
    except DivergedError:
        if not may_fall_back:
            raise
        has_failed = True
    if has_failed and may_fall_back:
        cause = "failed its sample check" if model.sample_check else "diverged"
        _log.info(f"The model with linear units {cause}. Training again with `linear=0`")
        plan = recipes.pretraining({**training.plan.settings, "linear": 0}, training.profile)
        model.provenance = model.provenance._replace(settings=dict(plan.settings))
        model.network = Stack([])
        model.training = TrainingState()
        yield from replace(training, stack=model.network, state=model.training, plan=plan)
    model.warn_if_samples_failed()


def _warn_if_below_limit(dataset: Dataset, request: TrainingRequest) -> None:
    limit = request.settings["limit"]
    if limit and len(dataset) < limit:
        preset = f"`preset={request.settings['preset']!r}`"
        option = "`limit`" if request.options.get("limit") else preset
        _log.warning(
            f"{dataset.source} has {len(dataset):,} rows, fewer than the {limit:,} that {option} asks for"
        )
