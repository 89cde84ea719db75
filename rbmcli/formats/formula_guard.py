"""The leading apostrophe that stops a spreadsheet from evaluating a cell of delimited text."""

import re

from . import numerals

# Text that already starts with apostrophes gets one more, so that `remove_guard` is an inverse.
_FORMULA = re.compile(r"'*(\s*[-=+@].|[\t\r])", re.DOTALL)
_SIGNED_DIGITS = re.compile(r"[-+]([\d.,' ]*\d[\d.,]*|(?i:inf(inity)?))")


def add_guard(cell: str) -> str:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if _needs_guard(cell) else cell


def remove_guard(cell: str) -> str:
    """Return `cell` without the apostrophe that `add_guard` adds."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _needs_guard(cell: str) -> bool:
    if not _FORMULA.match(cell):
        return False
    text = cell.lstrip("'").strip()
    return not (_SIGNED_DIGITS.fullmatch(text) or numerals.is_number(text))
