"""Reads mutant names, such as H24C or H24C:E26K, from a list or from a column of a table."""

import contextlib
import os
import re
from typing import TYPE_CHECKING

from ...data.sources import Data, open_source
from ...errors import DataError

if TYPE_CHECKING:
    from ...formats.table import Table

SUBSTITUTION_PATTERN = re.compile(r"([A-Za-z])([0-9]+)([A-Za-z*-])")
"""Its groups are the wild-type residue, the position and the new residue."""
_MUTANT_PATTERN = re.compile(
    rf"(?i:wt)|{SUBSTITUTION_PATTERN.pattern}([:;,/+_ ]+{SUBSTITUTION_PATTERN.pattern})*"
)
_MUTANT_HEADERS = {"mutant", "mutants", "mutation", "mutations", "variant", "variants"}
_MAX_QUOTED_LENGTH = 40
_SYNTAX_HINT = "Write one substitution as H24C, and several as H24C:E26K."


def read_mutant_names(mutants: Data) -> list[str]:
    """Return the mutant names in a file, a data frame or an iterable, after checking their syntax."""
    is_path = isinstance(mutants, str | os.PathLike)
    source_name = str(mutants) if is_path else "`mutants`"
    if is_path or hasattr(mutants, "columns"):
        cells = _select_mutant_column(_open_table(mutants, source_name), source_name)
    else:
        cells = [name for mutant in mutants if (name := str(mutant).strip())]
    names = _strip_header(cells)
    if not names:
        raise DataError(f"{source_name} has no mutants. {_SYNTAX_HINT}")
    for name in names:
        if not _MUTANT_PATTERN.fullmatch(name):
            raise DataError(
                f"{source_name} has {name[:_MAX_QUOTED_LENGTH]!r}, which is not a valid"
                f" substitution. {_SYNTAX_HINT}"
            )
    return names


def _open_table(mutants: Data, source_name: str) -> "Table":
    """Open `mutants`. Only a table that has a header may have titles, so no mutant is skipped."""
    # Detection would take the first mutant for a header, since both are text.
    with contextlib.suppress(DataError):  # raised if the first row is alone, or repeats a cell
        table = _read_table(mutants, source_name, has_header=True)
        names = [name for name in table.names if not table.is_numeric(name)]
        has_mutant_header = any(name.lower() in _MUTANT_HEADERS for name in names)
        if has_mutant_header or not any(map(_MUTANT_PATTERN.fullmatch, names)):
            return table
    return _read_table(mutants, source_name, has_header=False)


def _read_table(mutants: Data, source_name: str, has_header: bool) -> "Table":
    from ...formats.table import Table

    source = open_source(mutants, {"header": has_header})
    if not isinstance(source, Table):
        raise DataError(f"{source_name} is not a list or a table of mutants. {_SYNTAX_HINT}")
    return source


def _select_mutant_column(table: "Table", source_name: str) -> list[str]:
    """Return the column with a header such as "mutant", or else the only one that has mutants.

    The result starts with the header, if the table has one.
    """
    columns = []
    for name in table.names:
        if not table.is_numeric(name):
            header = [name] if table.dialect.has_header else []
            columns.append([*header, *table.texts(name)])
    candidates = [column for column in columns if column[0].lower() in _MUTANT_HEADERS]
    if not candidates:
        candidates = [column for column in columns if any(map(_MUTANT_PATTERN.fullmatch, column))]
    if not candidates:
        candidates = columns[:1]
    if len(candidates) > 1:
        raise DataError(
            f"{source_name} has {len(candidates)} columns of mutants. Give exactly one the header"
            " 'mutant', or join a mutant's substitutions with ':'."
        )
    return candidates[0] if candidates else []


def _strip_header(cells: list[str]) -> list[str]:
    """Return the cells below a header such as "mutant", or below a first cell that is a word."""
    for index, cell in enumerate(cells):
        if _MUTANT_PATTERN.fullmatch(cell):
            break
        if cell.lower() in _MUTANT_HEADERS:
            return cells[index + 1 :]
    if cells and not (_MUTANT_PATTERN.fullmatch(cells[0]) or re.search("[0-9]", cells[0])):
        return cells[1:]
    return cells
