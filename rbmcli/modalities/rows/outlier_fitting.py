"""Fits a model to rows that include outliers, without learning those.

A first model is trained on all the rows. The rows that it scores highest are trimmed, and a new codec
and RBM are fitted to the others, so that an outlier widens no bin and gets no hidden unit.
"""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import NumpyBackend, Team, select_backend
from ...data.dataset import Dataset
from ...errors import DataError, DivergedError
from ...learn import pretrain, recipes
from ...learn.plan import Plan
from ...model.network import Stack
from ...options.compute import Compute
from ...sampling.annealing import Report, part_of
from ..model import Model, Provenance
from .codec import CodecFitter, RowCodec
from .constraint_costs import drop_refuted_constraints, has_constraints
from .outlier_scoring import OutlierScorer

_log = logging.getLogger(__name__)

MIN_ROW_COUNT = 10
"""For training, and for the quartiles from which the threshold is derived."""
_MAX_ROW_COUNT = 20_000
_MIN_TRIMMED_FRACTION = 0.1
_MIN_MINORITY_FRACTION = 0.02
_MIN_MINORITY_COUNT = 20
_BATCH_SIZE = 100
_MIN_EPOCHS = 3
_UPDATE_OVERHEAD_FLOPS = 1e8
"""NumPy's fixed cost of the sweeps of one update, for choosing a backend."""
_COMMON_SETTINGS = {
    "algorithm": "cd",  # persistent chains mix too slowly for a short run, and leave spurious modes
    "k": 3,
    "hidden_units": "bernoulli",
    "balance": False,
    "infer_missing": True,
}
# Without the smoothness prior of ordered units, a wide layer memorizes its training rows.
_ROWS_PER_HIDDEN_UNIT = 30
_MIN_HIDDEN_COUNT = 16
_MAX_HIDDEN_COUNT = 128


class _Stage(NamedTuple):
    update_count: int
    prior: float
    """The weight decay, times the row count."""


_FIRST_STAGE = _Stage(update_count=150, prior=8)
_FINAL_STAGE = _Stage(update_count=400, prior=3)


class TrimmedFitRequest(NamedTuple):
    """How to fit a model for outlier detection."""

    fit_codec: CodecFitter
    settings: Mapping[str, Any]
    """Every field of `Settings`. None leaves the choice to this module, and then to the codec."""
    contamination: float | None
    compute: Compute
    report: Report | None = None


def fit_trimmed_model(dataset: Dataset, request: TrimmedFitRequest) -> Model:
    """Return a model, in host memory, of the rows of `dataset` that are not the most anomalous."""
    if len(dataset) < MIN_ROW_COUNT:
        raise DataError(
            f"{dataset.source} has too few rows to train on: {len(dataset)}, and the minimum is"
            f" {MIN_ROW_COUNT}. Give more rows, or a trained `model`."
        )
    if len(dataset) > _MAX_ROW_COUNT:
        generator = np.random.default_rng(request.settings["seed"])
        dataset = dataset.select(np.sort(generator.permutation(len(dataset))[:_MAX_ROW_COUNT]))
    _log.info("Training on %s rows", f"{len(dataset):,}")
    first_model = _train_stage(dataset, request, _FIRST_STAGE, part_of(request.report, 0, 0.3))
    codec = first_model.get_codec(RowCodec)
    scorer = OutlierScorer(codec, first_model.layers[0], dataset)
    scorer.fit_fences()
    scores = scorer.compute_scores()

    # Rows with equal scores are kept together, or their order in the file would matter.
    trimmed_fraction = max(request.contamination or 0, _MIN_TRIMMED_FRACTION)
    is_retained = scores <= np.quantile(scores, 1 - trimmed_fraction)
    retained = np.flatnonzero(
        is_retained | _find_minority_rows(codec, dataset, scores, is_retained)
    )
    _log.info("Training again without the %s least probable", f"{len(dataset) - len(retained):,}")
    report = part_of(request.report, 0.3, 1)
    model = _train_stage(dataset.select(retained), request, _FINAL_STAGE, report)
    if has_constraints(model.get_codec(RowCodec)):
        model.codec = drop_refuted_constraints(model.codec, dataset)
    return model.copy_to(NumpyBackend())


