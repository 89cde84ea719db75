"""The tasks of fine-tuning: reconstruction, classification and regression."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...backends import Backend, NumpyBackend
from ...data import labels, targets
from ...data.dataset import Dataset
from ...errors import DataError
from ...learn import reencoding, unfolding
from ...learn.plan import FineTuningPlan
from ...model.network import Autoencoder, Classifier, Network, Regressor
from ...model.units import Block, Categorical, Gaussian
from ...options.training import Settings
from ...rows import spread_sample
from ...sampling.forward import ForwardPass, Inputs
from ...settings import apply_defaults
from ..model import Model
from .codec import CodecFitter, RowCodec
from .models import make_feature_model, remove_label

_log = logging.getLogger(__name__)

_CONVERSION_ROW_COUNT = 2000


class Task(ABC):
    """Supplies the targets of the rows, and the output layer of the network."""

    name: ClassVar[str]
    """The value of the `task` setting."""
    label_summary = ""
    """Follows the description of the training data in the log."""

    @abstractmethod
    def adapt_codec(self, codec: RowCodec) -> RowCodec:
        """Return the codec of the fine-tuned model."""

    @abstractmethod
    def find_usable_rows(self, dataset: Dataset) -> NDArray[np.bool_]:
        """Return a mask of shape (rows,) that is True for the rows that have a target."""

    @abstractmethod
    def make_inputs(self, codec: RowCodec, dataset: Dataset) -> Inputs:
        """Return the rows as the network takes them, with any targets as `labels`."""

    @abstractmethod
    def build_network(
        self, source: Network[Any], plan: FineTuningPlan, backend: Backend, cell_count: int
    ) -> Network[Any]:
        """Return the network to train on `backend`, initialized from `source`.

        `cell_count` is the number of pooling cells of a model of patches, and otherwise 0.
        """


class ReconstructionTask(Task):
    """Trains an autoencoder, which needs no labels."""

    name = "reconstruct"

    def adapt_codec(self, codec: RowCodec) -> RowCodec:
        return codec

    def find_usable_rows(self, dataset: Dataset) -> NDArray[np.bool_]:
        return np.ones(len(dataset), bool)

    def make_inputs(self, codec: RowCodec, dataset: Dataset) -> Inputs:
        return codec.make_inputs(dataset)

    def build_network(
        self, source: Network[Any], plan: FineTuningPlan, backend: Backend, cell_count: int
    ) -> Network[Any]:
        return Autoencoder(unfolding.unrolled(source.layers, plan, backend))


class NumericReconstructionTask(ReconstructionTask):
    """Trains an autoencoder of standardized numbers, from a model that encodes them as bins.

    A loss on bins would neither minimize the squared error nor resolve a value within its bin.
    """

    def __init__(self, source: Model, training_data: Dataset, fit_codec: CodecFitter) -> None:
        settings = apply_defaults(Settings, {"scale": "standard"})
        self._binned_codec = source.get_codec(RowCodec)
        settings["infer_missing"] = self._binned_codec.infer_missing
        self._codec = fit_codec(training_data, settings).with_outputs_of(self._binned_codec)
        self._sample = training_data.select(
            spread_sample(np.arange(len(training_data)), _CONVERSION_ROW_COUNT)
        )

    def adapt_codec(self, codec: RowCodec) -> RowCodec:
        return self._codec

    def build_network(
        self, source: Network[Any], plan: FineTuningPlan, backend: Backend, cell_count: int
    ) -> Network[Any]:
        layers = unfolding.unrolled(source.layers, plan, NumpyBackend())
        binned_rows = self._encode_sample(self._binned_codec)
        numeric_rows = self._encode_sample(self._codec)
        layers = reencoding.convert_layers(layers, binned_rows, numeric_rows, self._codec.blocks)
        return Autoencoder(layers).copy_to(backend)

    def _encode_sample(self, codec: RowCodec) -> NDArray[Any]:
        """Return the sample as visible units, with column means in place of missing values."""
        rows = ForwardPass(NumpyBackend(), codec.make_inputs(self._sample)).activations()
        means = np.nansum(rows, 0) / np.count_nonzero(~np.isnan(rows), 0).clip(1)
        return np.where(np.isnan(rows), means, rows).astype(np.float32)


class ClassificationTask(Task):
    """Trains a classifier with a softmax output layer."""

    name = "classify"

    def __init__(self, dataset: Dataset, training_data: Dataset, class_weights: Any) -> None:
        """The classes come from all of `dataset`, and balanced weights from `training_data`."""
        self._classes = labels.classes_to_learn(dataset)
        self.label_summary = f", in {len(self._classes)} classes"
        self._label_column = dataset.label_column
        self._label_type = labels.dtype_of(dataset.labels)
        self._class_weights = class_weights and labels.class_weights(
            class_weights, training_data, self._classes
        )

    def adapt_codec(self, codec: RowCodec) -> RowCodec:
        return replace(codec, label=self._label_column, label_type=self._label_type)

    def find_usable_rows(self, dataset: Dataset) -> NDArray[np.bool_]:
        return np.asarray(labels.as_names(labels.require(dataset)) != "")

    def make_inputs(self, codec: RowCodec, dataset: Dataset) -> Inputs:
        encoded = codec.make_inputs(dataset, self._classes)
        if self._class_weights is None:
            return encoded
        return encoded._replace(weights=self._class_weights[encoded.labels])

    def build_network(
        self, source: Network[Any], plan: FineTuningPlan, backend: Backend, cell_count: int
    ) -> Network[Any]:
        class_count = len(self._classes)
        output_units = Block(Categorical(class_count), class_count)
        layers = unfolding.under(output_units, source, plan, backend, cell_count)
        return Classifier(layers, self._classes)


class RegressionTask(Task):
    """Trains a regressor with a linear output layer, on standardized targets."""

    name = "regress"

    def __init__(self, dataset: Dataset, training_data: Dataset) -> None:
        """The targets are named by `dataset`, and standardized by their moments in `training_data`."""
        self._target_names = labels.not_among_inputs(dataset, targets.names(dataset))
        self._label_column = dataset.label_column
        # Parse the unsplit rows first, so that an error gives a row's number in the file.
        targets.numbers(dataset)
        self._means: list[float] = []
        self._deviations: list[float] = []
        self._minima: list[float | None] = []
        target_columns = targets.numbers(training_data).T
        for target_name, column in zip(self._target_names, target_columns, strict=True):
            values = column[~np.isnan(column)]
            if not len(values):
                raise DataError(
                    f"{dataset.source} has no value of {target_name} in its training rows. Give rows"
                    " that have one."
                )
            self._means.append(float(values.mean()))
            self._deviations.append(float(values.std()) if np.ptp(values) else 0.0)
            self._minima.append(0.0 if values.min() >= 0 else None)

    def adapt_codec(self, codec: RowCodec) -> RowCodec:
        return replace(codec.for_regression(), label=self._label_column)

    def find_usable_rows(self, dataset: Dataset) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(targets.numbers(dataset, self._target_names)).all(1))

    def make_inputs(self, codec: RowCodec, dataset: Dataset) -> Inputs:
        centered_targets = targets.numbers(dataset, self._target_names) - self._means
        divisors = [deviation or 1 for deviation in self._deviations]
        return codec.make_inputs(dataset)._replace(labels=centered_targets / divisors)

    def build_network(
        self, source: Network[Any], plan: FineTuningPlan, backend: Backend, cell_count: int
    ) -> Network[Any]:
        output_units = Block(Gaussian(), len(self._target_names))
        layers = unfolding.under(output_units, source, plan, backend, cell_count)
        return Regressor(layers, self._target_names, self._means, self._deviations, self._minima)


def make_source_model(model: Model, task_name: str) -> Model:
    """Return the part of `model` that fine-tuning starts from, for this value of `task`."""
    if task_name != "reconstruct":
        return make_feature_model(model)
    model.get_decodable_network("become an autoencoder")
    model.codec.require_operation("decode", "`task='reconstruct'`", "Choose another `task`.")
    return remove_label(model)


def select_task(settings: Mapping[str, Any], dataset: Dataset, training_data: Dataset) -> Task:
    """Return the task that `settings` names, or for "auto" the one that suits the labels.

    `dataset` holds all the rows, and `training_data` those that are not held out.
    """
    task_name = settings["task"]
    if task_name == "auto":
        task_name = _infer_task_name(dataset)
    if task_name == "classify":
        return ClassificationTask(dataset, training_data, settings["class_weights"])
    if task_name == "regress":
        return RegressionTask(dataset, training_data)
    return ReconstructionTask()


def _infer_task_name(dataset: Dataset) -> str:
    if not targets.are_measurements(dataset):
        return "classify"
    message = "The labels are measurements, so the task is regression"
    if len(targets.names(dataset)) <= 1:
        message += ". To treat them as classes, pass `task='classify'`"
    _log.info(message)
    return "regress"
