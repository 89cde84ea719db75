"""Converts a table's date and time columns, typed or textual, to and from seconds."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...data.schema import Style
from ...errors import DataError, OptionError
from ...formats import temporal
from ...formats.table import Table
from ...rows import spread_sample
from ..rows import dates
from .digit_times import detect_digit_style

DATETIME_PATTERN = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{4}-\d\d|\d\d?/\d{4}|-?\d+:\d\d.*|-?\d+ days?,? .*:.*"
    r"|(\d\d?[- ]?)?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*[- .]*\d[\d,:. ]*"
    r"(?i:[ap]m)?"
)
"""Matches text that may be a date or a time."""

# A column with fewer distinct cells may hold categories, such as time slots and "closed".
_MIN_MALFORMED_DISTINCT_COUNT = 11
_MIN_MALFORMED_DATE_FRACTION = 0.9
_PARSED_SAMPLE_SIZE = 5
_FORMAT_SAMPLE_SIZE = 2000


def detect_style(table: Table, name: str, date_order: str | None = None) -> Style | None:
    """Return the date or time format of column `name`, or None if it holds neither.

    `date_order` is one of `dates.DATE_ORDERS` or "auto", from the option `columns`; or None if the
    caller has no such option. Raises `DataError` if the order of day and month is ambiguous.
    """
    if pa.types.is_temporal(table.arrow_types[name]):
        return _detect_temporal_style(table, name)
    if style := detect_digit_style(table, name):
        return style
    if not table.is_text(name):
        return None
    texts = set(table.texts(name)).difference(table.missing_tokens)
    if not texts or not re.fullmatch(DATETIME_PATTERN, max(texts)):
        return None
    styles = dates.infer_styles(texts)
    if not styles or "" in styles:
        return styles.get("")
    if date_order in dates.DATE_ORDERS:
        if date_order not in styles:
            raise OptionError(
                f"`columns` declares column {name} of {table.source} {date_order}, but its dates are"
                f" valid only as {next(iter(styles))}. Change or remove that type."
            )
        return styles[date_order]
    style = dates.select_style(texts, styles.values())
    if style is None:
        raise _make_ambiguous_order_error(table, name, styles.values(), date_order is not None)
    return style


def _make_ambiguous_order_error(
    table: Table, name: str, styles: Collection[Style], has_option: bool
) -> DataError:
    row_index, cell = next(
        (row_index, cell)
        for row_index, cell in enumerate(table.texts(name))
        if cell not in table.missing_tokens
        and len({dates.parse_timestamp(cell, style) for style in styles}) > 1
    )
    options = " or ".join(f"`columns={ {name: order} }`" for order in dates.DATE_ORDERS)
    remedy = f"Pass {options}, or write" if has_option else "Write"
    return DataError(
        f"{table.source}, row {row_index + 1}, column {name}, has {cell!r}, and no date in the"
        f" column shows whether the day or the month is first. {remedy} the dates like 2020-12-31."
    )


def reject_malformed_dates(table: Table, name: str) -> None:
    """Raise `DataError` if a text column that has no single date format is nearly all dates.

    Such a column would otherwise be taken for categories or ids.
    """
    cells = table.texts(name).tolist()
    texts = [text for text in dict.fromkeys(cells) if text not in table.missing_tokens]
    candidates = [text for text in texts if re.fullmatch(DATETIME_PATTERN, text)]
    min_count = max(_MIN_MALFORMED_DISTINCT_COUNT, _MIN_MALFORMED_DATE_FRACTION * len(texts))
    if len(candidates) < min_count:
        return
    sample = candidates[:: len(candidates) // _PARSED_SAMPLE_SIZE]
    styles = [list(dates.infer_styles([text]).values()) for text in sample]
    if sum(not text_styles for text_styles in styles) > 1:
        return  # codes that resemble dates, such as version numbers
    distinct_styles = dict.fromkeys(style for text_styles in styles for style in text_styles)
    unparsed = [[text for text in texts if not can_parse(text, style)] for style in distinct_styles]
    if min(map(len, unparsed)):
        cell = min(unparsed, key=len)[0]
        raise DataError(
            f"{table.source}, row {cells.index(cell) + 1}, column {name}, has {cell!r}, which is not"
            " a date or time in the format of the other cells. Correct or empty that cell, or train"
            f" with `columns={ {name: 'categorical'} }` or ignore."
        )


def can_parse(text: str, style: Style) -> bool:
    try:
        dates.parse_timestamp(text, style)
    except ValueError:
        return False
    return True


def _detect_temporal_style(table: Table, name: str) -> Style:
    """Return the style of a column of an Arrow temporal type: its text's, or else the type's default."""
    arrow_type = table.arrow_types[name]
    if getattr(arrow_type, "tz", None):
        date_format = dates.get_zoned_format(arrow_type.tz)
    elif pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type):
        date_format = dates.TIME_FORMAT
    elif pa.types.is_date(arrow_type):
        date_format = dates.DATE_FORMAT
    else:
        date_format = dates.DATETIME_FORMAT
    column = table.columns[name]
    if table.read_cells:
        cells = table.cells.column(table.names.index(name)).filter(column.is_valid())
        sample = cells.take(spread_sample(np.arange(len(cells)), _FORMAT_SAMPLE_SIZE))
        date_format = (
            dates.infer_format({cell.strip() for cell in sample.to_pylist()}) or date_format
        )
    style = Style(date_format)
    return dates.mark_if_monthly(style, _convert_to_seconds(column.drop_null(), style))


def apply_timezone(arrow_type: Any, style: Style) -> Any:
    """Return `arrow_type` with the time zone of `style`, if both have one."""
    if style.timezone and getattr(arrow_type, "tz", None):
        return pa.timestamp(arrow_type.unit, style.timezone)
    return arrow_type


def _convert_to_seconds(column: Any, style: Style) -> NDArray[np.float64]:
    """Convert an Arrow temporal column. Local time is used, so that midnight stays midnight."""
    column = column.cast(apply_timezone(column.type, style))
    local = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
    microseconds = local.cast(_get_microsecond_type(column.type), safe=False).cast(pa.int64())
    return np.asarray(microseconds.to_numpy() / 1e6)


def _get_microsecond_type(arrow_type: Any) -> Any:
    if pa.types.is_time(arrow_type):
        return pa.time64("us")
    return pa.duration("us") if pa.types.is_duration(arrow_type) else pa.timestamp("us")


def read_seconds(table: Table, name: str, style: Style) -> NDArray[np.float64]:
    """Return column `name` in seconds, with NaN for an empty cell. Text is parsed with `style`."""
    column = table.columns[name]
    if pa.types.is_temporal(column.type):
        return _convert_to_seconds(column, style)
    cells = table.texts(name).tolist()
    parsed = dict.fromkeys(table.missing_tokens, np.nan)
    for row_index, cell in enumerate(cells):
        if cell in parsed:
            continue
        try:
            parsed[cell] = dates.parse_timestamp(cell, style)
        except ValueError:
            raise DataError(
                f"{table.source}, row {row_index + 1}, column {name}, has {cell!r}, which does not"
                " match the column's date format. Use the training data's format, like"
                f" {dates.format_timestamp(1e9, style)}, or leave the cell empty."
            ) from None
    return np.array(list(map(parsed.__getitem__, cells)))


def convert_to_temporal(values: Any, arrow_type: Any, style: Style) -> Any:
    """Convert an Arrow array of seconds, in the local time of `style`, to the type `arrow_type`."""
    microseconds = pc.round(pc.multiply(values.cast(pa.float64()), 1e6))
    converted = microseconds.cast(pa.int64(), safe=False).cast(_get_microsecond_type(arrow_type))
    if timezone := getattr(arrow_type, "tz", None):
        converted = pc.assume_timezone(
            converted, style.timezone or timezone, ambiguous="earliest", nonexistent="latest"
        )
    return converted.cast(arrow_type, safe=False)


def format_seconds(seconds: float, style: Style) -> str:
    """Return `seconds` as text in `style`. A duration may be negative, or longer than a day."""
    if style.format == dates.TIME_FORMAT:
        return temporal.format_duration(int(round(seconds, 6)), ticks_per_second=1)
    return dates.format_timestamp(seconds, style)
