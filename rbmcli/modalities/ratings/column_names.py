"""Detects whether a table lists users and items, and which column holds each field."""

import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import DataError, OptionError

if TYPE_CHECKING:
    from ...formats.table import Table

_log = logging.getLogger(__name__)


class ColumnNames(NamedTuple):
    """The name of the table's column for each field of an interaction, or None if it has none."""

    user: str
    item: str
    rating: str | None = None
    time: str | None = None
    amount: str | None = None
    """A number of plays or purchases. It is used only if there is no rating."""


COLUMN_OPTIONS = "user", "item", "rating", "time"
"""The fields that an option can set, in the order of the columns of a table without a header."""

_NAME_PATTERNS = {
    "user": "(user|customer|client|member|reviewer|visitor|listener|reader|player)(id|name)?|uid",
    "item": "(item|movie|film|product|book|song|track|artist|game|anime|business|article|joke|recipe)"
    "(id|name)?|iid|isbn|(parent)?asin|sku",
    "rating": "(user|book|movie|product|star|review)?(rating|score)s?|stars|overall",
    "time": "(unix|review|rating|event|order|invoice|purchase)?(time(stamp)?(ms)?|date(time)?)|ts"
    "|(created|rated|watched)(at|on)?",
    "amount": "(play|listen|view|click)?count|plays|listens|views|click(s|ed)|purchase[sd]"
    "|liked|quantity|weight",
}
_TYPE_SUFFIX_PATTERN = r":(token|float)$"  # RecBole's headers have the form user_id:token
_INDEX_COLUMN_NAMES = "", "rownames", "Unnamed: 0", "id", "index"
_NO_COLUMN = ""  # marks a field that must stay without a column
_MIN_ITEM_COUNT = 20  # for detecting ratings in a table that has other columns too
_MAX_LISTED_COLUMNS = 20  # in an error message

# These detect a table without a header.
_MIN_UNIX_TIME = 5e8  # in 1985
_MAX_UNIX_TIME = 4e9  # in 2096
_MAX_RATING_LEVELS = 21
_MAX_DISTINCT_ID_FRACTION = 0.9


def are_ratings_requested(options: Mapping[str, Any]) -> bool:
    """Return whether the options have `ratings=True`, or name a column of ratings."""
    names_column = any(options.get(option) is not None for option in COLUMN_OPTIONS)
    return bool(options.get("ratings")) or names_column


def detect_column_names(table: "Table") -> ColumnNames | None:
    """Return the column names if `table` clearly holds ratings, and otherwise None.

    A user column and an item column do not suffice: other tables have customers and products too.
    """
    if not table.dialect.has_header:
        return _detect_movielens_columns(table)
    columns = _match_header_names(table)
    has_clear_rating = re.search("(?i)rating|star", columns.get("rating", "")) is not None
    undetected_options = [option for option in ("user", "item") if option not in columns]
    if has_clear_rating and len(undetected_options) == 1:
        [option] = undetected_options
        _log.info(f"To recommend items, name the {option} column with `{option}`")
    if undetected_options:
        return None
    user_count = _count_distinct_values(table, columns["user"])
    item_count = _count_distinct_values(table, columns["item"])
    has_other_columns = bool(set(list_data_columns(table)) - set(columns.values()))
    has_repeated_users = user_count < table.rows
    if has_repeated_users and (
        not has_other_columns or (has_clear_rating and item_count >= _MIN_ITEM_COUNT)
    ):
        return resolve_column_names(table, {})
    _log.info(f"To recommend each {columns['user']}'s next {columns['item']}, pass `ratings=True`")
    return None


def list_data_columns(table: "Table") -> list[str]:
    """Return the column names, except those of a row index and of empty columns."""
    first_header = table.values.column_names[0].strip()
    has_index = table.dialect.has_header and first_header in _INDEX_COLUMN_NAMES
    names = table.names[1:] if has_index else table.names
    return [name for name in names if table.columns[name].null_count < table.rows]


