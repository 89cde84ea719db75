"""Fits a `TableCodec` to a data set whose column types have been inferred."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.people import PersonIndices
from ...data.schema import NUMBER, Schema
from ...errors import OptionError
from ...model.scaling import Scaling
from ...model.units import UNITS, Block, Gaussian
from ..rows.scaling import fit_standard_scaling
from .bin_fitting import fit_bins, subsample_people, subsample_rows
from .binning import Binning
from .bins import Bins, fit_category_bins
from .codec import TableCodec
from .marginal import fit_private_marginal
from .sorted_column import sort_column

_MAX_BINNED_TABLE_COLUMNS = 512
"""Higher than for an array, because a table's columns are seldom Gaussian."""


def fit_table_codec(
    dataset: Dataset, schema: Schema, scale: str | float, binarize: str | None, allows_bins: bool
) -> TableCodec:
    """Fit a codec. Numbers are binned if `allows_bins`, and otherwise scaled for Gaussian units."""
    if binarize or not isinstance(scale, str):
        raise OptionError(
            "`binarize` and a numeric `scale` apply to pixels, and this table's columns have"
            " different types. Remove those options."
        )
    number_count = sum(column.unit == NUMBER for column in schema.columns)
    bins_numbers = allows_bins and number_count <= _MAX_BINNED_TABLE_COLUMNS
    binned_columns = []
    continuous_columns = []
    for column, span in schema.spans():
        if column.categories:
            continue
        if column.unit == "ordered" or (column.unit == NUMBER and bins_numbers):
            binned_columns.append(span.start)
        else:
            continuous_columns.append(span.start)

    sample = subsample_rows(dataset.values) if schema.header else np.empty((0, dataset.width))
    people = subsample_people(dataset) if schema.header else None
    bins_by_column = {bins.column: bins for bins in fit_bins(sample, binned_columns, people)}
    for column, span in schema.spans():
        if column.kept is not None:
            bins_by_column[span.start] = fit_category_bins(
                span.start, sample[:, span.start], column.kept, len(column.categories)
            )
    all_bins = tuple(bins_by_column[index] for index in sorted(bins_by_column))

    scaling = _fit_scaling(dataset, scale, continuous_columns)
    return TableCodec(
        scaling.of_columns(Binning(all_bins, dataset.width).source_columns),
        _build_blocks(schema, bins_by_column),
        schema,
        dataset.image_shape,
        bins=all_bins,
        bounds=_fit_bounds(sample, continuous_columns, people),
        output_schema=dataset.form,
    )


def _fit_scaling(dataset: Dataset, scale: str, continuous_columns: Sequence[int]) -> Scaling:
    """Return a scaling that standardizes `continuous_columns`, and is the identity for the others."""
    if not continuous_columns:
        return Scaling.identity(dataset.width)
    fitted = fit_standard_scaling(dataset, scale)
    is_continuous = np.isin(range(dataset.width), continuous_columns)
    offset = np.where(is_continuous, fitted.offset, 0)
    divisor, error_unit = np.where(is_continuous, (fitted.divisor, fitted.error_unit), 1)
    return Scaling(offset, divisor, error_unit, None)


def _fit_bounds(
    sample: NDArray[Any], columns: Sequence[int], people: PersonIndices | None
) -> tuple[tuple[int, float, float], ...]:
    """Return the index and range of each of `columns`. The exact extremes would be one person's."""
    bounds = []
    for index in columns:
        knots = fit_private_marginal(sort_column(sample[:, index], people)).values
        bounds.append((index, knots[0], knots[-1]))
    return tuple(bounds)


def _build_blocks(schema: Schema, bins_by_column: Mapping[int, Bins]) -> tuple[Block, ...]:
    """Group adjacent columns with equal units into blocks. The label has the last block to itself."""
    keys = []
    for column, span in schema.spans():
        if span.start in bins_by_column:
            unit = bins_by_column[span.start].unit
        else:
            unit_type = Gaussian if column.unit == NUMBER else UNITS[column.unit]
            unit = unit_type.over(len(column.categories))
        is_label = column.name == schema.label
        keys.append((unit, is_label))
    return tuple(Block(unit, unit.size * len(list(run))) for (unit, _), run in groupby(keys))
