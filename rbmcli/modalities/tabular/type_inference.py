"""Infers the type of each column of a table, or the reason to exclude it from the model."""

import logging
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...data.labels import columns_named
from ...data.people import MIN_GROUP_SIZE, PersonIndices
from ...data.schema import BLOCK, NUMBER, Column, Form, Schema
from ...errors import DataError, OptionError
from ...formats import numerals
from ...formats.dialect import LABEL_NAMES
from ...formats.table import Table
from ...model.units import UNITS, names_for, needs_categories
from ..rows import dates, type_inference
from . import categories, times
from .cell_encoding import count_decimals
from .id_columns import (
    CODE_NAME,
    DATE_NAME,
    ID_NAME,
    MAX_LOW_CARDINALITY,
    has_low_cardinality,
    is_numeric_id,
)
from .messages import format_names, make_non_numeric_error
from .output_schema import (
    EXCLUDED_CONSTANT,
    EXCLUDED_FRAME_INDEX,
    EXCLUDED_ID,
    EXCLUDED_INDEX,
    build_output_schema,
)
from .precision import find_precise_values
from .sorted_column import sort_column

_log = logging.getLogger(__name__)

InferredType = Column | str
"""A modeled column, or the reason for its exclusion, as the log shows it."""

_EXCLUDED_BY_OPTION = "left out (as asked)"
_EXCLUDED_EMPTY = "left out (empty)"
# A labeled table with at most this many binary columns is typed by column, so its label is modeled.
_MAX_SEPARATE_BINARY_COLUMNS = 200
# With at most this many distinct values, cells such as "5kg" are categories and not malformed numbers.
_MAX_SUFFIXED_CATEGORIES = 10
_EXAMPLE_TIMESTAMP = 1e9 + 20 * 86400  # 2001-09-29, whose day cannot be mistaken for a month

# These match column names.
_INDEX_NAME = r"Unnamed: ?0"
_PERSONAL_NAME = (
    r"(?i)(^|first|last|full|sur|user|customer|patient|client)[\W_]?name$|mail|phone|address"
)
_FREE_TEXT_NAME = r"(?i)(comment|note|remark|description)s?"
# These match cells.
_COMPARISON_PREFIX = r"^[<>~≤≥] ?"
_UNIT_SUFFIX = r" ?[^\W\d]{1,3}$"
_ID_TOKEN = r"[\w-]*\d[\w-]*"


def find_label_column(table: Table, labels: Any, features: Collection[str]) -> str | None:
    """Return the label column that the option `labels` names, or else one with a label's name.

    None of the `features` is detected as the label.
    """
    if columns_named(labels, table.columns):
        return str(labels)
    excluded = {*features, *table.index_names}
    candidates = [
        name for name in table.names if name.lower() in LABEL_NAMES and name not in excluded
    ]
    if len(candidates) > 1:
        raise DataError(
            f"In {table.source}, {' and '.join(candidates)} could each be the label. Select one with"
            " `labels`."
        )
    return candidates[0] if candidates else None


