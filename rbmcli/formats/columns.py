"""Columns of text as values: missing cells, the decimal mark, and numbers however they are written."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from . import numerals
from .dialect import NUMERIC_MISSING_TOKEN, Parsing, Spelling
from .numerals import MONEY, SPACES, UNIT
from .table import Table, is_string

_log = logging.getLogger(__name__)

_FIRST_CELLS = 20
_EITHER = "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
_SUM, _MEAN = r"(grand )?(totals?|sum):?", r"(mean|average):?"
_FOOTNOTE = r"(?s)(sources?|notes?) ?:.*"


def tidied(column: Any, parsing: Parsing) -> Any:
    """Trimmed, and with nulls for its missing cells."""
    distinct, marks = pc.unique(column), pa.array(parsing.marks)  # most need nothing, and have few
    trimmed = pc.utf8_trim_whitespace(distinct)
    if not trimmed.equals(distinct):
        column = pc.utf8_trim_whitespace(column)
    has_marks = pc.any(pc.is_in(trimmed, marks)).as_py()
    return pc.if_else(pc.is_in(column, marks), None, column) if has_marks else column


def clean_text_columns(
    table: Table, raw_columns: Mapping[str, Any], parsing: Parsing
) -> dict[str, Any]:
    """Return the text columns `raw_columns` of `table`, trimmed and with nulls for missing cells."""
    text_names = parsing.kept_as_text(table.names, table.dialect.has_header)
    cleaned = {name: tidied(column, parsing) for name, column in raw_columns.items()}
    if parsing.missing is None:
        for name in cleaned.keys() - text_names:
            cleaned[name] = _clear_numeric_missing_token(cleaned[name])
    return cleaned


def _clear_numeric_missing_token(column: Any) -> Any:
    """Return `column` with nulls for "." if all of its other cells are numbers."""
    is_token = pc.equal(column, NUMERIC_MISSING_TOKEN)
    if not pc.any(is_token).as_py():
        return column
    cleared = pc.if_else(is_token, None, column)
    is_numeric = any(_all(cleared, numerals.pattern(decimal)) for decimal in ".,")
    return cleared if is_numeric else column


def has_codes(column: Any) -> bool:
    return _all(column, r"^(\+?[0-9 ]+|0[xX][0-9a-fA-F]+)$") and _first(column, numerals.CODE) >= 0


def decimal_mark(table: Table, columns: Mapping[str, Any], parsing: Parsing) -> str:
    """From tidied columns. 1,5 shows it, and 1,500 does not. Empty if no cell has either mark."""
    if parsing.decimal:
        return parsing.decimal
    shown: dict[str, str] = {}
    unsure: dict[str, str] = {}
    delimiter, words = (
        table.dialect.delimiter,
        parsing.kept_as_text(table.names, table.dialect.has_header),
    )
    usual = parsing.like.decimal if delimiter == parsing.like.delimiter else ""
    may_group, has_only_lists = delimiter == ";", delimiter != ";"
    for name, column in columns.items():

        def place(row: int, name: str = name, column: Any = column) -> str:
            return f"row {row + 1}, column {name}, has {column[row].as_py()}"

        fitting = [
            mark for mark in ".," if name not in words and _all(column, numerals.pattern(mark))
        ]
        if fitting == [","]:
            has_only_lists &= numerals.are_lists(pc.unique(column).drop_null().to_pylist())
        if len(fitting) == 1:
            other = numerals.pattern(".,".replace(fitting[0], ""))
            shown.setdefault(fitting[0], place(_first(column, other, False)))
            if usual and (row := _first(column, _EITHER)) >= 0:
                unsure.setdefault(fitting[0], place(row))
        elif fitting:
            rows = {mark: _first(column, f"[{mark}]") for mark in ".,"}
            unsure = {mark: place(row) for mark, row in rows.items() if row >= 0} | unsure
            # With three decimals, a program would not write 602 beside 2.092.
            may_group |= delimiter != "," and rows["."] >= 0 and not _all(column, "[.]")
    if "," in shown and has_only_lists and usual != "," and "." in shown | unsure:
        return "."
    if usual and shown and usual not in shown and unsure:
        against, cell = next(iter(shown.values())), next(iter(unsure.values()))
        fault = f"{against}, whose decimal separator differs from the training file's"
        fault += f"; and {cell}, which is therefore ambiguous"
    elif len(shown) == 1 or usual:
        return next(iter(shown)) if len(shown) == 1 else usual
    elif shown:
        fault = f"{shown[',']}, and {shown['.']}, so the decimal separator is ambiguous"
    elif "," in unsure or (may_group and unsure):
        fault = (
            f"{unsure.get(',') or unsure['.']}, which could contain either a decimal separator or"
            " a thousands separator"
        )
    else:
        return "." if unsure else ""
    raise DataError(
        f"{table.source}, {fault}. Set the decimal separator with `decimal=','` or `decimal='.'`."
    )


def typed(
    table: Table, texts: Mapping[str, Any], raw: Mapping[str, Any], parsing: Parsing
) -> Table:
    """With these tidied columns in place of its own, as numbers where every cell is one.

    `raw` has the columns of text as they came.
    """
    columns, spellings, dialect = dict(table.columns), [], table.dialect
    words = parsing.kept_as_text(table.names, dialect.has_header)
    for name, column in texts.items():
        columns[name], spelling = _values(name, column, "" if name in words else dialect.point)
        spellings += [spelling] if spelling else []
    # A column that is empty here is written as it was in training.
    for name, usual in parsing.counterparts(table.names, dialect.has_header).items():
        if columns[name].null_count == table.rows and (spelling := parsing.like.spelling(usual)):
            spellings.append(spelling._replace(column=name))
    marked = dict(columns)
    for name in (name for name in raw if columns[name].null_count > raw[name].null_count):
        is_text = pa.types.is_string(columns[name].type) or name in words
        if is_text and _marks(raw[name], columns[name]):
            marks = pc.if_else(pc.equal(pc.utf8_trim_whitespace(raw[name]), ""), None, raw[name])
            marked[name] = pc.coalesce(texts[name], marks)
    values, with_marks = (
        pa.table([*x.values()], names=table.values.column_names) for x in (columns, marked)
    )
    table = replace(table, values=values, dialect=dialect._replace(spellings=tuple(spellings)))
    return replace(with_missing(table, parsing), with_marks=with_marks)


def _values(name: str, column: Any, decimal: str) -> tuple[Any, Spelling | None]:
    """With no `decimal`, it stays text."""
    if column.null_count == len(column):
        return pa.nulls(len(column)), None
    if not (decimal and _all(column, numerals.pattern(decimal))) or has_codes(column):
        return column, None
    digits, signs = column, 1
    if _first(column, f"{UNIT}|[(−]|-$") >= 0:
        found = pc.struct_field(pc.extract_regex(column, f"(?P<unit>{UNIT})"), 0)
        units = pc.unique(found).drop_null().to_pylist()
        if len(units) > 1 or (units == ["%"] and not _all(column, "^[^eE]*%")):
            return column, None
        is_negative = pc.match_substring_regex(column, "^[^0-9]*[-−(].*[0-9]|[0-9].*-$")
        digits = pc.replace_substring_regex(column, "^[^0-9.,]+|[^0-9.,]+$", "")
        digits, signs = (
            pc.if_else(pc.equal(digits, ""), "0", digits),
            pc.if_else(is_negative, -1, 1),
        )
        if units == ["%"]:
            digits = pc.binary_join_element_wise(digits, "e-2", "")  # dividing would not be exact
    digits = pc.replace_substring_regex(digits, f"[{numerals.group_marks(decimal)}]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return pc.multiply(numbers, signs), _spelling(name, column, decimal)


def _spelling(name: str, column: Any, decimal: str) -> Spelling | None:
    def part(pattern: str) -> str:
        row = _first(column, pattern)
        found = re.search(pattern, column[row].as_py()) if row >= 0 else None
        return found[1] if found else ""

    before = part(f"({MONEY}[{SPACES}]?)[^%]*[0-9]")
    after = part(f"[0-9]([{SPACES}]?(?:{UNIT}))")
    thousands = part(f"[0-9]([{numerals.group_marks(decimal)}])[0-9]{{3}}")
    negative = {"(": "({})", "-": "{}-"}.get(part(r"(\()") or part("[0-9].*(-)$"), "-{}")
    if Spelling(name, before, after, thousands, 0, negative) == Spelling(name):
        return None
    fractions = pc.replace_substring_regex(column, f"^[^{decimal}]*[{decimal}]?|[^0-9].*$", "")
    digits = pc.min(pc.utf8_length(fractions.filter(pc.match_substring_regex(column, "[0-9]"))))
    return Spelling(name, before, after, thousands, digits.as_py() or 0, negative)


def with_missing(table: Table, parsing: Parsing) -> Table:
    """Return `table` with nulls for the tokens in `parsing.missing`, in columns of any type."""
    text_names = tuple(name for name in table.names if is_string(table.get_value_type(name)))
    dialect = table.dialect._replace(
        missing=parsing.missing, names=tuple(table.names), texts=text_names
    )
    values = without_marks(table.values, parsing)
    return replace(
        table, values=values, dialect=dialect, with_marks=table.values if parsing.missing else None
    )


def without_marks(values: Any, parsing: Parsing) -> Any:
    for number, column in enumerate(values.columns if parsing.missing else ()):
        plain = (
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        )
        if pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
            numbers = plain.to_numpy()
            marks = np.array(parsing.missing_numbers, np.promote_types(numbers.dtype, np.float32))
            is_mark = np.isin(numbers, marks)
        elif plain.type in (pa.string(), pa.large_string()):
            is_mark = pc.is_in(pc.utf8_trim_whitespace(plain), pa.array(parsing.missing)).to_numpy()
        else:
            continue
        if is_mark.any():
            kept = column.take(pa.array(np.arange(len(column)), mask=is_mark))
            values = values.set_column(number, values.field(number).with_nullable(True), kept)
    return values


def reject_summary_row(table: Table) -> None:
    """Raise `DataError` if the last row holds totals, means or a footnote instead of data."""
    filled_names = (name for name in table.names if table.columns[name][-1].is_valid)
    name = next(filled_names, None)
    if name is None or not table.is_text(name):
        return
    caption = table.columns[name][-1].as_py()
    if re.fullmatch(_FOOTNOTE, caption.lower()):
        is_footer = next(filled_names, None) is None
    else:
        is_footer = _has_summary_row(table, caption.lower())
    if is_footer and caption not in table.columns[name][:-1].to_pylist():
        raise DataError(
            f"{table.source} ends with the summary row or footnote {caption!r}, which is not data."
            " Remove that row."
        )


def _has_summary_row(table: Table, caption: str) -> bool:
    """Return whether the last row, with this lower-case `caption`, holds sums or means."""
    if not re.fullmatch(f"{_SUM}|{_MEAN}", caption):
        return False
    columns = (table.numbers(name) for name in table.names if table.is_numeric(name))
    observed = [column[~np.isnan(column)] for column in columns if not np.isnan(column[-1])]
    if observed and re.fullmatch(_SUM, caption):
        return True
    # "Average" is also a rating, so the row must hold the means too.
    are_means = [
        abs(column[-1] - column[:-1].mean()) <= 0.02 * column.std()
        for column in observed
        if len(column) > 3
    ]
    return bool(2 * sum(are_means) > len(are_means))


def report(table: Table, layout: str, skipped: Mapping[str, int]) -> None:
    """Say what was decided."""
    if not _log.isEnabledFor(logging.INFO):
        return
    dialect, parts = table.dialect, [layout]
    parts += {".": ["decimal point"], ",": ["decimal comma"]}.get(dialect.decimal, [])
    parts += ["a header" if dialect.has_header else "no header"] + ["transposed"] * bool(
        dialect.turned
    )
    parts += [
        f"{count:,} {what}{'s' * (count > 1)} skipped" for what, count in skipped.items() if count
    ]
    _log.info("%s: %s", table.source, ", ".join(parts))
    if count := sum(column.null_count for column in table.columns.values()):
        marked = [
            f"{rows:,} written as {mark} in {name}"
            for name, column in zip(table.names, table.with_marks.columns, strict=True)
            if table.is_text(name)
            for mark, rows in _marks(column, table.columns[name]).items()
        ]
        some = f", including {', '.join(marked[:8])}; `missing` sets the tokens" if marked else ""
        _log.info(f"  {count:,} missing cell{'s' * (count > 1)}{some}")


def _marks(raw: Any, values: Any) -> dict[str, int]:
    """How often each stands where a value is missing."""
    found = pc.value_counts(pc.utf8_trim_whitespace(raw.filter(values.is_null()))).to_pylist()
    return {one["values"]: one["counts"] for one in found if one["values"]}


def _all(column: Any, pattern: str) -> bool:
    """Most columns of words fail in their first cells."""
    parts = column[:_FIRST_CELLS], column
    return all(pc.all(pc.match_substring_regex(x, pattern), min_count=0).as_py() for x in parts)


def _first(column: Any, pattern: str, matches: bool = True) -> int:
    """The first such row, or -1."""
    rows = (pc.index(pc.match_substring_regex(x, pattern), matches) for x in (column[:200], column))
    return next((row.as_py() for row in rows if row.as_py() >= 0), -1)
