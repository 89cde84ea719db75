"""Writes delimited text in a dialect. Users' text stays text when a spreadsheet opens it."""

import csv
import functools
from collections.abc import Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import OutputError
from ..progress import track_items
from . import numerals, temporal
from .dialect import Dialect
from .formula_guard import add_guard
from .text import BYTE_ORDER_MARK

_CELLS_PER_BATCH = 2**20


def write(parts: Iterable[Any], file: IO[str], dialect: Dialect) -> None:
    file.write(BYTE_ORDER_MARK * dialect.has_byte_order_mark)
    try:
        for number, part in enumerate(parts):
            if dialect.has_header and dialect.delimiter and not number:
                names = list(map(add_guard, part.column_names))
                has_row_names = dialect.delimiter == " " and not names[0]  # as R writes them
                _write_rows([names[has_row_names:]], file, dialect)
            _write_part(part, file, dialect)
    except UnicodeEncodeError as error:
        raise OutputError(
            f"The output contains {error.object[error.start : error.end]!r}, which cannot be"
            f" encoded in {dialect.encoding}, the table's encoding. Save the table as UTF-8, or"
            " write .xlsx or .parquet."
        ) from None


def _write_part(part: Any, file: IO[str], dialect: Dialect) -> None:
    columns = map(_format_column, part.columns, part.schema, [dialect] * part.num_columns)
    cells = pa.table(list(columns), names=part.column_names)
    text_indices = [index for index, column in enumerate(part.columns) if not _is_number(column)]
    # With no delimiter, the longest cell decides the format of all rows.
    batch_size = max(_CELLS_PER_BATCH // part.num_columns if dialect.delimiter else len(part), 1)
    for start in track_items(range(0, len(part), batch_size)):
        batch = cells.slice(start, batch_size)
        if (text := _join_unquoted_cells(batch, text_indices, dialect)) is not None:
            file.write(text)
        else:
            cell_lists = (column.fill_null("").to_pylist() for column in batch.columns)
            _write_rows(list(zip(*cell_lists, strict=True)), file, dialect)


def _join_unquoted_cells(cells: Any, text_indices: list[int], dialect: Dialect) -> str | None:
    """Return what `_write_rows` would write, but faster; or None if it may quote or replace a cell."""
    has_nulls = [column.null_count > 0 for column in cells.columns]
    if not (dialect.delimiter and dialect.delimiter.isascii()):
        return None
    if dialect.delimiter == " " and any(has_nulls):
        return None
    if all(has_nulls) and pc.any(functools.reduce(pc.and_, map(pc.is_null, cells.columns))).as_py():
        return None
    quotable_indices = range(len(has_nulls)) if dialect.quote == "'" else text_indices
    if any(pc.any(pc.match_substring(cells[index], "'")).as_py() for index in quotable_indices):
        return None
    buffer = pa.BufferOutputStream()
    options = pa.csv.WriteOptions(
        include_header=False, delimiter=dialect.delimiter, eol=dialect.newline, quoting_style="none"
    )
    try:
        pa.csv.write_csv(cells, buffer, options)
    except pa.ArrowInvalid:  # a cell has the delimiter, a double quote or a line break
        return None
    return str(buffer.getvalue(), "utf-8")


def _write_rows(rows: list[Any], file: IO[str], dialect: Dialect) -> None:
    """Write rows of text so that the reader finds the same rows and cells."""
    if not dialect.delimiter and all(len(cell) == 1 for row in rows for cell in row):
        file.writelines("".join(row) + dialect.newline for row in rows)
        return
    # The writer quotes a cell only for the line terminator that it has, so that must be CRLF.
    lines = _Lines(file, dialect.newline)
    delimiter = dialect.delimiter or " "
    writer = csv.writer(lines, delimiter=delimiter, quotechar=dialect.quote)
    quoting_writer = csv.writer(
        lines, delimiter=delimiter, quotechar=dialect.quote, quoting=csv.QUOTE_ALL
    )
    for row in rows:
        if delimiter == " ":  # consecutive spaces are one delimiter
            row = [cell or dialect.missing_token for cell in row]
        elif not any(row) and dialect.missing != ():  # the reader skips an empty row
            row = [dialect.missing_token, *row[1:]]
        # Unless it is quoted, a cell like 'a' would show the apostrophe to be the file's quote.
        looks_quoted = "'" in "".join(row) and any(cell[:1] == cell[-1:] == "'" for cell in row)
        (quoting_writer if looks_quoted else writer).writerow(row)


class _Lines:
    def __init__(self, file: IO[str], newline: str) -> None:
        self.write = lambda line: file.write(line[:-2] + newline)


def _is_number(column: Any) -> bool:
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal
    return any(test(column.type) for test in kinds)


def _format_column(column: Any, field: Any, dialect: Dialect) -> Any:
    """Return an Arrow column as strings, with a null for each empty cell."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    spelling = dialect.spelling(field.name) if _is_number(column) else None
    if not spelling and (_is_number(column) or pa.types.is_boolean(column.type)):
        texts = column.cast(pa.string())
        return texts if dialect.point == "." else pc.replace_substring(texts, ".", dialect.point)
    if spelling:
        cells = [
            None if number is None else numerals.spelled(number, spelling, dialect.point)
            for number in column.to_pylist()
        ]
        return pa.array(cells, pa.string())
    if column.type == pa.string():
        distinct_cells = pc.unique(column)
        return _guard_cells(distinct_cells.to_pylist()).take(pc.index_in(column, distinct_cells))
    if pa.types.is_temporal(column.type):
        pattern = (field.metadata or {}).get(temporal.PATTERN_METADATA_KEY, b"").decode()
        return _guard_cells(temporal.convert_to_text(column, pattern))
    return _guard_cells(column.to_pylist())


def _guard_cells(cells: list[Any]) -> Any:
    """Return `cells` as Arrow strings that are no formulas, with a null for None or ""."""
    texts = [None if cell is None else add_guard(str(cell)) or None for cell in cells]
    return pa.array(texts, pa.string())
