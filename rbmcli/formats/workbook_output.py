"""Writes a table as one .xlsx sheet of typed cells, in which text is never a formula or a link."""

import contextlib
import datetime
import decimal
import io
import math
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import OutputError
from . import temporal
from .dialect import Dialect, Spelling

MAX_EXACT_INTEGER = 10**15 - 1
"""A spreadsheet keeps 15 significant digits."""

_MAX_ROWS = 2**20
_MAX_COLUMNS = 2**14
_MAX_CELL_LENGTH = 2**15 - 1
_MIN_DATE = datetime.date(1900, 3, 1)  # programs disagree on earlier serial numbers
_TEMPORAL_FORMATS = {
    pa.types.is_date: "yyyy-mm-dd",
    pa.types.is_timestamp: "yyyy-mm-dd hh:mm:ss",
    pa.types.is_time: "hh:mm:ss",
    pa.types.is_duration: "[h]:mm:ss",
}


class _ExactFloat(float):
    """A float that XlsxWriter writes with all 17 significant digits, instead of 16."""

    def __format__(self, format_spec: str) -> str:
        return repr(self)


def write(parts: Iterable[Any], path: Path, dialect: Dialect) -> None:
    """Write the Arrow tables `parts`, one below another. Raises `OSError` if the disk is full."""
    import xlsxwriter

    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": temporary_directory}
        book = xlsxwriter.Workbook(archive, options)
        sheet = book.add_worksheet()
        try:
            _write_sheet(book, sheet, parts, dialect)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            cause = error.args[0]
            traceback.clear_frames(cause.__traceback__)  # finalizes the library's open ZipFile
            raise cause from None
        finally:
            for file in (sheet.fh, sheet.row_data_fh):  # the library leaves them open on failure
                with contextlib.suppress(OSError):
                    file.close()
    path.write_bytes(archive.getbuffer())


def needs_text_cells(column: Any) -> bool:
    """Return whether an Arrow column has dates or times that a sheet can hold only as text.

    A sheet has no time zones, negative durations, dates before 1900 or units below a millisecond.
    """
    if not pa.types.is_temporal(column.type):
        return False
    values = temporal.convert_to_python(column.drop_null())
    return values is None or not all(map(_fits_serial_number, values))


def _fits_serial_number(value: Any) -> bool:
    if isinstance(value, datetime.timedelta):
        return value.days >= 0 and value.microseconds % 1000 == 0
    if getattr(value, "tzinfo", None) or getattr(value, "microsecond", 0) % 1000:
        return False
    return isinstance(value, datetime.time) or value.toordinal() >= _MIN_DATE.toordinal()


def _write_sheet(book: Any, sheet: Any, parts: Iterable[Any], dialect: Dialect) -> None:
    row_index = 0
    cell_formats: list[Any] = []
    for part_index, part in enumerate(parts):
        rows = list(zip(*map(_convert_column, part.columns), strict=True))
        if part_index == 0 and dialect.has_header:
            rows.insert(0, tuple(part.column_names))
        if row_index + len(rows) > _MAX_ROWS or part.num_columns > _MAX_COLUMNS:
            raise OutputError(
                f"The output exceeds a worksheet's limit of {_MAX_ROWS:,} rows and"
                f" {_MAX_COLUMNS:,} columns. Write .csv or .parquet."
            )
        if part_index == 0:
            cell_formats = _format_columns(book, sheet, part.schema, dialect)
        for cells in rows:
            if dialect.missing != () and all(map(_is_missing, cells)):
                cells = (dialect.missing_token,)  # the reader skips an empty row
            for column_index, cell in enumerate(cells):
                _write_cell(sheet, row_index, column_index, cell, cell_formats[column_index])
            row_index += 1


def _convert_column(column: Any) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not pa.types.is_temporal(column.type):
        return list(column.to_pylist())
    if needs_text_cells(column):
        return temporal.convert_to_text(column)
    return temporal.convert_to_python(column) or []


def _format_columns(book: Any, sheet: Any, schema: Any, dialect: Dialect) -> list[Any]:
    """Set the width of each column, and return its cell format, or None for the default."""
    cell_formats = []
    for index, field in enumerate(schema):
        number_format = _get_number_format(field.type, dialect.spelling(field.name))
        cell_formats.append(number_format and book.add_format({"num_format": number_format}))
        min_width = 20 if number_format else 10
        sheet.set_column(index, index, min(max(len(field.name) + 2, min_width), 40))
    return cell_formats


def _get_number_format(arrow_type: Any, spelling: Spelling | None) -> str | None:
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    if not spelling:
        return next(
            (code for has_type, code in _TEMPORAL_FORMATS.items() if has_type(arrow_type)), None
        )
    digits = ("#,##0" if spelling.thousands else "0") + f".{'0' * spelling.digits}".rstrip(".")
    suffix = spelling.after if "%" in spelling.after else f'"{spelling.after}"'
    positive_format = f'"{spelling.before}"{digits}{suffix}'.replace('""', "")
    return f"{positive_format};{spelling.negative.format(positive_format)}"


def _is_missing(cell: Any) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def _write_cell(sheet: Any, row: int, column: int, cell: Any, cell_format: Any) -> None:
    if _is_missing(cell):
        return
    if isinstance(cell, float) and math.isfinite(cell):
        sheet.write_number(row, column, _ExactFloat(cell), cell_format)
    elif _is_exact_number(cell) or isinstance(
        cell, datetime.date | datetime.time | datetime.timedelta
    ):
        sheet.write(row, column, cell, cell_format)
    else:
        _write_text(sheet, row, column, str(cell))


def _is_exact_number(cell: Any) -> bool:
    """Return whether `cell` is a Boolean, or an integer or decimal of at most 15 digits."""
    if isinstance(cell, decimal.Decimal):
        return decimal.Decimal(f"{cell:.15g}") == cell
    return isinstance(cell, int) and abs(cell) <= MAX_EXACT_INTEGER


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > _MAX_CELL_LENGTH:
        raise OutputError(
            f"Row {row + 1}, column {column + 1}, has {len(text):,} characters, which exceeds a"
            f" worksheet cell's limit of {_MAX_CELL_LENGTH:,}. Write .csv or .parquet."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would not escape it
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
