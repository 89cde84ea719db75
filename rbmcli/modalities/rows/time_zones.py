"""Infers a time zone from the UTC offsets of a column's times."""

import collections
from collections.abc import Collection
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

# Many zones have equal offsets in recent years. These are tried first.
_COMMON_ZONES = (
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def infer_timezone(times: Collection[datetime]) -> str:
    """Return a `Style.timezone` for `times`, which all have an offset.

    It is an IANA zone if the offsets vary as that zone's do, and otherwise the most frequent offset.
    """
    offset_counts = collections.Counter(sorted(time.strftime("%:z") for time in times))
    if len(offset_counts) > 1:
        available_names = available_timezones()
        for name in (*_COMMON_ZONES, *sorted(available_names)):
            if "/" in name and name in available_names and _has_offsets(ZoneInfo(name), times):
                return name
    offset, _ = offset_counts.most_common(1)[0]
    return "UTC" if offset == "+00:00" else offset


def _has_offsets(zone: ZoneInfo, times: Collection[datetime]) -> bool:
    """Return whether each of `times` has the offset of `zone`, or either one in a repeated hour."""
    return all(
        any(
            zone.utcoffset(time.replace(tzinfo=None, fold=fold)) == time.utcoffset()
            for fold in (0, 1)
        )
        for time in times
    )
