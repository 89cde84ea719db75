"""Parses the `given` option of `rbmcli.sample`: the columns and hidden units to clamp."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.dataset import Dataset
from ...data.labels import as_names
from ...data.schema import NUMBER, Column, category_key
from ...errors import OptionError
from ...model.rbm import RBM
from . import dates
from .codec import RowCodec
from .column_names import MAX_LISTED_NAMES, find_column, index_columns

_RANGE_MARGIN = 0.5
"""The fraction of a column's range by which a value may exceed it: its bounds are approximate."""
_EXAMPLE_TIMESTAMP = 1e9


def split_hidden_states(
    codec: RowCodec, rbm: RBM, given: Mapping[str, Any]
) -> tuple[dict[int, float], dict[str, Any]]:
    """Split `given` into hidden states by unit index, and column values by name.

    The hidden units are named h0, h1 and so on. A column with such a name takes precedence.
    """
    columns = index_columns(codec)
    hidden_states = {}
    column_values = {}
    for name, value in given.items():
        match = re.fullmatch(r"h(\d+)", str(name))
        if not match or name in columns:
            column_values[name] = value
            continue
        unit_index = int(match[1])
        text = str(as_names(np.array([value]))[0])
        state = _parse_level(Column(name, NUMBER), text)
        if unit_index >= rbm.hidden.width or not _is_valid_hidden_state(rbm, state):
            raise OptionError(
                f"`given` has {state:g} for {name}. The hidden units are h0 to"
                f" h{rbm.hidden.width - 1}. A binary unit must be 0 or 1, and a rectified unit must"
                " not be negative."
            )
        hidden_states[unit_index] = state
    return hidden_states, column_values


def make_clamped_rows(codec: RowCodec, column_values: Mapping[str, Any], row_count: int) -> Dataset:
    """Return `row_count` identical rows that have `column_values`, and NaN in every other column."""
    columns = index_columns(codec)
    row = np.full(codec.column_count, np.nan)
    for name, value in column_values.items():
        column, span = find_column(columns, name, "given")
        text = str(as_names(np.array([value], object))[0])
        level = _parse_level(column, text)
        row[span] = column.from_levels(np.array([level]))[0]
        low, high = codec.get_column_range(span.start)
        if column.decimals is not None and level != round(level, column.decimals):
            raise OptionError(
                f"`given` has {value} for {name}. Round it to {column.decimals} decimals."
            )
        margin = 0 if codec.scaling.value_range else _RANGE_MARGIN * (high - low)
        if not column.categories and not low - margin <= level <= high + margin:
            raise OptionError(
                f"`given` has {value} for {name}, and the model knows only values from"
                f" {_format_level(column, low)} to {_format_level(column, high)}. Give a value in"
                " that range."
            )
    return Dataset(np.tile(row, (row_count, 1)), "`given`")


def _is_valid_hidden_state(rbm: RBM, state: float) -> bool:
    unit = rbm.hidden_unit
    if unit.is_binary:
        return state in (0, 1)
    return bool(np.isfinite(state)) and (unit.has_energy or state >= 0)


def _parse_level(column: Column, text: str) -> float:
    """Return `text` as a category's index, a timestamp in seconds, or a number."""
    try:
        if column.categories:
            indices = {category_key(name): index for index, name in enumerate(column.categories)}
            return indices[category_key(text)]
        return dates.parse_timestamp(text, column.style) if column.style else float(text)
    except (KeyError, ValueError):
        raise OptionError(
            f"`given` has {text!r} for {column.name}. Give {_describe_valid_values(column)}."
        ) from None


def _format_level(column: Column, level: float) -> str:
    return dates.format_timestamp(level, column.style) if column.style else f"{level:g}"


def _describe_valid_values(column: Column) -> str:
    if column.categories:
        return f"one of {', '.join(column.categories[:MAX_LISTED_NAMES])}"
    if column.style:
        return f"a date or time like {dates.format_timestamp(_EXAMPLE_TIMESTAMP, column.style)}"
    return "a number"