def resolve_column_names(
    table: "Table", options: Mapping[str, Any], defaults: ColumnNames | None = None
) -> ColumnNames:
    """Return the column of each field in a table that is known to hold ratings.

    `options` take precedence, then `defaults` (such as the columns of a model's training table),
    and then the header's names or, if there are none, the columns' positions.
    """
    if table.dialect.has_header and not "".join(table.names).isdecimal():
        columns = _match_header_names(table)
    else:
        columns = dict(zip(COLUMN_OPTIONS, table.names, strict=False))
    default_columns = _match_default_names(table, defaults) if defaults else {}
    option_columns = {
        option: _find_option_column(table, option, options[option])
        for option in COLUMN_OPTIONS
        if options.get(option) is not None
    }
    for overrides in (default_columns, option_columns):
        columns = {field: name for field, name in columns.items() if name not in overrides.values()}
        columns |= overrides
    columns = {field: name for field, name in columns.items() if name != _NO_COLUMN}

    names = list(columns.values())
    for name in names:
        if names.count(name) > 1:
            raise OptionError(
                f"The column {name!r} is named more than once. `user`, `item`, `rating` and `time`"
                " must name different columns."
            )
    for option in ("user", "item"):
        if option not in columns:
            raise DataError(
                f"No {option} column was detected in {table.source}. Name one of"
                f" {_format_column_list(table)} with `{option}`."
            )
    if "rating" in columns:
        columns.pop("amount", None)
    return ColumnNames(**columns)


def _find_option_column(table: "Table", option: str, value: object) -> str:
    """Return the column that `value` selects: by name, by number from 1, or as "none"."""
    name = str(value).strip()
    if name in table.names:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(table.names):
        return table.names[int(name) - 1]
    if name == "none":
        return _NO_COLUMN
    raise OptionError(
        f"`{option}` names {name!r}, which is not a column of {table.source}. Name one of"
        f" {_format_column_list(table)}."
    )


def _match_default_names(table: "Table", defaults: ColumnNames) -> dict[str, str]:
    """Return the fields whose default is None, or is a column of `table` regardless of case."""
    names_by_key = {"": _NO_COLUMN} | {name.casefold(): name for name in table.names}
    keys = {field: (name or "").casefold() for field, name in defaults._asdict().items()}
    return {field: names_by_key[key] for field, key in keys.items() if key in names_by_key}


def _match_header_names(table: "Table") -> dict[str, str]:
    """Return the first column that matches each field's pattern, preferring an ID to a name."""
    keys = {
        name: re.sub(rf"{_TYPE_SUFFIX_PATTERN}|[\W_]", "", name.casefold()) for name in table.names
    }
    candidates = sorted(keys, key=lambda name: not keys[name].endswith("id"))
    columns = {}
    for field, pattern in _NAME_PATTERNS.items():
        matches = [name for name in candidates if re.fullmatch(pattern, keys[name])]
        if matches:
            columns[field] = matches[0]
    return columns


def _detect_movielens_columns(table: "Table") -> ColumnNames | None:
    """Return the columns of a table without a header, if it holds ratings as MovieLens writes them.

    Raises `DataError` for other ratings, because some sources put the item before the user.
    """
    names = list_data_columns(table)
    if not _has_rating_layout(table, names):
        return None
    first, second = names[:2]
    has_numeric_ids = table.is_numeric(first) and table.is_numeric(second)
    if has_numeric_ids and table.dialect.delimiter == "\t":  # "::" is read as a tab
        return ColumnNames(*names)
    raise DataError(
        f"{table.source} appears to hold ratings, but has no header that says which column is the"
        " user. Pass `user=1` `item=2` if the user is first, `user=2` `item=1` if the item is first,"
        " or `ratings=False` to read it as a table."
    )


def _has_rating_layout(table: "Table", names: list[str]) -> bool:
    """Return whether the columns are two IDs that repeat, a rating with few levels, and a Unix time."""
    if len(names) != len(COLUMN_OPTIONS):
        return False
    user, item, rating, time = names
    if not (table.is_numeric(rating) and table.is_numeric(time)):
        return False
    times = table.numbers(time)
    if not np.all((times > _MIN_UNIX_TIME) & (times < _MAX_UNIX_TIME)):
        return False
    id_count = max(_count_distinct_values(table, user), _count_distinct_values(table, item))
    has_few_levels = _count_distinct_values(table, rating) <= _MAX_RATING_LEVELS
    return has_few_levels and id_count < _MAX_DISTINCT_ID_FRACTION * table.rows


def _count_distinct_values(table: "Table", name: str) -> int:
    return len(table.columns[name].unique())


def _format_column_list(table: "Table") -> str:
    return ", ".join(table.names[:_MAX_LISTED_COLUMNS])
