"""What the columns of a data set stand for, when it came from a table or from sequences."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..formats.formula_guard import remove_guard
from ..model.units import UNITS

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "dna": "-ACGT", "rna": "-ACGU"}
_WIDE = re.compile("[\uff01-\uff5e]")  # ASCII's full-width twins
_INITIAL_PAIRS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
BLOCK = "block"
"""In place of a unit: the column is one of many alike, such as pixels, which get one type together."""
NUMBER = "number"
"""In place of a unit: ordered bins, unless the run's settings need Gaussian units."""


class Style(NamedTuple):
    """How a column of dates or times is written."""

    format: str
    """As for `strftime`. For zoned times, the time zone follows in brackets, as in RFC 9557."""
    first_year: int = 1969
    """The earliest that a year of two digits stands for."""
    is_monthly: bool = False
    """Whether each is the start of a month."""

    @property
    def pattern(self) -> str:
        """`format` without its time zone."""
        return self.format.partition("[")[0]

    @property
    def timezone(self) -> str:
        """The zone in whose local time the values are held, such as "UTC" or "+02:00"; or ""."""
        return self.format.partition("[")[2].removesuffix("]")


class Column(NamedTuple):
    name: str
    unit: str
    categories: tuple[str, ...] = ()
    """A Bernoulli column's two values, if they are not plain numbers; or a categorical one's."""
    decimals: int | None = None
    """The digits that a number has after its point."""
    style: Style | None = None
    """For dates or times, which are held as seconds."""
    kept: int | None = None
    """If rare categories are pooled, how many come before them. It is then held as a category's number."""
    is_open: bool = False
    """Whether the pool also takes values that are not among the categories."""

    @property
    def is_one_hot(self) -> bool:
        return bool(self.categories) and self.kept is None

    @property
    def width(self) -> int:
        return UNITS[self.unit].over(len(self.categories)).size if self.is_one_hot else 1

    def levels(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """From its own part of some rows: its number, or its most probable category's; or NaN."""
        first = values[:, 0].astype(float)
        if not self.is_one_hot:
            return first
        return np.asarray((values.argmax(1) if self.width > 1 else first > 0.5) + 0 * first)

    def from_levels(self, levels: NDArray[Any]) -> NDArray[Any]:
        if not self.is_one_hot:
            return levels[:, None]
        is_it = levels[:, None] == np.arange(len(self.categories))[-self.width :]
        return np.asarray(is_it + 0 * levels[:, None], np.float32)


class Schema(NamedTuple):
    columns: tuple[Column, ...]
    """In the order of the visible units."""
    header: tuple[str, ...] | None = None
    """The same columns in the order of the training file."""
    alphabet: str | None = None
    """The letters, if each column is a site of an aligned sequence."""
    label: str | None = None
    """The last column's name, if it is the label. It is sampled and filled, but gives no features."""

    @property
    def is_block(self) -> bool:
        return self.columns[0].unit == BLOCK

    def spans(self) -> Iterator[tuple[Column, slice]]:
        start = 0
        for column in self.columns:
            yield column, slice(start, start + column.width)
            start += column.width

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def levels(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """One number for each column."""
        return np.column_stack([column.levels(values[:, span]) for column, span in self.spans()])

    def from_levels(self, levels: NDArray[Any]) -> NDArray[Any]:
        pairs = zip(self.columns, levels.T, strict=True)
        return np.hstack([column.from_levels(x) for column, x in pairs])

    def without_label(self) -> "Schema":
        header = tuple(name for name in self.header or () if name != self.label)
        return Schema(self.columns[:-1], header) if self.label else self

    def describe(self) -> str:
        return f"{len(self.columns):,} {'sites' if self.alphabet else 'columns'}"

    def labels(self) -> list[str]:
        """A name for each column of the values."""
        return [
            f"{column.name}={value}" if column.is_one_hot else column.name
            for column in self.columns
            for value in column.categories[-column.width :] or ("",)
        ]


class Form(NamedTuple):
    """What a synthetic table needs, to look like the real one."""

    types: str
    """Every column's name and type: an Arrow table with no rows, in base 64."""
    library: str | None
    """That of the data frame, if it was one."""
    ids: tuple[tuple[str, int], ...]
    """Columns of ids, each with the first number that is sure to be fresh."""
    constants: tuple[tuple[str, str], ...]


def sites_of(alphabet: str, count: int) -> Schema:
    sites = (Column(f"site {n + 1}", "categorical", tuple(alphabet)) for n in range(count))
    return Schema(tuple(sites), None, alphabet)


def category_key(cell: str) -> str:
    """Yes, yes and "yes." are one category. Short codes, such as the genotypes Aa and aa, keep their case."""
    cell = remove_guard(cell)  # a spreadsheet keeps the guard when it converts a CSV file
    cell = unicodedata.normalize("NFKC", cell) if _WIDE.search(cell) else cell
    cell = cell[:-1] if cell.endswith(".") and cell[-2:-1].isalpha() else cell
    return cell.casefold() if len(cell) > 2 or cell.casefold() == "no" else cell


def select_category_key(categories: Iterable[str]) -> Callable[[str], str]:
    """Return the function that identifies variants of a category in a column of `categories`.

    Letter case does not distinguish the initials of yes and no, true and false, or male and female.
    """
    are_initials = {category.casefold() for category in categories} in _INITIAL_PAIRS
    return (lambda cell: category_key(cell).casefold()) if are_initials else category_key
