"""Columns that follow from a part of a date or time, such as its month or its weekday."""

import calendar
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....file_keys import Key, Keys, make_record_type, make_tuple_type
from ....rows import spread_sample
from ...rows import dates
from ...rows.dates import DAY_SECONDS
from .base import Cells, Constraint, Mask, TrainingRows, Values
from .lookup import LookupTable, build_lookup_table

_PART_NAMES = ("year", "month", "day", "weekday", "hour", "minute")
"""In the order in which they are set."""
_PART_SECONDS = {"day": DAY_SECONDS, "weekday": DAY_SECONDS, "hour": 3600, "minute": 60}
_PART_MONTHS = {"year": 12, "month": 1}
_ZONE_SEARCH_ROW_COUNT = 2000


class Part(NamedTuple):
    """A column that is a function of one part of the date."""

    name: str
    column: int
    first_value: int
    """The value of the part that the first entry of `table` is for."""
    table: LookupTable


_PART_TYPE = make_record_type(
    Part,
    {
        "name": Key("name"),
        "column": Key("column"),
        "first_value": Key("first_value"),
        "table": Key("table"),
    },
)


@dataclass(frozen=True)
class DateParts(Constraint):
    """A date column, and the columns that its parts determine."""

    date: int
    timezone: str
    """The zone in which the parts of a UTC time are taken, or "" if they are taken as it is."""
    parts: tuple[Part, ...]

    kind = "date parts"
    file_keys: ClassVar[Keys] = {
        "date": Key("date"),
        "timezone": Key("timezone"),
        "parts": Key("parts", make_tuple_type(_PART_TYPE)),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.date, *(part.column for part in self.parts)

    def describe_relation(self, names: Sequence[str]) -> str:
        columns = ", ".join(names[part.column] for part in self.parts)
        local_time = " in local time" if self.timezone else ""
        return f"the parts of {names[self.date]}{local_time} determine {columns}"

    def find_violations(self, values: Values) -> Mask:
        differences = self._look_up_parts(values) - values[:, self.column_indices[1:]]
        return np.asarray((np.abs(differences) > 0).any(1))  # false for NaN

    def repair_cells(self, cells: Cells) -> None:
        """Move a free date to agree with the columns, which its bins are too wide to resolve.

        Then derive the columns from the date, since they may have named a day such as February 30.
        """
        rows = np.flatnonzero(~cells.is_fixed[:, self.date])
        seconds = _convert_to_local(cells.values[rows, self.date], self.timezone)
        has_day = any(part.name == "day" for part in self.parts)
        for part in self.parts:
            if not (has_day and part.name == "weekday"):
                seconds = _set_part(seconds, part, cells.values[rows, part.column])
        seconds = _convert_to_utc(seconds, self.timezone)
        marginal = cells.marginals[self.date]
        # A time outside the training range moves in by whole days, which keeps its time of day.
        excess_days = (
            seconds - seconds.clip(marginal.values[0], marginal.values[-1])
        ) / DAY_SECONDS
        seconds -= np.sign(excess_days) * np.ceil(np.abs(excess_days)) * DAY_SECONDS
        seconds = marginal.round_to_support(seconds)
        style = cells.columns[self.date].style
        assert style
        cells.values[rows, self.date] = dates.round_timestamps(seconds, style)

        columns = self.column_indices[1:]
        implied = self._look_up_parts(cells.values)
        is_kept = cells.is_fixed[:, columns] | np.isnan(implied)
        cells.values[:, columns] = np.where(is_kept, cells.values[:, columns], implied)
        cells.is_fixed[:, self.column_indices] = True

    def _look_up_parts(self, values: Values) -> NDArray[np.float64]:
        """Return the values that each row's date implies, or NaN, of shape (rows, parts)."""
        seconds = _convert_to_local(np.nan_to_num(values[:, self.date]), self.timezone)
        implied = []
        for part in self.parts:
            table = np.array([None, *part.table, None], float)
            positions = _get_part(seconds, part.name) - part.first_value + 1
            implied.append(table[positions.clip(0, len(table) - 1)])
        return np.where(np.isnan(values[:, [self.date]]), np.nan, np.column_stack(implied))


def _get_part(seconds: NDArray[Any], name: str) -> NDArray[np.int64]:
    """Return one part of each time. Months and days count from 1, and weekdays from Monday as 0."""
    days = np.floor(seconds / DAY_SECONDS).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts = {
        "year": lambda: months.astype(int) // 12 + 1970,
        "month": lambda: months.astype(int) % 12 + 1,
        "day": lambda: (days - months).astype(int) + 1,
        "weekday": lambda: (days.astype(int) + calendar.THURSDAY) % 7,  # of 1970-01-01
        "hour": lambda: seconds // 3600 % 24,
        "minute": lambda: seconds // 60 % 60,
    }
    return np.asarray(parts[name](), np.int64)


def _set_part(seconds: NDArray[Any], part: Part, column_values: NDArray[Any]) -> NDArray[Any]:
    """Return the times, with the part changed to the nearest value that gives `column_values`."""
    changes = part.first_value + np.arange(len(part.table)) - _get_part(seconds, part.name)[:, None]
    if part.name == "weekday":
        changes = (changes + 3) % 7 - 3
    is_match = np.array(part.table, float) == column_values[:, None]
    nearest = np.where(is_match, np.abs(changes), np.inf).argmin(1)
    change = changes[np.arange(len(seconds)), nearest] * is_match.any(1)
    if part.name in _PART_SECONDS:
        return np.asarray(seconds + change * _PART_SECONDS[part.name])
    months = np.floor(seconds).astype("datetime64[s]").astype("datetime64[M]")
    new_months = months + change * np.timedelta64(_PART_MONTHS[part.name], "M")
    old_start, new_start, next_start = (
        month.astype("datetime64[s]").astype(float)
        for month in (months, new_months, new_months + np.timedelta64(1, "M"))
    )
    days, time_of_day = np.divmod(seconds - old_start, DAY_SECONDS)
    midnight = np.minimum(new_start + days * DAY_SECONDS, next_start - DAY_SECONDS)
    return np.asarray(midnight + time_of_day)


def _convert_to_local(seconds: NDArray[Any], timezone: str) -> NDArray[Any]:
    if not timezone:
        return seconds
    import pyarrow as pa
    import pyarrow.compute as pc

    whole_seconds = seconds.astype(np.int64)
    local = pc.local_timestamp(pa.array(whole_seconds, pa.timestamp("s", timezone)))
    return np.asarray(seconds + (local.cast(pa.int64()).to_numpy() - whole_seconds))


def _convert_to_utc(local_seconds: NDArray[Any], timezone: str) -> NDArray[Any]:
    estimate = local_seconds
    for _ in range(2):  # the offset at the first estimate is wrong near a change of daylight saving
        estimate = local_seconds - (_convert_to_local(estimate, timezone) - estimate)
    return estimate


def find_date_parts(rows: TrainingRows) -> list[DateParts]:
    """Return a constraint for each date column whose parts determine other columns."""
    constraints = []
    for date in rows.numeric_indices:
        style = rows.columns[date].style
        if not (style and "%y" in style.format.lower()):
            continue
        dated_rows = rows.select_rows(~np.isnan(rows.values[:, date]))
        timezone = _detect_timezone(dated_rows, date) if style.timezone == "UTC" else ""
        seconds = _convert_to_local(dated_rows.values[:, date], timezone)
        parts_by_column: dict[int, Part] = {}
        for name in _PART_NAMES if len(seconds) else ():
            part_values = _get_part(seconds, name)
            for column in range(len(rows.columns)):
                is_candidate = column not in parts_by_column and not rows.columns[column].style
                if is_candidate and (part := _fit_part(name, part_values, dated_rows, column)):
                    parts_by_column[column] = part
        if parts_by_column:
            parts = tuple(parts_by_column.values())
            constraints.append(DateParts(date, timezone, parts))
    return constraints


def _fit_part(
    name: str, part_values: NDArray[np.int64], rows: TrainingRows, column: int
) -> Part | None:
    first_value = int(part_values.min())
    codes = part_values - first_value
    code_count = int(codes.max()) + 1
    table = build_lookup_table(codes, code_count, rows, column)
    if not table:
        return None
    if not (np.abs(rows.values[:, column] - part_values) > 0).any():
        table = tuple(map(float, range(first_value, first_value + code_count)))  # the part itself
    return Part(name, column, first_value, table)


def _detect_timezone(rows: TrainingRows, date: int) -> str:
    """Return a zone in which a column holds the hour of these UTC times, or "" if none is needed."""
    values = spread_sample(rows.values, _ZONE_SEARCH_ROW_COUNT)
    for column in rows.numeric_indices:
        seconds, hours = values[~np.isnan(values[:, column])][:, [date, column]].T
        offsets = set((_get_part(seconds, "hour") - hours) % 24)
        is_hour = len(set(hours)) > 2 and set(hours) <= set(range(24))
        if is_hour and len(offsets) <= 2 and offsets != {0}:
            for timezone in sorted(zoneinfo.available_timezones() - {"localtime", "Factory"}):
                if (_get_part(_convert_to_local(seconds, timezone), "hour") == hours).all():
                    return timezone
    return ""
