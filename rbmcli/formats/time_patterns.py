"""Infers and applies the `strftime` pattern of ISO 8601 times, with their fraction and UTC offset.

Patterns have two directives that Python lacks, as GNU date has them: a digit count in "%3f", and
"%:::z" for an offset in whole hours.
"""

import collections
import re
from collections.abc import Collection
from datetime import datetime

_ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?P<separator>[T ])\d\d:\d\d(?P<seconds>:\d\d(\.(?P<fraction>\d{1,9}))?)?"
    r"((?P<space> ?)(?P<offset>Z|[-+]\d\d(:?\d\d)?))?"
)
_FRACTION_DIRECTIVE = re.compile(r"%(\d)f")
_HOUR_OFFSET_DIRECTIVE = "%:::z"
_OFFSET_DIRECTIVES = {len("+01"): _HOUR_OFFSET_DIRECTIVE, len("+0100"): "%z", len("+01:00"): "%:z"}


def infer_iso_pattern(texts: Collection[str]) -> str | None:
    """Return the pattern of most `texts`, with the precision of the finest.

    Returns None unless all are ISO 8601 times, and either all or none have a UTC offset.
    """
    matches = []
    for text in texts:
        if not (match := _ISO_TIME.fullmatch(text)):
            return None
        matches.append(match)
    offsets = {match["offset"] for match in matches}
    if not matches or (None in offsets and len(offsets) > 1):
        return None

    separator = _find_most_common([match["separator"] for match in matches])
    pattern = f"%Y-%m-%d{separator}%H:%M"
    if any(match["seconds"] for match in matches):
        pattern += ":%S"
    if digit_count := max(len(match["fraction"] or "") for match in matches):
        pattern += f".%{digit_count}f"
    if None in offsets:
        return pattern
    pattern += _find_most_common([match["space"] for match in matches])
    directives = [
        _OFFSET_DIRECTIVES[len(match["offset"])] for match in matches if match["offset"] != "Z"
    ]
    return pattern + (_find_most_common(directives) if directives else "Z")


def format_time(time: datetime, pattern: str) -> str:
    """Return `time` as text in `pattern`."""
    digits = f"{time.microsecond:06}000"
    pattern = _FRACTION_DIRECTIVE.sub(lambda match: digits[: int(match[1])], pattern)
    if _HOUR_OFFSET_DIRECTIVE in pattern:
        pattern = pattern.replace(_HOUR_OFFSET_DIRECTIVE, time.strftime("%:z").removesuffix(":00"))
    return time.strftime(pattern)


def convert_for_strptime(pattern: str) -> str:
    """Return `pattern` with only the directives that `strptime` accepts."""
    pattern = pattern.replace("%-", "%")
    return re.sub("%:+z", "%z", _FRACTION_DIRECTIVE.sub("%f", pattern))


def _find_most_common(items: list[str]) -> str:
    """Return the most frequent of `items`. Sorting makes ties independent of their order."""
    return collections.Counter(sorted(items)).most_common(1)[0][0]
