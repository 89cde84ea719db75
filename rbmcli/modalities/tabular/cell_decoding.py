"""Converts numbers and category codes back to a table's cells, as Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...data.schema import Column, Schema
from ..rows import dates
from . import times


def decode_columns(schema: Schema, values: NDArray[Any]) -> dict[str, Any]:
    """Return an Arrow array of category names or numbers for each column, in the header's order.

    `values` has shape (rows, schema columns), and holds numbers and category codes.
    """
    arrays = {
        column.name: _decode_column(column, column_values)
        for column, column_values in zip(schema.columns, values.T, strict=True)
    }
    return {name: arrays[name] for name in schema.header or arrays}


def _decode_column(column: Column, values: NDArray[Any]) -> Any:
    if column.categories:
        is_null = ~(values < len(column.categories))  # true for NaN too
        codes = pa.array(np.nan_to_num(values).astype(int), mask=is_null)
        return pa.array(column.categories).take(codes)
    if column.style:
        values = dates.round_timestamps(values, column.style)
    if column.decimals is not None:
        values = values.round(column.decimals) + 0.0  # adding 0.0 turns -0.0 into 0.0
    numbers = pa.array(values, from_pandas=True)
    return numbers.cast(pa.int64(), safe=False) if column.decimals == 0 else numbers


def cast_cells(cells: Any, column: Column, template: Any, decimal_separator: str = ".") -> Any:
    """Cast decoded `cells` to the type of the Arrow array `template`, if that type can hold them."""
    arrow_type = template.type
    if pa.types.is_dictionary(arrow_type):
        cells = cast_cells(cells, column, template.dictionary, decimal_separator)
        return encode_dictionary(cells, template) if cells.type == arrow_type.value_type else cells
    if column.style and pa.types.is_temporal(arrow_type):
        return times.convert_to_temporal(cells, arrow_type, column.style)
    is_text = pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type)
    if column.style or (is_text and not column.categories):
        texts = [_format_value(value, column, decimal_separator) for value in cells.to_pylist()]
        cells = pa.array(texts, pa.string())
    is_numeric = pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)
    if is_numeric and column.categories == ("false", "true"):
        cells = cells.cast(pa.bool_())
    try:
        return cells if pa.types.is_null(arrow_type) else cells.cast(arrow_type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells


def encode_dictionary(cells: Any, template: Any) -> Any:
    """Dictionary-encode `cells` with the dictionary of `template`, extended by any new values."""
    new_values = pc.unique(cells.filter(pc.invert(pc.is_in(cells, template.dictionary))))
    dictionary = pa.concat_arrays([template.dictionary, new_values.drop_null()])
    index_type = template.type.index_type
    if len(dictionary) >= 2 ** (index_type.bit_width - 1):
        index_type = pa.int32()
    indices = pc.index_in(cells, dictionary).cast(index_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=template.type.ordered)


def _format_value(value: float | None, column: Column, decimal_separator: str) -> str | None:
    if value is None:
        return None
    if column.style:
        return times.format_seconds(value, column.style)
    format_spec = ".7g" if column.decimals is None else f".{column.decimals}f"
    return format(value, format_spec).replace(".", decimal_separator)