def infer_schema(
    table: Table,
    reserved: Mapping[str, str],
    column_types: Mapping[str, str],
    default_type: str,
    as_block: bool | int,
    label: str | None,
    people: PersonIndices | None,
) -> tuple[Schema, Form | None]:
    """Return the schema of `table`, and its output schema unless the columns form a block.

    A block is a set of homogeneous numeric columns, such as pixels, that get one unit type together.

    Args:
        table: The table, or the first rows of a stream.
        reserved: The role of each column that is not a feature.
        column_types: The option `columns`: a type for each column name, or for "*".
        default_type: The type of the other columns, or "auto" to infer each.
        as_block: Whether the numeric columns must form a block, or how many of them a model expects.
        label: A reserved column to model as the last one, unless the others form a block.
        people: Each row's person, for the privacy limits; or None if each row is a person.
    """
    _validate_column_types(table, column_types)
    default_order = _get_date_order(column_types, "*", "auto")
    date_orders = {name: _get_date_order(column_types, name, default_order) for name in table.names}
    inferred: dict[str, InferredType] = {
        name: EXCLUDED_FRAME_INDEX for name in table.index_names if name not in column_types
    }
    inferred |= reserved
    column_types = {
        name: column_type
        for name, column_type in column_types.items()
        if column_type not in dates.DATE_ORDERS
    }
    inferred |= {
        name: _EXCLUDED_BY_OPTION
        for name, column_type in column_types.items()
        if column_type == "ignore"
    }
    if table.names[0] not in column_types and _starts_with_index(table):
        inferred[table.names[0]] = EXCLUDED_INDEX
    remaining = [name for name in table.names if name not in inferred]
    if "*" not in column_types and default_type != "categorical":
        for name in remaining:
            if name not in column_types:
                _reject_malformed_numbers(table, name)

    has_explicit_types = default_type == "categorical" or set(column_types.values()) - {"ignore"}
    block = set() if has_explicit_types else _detect_block(table, remaining, as_block, date_orders)
    if label and default_type == "auto" and not as_block and _is_small_binary_block(table, block):
        block = set()
    for name in remaining:
        column_type = column_types.get(name, column_types.get("*", default_type))
        if block:
            inferred[name] = Column(name, BLOCK) if name in block else "left out (not a value)"
        elif column_type == "ignore":
            inferred[name] = _EXCLUDED_BY_OPTION
        elif column_type == "auto" or (
            column_type == "ordered" and name not in column_types and not table.is_numeric(name)
        ):
            inferred[name] = _infer_type(table, name, date_orders[name], people)
        elif column_types.get(name) == "ordered" and _is_number_without_date_name(table, name):
            inferred[name] = _build_number_column(table, name, column_type)
        else:
            inferred[name] = _apply_type(table, name, column_type, date_orders[name])
    _log_types({name: inferred[name] for name in table.names})

    schema = _build_schema(table, inferred, None if block else label, default_order, people)
    return schema, None if block else build_output_schema(table, schema, inferred, people)


def _get_date_order(column_types: Mapping[str, str], name: str, default: str) -> str:
    return column_types[name] if column_types.get(name) in dates.DATE_ORDERS else default


def _build_schema(
    table: Table,
    inferred: Mapping[str, InferredType],
    label: str | None,
    label_date_order: str,
    people: PersonIndices | None,
) -> Schema:
    entries = [inferred[name] for name in table.names]
    columns = [entry for entry in entries if isinstance(entry, Column)]
    if not columns:
        raise DataError(
            f"{table.source} has no column to model. Select some with `columns={{'NAME': 'TYPE'}}`."
        )
    # Adjacent columns of one type share a block of visible units, so sorting gives the fewest blocks.
    columns.sort(key=lambda column: (column.unit, column.width))
    if label:
        label_type = _infer_type(table, label, label_date_order, people)
        if isinstance(label_type, Column):
            columns.append(label_type)
    modeled = {column.name for column in columns}
    header = tuple(name for name in table.names if name in modeled)
    return Schema(tuple(columns), header, label=label if label in modeled else None)


def _validate_column_types(table: Table, column_types: Mapping[str, str]) -> None:
    valid_types = [*names_for("visible"), *dates.DATE_ORDERS, "auto", "ignore"]
    for name, column_type in column_types.items():
        if name != "*" and name not in table.columns:
            raise OptionError(
                f"{table.source} has no column {name!r}, which `columns` names. It has"
                f" {format_names(table.names)}."
            )
        if column_type not in valid_types:
            raise OptionError(
                f"`columns={ {name: column_type} }`: the type must be one of"
                f" {format_names(valid_types)}."
            )


def _starts_with_index(table: Table) -> bool:
    """Return whether the first column's header is empty, or is a name that pandas gives an index."""
    raw_name = table.values.column_names[0].strip()
    return bool(table.dialect.has_header and re.fullmatch(f"|{_INDEX_NAME}", raw_name))


def _is_small_binary_block(table: Table, names: set[str]) -> bool:
    return len(names) <= _MAX_SEPARATE_BINARY_COLUMNS and all(
        np.isin(_get_observed_numbers(table, name), (0, 1)).all() for name in names
    )


def _detect_block(
    table: Table, names: list[str], as_block: bool | int, date_orders: Mapping[str, str]
) -> set[str]:
    """Return those of `names` that form a block of pixels or binary values, or an empty set."""
    numeric_names = [name for name in names if _has_numeric_type(table, name)]
    if as_block is not True and as_block == len(numeric_names):
        return set(numeric_names)  # the model expects exactly these, whatever their values are
    row_indices = np.unique(
        np.linspace(0, table.rows - 1, type_inference.SAMPLE_ROW_COUNT).astype(int)
    )
    id_pattern = re.compile(f"{ID_NAME}|(?i:index$)")
    samples = {}
    for name in numeric_names:
        numbers = table.numbers(name)
        is_empty = table.columns[name].null_count == table.rows
        if not is_empty and not (id_pattern.search(name) and is_numeric_id(name, numbers)):
            samples[name] = numbers[row_indices]
    if as_block is not True and as_block and len(samples) != as_block:
        return {name for name in numeric_names if not id_pattern.search(name)}
    if not samples:
        return set()
    if as_block:
        return set(samples)
    other_types = (
        _infer_type(table, name, date_orders[name]) for name in names if name not in samples
    )
    if any(isinstance(other_type, Column) for other_type in other_types):
        return set()
    return (
        set(samples)
        if type_inference.has_homogeneous_columns(np.column_stack(list(samples.values())))
        else set()
    )


