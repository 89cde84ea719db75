"""Reads CSV and its relatives, as people and spreadsheets save them."""

import csv
import functools
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import columns, delimiters, heading, numerals
from .dialect import Dialect, Parsing, position_name
from .formula_guard import remove_guard
from .opening import reading, suffix
from .table import Table
from .text import Text

_TRUE, _FALSE = ["True", "TRUE", "true"], ["False", "FALSE", "false"]
_SCREENED_BYTES = 2**17


def read(path: Path, text: Text, parsing: Parsing) -> Table:
    """Parse `text`, the decoded content of `path`."""
    text = text._replace(content=delimiters.without_double_colons(text.content))
    source, lines = str(path), delimiters.first_lines(text.content)
    dialect = delimiters.recognised(lines, parsing, suffix(path))
    content, plain = delimiters.regular(text.content, lines, dialect)
    content, turned = _turned(content, plain, parsing, source)
    sample = delimiters.sample(delimiters.first_lines(content), plain)
    starts, rows = list(sample), list(sample.values())
    if not rows or any(re.search("[\r\n]", "".join(row)) for row in rows):
        delimiters.refuse_broken_lines(content, plain, source)
    titles, names = heading.find(rows, parsing, source)
    first, width = titles + bool(names), heading.usual_width(rows)[1]

    body = _Body(content, plain, parsing, source, starts[first], names or [""] * width)
    dialect = dialect._replace(has_header=bool(names), turned=turned, encoding=text.encoding)
    dialect = dialect._replace(has_byte_order_mark=text.has_byte_order_mark)
    table = Table(
        source, body.parsed(), dialect, functools.cache(lambda: body.parsed(range(width)))
    )
    texts = (table.columns[name] for name in table.names if table.is_text(name))
    if body.has_quotes and any(map(_has_breaks, texts)):
        delimiters.refuse_broken_lines(content, plain, source)
    whole, table = table.rows, _without_empty_rows(table)
    below = [row for row in rows[first:] if len(row) == width]
    table = _typed(table, body, below, parsing)
    columns.reject_summary_row(table)
    empty = starts[first] - first + body.blank_lines + whole - table.rows
    columns.report(table, dialect.describe_text(), {"title row": titles, "empty row": empty})
    return table


class _Body:
    """The lines below the header."""

    def __init__(
        self,
        content: bytes,
        dialect: Dialect,
        parsing: Parsing,
        source: str,
        skipped: int,
        names: list[str],
    ) -> None:
        self._content, self._dialect, self._source, self._names = content, dialect, source, names
        self._marks, self._skipped, self.blank_lines = list(parsing.marks), skipped, 0
        above = re.match(rb"(?:[^\r\n]*+(?:\r\n?+|\n)){%d}" % skipped, content)
        self._start = above.end() if above else 0
        self.has_quotes = content.find(dialect.quote.encode(), self._start) >= 0
        keys = [name or position_name(n) for n, name in enumerate(names)]
        texts = parsing.kept_as_text(keys, any(names))
        self._texts = [n for n, key in enumerate(keys) if key in texts]

    def parsed(self, as_text: Sequence[int] = ()) -> Any:
        """Every column, in the types that Arrow finds; or only these, as they were typed."""
        dialect, keys, blank = self._dialect, list(map(str, range(len(self._names)))), []

        def on_ragged(row: Any) -> str:
            if row.text.strip(f" \t{dialect.delimiter}"):
                return "error"
            blank.append(row)
            return "skip"

        texts = {keys[n]: pa.string() for n in as_text or self._texts}
        # Arrow pays for each column of each block.
        reads = pa.csv.ReadOptions(column_names=keys, block_size=max(2**20, 8192 * len(keys)))
        parses = pa.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=self.has_quotes and dialect.quote,
            newlines_in_values=self.has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        )
        spellings = {"null_values": self._marks, "true_values": _TRUE, "false_values": _FALSE}
        converts = pa.csv.ConvertOptions(
            check_utf8=False,
            column_types=texts,
            include_columns=[keys[n] for n in as_text],
            **spellings,
        )
        with reading(self._source, "a table"):
            try:
                buffer = pa.BufferReader(pa.py_buffer(self._content)[self._start :])
                table = pa.csv.read_csv(buffer, reads, parses, converts)
            except pa.ArrowInvalid:
                where = self._source, len(keys), self._skipped
                delimiters.refuse_broken_lines(self._content, dialect, *where)
                raise
        self.blank_lines = len(blank)
        names = [self._names[int(key)] for key in table.column_names]
        if self._content.find(b"'", self._start) < 0:
            return table.rename_columns(names)
        return pa.table(list(map(_remove_guards, table.columns)), names=names)

    def may_have_codes(self) -> bool:
        """Whether a cell starts like 00417, 0x1F or +44. It saves reading numbers again as text."""
        content = np.frombuffer(self._content, np.uint8)[max(self._start - 1, 0) :]
        if re.search(rb"^[0+][\dxX]|(?<![\d.])\d{16}", self._content[: self._start + 4096]):
            return True
        delimiter, quote = ord(self._dialect.delimiter), ord(self._dialect.quote)
        for start in range(0, len(content), _SCREENED_BYTES):
            part = content[start : start + _SCREENED_BYTES + 2]
            before, first, second = part[:-2], part[1:-1], part[2:]
            is_start = (before == delimiter) | (before <= 32) | (before == quote)
            goes_on = (second >= ord("0")) & (second != delimiter)
            if (is_start & ((first == ord("0")) | (first == ord("+"))) & goes_on).any():
                return True
        return False


