"""Converts Arrow's dates, times and durations to Python objects and to text, without pandas."""

from typing import Any

import pyarrow as pa

from .time_patterns import format_time

PATTERN_METADATA_KEY = b"rbmcli.time_pattern"
"""In the metadata of a timestamp field: the pattern in which a text file has its cells."""
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def convert_to_python(column: Any) -> list[Any] | None:
    """Return a temporal column as `datetime` objects, or None if they cannot hold every value.

    They hold no nanoseconds, and only the years 1 to 9999.
    """
    arrow_type = column.type
    if pa.types.is_timestamp(arrow_type):
        arrow_type = pa.timestamp("us", arrow_type.tz)
    elif pa.types.is_time(arrow_type):
        arrow_type = pa.time64("us")
    elif pa.types.is_duration(arrow_type):
        arrow_type = pa.duration("us")
    try:
        return list(column.cast(arrow_type).to_pylist())
    except (OverflowError, ValueError):
        return None


def convert_to_text(column: Any, pattern: str | None = None) -> list[str | None]:
    """Return a temporal column as text in `pattern`, by default as exact ISO 8601.

    A duration is written like 26:30:00.
    """
    if pa.types.is_duration(column.type):
        ticks_per_second = _TICKS_PER_SECOND[column.type.unit]
        return [
            None if ticks is None else format_duration(ticks, ticks_per_second)
            for ticks in column.cast(pa.int64()).to_pylist()
        ]
    values = convert_to_python(column)
    if values is None:
        return list(column.cast(pa.string()).to_pylist())
    if pattern:
        return [None if value is None else format_time(value, pattern) for value in values]
    return [None if value is None else str(value) for value in values]


def format_duration(ticks: int, ticks_per_second: int) -> str:
    """Return a duration as [-]HH:MM:SS[.F], with unbounded hours. A tick is a power of ten."""
    total_seconds, fraction = divmod(abs(ticks), ticks_per_second)
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    sign = "-" if ticks < 0 else ""
    digit_count = len(str(ticks_per_second)) - 1
    decimals = f".{fraction:0{digit_count}}".rstrip("0").rstrip(".")
    return f"{sign}{hours:02}:{minutes:02}:{seconds:02}{decimals}"
