"""How a table's file is written: what was recognised in it, and what its user says of it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import DataError

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "?")
NUMERIC_MISSING_TOKEN = "."
"""SAS and Stata's missing value. It is a default token only in an otherwise numeric column."""
LABEL_NAMES = ("label", "class", "target")
DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " ", "none": ""}
"""In order of preference, since commas may be decimal marks. With none, each character is a cell."""


class Spelling(NamedTuple):
    """How a column writes its numbers, if not plainly."""

    column: str
    before: str = ""
    after: str = ""
    """With a %, the number is a hundredth of what is written."""
    thousands: str = ""
    digits: int = 0
    """The fewest after the point."""
    negative: str = "-{}"


class Dialect(NamedTuple):
    encoding: str = "utf-8"
    has_byte_order_mark: bool = False
    newline: str = "\n"
    delimiter: str = ","
    quote: str = '"'
    decimal: str = ""
    """Empty if no number showed it."""
    has_header: bool = True
    missing: tuple[str, ...] | None = None
    """The marks of a missing cell, if they are not the usual ones. An empty cell always is one."""
    names: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    """The columns of text."""
    spellings: tuple[Spelling, ...] = ()
    turned: int = 0
    """If the file was transposed, the rows that it had before."""
    ending: str = ""

    @property
    def point(self) -> str:
        return self.decimal or "."

    @property
    def missing_token(self) -> str:
        """The text to write for a missing value where an empty cell would not read back."""
        return (self.missing or MISSING)[0]

    def spelling(self, column: str) -> Spelling | None:
        return next((one for one in self.spellings if one.column == column.strip()), None)

    def describe_text(self) -> str:
        delimiter = {mark: name for name, mark in DELIMITERS.items()}.get(self.delimiter)
        quotes = "" if self.quote == '"' else f", quote {self.quote}"
        return f"{self.encoding}, delimiter {delimiter or self.delimiter}{quotes}"


class Parsing(NamedTuple):
    """What the user says of a file. None leaves it to the file; and where that is silent, to `usual`."""

    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: tuple[str, ...] | None = None
    transpose: bool | None = None
    usual: Dialect | None = None
    """That of a model's training file."""

    @property
    def marks(self) -> tuple[str, ...]:
        """Of a missing cell in text, but for numbers, which go by their value."""
        given = (x for x in self.missing or () if not _is_float(x) or x in MISSING)
        return "", *(MISSING if self.missing is None else given)

    @property
    def missing_numbers(self) -> list[float]:
        return [float(mark) for mark in self.missing or () if _is_float(mark)]

    @property
    def may_turn(self) -> bool:
        return bool(self.usual and self.usual.turned) if self.transpose is None else self.transpose

    def turned(self, rows: int, first: Sequence[object], source: str) -> int:
        """`rows` if a file of that many, with this `first` one, is to be transposed; and otherwise 0."""
        like = self.like
        if not self.may_turn or self.transpose:
            return rows * self.may_turn
        if rows != like.turned or 2 * len(set(first).intersection(like.names)) > len(like.names):
            return 0
        if len(first) == rows and not (like.names and like.has_header):
            raise DataError(
                f"The orientation of {source} is ambiguous: it is square ({rows}x{rows}), and the"
                " model's training data was transposed. Pass `transpose=True` or"
                " `transpose=False`."
            )
        return rows

    def counterparts(self, names: Sequence[str], has_header: bool) -> dict[str, str]:
        """The name that each of these columns had in the training file."""
        like = self.like
        if not (has_header and like.has_header) and len(names) == len(like.names):
            return dict(zip(names, like.names, strict=True))
        known = {name.casefold(): name for name in like.names} | {name: name for name in like.names}
        return {name: known.get(name, known.get(name.casefold(), name)) for name in names}

    def kept_as_text(self, names: Sequence[str], has_header: bool) -> set[str]:
        """A few rows of a column of text can all look like numbers."""
        texts = set(self.like.texts)
        return {name for name, x in self.counterparts(names, has_header).items() if x in texts}

    @property
    def like(self) -> Dialect:
        return self.usual or Dialect()


def position_name(number: int) -> str:
    return f"column {number + 1}"


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
