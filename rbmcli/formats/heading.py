"""Where a table starts, and whether it names its columns. It goes by the first rows, as text."""

import collections
import itertools
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import DataError
from .dialect import LABEL_NAMES, NUMERIC_MISSING_TOKEN, Parsing
from .numerals import is_number

Row = list[str]

SAMPLE_ROWS, _MANY_ROWS = 1000, 10
_DATE = re.compile(r"-?(\d+ days?,? )?\d+[-/.:][-\d/.:+ TZ]*\d[Z ]*([AP]M)?")


class Heading(NamedTuple):
    titles: int
    """The rows above the table."""
    names: Row | None


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    widths = collections.Counter(map(len, rows))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def find(rows: list[Row], parsing: Parsing, source: str) -> Heading:
    """`rows` has no empty one."""
    if not rows:
        raise DataError(f"{source} has no rows. Provide at least one row of values.")
    if parsing.header is False:
        return Heading(0, None)
    width = usual_width(rows)[1]

    def judged(start: int) -> tuple[Row, bool | None]:
        below = [row for row in rows[start + 1 :] if len(row) == width]
        first = _padded(rows[start], below, width)
        return first, len(first) == width and _is_header(first, below, parsing)

    # Sparse rows are titles only if a header follows. Otherwise they are the header, or data.
    start = next((n for n, row in enumerate(rows) if not _may_be_title(row, width)), 0)
    first, is_header = judged(start)
    if start and not is_header:
        start = next((n for n, row in enumerate(rows) if not _is_remark(row, width)), 0)
        first, is_header = judged(start)
    if len(first) != width and not any(map(is_number, first)):
        raise DataError(
            f"The header of {source} has {len(first)} names for {width} columns. Give each column"
            " one name."
        )
    if is_header is None and not parsing.header:
        raise DataError(
            f"The first row of {source} ({', '.join(first[:6])}) could be a header or data. Pass"
            " `header=True` or `header=False`."
        )
    if not (is_header or (parsing.header and len(first) == width)):
        return Heading(start, None)
    if start + 1 == len(rows):
        raise DataError(f"{source} has a header but no rows. Add rows, or pass `header=False`.")
    return Heading(start, first)


def _classify_cell(cell: str, parsing: Parsing) -> str:
    """Return "number", "date" or "text", or "" for a missing value."""
    if cell in parsing.marks or cell == NUMERIC_MISSING_TOKEN:
        return ""
    if is_number(cell) or cell.lower().lstrip("+-") in ("inf", "infinity"):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "text"


def _has_other_values(column: Sequence[str], cell_kind: str, parsing: Parsing) -> bool:
    """Return whether `column` is nearly all numbers or nearly all dates, unlike `cell_kind`."""
    counts = collections.Counter(filter(None, (_classify_cell(cell, parsing) for cell in column)))
    return any(counts[kind] > 0.9 * counts.total() for kind in {"number", "date"} - {cell_kind})


def _is_remark(row: Row, width: int) -> bool:
    return len(row) != width and (row[0][:1] in "#%" or (len(row) == 1 and not is_number(row[0])))


def _may_be_title(row: Row, width: int) -> bool:
    """A spreadsheet pads one to the table's width."""
    filled = [cell for cell in row if cell]
    is_sparse = (2 * len(filled) <= width and not row[-1]) or len(row) < width - 1
    return _is_remark(row, width) or (is_sparse and not all(map(is_number, filled)))


def _padded(row: Row, below: list[Row], width: int) -> Row:
    """R writes no name over its row names, and some programs end only some lines with a delimiter."""
    if len(row) == width + 1 and not row[-1]:
        return row[:-1]
    if len(row) != width - 1 or any(map(is_number, row)):
        return row
    if not any(other[-1] for other in below):
        return [*row, ""]
    keys = {other[0] for other in below if other[0].isdecimal() or not is_number(other[0])}
    return ["", *row] if len(keys) == len(below) else row


def _is_header(first: Row, below: list[Row], parsing: Parsing) -> bool | None:
    """Return whether `first` is the header of the rows `below`, or None if it is ambiguous."""
    kinds = [_classify_cell(cell, parsing) for cell in first]
    columns = list(zip(*below, strict=True)) or [()] * len(first)
    known = {name.casefold() for name in parsing.like.names}
    shared = known.intersection(map(str.casefold, first))
    if len(shared) == len(first) or (2 * len(shared) > len(first) and "number" not in kinds):
        return True
    words = [n for n, one in enumerate(kinds) if one in ("text", "date")]
    heads_values = any(
        _has_other_values(columns[n], kinds[n], parsing)
        or (first[n].lower() in LABEL_NAMES and first[n] not in columns[n])
        for n in words
    )
    numbers = [n for n, one in enumerate(kinds) if one == "number"]
    if first == ["", *map(str, range(len(first) - 1))] and all(columns[0]) and len(first) > 2:
        return True  # a data frame's own names, beside its index
    if heads_values and 2 * len(numbers) <= len(words):
        return True
    if known and not heads_values and (numbers or not parsing.like.has_header):
        return False
    if numbers:
        picked = [[row[n] for n in numbers] for row in below]
        verdict = _are_names([first[n] for n in numbers], picked)
        return verdict or (None if heads_values else verdict)
    repeated = sum(first[n] in columns[n] or kinds[n] == "date" for n in words)
    return repeated < len(words) / 2


def _are_names(first: Row, below: list[Row]) -> bool | None:
    """For numbers, which may be years, wavelengths, or a data frame's own 0, 1, 2."""
    if len(set(first)) < len(first) or not below:
        return False
    is_odd = 2 * sum(map(_stands_out, first, zip(*below, strict=True))) > max(len(first), 2)
    if not _is_counting(first) or any(map(_is_counting, below)):
        return None if is_odd else False
    values, are_many = {cell for row in below for cell in row}, len(below) >= _MANY_ROWS
    is_beyond = first[-1] not in values and (len(first) > 4 or (are_many and first[0] == "0"))
    if is_odd or is_beyond or (len(first) > 4 and values - {"", *first}):
        return True
    return None if len(first) > 3 or (are_many and len(first[0]) == 4) else False


def _stands_out(cell: str, column: Sequence[str]) -> bool:
    """Whole over fractions, or far from all of many."""
    plain = [x.replace(",", ".") for x in (cell, *column) if re.fullmatch(r"-?\d+([.,]\d+)?", x)]
    if len(plain) < 3 or plain[0] != cell.replace(",", "."):
        return False
    own, *others = map(float, plain)
    if "." not in plain[0] and 3 * sum("." in x for x in plain) >= len(others):
        return True
    distance, span = abs(own - statistics.median(others)), max(others) - min(others)
    return len(others) >= _MANY_ROWS and distance > 3 * span > 0


def _is_counting(row: Row) -> bool:
    """Whether they are whole, and rise in equal steps."""
    if len(row) < 2 or not all(cell.isdecimal() for cell in row):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(row)}
    return steps == {1} or (len(row) > 4 and len(steps) == 1 and steps.pop() > 0)
