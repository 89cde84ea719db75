"""Names the blamed column of each row, and gives its expected value in the data's own form."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.schema import Column
from ...progress import track_items
from ...rows import chunk_rows, chunks
from . import dates
from .codec import RowCodec
from .column_names import index_columns
from .outlier_scoring import OutlierScorer

# These remove the noise of binary fractions.
_FLOAT32_FORMAT = ".7g"
_FLOAT64_FORMAT = ".14g"


def explain_rows(scorer: OutlierScorer, is_selected: NDArray[np.bool_]) -> tuple[Any, Any]:
    """Return Arrow arrays of the blamed columns and their expected values, null in unselected rows.

    The values are numbers if every column is, and otherwise text.
    """
    import pyarrow as pa

    codec = scorer.codec
    columns = [column for column, _ in index_columns(codec).values()]
    dialect = scorer.dataset.dialect
    has_text = any(column.categories or column.style for column in columns)
    decimal_separator = dialect.point if dialect and has_text else "."
    names = np.full(len(is_selected), None)
    texts = np.full(len(is_selected), None)
    batch_size = chunk_rows(max(codec.unit_count, codec.column_count))
    batches = list(chunks(np.flatnonzero(is_selected), batch_size))
    for row_indices in track_items(batches, "Explaining outliers"):
        column_indices, values = scorer.blame_cells(row_indices)
        is_blamed = column_indices >= 0
        if not is_blamed.any():
            continue
        column_indices = column_indices[is_blamed]
        cells = _decode_cells(codec, values[is_blamed], column_indices)
        names[row_indices[is_blamed]] = [columns[index].name for index in column_indices]
        texts[row_indices[is_blamed]] = [
            _format_cell(cell, columns[index], decimal_separator)
            for cell, index in zip(cells, column_indices, strict=True)
        ]
    expected = pa.array(texts, pa.string())
    return pa.array(names, pa.string()), expected if has_text else expected.cast(pa.float64())


def _decode_cells(
    codec: RowCodec, values: NDArray[Any], column_indices: NDArray[np.intp]
) -> list[Any]:
    """Return one cell of each row of `values`, with the type that the codec's outputs give it."""
    import pyarrow as pa

    like = Dataset(values, "the expected values")
    rows = codec.deliver_rows("expected", [values], len(values), like, None)
    positions = list(enumerate(column_indices.tolist()))
    if not isinstance(rows, pa.Table):  # an array, or a list of sequences
        return [rows[row][index] for row, index in positions]
    columns = list(index_columns(codec).values())
    cells = []
    for row, index in positions:
        column, span = columns[index]
        scalar = rows[column.name][row]
        cell = scalar.as_py()
        if isinstance(cell, datetime) and column.style:
            timestamps = dates.round_timestamps(values[row, span], column.style)
            cell = dates.format_timestamp(timestamps[0], column.style)
        elif pa.types.is_float32(scalar.type):
            cell = np.float32(cell)
        cells.append(cell)
    return cells


def _format_cell(cell: Any, column: Column, decimal_separator: str) -> str | None:
    if isinstance(cell, bool):
        return str(cell).lower() if column.categories else str(int(cell))
    if isinstance(cell, float | np.float32):
        format_spec = _FLOAT64_FORMAT if isinstance(cell, float) else _FLOAT32_FORMAT
        return format(cell, format_spec).replace(".", decimal_separator)
    return None if cell is None else str(cell)
