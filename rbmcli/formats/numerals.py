"""Numbers as people write them: 1.234,5 or $1,200.00 or (12%). Both Python and Arrow run these patterns."""

import functools
import re
from collections.abc import Iterable
from decimal import Decimal

from .dialect import Spelling

SPACES = " \xa0\u202f"
MONEY = "[A-Z]{0,2}[$€£¥₹₩₽]"
UNIT = f"%|{MONEY}"
CODE = r"^(0[0-9]+|0[xX][0-9a-fA-F]+|[0-9]{16,}|\+[0-9 ]{9,})$"
"""Digits that would not survive as a number, such as 00417 or a telephone's."""


def group_marks(decimal: str) -> str:
    return ("." if decimal == "," else ",") + "'’" + SPACES


@functools.cache
def pattern(decimal: str) -> str:
    groups = f"[1-9][0-9]{{0,2}}([{group_marks(decimal)}][0-9]{{3}})+"
    digits = f"(({groups}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    money = f"{MONEY}[{SPACES}]*"
    amount = f"({money})?{digits}([{SPACES}]?({UNIT}))?"
    inside = rf"{money}([-−]{digits}|\({digits}\)|-)"  # the last is an accountant's zero
    return rf"^([-+−]?{amount}|\({amount}\)|{amount}-|{inside})$"


def is_number(cell: str, decimals: str = ".,") -> bool:
    return any(re.match(pattern(decimal), cell) for decimal in decimals)


def are_lists(cells: Iterable[str]) -> bool:
    """Whether they could be answers to a question with several choices, such as 1,3 and 2,3,5."""
    lists = (re.fullmatch("[1-9][0-9]?(,[1-9][0-9]?)*", cell) and cell.split(",") for cell in cells)
    return all(parts and parts == sorted(set(parts), key=int) for parts in lists)


def first_odd(cells: Iterable[str], decimal: str) -> int | None:
    """The place of the first that is not a number, or is not in the unit of those before it."""
    units = set()
    for place, cell in enumerate(cells):
        if cell:
            units.add(tuple(re.findall(UNIT, cell)))
            if (
                not is_number(cell, decimal)
                or len(units - (set() if ("%",) in units else {()})) > 1
            ):
                return place
    return None


def spelled(number: float, spelling: Spelling, decimal: str) -> str:
    size = abs(Decimal(f"{number:.15g}").scaleb(2 * ("%" in spelling.after)).normalize())
    digits = max(spelling.digits, -int(size.as_tuple().exponent))
    text = f"{size:,.{digits}f}".translate({ord(","): spelling.thousands, ord("."): decimal})
    text = spelling.before + text + spelling.after
    return spelling.negative.format(text) if number < 0 else text