def _has_numeric_type(table: Table, name: str) -> bool:
    """Return whether column `name` holds numbers, other than the storage of another type."""
    is_storage = name in table.pandas_categoricals or name in table.extension_names
    return table.is_numeric(name) and not is_storage


def _apply_type(table: Table, name: str, unit: str, date_order: str) -> InferredType:
    """Return column `name` with the unit type that the user chose."""
    is_numeric = not UNITS[unit].is_discrete or (unit == "ordered" and table.is_numeric(name))
    if is_numeric or unit == "ordered":
        style = times.detect_style(table, name, date_order)
        if style:
            return Column(name, unit, style=style)
    if is_numeric:
        return _build_number_column(table, name, unit)
    counts = categories.count_categories(table, name)
    if not needs_categories(unit) and len(counts) != 2:
        raise OptionError(
            f"Column {name} has {len(counts)} values, and a Bernoulli unit needs exactly two. Use"
            " the type categorical or gaussian."
        )
    if not counts:
        return _EXCLUDED_EMPTY
    return categories.build_unpooled_column(table, name, unit, counts)


def _is_number_without_date_name(table: Table, name: str) -> bool:
    """Return whether the type "ordered" keeps the column numeric, even if it is like YYYYMMDD or HHMM."""
    return table.is_numeric(name) and not re.search(DATE_NAME, name)


def _build_number_column(table: Table, name: str, unit: str) -> InferredType:
    if not table.is_convertible_to_numbers(name):
        raise make_non_numeric_error(table, name)
    numbers = _get_observed_numbers(table, name)
    if not len(numbers):
        return _EXCLUDED_EMPTY
    return Column(name, unit, decimals=count_decimals(numbers))


def _infer_type(
    table: Table, name: str, date_order: str, people: PersonIndices | None = None
) -> InferredType:
    """Infer the type of column `name` from its name, its Arrow type and its values."""
    arrow_type = table.arrow_types[name]
    if (
        name in table.extension_names
        or pa.types.is_nested(arrow_type)
        or pa.types.is_binary(arrow_type)
        or pa.types.is_interval(arrow_type)
    ):
        return "left out (neither numbers nor text)"
    if table.columns[name].null_count == table.rows:
        return _EXCLUDED_EMPTY
    if name in table.pandas_categoricals:
        return _infer_categorical_type(table, name, people)
    style = times.detect_style(table, name, date_order)
    if style:
        return Column(name, NUMBER, style=style)
    has_code_name = re.search(f"{CODE_NAME}|{ID_NAME}", name)
    if table.is_text(name) and not has_code_name:
        times.reject_malformed_dates(table, name)
    has_numbers = table.is_numeric(name) or (not has_code_name and table.is_numeric_text(name))
    numbers = _get_observed_numbers(table, name) if has_numbers else np.empty(0)
    if len(numbers):
        if is_numeric_id(name, numbers):
            return EXCLUDED_ID
        is_code = has_code_name and (numbers == numbers.round()).all()
        has_three_values = ((numbers != numbers.min()) & (numbers != numbers.max())).any()
        if not is_code and (has_three_values or _has_private_number(table, name, people)):
            return Column(name, NUMBER, decimals=count_decimals(numbers))
    return _infer_categorical_type(table, name, people)


def _has_private_number(table: Table, name: str, people: PersonIndices | None) -> bool:
    """Return whether one of a column's two numbers must not be stored as a category's name.

    That is a high-precision value, unless both are and both are shared, as in a standardized flag.
    """
    unique_values, _, person_counts = sort_column(table.numbers(name), people).count_values()
    is_precise = find_precise_values(unique_values)
    is_standardized_flag = is_precise.all() and person_counts.min() >= MIN_GROUP_SIZE
    return bool(len(unique_values) == 2 and is_precise.any() and not is_standardized_flag)


