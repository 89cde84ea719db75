"""Training, splitting, prediction and evaluation for ratings."""

import logging
from collections.abc import Iterable
from typing import Any

from ...applicability import reject_inapplicable_options
from ...backends import Backend
from ...data import results
from ...data.sources import Data, open_source
from ...errors import DataError, OptionError
from ...learn.loop import Tick
from ...learn.plan import Plan
from ..base import (
    EvaluationRequest,
    Modality,
    ReadRequest,
    SplitRequest,
    TrainingJob,
    TrainingRequest,
)
from ..compute import get_compute_options, move_to_device
from ..model import Model, Provenance
from ..prediction import Prediction
from .codec import RatingCodec, fit_codec, mask_identifying_ratings
from .hyperparameters import estimate_flop_count, make_plan
from .network import Recommender
from .predictor import RatingPredictor
from .reading import detect_ratings, read_ratings
from .scale import reject_codes_outside_range, reject_off_scale_ratings
from .splitting import reject_leaked_pairs, split_ratings
from .table import Ratings
from .training import RecommenderTrainer, select_weight_decay

_log = logging.getLogger(__name__)

_VALIDATION_METRICS = "rmse", "ndcg"


class RatingsModality(Modality):
    """Tables with a row for each interaction of a user with an item, with or without a rating."""

    codec_types = (RatingCodec,)
    network_types = (Recommender,)

    def decode_source(self, source: Any, request: ReadRequest) -> Any:
        if request.needs_rows:
            return source
        ratings = detect_ratings(source, request.data, request.options)
        return source if ratings is None else ratings

    def matches(self, data: Any) -> bool:
        return isinstance(data, Ratings)

    def plan_training(self, data: Ratings, request: TrainingRequest) -> TrainingJob:
        settings = request.settings
        ratings = data.prepare_for_training(settings["limit"])
        _log.info("Read %s", ratings.describe())
        if not request.resumed_model:
            reject_off_scale_ratings(ratings, request.options)
        validation = None
        if request.valid and isinstance(request.valid, int | float):
            ratings, validation = split_ratings(ratings, request.valid, settings["seed"], "valid")
        ratings = mask_identifying_ratings(ratings)
        initial_model = request.resumed_model or Model(fit_codec(ratings), Recommender([]))
        codec = initial_model.get_codec(RatingCodec)
        if not isinstance(request.valid, int | float | None):
            validation = _read_for_codec(codec, request.valid, request.options).deduplicate_pairs()
            reject_leaked_pairs(ratings, validation)
        reject_inapplicable_options(request.options, codec.satisfied_requirements)
        interactions, _ = codec.encode_ratings(ratings)
        interactions = interactions.select_users(range(ratings.user_count))  # not the unknown user
        initial_plan = make_plan(settings, interactions, codec.has_explicit_ratings)

        def start_training(backend: Backend) -> tuple[Model, Iterable[Tick]]:
            def select_plan() -> Plan:
                if settings["weight_decay"] is not None:
                    return initial_plan
                return select_weight_decay(backend, initial_plan, interactions)

            plan = request.team.from_leader(select_plan)
            _log.info(f"Training on {codec.describe()}, on {backend.description}")
            model = initial_model.copy_to(backend)
            model.provenance = Provenance(dict(plan.settings), {})

            def compute_validation_metrics() -> dict[str, Any]:
                if not validation:
                    return {}
                metrics = RatingPredictor(codec, model.network, ratings).compute_metrics(validation)
                return {
                    f"valid_{name}": metrics[name]
                    for name in _VALIDATION_METRICS
                    if name in metrics
                }

            return model, RecommenderTrainer(
                backend=backend,
                team=request.team,
                network=model.network,
                state=model.training,
                plan=plan,
                interactions=interactions,
                item_scales=codec.item_scales,
                compute_validation_metrics=compute_validation_metrics,
            )

        flops_per_epoch = estimate_flop_count(len(ratings), sum(initial_plan.hidden))
        return TrainingJob(
            training_data=ratings,
            validation_data=validation,
            valid=request.valid,
            row_count=len(ratings),
            epoch_count=initial_plan.epochs,
            flop_count=flops_per_epoch * initial_plan.epochs,
            start=start_training,
        )

    def split_data(self, data: Ratings, request: SplitRequest) -> tuple[Any, Any]:
        dataset = data.to_dataset()
        extensions = results.get_dataset_extensions(dataset)
        paths = results.check_split_outputs(dataset, request.outputs, extensions)
        by_time = bool(request.options.get("by_time"))
        if by_time and not (data.column_names.time or request.options.get("time")):
            raise DataError(
                f"No time column was detected in {data.source}. Name it with `time`, or pass"
                " `time='none'` if the rows are in chronological order."
            )
        _, test = split_ratings(
            data.select_interactions(), request.test_fraction, request.seed, "test", by_time
        )
        train = data.exclude_rows(test)
        for part, path in zip((train, test), paths, strict=False):
            results.write_dataset(part.to_dataset(), path)
        return train.to_frame(request.data), test.to_frame(request.data)

    def predict(self, model: Model, data: Data, options: Any) -> Prediction:
        predictor = make_predictor(model, _get_history(options), options)
        pairs = _read_for_codec(predictor.codec, data, options, pairs_only=True)
        return Prediction(predictor.predict_ratings(pairs), None, ["rating"], pairs.to_dataset())

    def evaluate(self, model: Model, request: EvaluationRequest) -> dict[str, Any]:
        predictor = make_predictor(model, _get_history(request.options), request.options)
        test = _read_for_codec(predictor.codec, request.data, request.options)
        return predictor.compute_metrics(test.deduplicate_pairs())


def make_predictor(
    model: Model, history: Data, options: Any, needs_ratings: bool = True
) -> RatingPredictor:
    """Read the users' `history`, and move the model to a device.

    Without `needs_ratings`, a history that has no column but users, items and times is accepted.
    """
    compute_options = get_compute_options(options)
    codec = model.get_codec(RatingCodec)
    ratings = _read_for_codec(codec, history, options).deduplicate_pairs()
    lacks_ratings = not (ratings.column_names.rating or options.get("rating"))
    if codec.has_explicit_ratings and lacks_ratings and (needs_ratings or ratings.unused_columns):
        raise DataError(
            f"No rating column was detected in {ratings.source}. Name it with `rating`, or pass"
            " `rating='none'`."
        )
    _log.info("Read %s", ratings.describe())
    flop_count = estimate_flop_count(len(ratings), hidden_count=1)
    flop_count += 2.0 * ratings.user_count * sum(layer.weights.size for layer in model.layers)
    network = move_to_device(model.network, flop_count, compute_options)
    return RatingPredictor(codec, network, ratings)


def _read_for_codec(
    codec: RatingCodec, data: Data, options: Any, pairs_only: bool = False
) -> Ratings:
    """Read a table with the column names, format and missing tokens of the model's training table."""
    reading_options: Any = dict(options)
    if options.get("missing") is None and codec.dialect:
        reading_options["missing"] = codec.dialect.missing
    dialect = codec.dialect if codec.dialect and codec.dialect.has_header else None
    source = open_source(data, reading_options, dialect)
    ratings = read_ratings(source, data, reading_options, codec.column_names, pairs_only, dialect)
    codec.reject_swapped_columns(ratings)
    if codec.scaling.value_range:
        reject_codes_outside_range(ratings, codec.scaling.value_range, options)
    return ratings


def _get_history(options: Any) -> Data:
    if options["history"] is None:
        raise OptionError(
            "A model of ratings needs the users' other ratings. Give them as `history`."
        )
    return options["history"]
