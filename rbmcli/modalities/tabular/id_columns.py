"""Detects id columns, and selects the one that identifies a table's people."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...data.people import MIN_GROUP_SIZE
from ...formats.table import Table, is_string

MAX_LOW_CARDINALITY = 20

# These match column names.
_PERSON_ID_NAME = (
    r"(?i:(patient|subj(ect)?|person|participant|respondent|individual|user|customer|client|member"
    r"|employee|student)[\W_]?(id|key|no|nr|number)$|^(patient|participant|respondent|pt?id)$)"
)
_OBJECT_ID_NAME = (
    r"(?i)(product|item|article|sku|store|shop|branch|warehouse|supplier|brand|category|type|status"
    r"|plan|country|region|state|county|city|school|hospital|department|site)[\W_]?(id|key)$"
)
ID_NAME = rf"(?i:(^|[\W_])id$|[\W_]key$|^subject$)|[a-z](Id|ID)$|{_PERSON_ID_NAME}"
COUNTER_NAME = r"(?i:(^|[\W_])(index|key|number|no|nr)\.?$)"
CODE_NAME = r"(?i:(^|[\W_])(zip|postal|fips|(zip|post)?code|plz)\d*$)|[a-z]Code$"
DATE_NAME = r"(?i:date)"


def has_low_cardinality(name: str, unique_count: int, row_count: int) -> bool:
    """Return whether the ids in column `name` are so few that they are categories, such as shops."""
    if _may_name_people(name) and unique_count >= MIN_GROUP_SIZE:
        return False
    return unique_count <= max(min(row_count / 10, MAX_LOW_CARDINALITY), 2)


def is_numeric_id(name: str, numbers: NDArray[Any]) -> bool:
    """Return whether a numeric column holds ids or row numbers, judging by its name and values."""
    if len(numbers) < 3 or (numbers != np.round(numbers)).any():
        return False
    if re.search(ID_NAME, name):
        return not has_low_cardinality(name, len(np.unique(numbers)), len(numbers))
    consecutive_fraction = np.mean(np.diff(numbers) == 1)
    if re.search(COUNTER_NAME, name):
        return bool(consecutive_fraction > 0.5 or len(np.unique(numbers)) == len(numbers) >= 100)
    return bool(len(numbers) >= 20 and consecutive_fraction == 1 and numbers[0] in (0, 1))


def find_person_column(table: Table, excluded_names: Collection[str]) -> str | None:
    """Return the id column whose repeated values identify people, or None if each row is a person.

    Of several, a name such as patient_id comes first, then the name id, then the fewest values.
    """
    row_counts = {
        name: counts
        for name in table.names
        if name not in excluded_names
        and not re.search(_OBJECT_ID_NAME, name)
        and len(counts := _count_id_rows(table, name))
    }
    person_names = [name for name in row_counts if re.search(_PERSON_ID_NAME, name)]
    candidates = [name for name in person_names or row_counts if row_counts[name].max() > 1]
    return min(
        candidates, key=lambda name: (name.lower() != "id", len(row_counts[name])), default=None
    )


def read_person_ids(table: Table, name: str) -> NDArray[Any]:
    """Return the id column `name` as text. Each row with an empty cell gets a distinct id."""
    ids = table.texts(name)
    empty_rows = np.flatnonzero(ids == "")
    ids[empty_rows] = [f"(row {row + 1})" for row in empty_rows]
    return ids


def _may_name_people(name: str) -> bool:
    return name.lower() == "id" or bool(re.search(_PERSON_ID_NAME, name))


def _count_id_rows(table: Table, name: str) -> NDArray[np.intp]:
    """Return the row count of each id in column `name`, or an empty array if it holds no ids."""
    no_counts = np.empty(0, np.intp)
    if not re.search(ID_NAME, name) or not _has_id_values(table, name):
        return no_counts
    ids = table.texts(name)
    counts = np.unique(ids[ids != ""].astype(str), return_counts=True)[1]
    if has_low_cardinality(name, len(counts), int(counts.sum())):
        return no_counts
    # A value in most rows of a column such as parent_id stands for "none".
    has_placeholder = 2 * counts.max() > counts.sum() and not _may_name_people(name)
    return no_counts if has_placeholder else counts


def _has_id_values(table: Table, name: str) -> bool:
    """Return whether column `name` holds text or integers, and is not a key such as date_id."""
    if re.match(rf"(.*[\W_])?{DATE_NAME}", name) or name in table.extension_names:
        return False
    value_type = table.get_value_type(name)
    if pa.types.is_floating(value_type) or pa.types.is_decimal(value_type):
        return not (table.numbers(name) % 1 > 0).any()
    return is_string(value_type) or pa.types.is_integer(value_type)
