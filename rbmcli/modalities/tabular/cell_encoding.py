"""Converts a table's cells to numbers."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.levels import Levels
from ...data.schema import Column, Schema, select_category_key
from ...formats.table import Table
from ...rows import Rows, storage_type
from . import times
from .messages import make_non_numeric_error

# A table whose one-hot form has more values than this is held as codes, and expanded on access.
_MAX_EXPANDED_VALUES = 2**24
_COPY_COLUMN_COUNT = 64  # so that each transposed copy stays in the CPU cache
_MAX_DECIMALS = 6
_TRAILING_ZEROS_PATTERN = r"^(-?\d+)(?:[.,]0+|[.,](\d*?[1-9])0*)$"

BOOLEAN_ALIASES = {"true": "1", "false": "0", "1": "true", "0": "false"}
"""The other form of each Boolean. A missing value turns a data frame's Booleans into numbers."""


def encode_table(table: Table, schema: Schema) -> tuple[Rows, NDArray[np.bool_]]:
    """Return the table's values, of shape (rows, `schema.width`), and a mask of unseen categories.

    The mask has shape (rows, schema columns). An unseen category is NaN, as a missing cell is.
    """
    columns: list[NDArray[Any]] = []
    is_unseen = np.zeros((table.rows, len(schema.columns)), bool)
    for index, column in enumerate(schema.columns):
        if column.name not in table.columns:
            columns.append(np.full(len(is_unseen), np.nan, np.float32))
        elif column.style:
            columns.append(times.read_seconds(table, column.name, column.style))
        elif column.categories:
            codes = _encode_categories(table, column)
            is_unseen[:, index] = codes < 0
            columns.append(np.where(codes < 0, np.nan, codes))
        elif table.is_convertible_to_numbers(column.name):
            columns.append(table.numbers(column.name))
        else:
            raise make_non_numeric_error(table, column.name)
    values = _stack_columns(columns, table.source)
    if not any(column.is_one_hot for column in schema.columns):
        return values, is_unseen
    lazy_rows = Levels(values, schema)
    if len(lazy_rows) * schema.width > _MAX_EXPANDED_VALUES:
        return lazy_rows, is_unseen
    return lazy_rows[:], is_unseen


def _encode_categories(table: Table, column: Column) -> NDArray[np.float32]:
    """Return each cell's category code, or NaN if it is empty.

    An unseen category gets the code after the last if the column is open, and otherwise -1.
    """
    categories = column.categories
    get_key = select_category_key(categories)
    code_by_text = {get_key(category): code for code, category in enumerate(categories)}
    keys = set(code_by_text)
    code_by_text |= {category: code for code, category in enumerate(categories)}
    if keys <= set(BOOLEAN_ALIASES):
        code_by_text = {BOOLEAN_ALIASES[key]: code_by_text[key] for key in keys} | code_by_text

    def look_up_codes(texts: NDArray[Any]) -> NDArray[np.float32]:
        cells = texts.tolist()
        code_by_cell: dict[str, float] = {
            cell: code_by_text.get(cell, code_by_text.get(get_key(cell), -1)) for cell in set(cells)
        }
        code_by_cell |= {token: np.nan for token in table.missing_tokens if token not in categories}
        return np.array(list(map(code_by_cell.__getitem__, cells)), np.float32)

    texts = table.texts(column.name)
    codes = look_up_codes(texts)
    # One non-numeric cell makes the whole column text, and "1.50" must still match the category 1.5.
    is_unseen = codes < 0
    if is_unseen.any() and table.is_text(column.name):
        normalized = [
            re.sub(_TRAILING_ZEROS_PATTERN, r"\1.\2", text).removesuffix(".")
            for text in texts[is_unseen]
        ]
        codes[is_unseen] = look_up_codes(np.array(normalized, object))
    return np.where((codes < 0) & column.is_open, np.float32(len(categories)), codes)


def _stack_columns(columns: list[NDArray[Any]], source: str) -> NDArray[Any]:
    """Return a matrix of `columns`. It is uint8 if they all fit, which keeps pixel tables small."""
    dtype = storage_type(np.result_type(*{column.dtype for column in columns}), source)
    if all(map(_fits_uint8, columns)):
        dtype = np.uint8
    rows: NDArray[Any] = np.empty((len(columns[0]), len(columns)), dtype)
    for start in range(0, len(columns), _COPY_COLUMN_COUNT):
        span = slice(start, start + _COPY_COLUMN_COUNT)
        rows[:, span] = np.array(columns[span], dtype).T
    return rows


def _fits_uint8(column: NDArray[Any]) -> bool:
    if column.dtype == np.uint8:
        return True
    return bool(column.dtype.kind in "iu" and column.min() >= 0 and column.max() < 256)


def count_decimals(numbers: NDArray[Any]) -> int | None:
    """Return the fewest decimal places that represent all `numbers`, or None if that exceeds 6."""
    tolerance = 4 * np.finfo(np.promote_types(numbers.dtype, np.float32)).eps
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(numbers, numbers.astype(float).round(decimals), rtol=tolerance, atol=0):
            return decimals
    return None
