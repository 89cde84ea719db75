"""Detects dates and clock times that are written as digits alone: YYYYMMDD and HHMM.

An ordinary number can have either form, so detection needs values that would not have it by chance.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...data.schema import Style
from ...formats.table import Table
from ..rows import dates
from .id_columns import CODE_NAME, COUNTER_NAME, DATE_NAME, ID_NAME

_TIME_NAME = r"(?i)time|clock|hhmm"
_YEAR_RANGE = 1700, 2200
_NAMED_YEAR_RANGE = 1000, 2999
# A random 8-digit number is a valid date with probability under 0.04.
_MIN_DATE_COUNT = 4
# A random number is a valid time with probability 0.6, unless it is a multiple of 50.
_MIN_TIME_COUNT = 30
_MIN_NAMED_TIME_COUNT = 10
_MIN_HOUR_COUNT = 6
_MIN_NAMED_HOUR_COUNT = 3
# Codes such as room numbers and MMDD seldom end in 32 to 59.
_MIN_LATE_MINUTE = 32
_MIN_LATE_MINUTE_FRACTION = 0.2


def detect_digit_style(table: Table, name: str) -> Style | None:
    """Return the style of column `name` if it holds YYYYMMDD dates or HHMM times, or else None."""
    has_date_name = bool(re.search(DATE_NAME, name))
    if not has_date_name and re.search(f"{ID_NAME}|{COUNTER_NAME}|{CODE_NAME}", name):
        return None
    numbers = _read_unique_integers(table, name)
    if not len(numbers):
        return None
    if _are_dates(numbers, has_date_name):
        style = Style(dates.DIGIT_DATE_FORMAT)
        return dates.mark_if_monthly(
            style, _convert_dates(numbers).astype("datetime64[s]").astype(float)
        )
    if not _are_clock_times(numbers, bool(re.search(_TIME_NAME, name))):
        return None
    is_padded = table.is_text(name) and {len(text) for text in table.texts(name)} <= {0, 4}
    return Style(dates.PADDED_CLOCK_FORMAT if is_padded else dates.INTEGER_CLOCK_FORMAT)


def _read_unique_integers(table: Table, name: str) -> NDArray[np.int64]:
    """Return the column's unique values if all are integers of up to 8 digits, or an empty array."""
    no_numbers = np.empty(0, np.int64)
    is_boolean = pa.types.is_boolean(table.arrow_types[name])
    if is_boolean or not (table.is_numeric(name) or table.is_digits(name)):
        return no_numbers
    numbers = table.numbers(name).astype(float)
    numbers = numbers[~np.isnan(numbers)]
    if ((numbers < 0) | (numbers >= 1e8) | (numbers != numbers.round())).any():
        return no_numbers
    return np.unique(numbers.astype(np.int64))


def _convert_dates(numbers: NDArray[np.int64]) -> NDArray[Any]:
    """Convert YYYYMMDD to days. An invalid day overflows into another month."""
    months = (12 * (numbers // 10_000 - 1970) + numbers // 100 % 100 - 1).astype("datetime64[M]")
    return np.asarray(months.astype("datetime64[D]") + (numbers % 100 - 1).astype("timedelta64[D]"))


def _are_dates(numbers: NDArray[np.int64], has_date_name: bool) -> bool:
    first_year, last_year = _NAMED_YEAR_RANGE if has_date_name else _YEAR_RANGE
    if not first_year <= numbers[0] // 10_000 <= numbers[-1] // 10_000 <= last_year:
        return False
    months = _convert_dates(numbers).astype("datetime64[M]").astype(np.int64)
    if (100 * (months // 12 + 1970) + months % 12 + 1 != numbers // 100).any():
        return False
    # Within one month, dates cannot be told from a counter, and every number between them is a date.
    return has_date_name or (len(numbers) >= _MIN_DATE_COUNT and months[0] != months[-1])


def _are_clock_times(numbers: NDArray[np.int64], has_time_name: bool) -> bool:
    if numbers[-1] > 2400 or (numbers % 100 >= 60).any():
        return False
    hours, minutes = np.divmod(numbers[(numbers > 100) & (numbers % 50 != 0)], 100)
    hour_count = len(np.unique(hours))
    if has_time_name:
        return len(minutes) >= _MIN_NAMED_TIME_COUNT and hour_count >= _MIN_NAMED_HOUR_COUNT
    if len(minutes) < _MIN_TIME_COUNT or hour_count < _MIN_HOUR_COUNT:
        return False
    return bool(np.mean(minutes >= _MIN_LATE_MINUTE) >= _MIN_LATE_MINUTE_FRACTION)
