"""Checks the XML of an .xlsx or .xlsm sheet for faults that the workbook library does not report."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..errors import DataError
from ..limits import require_memory
from .opening import reading

_WORKBOOK_PART = "xl/workbook.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"

# The library allocates every cell of a sheet's bounding box. A box of more than `_MAX_UNCHECKED_AREA`
# cells may be at most `_MAX_AREA_RATIO` times as large as its non-empty rows and columns.
_MAX_UNCHECKED_AREA = 2**20
_MAX_AREA_RATIO = 20

# An XML parser would take several times as long as reading the sheet does.
_DIMENSION = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_NON_EMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')
_FORMULA_TAG = re.compile(rb"</(?:\w+:)?f>")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*+)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*+</[\w:]+>)"
    rb"\s*(?:<(?:\w+:)?v\b[^>]*+>(?P<value>[^<]*+))?"
)


class SheetXml(NamedTuple):
    source: str
    content: bytes
    requests_recalculation: bool
    """Whether the workbook declares that its saved formula results are not up to date."""


def read_sheet_xml(path: Path, sheet_name: str) -> SheetXml | None:
    """Return the XML of a sheet, or None if the workbook is in another format, such as .ods."""
    if not zipfile.is_zipfile(path):
        return None
    with reading(path, "a workbook"), zipfile.ZipFile(path) as archive:
        if _WORKBOOK_PART not in archive.namelist():
            return None
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK_PART))
        relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
        part = archive.getinfo(_find_sheet_part(workbook, relationships, sheet_name))
        require_memory(part.file_size, str(path), "Save the sheet as CSV or Parquet.")
        content = archive.read(part)
    requests_recalculation = any(
        element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
    )
    return SheetXml(f"{path}:{sheet_name}", content, requests_recalculation)


def _find_sheet_part(
    workbook: ElementTree.Element, relationships: ElementTree.Element, sheet_name: str
) -> str:
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    attributes = sheets[sheet_name].attrib
    relationship_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    return "xl/" + targets[relationship_id].removeprefix("/").removeprefix("xl/")


def reject_distant_cell(sheet: SheetXml) -> None:
    """Raise `DataError` if a cell is so far from the others that the sheet is mostly empty."""
    dimension = _DIMENSION.search(sheet.content, 0, 4096)
    if dimension and _parse_column(dimension[1]) * int(dimension[2]) <= _MAX_UNCHECKED_AREA:
        return
    row_labels, column_labels = set(), set()
    for cell in _NON_EMPTY_CELL.finditer(sheet.content):
        column_labels.add(cell[1])
        row_labels.add(cell[2])
    if not row_labels:
        return
    rows = set(map(int, row_labels))
    columns = set(map(_parse_column, column_labels))
    row_ratio = (max(rows) - min(rows) + 1) / len(rows)
    column_ratio = (max(columns) - min(columns) + 1) / len(columns)
    area_ratio = row_ratio * column_ratio
    if (
        area_ratio <= _MAX_AREA_RATIO
        or area_ratio * len(rows) * len(columns) <= _MAX_UNCHECKED_AREA
    ):
        return
    cells = _NON_EMPTY_CELL.finditer(sheet.content)
    if row_ratio >= column_ratio:
        distant_cell = max(cells, key=lambda cell: int(cell[2]))
    else:
        distant_cell = max(cells, key=lambda cell: _parse_column(cell[1]))
    raise DataError(
        f"{sheet.source} has a value in cell {distant_cell[1].decode()}{distant_cell[2].decode()},"
        " far from the other cells. Delete that cell, or copy the table to a new sheet."
    )


def _parse_column(letters: bytes) -> int:
    """Return the 1-based index of the column with these letters, such as 27 for AA."""
    index = 0
    for letter in letters:
        index = 26 * index + letter - ord("A") + 1
    return index


def reject_uncalculated_formulas(sheet: SheetXml) -> None:
    """Raise `DataError` if a formula has no saved result.

    A library that writes formulas either omits their results, or saves 0 for all of them and
    requests a recalculation.
    """
    if not _FORMULA_TAG.search(sheet.content):
        return
    formulas = list(_FORMULA_CELL.finditer(sheet.content))
    uncalculated = [
        formula
        for formula in formulas
        if not formula["value"] and b't="str"' not in formula["attributes"]  # "" is a valid result
    ]
    if sheet.requests_recalculation and all(formula["value"] == b"0" for formula in formulas):
        uncalculated = formulas
    if not uncalculated:
        return
    reference = re.search(r'\br="(\w+)"', uncalculated[0]["attributes"].decode())
    location = f", starting at cell {reference[1]}" if reference else ""
    raise DataError(
        f"{sheet.source} has formulas with no saved result ({len(uncalculated):,} in all{location})."
        " Open it in a spreadsheet program, recalculate it and save it."
    )
