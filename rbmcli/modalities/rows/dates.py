"""Converts dates and times from text to seconds, and back to their original format."""

import contextlib
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from ...data.schema import Style
from ...formats import time_patterns
from .time_zones import infer_timezone

DATE_FORMAT = "%Y-%m-%d"
TIME_FORMAT = "%H:%M:%S"
DATETIME_FORMAT = f"{DATE_FORMAT} {TIME_FORMAT}"
DIGIT_DATE_FORMAT = "%Y%m%d"
PADDED_CLOCK_FORMAT = "%H%M"
INTEGER_CLOCK_FORMAT = "%-H%M"
"""100 * hour + minute, so 5 is 00:05. In both clock formats, 2400 is the end of the day."""
CLOCK_DIGIT_COUNTS = {PADDED_CLOCK_FORMAT: 4, INTEGER_CLOCK_FORMAT: 1}
"""The minimum number of digits in each clock format."""
DATE_ORDERS = ("day-first", "month-first")
"""The two readings of a date such as 01/02/2024."""
DURATION_PATTERN = r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)"
"""Matches a duration, such as 26:30:00, -00:00:01.5, or pandas' 1 days 02:30:00."""

DAY_SECONDS = 86400
_HALF_MONTH_SECONDS = 15 * DAY_SECONDS
_UNIX_EPOCH = datetime(1970, 1, 1)
_STRPTIME_DEFAULT_DATE = datetime(1900, 1, 1)
"""The date that `strptime` assigns to a time without a date."""


def _list_date_formats() -> list[str]:
    formats = [
        DATE_FORMAT,
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%Y-%m",
        "%b %Y",
        "%B %Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%b %d %Y",
        "%B %d %Y",
        "%Y.%m.%d",
        "%m/%Y",
        "%d%b%Y",
    ]
    separators_by_order = {
        ("%m", "%d"): "/-",
        ("%d", "%m"): "/-.",
        ("%d", "%b"): " -",
        ("%d", "%B"): " ",
    }
    for year in ("%Y", "%y"):
        for order, separators in separators_by_order.items():
            formats += [separator.join((*order, year)) for separator in separators]
    return formats


def _list_formats() -> list[str]:
    date_formats = _list_date_formats()
    iso_time_formats = [TIME_FORMAT, "%H:%M", "%H:%M:%S.%f"]
    time_formats = [*iso_time_formats, "%I:%M %p", "%I:%M:%S %p"]
    return [
        *date_formats,
        *time_formats,
        *(f"{date} {time}" for date in date_formats for time in time_formats),
        *(f"{DATE_FORMAT}T{time}{zone}" for time in iso_time_formats for zone in ("", "Z[UTC]")),
        DIGIT_DATE_FORMAT,
    ]


_FORMATS = _list_formats()
"""The `strptime` formats that are detected, in order of preference."""


def infer_format(texts: Collection[str]) -> str | None:
    """Return the first `Style.format` that parses every text, or None if there is none."""
    if iso_format := _infer_iso_format(texts):
        return iso_format
    for candidate in _FORMATS:
        if all(_matches_format(text, candidate) for text in texts):
            return candidate
    return None


def _infer_iso_format(texts: Collection[str]) -> str | None:
    """Return the format of ISO 8601 times, with the time zone of any offsets; or None."""
    pattern = time_patterns.infer_iso_pattern(texts)
    if pattern is None:
        return None
    try:
        times = [datetime.fromisoformat(text) for text in texts]
    except ValueError:
        return None
    return f"{pattern}[{infer_timezone(times)}]" if times[0].tzinfo else pattern


def infer_styles(texts: Collection[str]) -> dict[str, Style]:
    """Return the styles that parse every text, by date order.

    The keys are among `DATE_ORDERS`, or the only key is "" if the format admits no other order.
    """
    text_format = infer_format(texts) or _infer_fallback_format(texts)
    if text_format is None:
        return {}
    order = re.match(r"%([md])([-/])%[md]", text_format)
    if not order:
        return {"": _build_style(texts, text_format)}
    separator, rest = order[2], text_format[order.end() :]
    formats = f"%d{separator}%m{rest}", f"%m{separator}%d{rest}"
    return {
        date_order: _build_style(texts, candidate)
        for date_order, candidate in zip(DATE_ORDERS, formats, strict=True)
        if candidate == text_format or all(_matches_format(text, candidate) for text in texts)
    }


def _infer_fallback_format(texts: Collection[str]) -> str | None:
    """Return an output format for ISO 8601 times or durations that no single `strptime` format fits."""
    if all(re.fullmatch(DURATION_PATTERN, text) for text in texts):
        return TIME_FORMAT
    try:
        has_offsets = [datetime.fromisoformat(text).tzinfo is not None for text in texts]
    except ValueError:
        return None
    return get_zoned_format("UTC") if any(has_offsets) else DATETIME_FORMAT


def get_zoned_format(timezone: str) -> str:
    """Return the `Style.format` of ISO 8601 times that are held in the local time of `timezone`."""
    offset = "Z" if timezone == "UTC" else "%:z"
    return f"{DATE_FORMAT}T{TIME_FORMAT}{offset}[{timezone}]"


def _build_style(texts: Collection[str], text_format: str) -> Style:
    style = Style(text_format)
    if "%y" in text_format:
        style = Style(text_format, _infer_first_year(texts, text_format))
    return mark_if_monthly(style, np.array([parse_timestamp(text, style) for text in texts]))


