"""Reads data for a model of rows, and applies the options that every such data set takes."""

import math
import os
from dataclasses import replace

from ...applicability import reject_inapplicable_options
from ...data import labels
from ...data.dataset import Dataset
from ...data.options import parse_image_shape
from ...data.sources import Data, open_source, parse_data_path
from ...errors import DataMismatchError, OptionError
from ...options.reading import Reading
from ...options.requirements import Requirement
from ...progress import track_stage
from .codec import RowCodec
from .layout import check_image_layout


@track_stage("Encoding the data")
def read_for_codec(
    data: Data, options: Reading, codec: RowCodec, limit: int | None = None, in_place: bool = False
) -> Dataset:
    """Read the first `limit` rows as `codec` needs them. See `RowCodec.encode_in_place`."""
    encode = codec.encode_in_place if in_place else codec.encode_source
    source = open_source(data, options, codec.dialect, codec.layout)
    if isinstance(source, Dataset) and not codec.image_shape:
        _check_rank(source, codec.column_count)
    return _apply_options(encode(source, options), data, options, limit)


def apply_reading_options(
    dataset: Dataset, data: Data, options: Reading, limit: int | None
) -> Dataset:
    """Return `dataset`, which was decoded from `data` with no model, with its options applied."""
    is_array = not (isinstance(data, Dataset) or dataset.preparation)
    if is_array and options.get("shape") is None:
        check_image_layout(dataset)
    return _apply_options(dataset, data, options, limit)


def _check_rank(dataset: Dataset, column_count: int) -> None:
    """Raise `DataMismatchError` if the model's columns are along one of three or more axes."""
    shape = (len(dataset), *dataset.image_shape) if dataset.image_shape else ()
    if dataset.width != column_count and column_count in shape:
        raise DataMismatchError(
            f"{dataset.source} has more than two axes, and the model takes {column_count:,} columns."
            " Pass `column_axis` to name the axis that holds them, counting from 0."
        )


def _apply_options(dataset: Dataset, data: Data, options: Reading, limit: int | None) -> Dataset:
    """Return `dataset`, which was decoded from `data`, with its shape, labels and row limit."""
    is_alignment = bool(dataset.schema and dataset.schema.alphabet)
    satisfied = {Requirement.ALIGNMENT: is_alignment, Requirement.NUMERIC_COLUMNS: not is_alignment}
    reject_inapplicable_options(options, satisfied)
    if shape := parse_image_shape(options):
        if math.prod(shape) != dataset.width:
            raise OptionError(f"`shape={options['shape']!r}` does not fit {dataset.describe()}.")
        dataset = replace(dataset, image_shape=shape)
    if isinstance(data, str | os.PathLike):
        dataset = replace(dataset, files=(parse_data_path(data)[0], *dataset.files))
    if options.get("as_is"):
        dataset = replace(dataset, on_model_scale=True)
    dataset = labels.apply(dataset, options)
    return dataset.select(slice(limit)) if limit is not None and limit < len(dataset) else dataset
