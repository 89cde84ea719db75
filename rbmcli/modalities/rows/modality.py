"""The operations that every kind of data in rows shares."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...applicability import reject_inapplicable_options
from ...backends import Team
from ...data import labels, results, splits
from ...data.dataset import Dataset
from ...data.sources import Data
from ...errors import DataError, OptionError
from ...measure.leaks import compute_near_copy_fraction
from ...model.network import Autoencoder, Classifier, Regressor, Stack
from ...model.units import Block, Categorical
from ...options.requirements import Requirement
from ..base import EvaluationRequest, Modality, SplitRequest, TrainingJob, TrainingRequest
from ..model import Model
from ..prediction import Prediction
from . import evaluation, pretraining, scale_matching
from .codec import RowCodec
from .splitting import select_held_out_rows

_log = logging.getLogger(__name__)


class RowModality(Modality):
    """A subclass must define `codec_types`, `matches` and `fit_columns`."""

    network_types = Stack, Classifier, Regressor, Autoencoder

    @abstractmethod
    def fit_columns(self, dataset: Dataset, settings: Mapping[str, Any]) -> RowCodec:
        """Return a codec with the visible units and the transforms that suit these rows."""

    def fit_codec(self, dataset: Dataset, settings: Mapping[str, Any]) -> RowCodec:
        """Return the codec of `fit_columns`, completed with the data's label and format."""
        if dataset.is_all_missing:
            raise DataError(f"{dataset.source} has no known values. Give data that is not all NaN.")
        codec = self.fit_columns(dataset, settings)
        # 0 means pixels, which any data may ask for.
        image_settings = {name: settings.get(name) or None for name in ("whiten", "patches")}
        reject_inapplicable_options(image_settings, {Requirement.IMAGES: bool(codec.image_shape)})
        if settings["scale"] == "auto":
            is_image = bool(codec.image_shape)
            other_scales = scale_matching.find_convertible_scales(
                codec.scaling.value_range, is_image, dataset
            )
            codec = replace(codec, other_scales=other_scales)
        if settings.get("joint") and not codec.modeled_classes:
            codec = _add_label_unit(codec, dataset)
        return replace(
            codec,
            label=dataset.label_column,
            dialect=dataset.dialect,
            layout=dataset.layout,
            infer_missing=bool(settings["infer_missing"]),
        )

    def plan_training(self, data: Dataset, request: TrainingRequest) -> TrainingJob:
        return pretraining.plan_pretraining(data, request, self.fit_codec)

    def predict(self, model: Model, data: Data, options: Any) -> Prediction:
        return evaluation.predict_rows(model, data, options)

    def evaluate(self, model: Model, request: EvaluationRequest) -> dict[str, Any]:
        return evaluation.evaluate_rows(model, request)

    def split_data(self, data: Dataset, request: SplitRequest) -> tuple[Dataset, Dataset]:
        reject_inapplicable_options(request.options, {Requirement.RATINGS: False})
        paths = results.check_split_outputs(data, request.outputs, self.get_extensions(data))
        is_test = select_held_out_rows(data, request.test_fraction, request.seed, "test", Team())
        train, test = splits.partition_rows(data, is_test)
        column_count = len(data.schema.columns) if data.schema else data.width
        if fraction := compute_near_copy_fraction(train.values, test.values, column_count):
            _log.warning(
                f"{fraction:.0%} of the test rows are nearly identical to a training row, which"
                " inflates any score. If they are copies of one case, name it with `groups`."
            )
        for part, path in zip((train, test), paths, strict=False):
            self.write_dataset(part, path)
        return train, test

    def get_extensions(self, dataset: Dataset) -> tuple[str, ...]:
        """Return the extensions of the files that `write_dataset` can write."""
        return results.get_dataset_extensions(dataset)

    def write_dataset(self, dataset: Dataset, path: Path) -> None:
        """Write the rows as they were read."""
        results.write_dataset(dataset, path)


def _add_label_unit(codec: RowCodec, dataset: Dataset) -> RowCodec:
    if not codec.accepts_label_unit:
        raise OptionError(
            "`joint` is for arrays and whole images. A table models the column that `labels` names"
            " without it."
        )
    classes = tuple(labels.classes_to_learn(dataset))
    return replace(
        codec,
        blocks=(*codec.blocks, Block(Categorical(len(classes)), len(classes))),
        label_classes=classes,
        label_type=labels.dtype_of(dataset.labels),
    )
