"""Message text that several modules of this package share."""

from collections.abc import Sequence

from ...errors import DataError
from ...formats import numerals
from ...formats.table import Table


def format_names(names: Sequence[str], max_count: int = 20) -> str:
    """Join the first `max_count` names with commas, and append the number of any others."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def make_non_numeric_error(table: Table, name: str) -> DataError:
    """Return an error that names the first cell of column `name` that is not a number."""
    missing_tokens = table.missing_tokens
    cells = ["" if cell in missing_tokens else cell for cell in table.texts(name)]
    row_index = numerals.first_odd(cells, table.dialect.point) or 0
    cell = cells[row_index]
    return DataError(
        f"{table.source}, row {row_index + 1}, column {name}, has {cell!r}, which is not a number."
        f" Correct or empty that cell, or train with `columns={ {name: 'categorical'} }` or ignore."
    )