def _infer_categorical_type(table: Table, name: str, people: PersonIndices | None) -> InferredType:
    """Return a column of categories, unless it is constant or could identify a row or a person."""
    counts = categories.count_categories(table, name)
    if len(counts) < 2:
        return EXCLUDED_CONSTANT if counts else _EXCLUDED_EMPTY
    median_word_count = np.median([len(category.split()) for category in counts])
    if (len(counts) > 5 and median_word_count >= 5) or re.fullmatch(_FREE_TEXT_NAME, name):
        return "left out (free text)"
    row_count = sum(counts.values())
    person_counts = categories.count_people(table, name, counts, people)
    shared_row_count = sum(counts[category] for category in counts if person_counts[category] > 1)
    has_code_name = bool(re.search(CODE_NAME, name))
    if not has_low_cardinality(name, len(counts), row_count):
        are_unique_tokens = (
            row_count == len(counts)
            and len({len(category) for category in counts}) < 4
            and all(re.fullmatch(_ID_TOKEN, category) for category in counts)
        )
        if re.search(ID_NAME, name) or (are_unique_tokens and not has_code_name):
            return EXCLUDED_ID
        if len(counts) > MAX_LOW_CARDINALITY and re.search(_PERSONAL_NAME, name):
            return "left out (names or addresses)"
    column = categories.infer_categorical_column(table, name, counts, person_counts)
    is_mostly_unique = len(counts) > 2 and shared_row_count <= row_count / 2
    if (is_mostly_unique and not has_code_name) or not column.categories:
        return "left out (text that seldom repeats)"
    return column


def _get_observed_numbers(table: Table, name: str) -> NDArray[Any]:
    numbers = table.numbers(name)
    return np.asarray(numbers[~np.isnan(numbers)])


def _reject_malformed_numbers(table: Table, name: str) -> None:
    """Raise `DataError` if a text column is mostly numbers, with typos or units of measurement.

    Such a column would otherwise be taken for categories or free text.
    """
    has_code_name = re.search(f"{ID_NAME}|{CODE_NAME}", name)
    if not table.is_text(name) or has_code_name or table.is_convertible_to_numbers(name):
        return
    texts = [
        text
        for text in set(table.texts(name))
        if text not in table.missing_tokens and not re.fullmatch(times.DATETIME_PATTERN, text)
    ]
    if numerals.are_lists(texts):
        return
    texts = sorted(texts)[:: len(texts) // 2000 + 1]
    affixes = _COMPARISON_PREFIX
    if len(texts) > _MAX_SUFFIXED_CATEGORIES:
        affixes = f"{_COMPARISON_PREFIX}|{_UNIT_SUFFIX}"
    non_numeric = [
        text
        for text in texts
        if not numerals.is_number(unicodedata.normalize("NFKC", re.sub(affixes, "", text)))
    ]
    code_count = sum(bool(re.search(r"[A-Z].*\d", text)) for text in non_numeric)
    are_alphanumeric_codes = code_count > max(2, len(texts) / 20)  # such as ticket numbers
    are_phone_numbers = all(
        len(text) > 6 and (text[0] == "+" or re.search(_PERSONAL_NAME, name)) for text in texts
    )
    if len(non_numeric) < 0.3 * len(texts) and not (are_alphanumeric_codes or are_phone_numbers):
        raise make_non_numeric_error(table, name)


def _describe_column(column: Column) -> str:
    if column.style and column.style.format in dates.CLOCK_DIGIT_COUNTS:
        return "clock times, as HHMM"
    if column.style:
        return f"dates or times, like {dates.format_timestamp(_EXAMPLE_TIMESTAMP, column.style)}"
    if column.unit == BLOCK:
        return "one block of values"
    if not column.categories:
        return "numbers" if column.unit == NUMBER else column.unit
    details = format_names(column.categories, max_count=6)
    if column.kept is not None:
        details += f"; all but the {column.kept} most frequent are pooled"
    return f"{column.unit} ({details})"


def _log_types(inferred: Mapping[str, InferredType]) -> None:
    """Log one line for each distinct type, with the names of its columns."""
    names_by_description: dict[str, list[str]] = {}
    for name, entry in inferred.items():
        description = _describe_column(entry) if isinstance(entry, Column) else entry
        names_by_description.setdefault(description, []).append(name)
    for description, names in names_by_description.items():
        max_count = 4 if "block" in description else 40
        _log.info("  %s: %s", format_names(names, max_count), description)