def select_style(texts: Collection[str], styles: Collection[Style]) -> Style | None:
    """Return the only plausible one of `styles`, which all parse `texts`; or None if it is ambiguous.

    The first days of months in several years are more plausible than days of January in those years.
    """
    readings = {style: tuple(parse_timestamp(text, style) for text in texts) for style in styles}
    if len(set(readings.values())) == 1 or len(texts) == 1:
        return list(styles)[-1]
    for style, timestamps in readings.items():
        years = np.array(timestamps).astype("datetime64[s]").astype("datetime64[Y]")
        if style.is_monthly and len(set(years)) > 1:
            return style
    return None


def _infer_first_year(texts: Collection[str], text_format: str) -> int:
    """Return the start of the 100-year window that keeps two-digit years closest together.

    The window starts in the middle of the longest interval between the years, modulo 100.
    """
    years = np.unique([datetime.strptime(text, text_format).year for text in texts])
    intervals = np.diff(years, prepend=years[-1] - 100)
    longest_index = intervals.argmax()
    midpoint = int(years[longest_index]) - int(intervals[longest_index]) // 2
    return midpoint - 100 if longest_index > 0 else midpoint


def mark_if_monthly(style: Style, timestamps: NDArray[Any]) -> Style:
    """Return `style`, marked as monthly if every timestamp, in seconds, is the start of a month."""
    monthly_style = style._replace(is_monthly=True)
    if _has_date(style) and (round_timestamps(timestamps, monthly_style) == timestamps).all():
        return monthly_style
    return style


def round_timestamps(timestamps: NDArray[Any], style: Style) -> NDArray[Any]:
    """Round timestamps, in seconds, to a start of a month or a minute of a day if `style` needs that."""
    if style.format in CLOCK_DIGIT_COUNTS:
        return np.asarray((timestamps / 60).round() * 60).clip(0, DAY_SECONDS)
    if not style.is_monthly:
        return timestamps
    shifted = (np.nan_to_num(timestamps) + _HALF_MONTH_SECONDS).astype("datetime64[s]")
    month_starts = shifted.astype("datetime64[M]").astype("datetime64[s]").astype(float)
    return np.asarray(month_starts + 0 * timestamps)  # the second term propagates NaN


def parse_timestamp(text: str, style: Style) -> float:
    """Parse `text` as seconds since 1970, or since midnight if `style` has no date.

    ISO 8601 is accepted with any style, and its offset is converted to the style's time zone or UTC.
    Raises `ValueError` for any other format.
    """
    if style.format in CLOCK_DIGIT_COUNTS and text.isdecimal():
        return _parse_clock_digits(text)
    if style.format == DIGIT_DATE_FORMAT and text.isdecimal() and len(text) != len("YYYYMMDD"):
        raise ValueError(f"{text!r} is not a date like 20240131")
    if not _has_date(style) and (duration := re.fullmatch(DURATION_PATTERN, text)):
        days, sign, hours, minutes, seconds = duration.groups("0")
        clock_seconds = 3600 * int(hours) + 60 * int(minutes) + float(seconds)
        return round(86400 * int(days) + (-clock_seconds if sign else clock_seconds), 6)
    try:
        parsed = datetime.strptime(text, time_patterns.convert_for_strptime(style.pattern))
        if "%y" in style.format:
            year = style.first_year + (parsed.year - style.first_year) % 100
            parsed = parsed.replace(year=year)
    except ValueError:
        parsed = datetime.fromisoformat(text if _has_date(style) else f"1900-01-01T{text}")
    if parsed.tzinfo:
        with contextlib.suppress(OverflowError):  # the first and last day of the calendar
            parsed = parsed.astimezone(_get_timezone(style))
    origin = _UNIX_EPOCH if _has_date(style) else _STRPTIME_DEFAULT_DATE
    return (parsed.replace(tzinfo=None) - origin).total_seconds()


def format_timestamp(timestamp: float, style: Style) -> str:
    """Return `timestamp`, in seconds since 1970 or since midnight, as text in `style`."""
    if style.format in CLOCK_DIGIT_COUNTS:
        return _format_clock_digits(timestamp).zfill(CLOCK_DIGIT_COUNTS[style.format])
    timezone = _get_timezone(style)
    time = (_UNIX_EPOCH + timedelta(seconds=timestamp)).replace(tzinfo=timezone)
    with contextlib.suppress(OverflowError):  # the first and last day of the calendar
        time = time.astimezone(UTC).astimezone(timezone)  # moves a time that the clocks skip
    return time_patterns.format_time(time, style.pattern)


def _parse_clock_digits(text: str) -> float:
    hours, minutes = divmod(int(text), 100)
    seconds = 3600.0 * hours + 60 * minutes
    if minutes >= 60 or seconds > DAY_SECONDS:
        raise ValueError(f"{text!r} is not a time from 0000 to 2400")
    return seconds


def _format_clock_digits(timestamp: float) -> str:
    seconds = timestamp if timestamp == DAY_SECONDS else timestamp % DAY_SECONDS
    hours, minutes = divmod(round(seconds / 60), 60)
    return str(100 * hours + minutes)


def _get_timezone(style: Style) -> tzinfo | None:
    if style.timezone in ("", "UTC"):
        return UTC
    if style.timezone[0] in "+-":
        return datetime.strptime(style.timezone, "%z").tzinfo
    return ZoneInfo(style.timezone)


def _has_date(style: Style) -> bool:
    return "%y" in style.format.lower()


def _matches_format(text: str, text_format: str) -> bool:
    try:
        datetime.strptime(text, Style(text_format).pattern)
    except ValueError:
        return False
    return True
