"""Separates a run's training rows from its validation rows."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data import splits
from ...data.dataset import Dataset
from ...data.options import PER_ROW_OPTIONS
from ...data.people import index_people
from ...errors import DataError
from ...options.reading import Reading
from ...rows import fits_in_memory
from ...sampling.forward import Inputs
from ..base import TrainingRequest
from .codec import RowCodec
from .reading import read_for_codec
from .saved_split import SavedSplit, restore_split, save_split
from .splitting import select_held_out_rows

_log = logging.getLogger(__name__)

InputEncoder = Callable[[RowCodec, Dataset], Inputs]
RowFilter = Callable[[Dataset], NDArray[np.bool_]]
"""Returns a mask of shape (rows,) that is True for the rows to keep."""


def _encode_with_label_unit(codec: RowCodec, dataset: Dataset) -> Inputs:
    return codec.make_inputs(dataset, codec.label_classes)


class Holdout:
    """The training and validation rows of a run.

    A fraction is held out on construction, so that no codec is fitted to a validation row.
    Separate validation data is read by `make_inputs`, because reading it needs the codec.
    """

    def __init__(self, dataset: Dataset, request: TrainingRequest) -> None:
        self._settings = request.settings
        self._team = request.team
        self._row_filter: RowFilter | None = None
        self.training_data = self._check_dataset(dataset)
        self.validation_data: Dataset | None = None
        self.saved_split: SavedSplit | None = None
        self.valid_option = request.valid
        """Validation data, the fraction of the rows that is held out, or None."""
        is_fraction = isinstance(request.valid, int | float)
        if is_fraction and request.valid == 0:
            self.valid_option = None
        elif is_fraction or request.valid is None:
            self._hold_out_fraction(dataset, request)

    def _hold_out_fraction(self, dataset: Dataset, request: TrainingRequest) -> None:
        """Hold out the rows that the resumed or initial model held out, or else new ones."""
        earlier_model = request.resumed_model or request.initial_model
        trained_on = earlier_model.provenance.trained_on if earlier_model else {}
        # A resumed run repeats its split, which in 0.2.0 or earlier ignored a detected id column.
        ignores_ids = request.resumed_model and dataset.id_column
        split_data = replace(dataset, groups=None, id_column=None) if ignores_ids else dataset
        is_held_out = None
        if trained_on.get("valid_rows"):
            is_held_out = restore_split(trained_on["valid_rows"], split_data)
        if is_held_out is not None:
            _log.info("The validation split is the model's. To use every row, pass `valid=0`")
            self.valid_option = request.valid or trained_on["valid_fraction"]
            is_held_out = self._resize_split(dataset, is_held_out, trained_on["valid_fraction"])
        elif request.valid is None:
            return
        elif request.resumed_model and "valid_rows" not in trained_on:
            # A checkpoint from 0.2.0 or earlier was split without clusters.
            seed = self._settings["seed"]
            is_held_out = splits.select_held_out_rows(split_data, request.valid, seed, "valid")
        else:
            if trained_on.get("valid_rows") and not request.resumed_model:
                _log.warning(
                    "The model's validation split does not apply to these rows or `groups`, so the"
                    " new validation rows may include rows that the model was trained on"
                )
            is_held_out = self._select_rows(dataset, request.valid)
        self.saved_split = save_split(dataset, is_held_out)
        training_data, validation_data = splits.partition_rows(dataset, is_held_out)
        self.training_data = self._check_dataset(training_data)
        self.validation_data = self._check_dataset(validation_data)

    def _resize_split(
        self, dataset: Dataset, is_held_out: NDArray[np.bool_], old_fraction: float
    ) -> NDArray[np.bool_]:
        """Return a mask for `valid_option`, by moving rows from one side of a split to the other."""
        fraction = self.valid_option
        splits.check_fraction(fraction, "valid")
        if fraction == old_fraction:
            return is_held_out
        if fraction < old_fraction:
            indices = np.flatnonzero(is_held_out)
            fraction_of_side = fraction / old_fraction
        else:
            indices = np.flatnonzero(~is_held_out)
            fraction_of_side = (fraction - old_fraction) / (1 - old_fraction)
        resized = is_held_out.copy()
        resized[indices] = self._select_rows(dataset.select(indices), fraction_of_side)
        return resized

    def _select_rows(self, dataset: Dataset, fraction: float) -> NDArray[np.bool_]:
        return select_held_out_rows(dataset, fraction, self._settings["seed"], "valid", self._team)

    def keep_labeled_rows(self, find_labeled_rows: RowFilter) -> None:
        """Keep only the rows that `find_labeled_rows` selects, in any later validation data too.

        Rows are dropped after the split, so that the split is the same as in pre-training.
        """
        self._row_filter = find_labeled_rows
        self.training_data = self._filter_rows(self.training_data)
        if self.validation_data:
            self.validation_data = self._filter_rows(self.validation_data)

    def make_inputs(
        self,
        codec: RowCodec,
        options: Reading,
        encode: InputEncoder = _encode_with_label_unit,
        label_summary: str = "",
    ) -> tuple[Inputs, Inputs | None]:
        """Return the training inputs and any validation inputs, each made by `encode`.

        `label_summary` follows the description of the training data in the log.
        """
        description = replace(self.training_data, image_shape=codec.image_shape).describe()
        _log.info(f"Read {description}{label_summary}; {codec.describe()}")
        training_inputs = _materialize_rows(encode(codec, self.training_data))
        if len(training_inputs.rows) == len(self.training_data):  # not true of image patches
            people = index_people(self.training_data.groups)
            layout = self.training_data.layout
            groups = layout.group_rows() if layout and people is None else people
            training_inputs = training_inputs._replace(people=people, groups=groups)
        validation_codec = codec
        if self.validation_data is None and self.valid_option is not None:
            dataset = read_for_codec(self.valid_option, _get_validation_options(options), codec)
            dataset = self._filter_rows(self._check_dataset(dataset))
            self.validation_data = dataset
            validation_codec = self._team.from_leader(lambda: codec.match_scale(dataset))
        if self.validation_data is None:
            return training_inputs, None
        _log.info("Validating on %s", self.validation_data.describe())
        return training_inputs, _materialize_rows(encode(validation_codec, self.validation_data))

    def _filter_rows(self, dataset: Dataset) -> Dataset:
        if self._row_filter is None:
            return dataset
        is_kept = self._row_filter(dataset)
        if is_kept.all():
            return dataset
        if not is_kept.any():
            raise DataError(
                f"None of the rows taken from {dataset.source} has a label. Give more labeled rows, or"
                " pass `valid=0` if these are validation rows."
            )
        _log.warning(f"Excluding {np.count_nonzero(~is_kept):,} rows that have no label")
        return self._check_dataset(dataset.select(np.flatnonzero(is_kept)))

    def _check_dataset(self, dataset: Dataset) -> Dataset:
        """Check the weights and missing values of `dataset`, and return it."""
        # Only the root rank scans the rows. Every rank stores the result in the cached property.
        vars(dataset)["extremes"] = self._team.from_leader(lambda: dataset.extremes)
        if dataset.weights is not None and not dataset.weights.any():
            raise DataError(
                "`weights` are all 0 in the training or validation rows. Give at least one positive"
                " weight in each."
            )
        dataset.check_missing(self._settings["infer_missing"])
        return dataset


def _materialize_rows(inputs: Inputs) -> Inputs:
    """Compute lazy rows once if they fit in memory, because training reads them in every epoch."""
    rows = inputs.rows
    if fits_in_memory(len(rows) * rows.shape[1]):
        return inputs._replace(rows=rows[:])
    return inputs


def _get_validation_options(options: Any) -> Any:
    """Return `options` without any labels, groups or weights that were given as an array or a file.

    Those describe the training rows. A pattern or a column name applies to validation data too.
    """
    validation_options = dict(options)
    for name in PER_ROW_OPTIONS:
        value = options.get(name)
        if not isinstance(value, str) or os.path.isfile(value):
            validation_options[name] = None
    return validation_options