def _typed(table: Table, body: _Body, sample: list[heading.Row], parsing: Parsing) -> Table:
    """Arrow's numbers stand, unless they are codes, or their dots are between thousands."""

    def as_text(places: list[int]) -> dict[str, Any]:
        is_aligned = places and (cells := body.parsed(places)).num_rows == table.rows
        found = cells.columns if is_aligned else (table.cells.column(n) for n in places)
        return {
            table.names[n]: columns.tidied(x, parsing) for n, x in zip(places, found, strict=True)
        }

    def of_type(test: Callable[[Any], bool]) -> list[int]:
        return [n for n, kind in enumerate(table.arrow_types.values()) if test(kind)]

    raw = {name: table.columns[name] for name in table.names if table.is_text(name)}
    texts = columns.clean_text_columns(table, raw, parsing)
    floats = of_type(pa.types.is_floating)
    if body.may_have_codes():
        whole = [n for n in floats if not any("." in row[n] for row in sample[:20])]
        numbers = as_text(of_type(pa.types.is_integer) + whole)
        texts |= {name: column for name, column in numbers.items() if columns.has_codes(column)}

    shows_point = (
        {table.names[n]: columns.tidied(pa.array([row[n] for row in sample]), parsing)}
        for n in floats
        if any("." in row[n] and not numerals.is_number(row[n], ",") for row in sample)
    )
    dotted = (parsing.like.decimal != "," and next(shows_point, None)) or as_text(floats)
    decimal = columns.decimal_mark(table, dotted | texts, parsing)
    if decimal == ",":
        texts |= {
            name: x
            for name, x in as_text(floats).items()
            if pc.any(pc.match_substring(x, ".")).as_py()
        }
    table = replace(table, dialect=table.dialect._replace(decimal=decimal))
    return columns.typed(table, texts, raw, parsing)


def _remove_guards(column: Any) -> Any:
    if column.type != pa.string() or not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    distinct_cells = pc.unique(column).drop_null()
    unguarded_cells = pa.array(list(map(remove_guard, distinct_cells.to_pylist())))
    return pc.take(unguarded_cells, pc.index_in(column, distinct_cells))


def _has_breaks(column: Any) -> bool:
    letters = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
    return any(b"\n" in text or b"\r" in text for text in letters)


def _without_empty_rows(table: Table) -> Table:
    """A spreadsheet saves one as ",,,"."""

    def lengths(column: Any) -> Any:
        return pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy()

    if not all(x.null_count or table.is_text(name) for name, x in table.columns.items()):
        return table
    may_be_empty = np.ones(table.rows, bool)
    for name, column in table.columns.items():
        may_be_empty &= lengths(column) == 0 if table.is_text(name) else column.is_null().to_numpy()
        if not may_be_empty.any():
            return table
    rows = np.flatnonzero(may_be_empty)
    may_be_empty[rows] = sum(map(lengths, table.cells.take(rows).columns)) == 0
    return table.select(np.flatnonzero(~may_be_empty))


def _turned(content: bytes, dialect: Dialect, parsing: Parsing, source: str) -> tuple[bytes, int]:
    if not parsing.may_turn:
        return content, 0
    delimiters.refuse_broken_lines(content, dialect, source)
    found = delimiters.split_rows(delimiters.all_lines(content), dialect)
    rows = [row for _, row in found if "".join(row).strip()]
    if not rows or not parsing.turned(len(rows), rows[0], source):
        return content, 0
    width = heading.usual_width(rows)[1]
    if len(rows[0]) == width - 1:  # R writes no name over its row names
        rows[0].insert(0, "")
    if any(len(row) != width for row in rows):
        delimiters.refuse_broken_lines(content, dialect, source, width)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=dialect.delimiter, quotechar=dialect.quote)
    writer.writerows(zip(*rows, strict=True))
    return text.getvalue().encode(), len(rows)
