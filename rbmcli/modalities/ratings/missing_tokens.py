"""Applies the option `missing` to ratings, in which a code such as 0 or 99 may also be an ID."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ...data.options import make_parsing
from ...formats.dialect import MISSING, Parsing


def list_missing_tokens(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the tokens that the option `missing` lists, or none if it is not given."""
    return make_parsing(options, None).missing or ()


def parse_numeric_tokens(tokens: Iterable[str]) -> list[float]:
    """Return the values of those `tokens` that are finite numbers."""
    numbers = Parsing(missing=tuple(tokens)).missing_numbers
    return [number for number in numbers if math.isfinite(number)]


def remove_rating_codes(options: Mapping[str, Any]) -> Any:
    """Return `options` with only the missing tokens that apply to every column.

    A number of 0 or more applies to the rating column alone. If `missing` lists only numbers, the
    default tokens apply too.
    """
    tokens = list_missing_tokens(options)
    numeric_tokens = [token for token in tokens if parse_numeric_tokens([token])]
    if not numeric_tokens:
        return options
    text_tokens = [token for token in tokens if token not in numeric_tokens]
    negative_tokens = [token for token in numeric_tokens if float(token) < 0]
    return {**options, "missing": [*(text_tokens or MISSING), *negative_tokens]}
