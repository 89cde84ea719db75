"""Resolves the column names in the `given` and `only` options to columns of `Dataset.values`."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ...data.schema import NUMBER, Column
from ...errors import InapplicableOptionError, OptionError
from ...model.units.base import units_of
from .codec import RowCodec

MAX_LISTED_NAMES = 30
"""The number of columns or categories that an error message lists."""

ColumnIndex = Mapping[str, tuple[Column, slice]]
"""For each name, the column and its slice of `Dataset.values`."""


def index_columns(codec: RowCodec) -> ColumnIndex:
    """Return the model's columns by name. An array's columns are named "1", "2" and so on."""
    if codec.schema:
        return {column.name: (column, span) for column, span in codec.schema.spans()}
    columns = {}
    for index in range(codec.column_count):
        name = str(index + 1)
        columns[name] = Column(name, NUMBER), slice(index, index + 1)
    return columns


def list_column_names(codec: RowCodec) -> list[str]:
    """Return the name of each visible unit's column. An array's columns are numbered from 1."""
    names = codec.get_unit_names()
    if codec.schema:
        return names
    column_numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return [str(column_numbers[name]) for name in names]


def locate_units(codec: RowCodec) -> NDArray[np.intp]:
    """Return each visible unit's index among the modeled columns. A table's units are sorted by type."""
    indices = np.arange(len(list(units_of(codec.blocks))))
    if (schema := codec.schema) and schema.header:
        index_by_name = {name: index for index, name in enumerate(schema.header)}
        indices[: len(schema.columns)] = [index_by_name[column.name] for column in schema.columns]
    return indices


def find_column(columns: ColumnIndex, name: str | int, option: str) -> tuple[Column, slice]:
    """Return the column called `name` and its slice, or raise an `OptionError` about `option`.

    A site of an alignment may be named by its number alone.
    """
    key = str(name).strip()
    for candidate in (f"site {key}", key):
        if candidate in columns:
            return columns[candidate]
    listed_names = ", ".join(list(columns)[:MAX_LISTED_NAMES])
    if len(columns) > MAX_LISTED_NAMES:
        listed_names += " and so on"
    message = (
        f"`{option}` names {key!r}, which is not a column of the model. Its columns are"
        f" {listed_names}."
    )
    is_array = "1" in columns
    if key == "label" and is_array:
        message += " To model labels, train with `joint=True`."
    raise OptionError(message)


def make_column_mask(codec: RowCodec, only: str | Sequence[str | int]) -> NDArray[np.bool_]:
    """Return a mask of shape (`codec.column_count`,) that is True in the columns that `only` names.

    A string is one column's name, or else comma-separated names.
    """
    if codec.schema and codec.schema.alphabet:
        raise InapplicableOptionError(
            "`only` applies only to tables and arrays. Remove it, and select sites with `mask`.",
            "only",
        )
    columns = index_columns(codec)
    if isinstance(only, str):
        only = [only] if only in columns else only.split(",")
    column_mask = np.zeros(codec.column_count, bool)
    for name in only:
        _, span = find_column(columns, name, "only")
        column_mask[span] = True
    return column_mask
