"""The calls that read and split data sets."""

import os
from typing import Any, Unpack

from ..data.dataset import Dataset
from ..data.sources import Data
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.base import ReadRequest, SplitRequest
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.reading import read_for_codec
from ..options.reading import Reading, TableOrRatings
from .jobs import ModelLike, log, open_model
from .keywords import public


class SplitOptions(Reading, TableOrRatings, total=False): ...


@public
def read(
    data: Data,
    *,
    limit: int | None = None,
    model: ModelLike | None = None,
    **options: Unpack[Reading],
) -> Dataset:
    """Read a file, a directory, a named data set, an array or a data frame, up to `limit` rows.

    With a `model`, images are preprocessed and columns are matched as that model needs.
    """
    if model is not None:
        return read_for_codec(data, options, open_model(model).get_codec(RowCodec), limit)
    dataset: Dataset = registry.read_new_data(ReadRequest(data, options), limit)
    return dataset


@public
def split(
    data: Data,
    test: float,
    outputs: tuple[PathLike, PathLike] | None = None,
    *,
    seed: int = 0,
    by_time: bool = False,
    **options: Unpack[SplitOptions],
) -> tuple[Any, Any]:
    """Split `data` into training and test parts, return them, and write them to any `outputs`.

    `test` is the fraction to hold out. Rows are stratified by label, or split by entire groups if
    there are `groups`. An array that is read by `column_axis` is split by trials or by blocks of time,
    and its files keep its axes. Ratings are split within each user, at random or `by_time`, and are returned
    as tables.
    """
    dataset = registry.read_new_data(ReadRequest(data, options, needs_rows=False))
    log.info("Read %s", dataset.describe())
    paths = [outputs] if isinstance(outputs, str | os.PathLike) else outputs or ()
    all_options = {**options, "by_time": by_time or None}
    request = SplitRequest(data, test, paths, seed, all_options)
    return registry.detect_modality(dataset).split_data(dataset, request)
