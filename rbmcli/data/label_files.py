"""A file with a label, a group or a weight for each row of some data."""

import collections
import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from ..formats import delimiters, endings, idx, npy, text
from ..formats.dialect import LABEL_NAMES, Dialect, Parsing
from ..formats.heading import Row
from ..formats.numerals import is_number
from ..formats.opening import suffix
from .dataset import Dataset

_log = logging.getLogger(__name__)


def read(path: Path, dataset: Dataset, parsing: Parsing) -> NDArray[Any]:
    """An array; or text with a label on each line, after the row's name if the line has two cells."""
    if idx.is_idx(path):
        return idx.read_array(path).ravel()
    if suffix(path) == ".npy":
        with npy.members(path) as members:
            values = members[""].read(path)
        if (found := by_row(values, len(dataset))) is not None:
            return found
        return (
            several(values.T)
            if values.ndim == 2 and len(values) == len(dataset)
            else values.ravel()
        )
    # The parsing options may be meant for the data alone, so they only guide the detection.
    encoding = parsing.encoding or (dataset.dialect or Dialect()).encoding
    cells = cell_rows(path, encoding, parsing.delimiter or "")
    rows = [[cell.strip() for cell in row] for row in cells]
    filled = [row for row in rows if any(row)]
    if filled[1:] and len(filled[0]) == len(filled[1]) - 1:  # R writes no name over its row names
        filled[0] = ["", *filled[0]]
    if len({*map(len, filled)}) != 1:
        raise DataError(
            f"The lines of {path} have different numbers of cells. Put either a label, or a row"
            " name and a label, on every line."
        )
    if len(filled[0]) > 1:
        return _by_name(filled, dataset, path)
    counts = [len(dataset)]
    if dataset.layout and dataset.layout.trial_count > 1:
        counts.append(dataset.layout.trial_count)
    count = min(counts, key=lambda expected: abs(expected - len(filled)))
    return np.array(_by_position([row[0] if row else None for row in rows], count, path))


def several(columns: Any, names: Any = None) -> NDArray[Any]:
    """Labels with a field for each column."""
    names = [f"label {n + 1}" for n in range(len(columns))] if names is None else map(str, names)
    return np.asarray(np.rec.fromarrays(list(columns), names=list(names)))


def cell_rows(path: Path, fallback_encoding: str = "utf-8", extra_delimiter: str = "") -> list[Row]:
    """Return the cells of a workbook or a text file. `fallback_encoding` is for text with no BOM."""
    if suffix(path) in endings.WORKBOOKS:
        from ..formats import workbook

        return workbook.lines(path)
    content = text.read(path, None, fallback_encoding).content
    lines = delimiters.first_lines(content)
    marks = (
        extra_delimiter + "\t;," + " " * content.startswith(b'"')
    )  # or else a space is part of a label
    dialect = Dialect(delimiter=delimiters.likeliest(lines, Dialect(), marks) or ",")
    delimiters.refuse_broken_lines(content, dialect, str(path))
    return [row for _, row in delimiters.rows(delimiters.all_lines(content), dialect)]


def by_row(values: NDArray[Any], count: int) -> NDArray[Any] | None:
    """From a vector of `count`, or from a one-hot matrix that lies either way."""
    if count not in values.shape or values.ndim > 2:
        return None
    if values.size == count:
        return values.ravel()
    ways = (x for x in (values, values.T) if len(x) == count and values.dtype.kind in "buif")
    two_valued = (x for x in ways if len(np.unique(x)) == 2 or np.allclose(x.sum(1), 1))
    one_hot = next((x for x in two_valued if ((x == x.max(1)[:, None]).sum(1) == 1).all()), None)
    return None if one_hot is None else one_hot.argmax(1)


def _by_position(lines: list[str | None], count: int, path: Path) -> list[str]:
    """A blank line may be nothing, or a missing label; and the first may be a name. One reading must fit."""
    while lines[0] is None:
        lines = lines[1:]
    filled = [line for line in lines if line is not None]
    first, rest = filled[0], set(filled[1:]) - {""}
    # pandas heads a series with 0.
    may_be_name = not (first in rest or is_number(first)) or (first == "0" and len(filled) > count)
    all_recur = min(collections.Counter(filled[1:]).values(), default=0) > 1
    is_odd = first.lower() in LABEL_NAMES or all(map(is_number, rest)) or all_recur
    is_name = may_be_name and is_odd and first != "0"
    ending = next(n for n in range(len(lines), 0, -1) if lines[n - 1] is not None)
    readings = {
        tuple(line or "" for line in kept[skipped:])
        for kept in (filled, lines[:ending], lines)
        for skipped in {is_name, may_be_name}
        if len(kept) - skipped == count
    }
    if is_name and not readings and len(filled) == count:
        raise DataError(
            f"{path} appears to have the header {first!r}, followed by {count - 1:,} values for"
            f" {count:,} rows. Add the missing value; or, if {first!r} is a label, add a header"
            " above it."
        )
    if len(readings) > 1:
        raise DataError(
            f"{path} starts with {first!r}, which may be a header, and line {lines.index(None) + 1}"
            ' is blank, so its labels could be off by one. Remove that line, or write "" on it for'
            " a missing label."
        )
    labels = list(next(iter(readings), filled[is_name:]))
    if readings and len(lines) > count:
        _log.info("%s: %d header or blank lines skipped", path, len(lines) - count)
    return labels


def _by_name(rows: list[Row], dataset: Dataset, path: Path) -> NDArray[Any]:
    heads = [cell.lower() for cell in rows[0]]
    place = next((n for n, head in enumerate(heads) if head in LABEL_NAMES), len(heads) - 1)
    by_key = {row[place == 0].replace("\\", "/"): row[place] for row in rows}
    if len(by_key) < len({(row[place == 0], row[place]) for row in rows}):
        raise DataError(
            f"{path} assigns different labels to the same row name. Keep one line for each row."
        )
    candidates = [] if dataset.names is None else [dataset.names.tolist()]
    if table := dataset.table:
        candidates += [table.texts(name).tolist() for name in table.names[:20]]
    for names in candidates:
        labels = [by_key.get(name, by_key.get(name.rpartition("/")[2])) for name in names]
        if None not in labels and len(set(names)) == len(names):
            return np.array(labels)
    body = rows[not rows[0][place == 0].isdecimal() :]
    keys = [row[place == 0] for row in body]
    if keys in ([str(n + first) for n in range(len(keys))] for first in (0, 1)):
        return np.array([row[place] for row in body])
    raise DataError(
        f"The row names in {path} do not match every row of {dataset.source}. Provide a line for"
        " each row name, or only the labels in row order."
    )
