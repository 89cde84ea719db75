"""Writes imputed values into a table's missing cells, and leaves every other cell unchanged."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.results import cells_for, deliver_array, deliver_table, is_text_table
from ...data.schema import Column, Form
from ...formats import endings, frames, numerals
from ...formats.arrays import Batches
from ...formats.table import Table
from ...formats.targets import ends_with
from ...rows import chunks
from .cell_decoding import cast_cells, decode_columns, encode_dictionary
from .cell_encoding import BOOLEAN_ALIASES, count_decimals
from .output_schema import build_constant_column, get_column_templates

_log = logging.getLogger(__name__)


class _ColumnUpdate(NamedTuple):
    column: Column
    cells: Any
    """An Arrow array with a decoded cell for every row."""
    mask: NDArray[np.bool_]
    """The rows whose cells are replaced."""


def deliver_imputed_table(
    dataset: Dataset,
    batches: Iterable[NDArray[Any]],
    input_data: Any,
    path: Path | None,
    output_schema: Form | None,
) -> Any:
    """Write the imputed table to `path`, or with no path return it as the type of `input_data`.

    `batches` holds the data set's values after imputation; a cell that is still NaN is unchanged.
    `output_schema` is that of the training table.
    """
    table = dataset.table
    schema = dataset.schema
    assert table and schema
    updates = _collect_updates(dataset, batches, output_schema)
    imputed = _apply_updates(dataset, updates, path, output_schema)

    is_frame = hasattr(input_data, "columns")
    if path is None and frames.library_of(input_data) and len(input_data) == len(dataset):
        frame = input_data if is_frame else input_data.to_frame()
        return frames.updated(frame, table.values, imputed)
    table = replace(table, values=imputed)
    names = [name for name in schema.header or () if name in table.columns]
    was_table = is_frame or isinstance(input_data, str | os.PathLike | Dataset)
    returns_table = path is None and (was_table or not all(map(table.is_numeric, names)))
    if returns_table or ends_with(path, endings.TABLES):
        return deliver_table(imputed, table.dialect, path, table.dialect.has_header)
    matrix = np.column_stack([table.numbers(name) for name in names]).astype(float)
    return deliver_array(Batches("imputed", matrix.shape, matrix.dtype, [matrix], names), path)


def _collect_updates(
    dataset: Dataset, batches: Iterable[NDArray[Any]], output_schema: Form | None
) -> list[_ColumnUpdate]:
    """Return an update for each modeled or constant column, and log the other incomplete columns."""
    table = dataset.table
    schema = dataset.schema
    assert table and schema
    original = np.concatenate([schema.levels(chunk) for chunk in chunks(dataset.values)])
    imputed = np.concatenate([schema.levels(batch) for batch in batches])
    is_imputed = np.isnan(original) & ~np.isnan(imputed)
    decoded = decode_columns(schema, imputed)
    updates = [
        _ColumnUpdate(column, decoded[column.name], is_imputed[:, index])
        for index, column in enumerate(schema.columns)
    ]
    for name, text in output_schema.constants if output_schema else ():
        if name in table.columns:
            cells, column = build_constant_column(name, text, len(dataset))
            updates.append(_ColumnUpdate(column, cells, table.texts(name) == ""))
    updated_names = {update.column.name for update in updates}
    skipped_names = [
        name
        for name, array in table.columns.items()
        if array.null_count and name not in updated_names
    ]
    if skipped_names:
        _log.info("Not in the model, so not imputed: %s", ", ".join(skipped_names))
    return updates


def _apply_updates(
    dataset: Dataset, updates: list[_ColumnUpdate], path: Path | None, output_schema: Form | None
) -> Any:
    """Return the data set's Arrow table with the updates applied, in the types that `path` needs."""
    table = dataset.table
    schema = dataset.schema
    assert table and schema
    result = cells_for(dataset, path)
    templates = get_column_templates(output_schema)
    for column, cells, mask in updates:
        if column.name not in table.columns or not mask.any():
            continue
        index = table.names.index(column.name)
        original = result.column(index).combine_chunks()
        if schema.is_block and not mask.all():
            column = column._replace(decimals=count_decimals(table.numbers(column.name)[~mask]))
        cells = _round_cells(cells, column)
        if is_text_table(path) and table.read_cells:
            cells = _format_cells(table, column, cells, original)
        else:
            # An all-null column has no informative type, so the training table's is used.
            is_all_null = original.null_count == len(original)
            lacks_type = is_all_null and not pa.types.is_dictionary(original.type)
            template = templates.get(column.name, original) if lacks_type else original
            cells = cast_cells(cells, column, template)
        merged = _merge_cells(mask, cells, original)
        result = result.set_column(index, result.column_names[index], merged)
    return result


def _round_cells(cells: Any, column: Column) -> Any:
    if column.decimals is None or not pa.types.is_floating(cells.type):
        return cells
    numbers = cells.to_numpy(zero_copy_only=False).round(column.decimals)
    return pa.array(numbers + 0.0, from_pandas=True)  # adding 0.0 turns -0.0 into 0.0


def _format_cells(table: Table, column: Column, cells: Any, original: Any) -> Any:
    """Return `cells` as text in the format of the `original` cells, such as TRUE instead of true."""
    decimal_separator = table.dialect.point
    number_format = table.dialect.spelling(column.name) if table.is_numeric(column.name) else None
    if number_format:
        formatted = [
            None if number is None else numerals.spelled(number, number_format, decimal_separator)
            for number in cells.cast(pa.float64()).to_pylist()
        ]
        return pa.array(formatted, original.type)
    texts = cast_cells(cells, column, original, decimal_separator).to_pylist()
    raw_by_text = dict(zip(table.texts(column.name), original.to_pylist(), strict=True))
    if set(raw_by_text) <= {"", *BOOLEAN_ALIASES}:
        aliases = {BOOLEAN_ALIASES[text]: raw for text, raw in raw_by_text.items() if text}
        raw_by_text = aliases | raw_by_text
    if pa.types.is_boolean(table.columns[column.name].type) and not column.categories:
        texts = ["true" if text == "1" else "false" for text in texts]
    raw_texts = [text and raw_by_text.get(text, text).strip() for text in texts]
    return pa.array(raw_texts, original.type)


def _merge_cells(mask: NDArray[np.bool_], cells: Any, original: Any) -> Any:
    """Return an Arrow array of `cells` where `mask` is true, and of `original` elsewhere."""
    if pa.types.is_dictionary(original.type) and pa.types.is_dictionary(cells.type):
        merged = _merge_cells(mask, cells.dictionary_decode(), original.dictionary_decode())
        return encode_dictionary(merged, original)
    if original.null_count == len(original):
        original = pa.nulls(len(original), cells.type)
    elif pa.types.is_floating(original.type) and pa.types.is_integer(cells.type):
        cells = cells.cast(original.type, safe=False)
    else:
        original = original.cast(cells.type)
    return pc.if_else(pa.array(mask), cells, original)
