"""The codec of columns that are all alike: bits, counts, measurements or pixels."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...errors import OptionError
from ...model.scaling import Scaling
from ...model.units import UNITS, Block
from ...rows import spread_sample
from ..rows import scaling, type_inference
from ..tabular import bin_fitting
from ..tabular.column_codec import ColumnCodec

_log = logging.getLogger(__name__)

_MAX_LISTED_COLUMNS = 10


@dataclass(frozen=True)
class ArrayCodec(ColumnCodec):
    kind = "array"
    data_name = "an array"


class ValueSample(NamedTuple):
    """Some evenly spaced rows of a data set, and what they show."""

    rows: NDArray[np.float64]
    has_common_scale: bool
    """Whether the columns cover one range, as pixels do."""
    image_shape: tuple[int, ...] | None = None


def inspect_values(dataset: Dataset) -> ValueSample:
    """Sample the rows, and test whether the columns have a common scale."""
    rows = spread_sample(dataset.values, type_inference.SAMPLE_ROW_COUNT).astype(float)
    return ValueSample(rows, bool(dataset.image_shape) or type_inference.has_common_range(rows))


def fit_array_codec(
    dataset: Dataset, settings: Mapping[str, Any], sample: ValueSample
) -> ArrayCodec:
    """Return a codec with one unit type for all the columns."""
    _warn_about_empty_columns(dataset)
    units = settings["visible_units"]
    if units == "auto":
        units, reason = _choose_units(dataset, settings, sample)
        _log.info("Chose %s visible units, for %s", units, reason)
    scale, binarize = settings["scale"], settings["binarize"]
    if units == "ordered":
        return _fit_bins(dataset, scale, binarize)
    unit = UNITS[units]()
    if unit.is_discrete:
        fitted = scaling.fit_unit_interval_scaling(
            dataset, scale, binarize, sample.has_common_scale
        )
    elif binarize:
        raise OptionError("`binarize` needs Bernoulli `visible_units`. Remove one or the other.")
    else:
        value_range = scaling.infer_value_range(dataset, scale) if sample.image_shape else None
        fitted = scaling.fit_standard_scaling(dataset, scale, value_range)
    codec = ArrayCodec(fitted, (Block(unit, dataset.width),), dataset.schema, sample.image_shape)
    if sample.image_shape or unit.is_discrete:
        return codec
    minima, maxima = dataset.summary
    constant_columns = np.flatnonzero(minima == maxima).tolist()
    bounds = tuple(
        (index, float(minima[index]), float(minima[index])) for index in constant_columns
    )
    return replace(codec, bounds=bounds)


def _warn_about_empty_columns(dataset: Dataset) -> None:
    if not dataset.extremes.first_missing:
        return
    minima, _ = dataset.summary
    numbers = [str(index + 1) for index in np.flatnonzero(~np.isfinite(minima))]
    if numbers:
        listed = ", ".join(numbers[:_MAX_LISTED_COLUMNS])
        _log.warning(
            f"{dataset.source} has no value in {len(numbers):,} of its columns (numbered from 1:"
            f" {listed}). Nothing can be learned about those, so ignore what is imputed for them."
        )


def _choose_units(
    dataset: Dataset, settings: Mapping[str, Any], sample: ValueSample
) -> tuple[str, str]:
    """Return the name of a unit type, and the reason for it."""
    scale = settings["scale"]
    may_bin = bin_fitting.allows_bins(settings) and not sample.image_shape
    if may_bin and type_inference.are_counts(sample.rows, *dataset.extremes[:2]):
        return "ordered", "small whole numbers"
    implies_bernoulli = settings["binarize"] or not isinstance(scale, str)
    if scale != "standard" and (
        implies_bernoulli
        or (sample.has_common_scale and type_inference.is_nearly_binary(sample.rows))
    ):
        return "bernoulli", "digit-like values"
    if may_bin and dataset.width <= bin_fitting.MAX_BINNED_COLUMNS:
        return "ordered", "measurements"
    return "gaussian", "photographs" if sample.image_shape else "measurements"


def _fit_bins(dataset: Dataset, scale: str | float, binarize: str | None) -> ArrayCodec:
    if binarize or scale != "auto":
        raise OptionError("Ordered units find their own bins. Remove `scale` and `binarize`.")
    sample = bin_fitting.subsample_rows(dataset.values)
    people = bin_fitting.subsample_people(dataset)
    all_bins = bin_fitting.fit_bins(sample, range(dataset.width), people)
    runs = groupby(bins.unit for bins in all_bins)
    blocks = tuple(Block(unit, unit.size * len(list(run))) for unit, run in runs)
    identity = Scaling.identity(sum(block.width for block in blocks))
    return ArrayCodec(identity, blocks, dataset.schema, bins=tuple(all_bins))