def _find_minority_rows(
    codec: RowCodec, dataset: Dataset, scores: NDArray[Any], is_retained: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of trimmed rows to keep, so that no column loses all but its most common value.

    A fee that is nonzero in a twelfth of the rows is ordinary. The lower-scoring half of them is kept.
    """
    is_kept = np.zeros(len(dataset), bool)
    values = dataset.values[:] if codec.get_bins() else np.empty(0)
    for bins in codec.get_bins():
        column = values[:, bins.column]
        retained_values = np.unique(column[is_retained & ~np.isnan(column)])
        is_minority = ~np.isnan(column) & ~np.isin(column, retained_values)
        is_large = is_minority.sum() >= _MIN_MINORITY_FRACTION * len(dataset)
        if len(retained_values) == 1 and is_large and is_minority.sum() >= _MIN_MINORITY_COUNT:
            is_kept |= is_minority & (scores <= np.median(scores[is_minority]))
    return is_kept


def _train_stage(
    dataset: Dataset, request: TrimmedFitRequest, stage: _Stage, report: Report | None
) -> Model:
    """Fit a codec and train one RBM. If its default linear units diverge, train without them."""
    settings = _fill_settings(request.settings, _COMMON_SETTINGS)
    codec = request.fit_codec(dataset, settings)
    profile = recipes.Profile(codec.default_hyperparameters, len(dataset), codec.blocks)
    settings = _fill_settings(settings, _select_defaults(profile, stage))
    plan = recipes.pretraining(settings, profile)

    def train_model(plan: Plan) -> Model:
        stack = Stack([])
        overhead = _UPDATE_OVERHEAD_FLOPS * plan.updates(profile.rows)
        backend = select_backend(work=pretrain.work(plan, profile) + overhead, **request.compute)
        trained_on = {
            "data": None,
            "source": dataset.source,
            "rows": len(dataset),
            "label": dataset.label_column,
            "valid": None,
            "from": None,
            "device": backend.device,
        }
        model = Model(codec, stack, Provenance(dict(plan.settings), trained_on))
        training = pretrain.Pretraining(
            backend=backend,
            team=Team(),
            stack=stack,
            state=model.training,
            plan=plan,
            profile=profile,
            train=codec.make_inputs(dataset),
            finishes=False,  # the score needs no balancing or sample check
        )
        for _ in training:
            if report:
                report(len(model.history) / (plan.epochs * len(plan.hidden)))
        return model

    try:
        return train_model(plan)
    except DivergedError:
        if not plan.linear or settings["linear"] is not None:
            raise
    return train_model(recipes.pretraining(settings | {"linear": 0}, profile))


def _select_defaults(profile: recipes.Profile, stage: _Stage) -> dict[str, Any]:
    """Return the settings of a short run, which needs no pilot. See benchmarks/outliers.py."""
    batch_count = math.ceil(profile.rows / _BATCH_SIZE)
    defaults: dict[str, Any] = {
        "batch_size": math.ceil(profile.rows / batch_count),
        "epochs": max(math.ceil(stage.update_count / batch_count), _MIN_EPOCHS),
        "weight_decay": stage.prior / profile.rows,
    }
    if not profile.has_ordered:
        hidden_count = profile.rows // _ROWS_PER_HIDDEN_UNIT
        defaults["hidden"] = (min(max(hidden_count, _MIN_HIDDEN_COUNT), _MAX_HIDDEN_COUNT),)
    return defaults


def _fill_settings(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings`, with `defaults` in place of None."""
    return {
        name: defaults.get(name) if value is None else value for name, value in settings.items()
    }
