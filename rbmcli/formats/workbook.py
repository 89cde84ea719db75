"""Reads Excel and OpenDocument workbooks. A text cell is parsed as it would be in a text file."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from . import columns, heading, xlsx_checks
from .dialect import Dialect, Parsing
from .opening import reading
from .table import Table
from .workbook_output import MAX_EXACT_INTEGER


def read(path: Path, sheet: str | None, parsing: Parsing) -> Table:
    sheet, every, others = _read_sheet(path, sheet)
    source, rows = f"{path}:{sheet}", [row for row in every if row.count(None) < len(row)]
    skipped = {"empty row": len(every) - len(rows), "other sheet": others}
    if turned := parsing.turned(len(rows), rows[0] if rows else (), source):
        rows = list(zip(*rows, strict=True))
    most = max(min(heading.SAMPLE_ROWS, 5000 // max(len(rows[0]), 1)), 20) if rows else 0
    sample = [[_text(cell, ".").strip() for cell in row] for row in rows[:most]]
    titles, names = heading.find(sample, parsing, source)
    body = list(zip(*rows[titles + bool(names) :], strict=True))
    # Of a column with several types of cell, only the text is read at first.
    uniform = list(map(_uniform, body))
    arrays = [
        pa.array([x if isinstance(x, str) else None for x in cells], pa.string())
        if one is None
        else one
        for cells, one in zip(body, uniform, strict=True)
    ]
    dialect = Dialect(has_header=bool(names), turned=turned, delimiter=parsing.like.delimiter)
    table = Table(source, pa.table(arrays, names=names or [""] * len(body)), dialect)
    raw = {name: table.columns[name] for name in table.names if table.is_text(name)}
    texts = columns.clean_text_columns(table, raw, parsing)
    decimal = columns.decimal_mark(table, texts, parsing)
    for name, cells, one in zip(table.names, body, uniform, strict=True):
        if one is None:
            raw[name] = pa.chunked_array([[_text(cell, decimal or ".") for cell in cells]])
            texts |= columns.clean_text_columns(table, {name: raw[name]}, parsing)
    dialect = dialect._replace(decimal=decimal, delimiter=";" if decimal == "," else ",")
    table = columns.typed(replace(table, dialect=dialect), texts, raw, parsing)
    columns.reject_summary_row(table)
    columns.report(table, "a sheet", {"title row": titles, **skipped})
    return table


def lines(path: Path) -> list[list[str]]:
    """The rows of its sheet, as text."""
    return [[_text(cell, ".") for cell in row] for row in _read_sheet(path, None)[1]]


def _read_sheet(path: Path, requested_name: str | None) -> tuple[str, list[Any], int]:
    """Return the selected sheet's name, its rows, and the number of non-empty sheets skipped."""
    import python_calamine as calamine

    with reading(path, "a workbook"):
        try:
            book = calamine.CalamineWorkbook.from_path(path)
        except calamine.PasswordError:
            raise DataError(
                f"{path} is password-protected. Save a copy without a password."
            ) from None
    with book:
        visible_worksheet = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        names = [
            entry.name
            for entry in book.sheets_metadata
            if (entry.typ, entry.visible) == visible_worksheet
        ]
        if requested_name:
            names = [
                name for name in book.sheet_names if name.casefold() == requested_name.casefold()
            ]
        xml_by_name = {name: xlsx_checks.read_sheet_xml(path, name) for name in names}
        for sheet_xml in filter(None, xml_by_name.values()):
            xlsx_checks.reject_distant_cell(sheet_xml)
        with reading(path, "a workbook"):
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height}
        if sheets and not sizes:
            raise DataError(f"{path} has no rows. Provide at least one row of values.")
        # Notes often follow the data. In any other arrangement, the user must select the sheet.
        if not sizes or (name := next(iter(sizes))) != max(sizes, key=sizes.__getitem__):
            raise DataError(
                f"Cannot select a sheet of {path}, which has the sheets"
                f" {', '.join(book.sheet_names)}. Specify one as {path}:SHEET."
            )
        if selected_xml := xml_by_name[name]:
            xlsx_checks.reject_uncalculated_formulas(selected_xml)
        with reading(path, "a workbook"):
            rows = sheets[name].to_python(preserve_errors=True, empty_as_none=True)
    return name, rows, len(sizes) - 1


def _uniform(cells: Sequence[Any]) -> Any:
    """As an Arrow array, if they are of one type."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime.date, datetime.datetime}:  # midnight comes as a date
        return pa.array([x and datetime.datetime.fromisoformat(str(x)) for x in cells])
    if kinds and kinds <= {int, float}:
        numbers = pa.array(cells, pa.float64())
        is_whole = pc.all(pc.equal(numbers, pc.round(numbers))).as_py()
        is_exact = is_whole and pc.max(pc.abs(numbers)).as_py() <= MAX_EXACT_INTEGER
        return numbers.cast(pa.int64()) if is_exact else numbers
    is_plain = all(kind.__module__ in ("builtins", "datetime") for kind in kinds)
    return pa.array(cells) if len(kinds) < 2 and is_plain else None


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return "" if cell is None else str(cell)
