"""Determines a categorical column's categories, their order if any, and which of them are pooled."""

import collections
import re
from typing import Any

import pyarrow as pa

from ...data.people import MIN_GROUP_SIZE, PersonIndices
from ...data.schema import Column, category_key, select_category_key
from ...formats.opening import natural_order
from ...formats.table import Table

CategoryCounts = dict[str, int]
"""The number of rows, or of people, that hold each category."""

_POOLING_THRESHOLD = 20  # with more categories than this, the rare ones share a state
_MAX_FREQUENT_CATEGORIES = 100
# Privacy limits. A category is rare if fewer than `MIN_GROUP_SIZE` people hold it.
# A rare category with this many words may be a name or a remark, and is not stored.
_MIN_PRIVATE_WORD_COUNT = 3
# If more categories than this belong to only one person each, none of those is stored.
_MAX_SINGLETON_COUNT = 10
# Common ordinal scales. A bar outside parentheses separates the patterns of successive grades.
_ORDINAL_SCALES = (
    "none|very low|low|(medium|moderate|mid|average|normal)|high|very high",
    "strongly disagree|disagree|somewhat disagree|(neutral|neither.*|undecided)|somewhat agree|agree"
    "|strongly agree",
    "very (un|dis)satisfied|(un|dis)satisfied|(neutral|neither.*)|satisfied|very satisfied",
    "never|(rarely|seldom)|occasionally|sometimes|(often|frequently)|(very often|usually)|always",
    "very (poor|bad)|(poor|bad)|fair|(average|ok|okay)|good|very good|excellent",
    "none|mild|moderate|severe",
    "xxs|xs|(s|small)|(m|medium)|(l|large)|xl|xxl",
)


def count_categories(table: Table, name: str) -> CategoryCounts:
    """Count the categories of column `name`. Variants of one are merged under the most frequent."""
    canonical_names: dict[str, str] = {}
    counts: CategoryCounts = collections.Counter()
    missing_tokens = table.missing_tokens if table.is_numeric_text(name) else ("",)
    cell_counts = collections.Counter(table.texts(name))
    get_key = select_category_key(cell_counts.keys() - missing_tokens)
    for cell, row_count in cell_counts.most_common():
        if cell not in missing_tokens:
            counts[canonical_names.setdefault(get_key(cell), cell)] += row_count
    return counts


def count_people(
    table: Table, name: str, row_counts: CategoryCounts, people: PersonIndices | None
) -> CategoryCounts:
    """Count the people in each category of `row_counts`. Without `people`, each row is a person."""
    if people is None:
        return row_counts
    cells = table.texts(name).tolist()
    get_key = select_category_key(row_counts)
    keys = {cell: get_key(cell) for cell in set(cells)}
    pairs = set(zip(map(keys.__getitem__, cells), people.tolist(), strict=True))
    counts_by_key = collections.Counter(key for key, _ in pairs)
    return {category: counts_by_key[get_key(category)] for category in row_counts}


def build_unpooled_column(table: Table, name: str, unit: str, counts: CategoryCounts) -> Column:
    """Return a column of the unit type `unit`, with one state for each category."""
    are_numbers = (
        table.is_numeric(name)
        and not pa.types.is_boolean(table.columns[name].type)
        and name not in table.pandas_categoricals
    )
    categories = sorted(counts, key=float if are_numbers else str)
    if unit == "ordered":
        categories = _detect_order(table, name, counts) or sorted(counts, key=natural_order)
    return Column(name, unit, tuple(categories))


def infer_categorical_column(
    table: Table, name: str, counts: CategoryCounts, person_counts: CategoryCounts
) -> Column:
    """Return a Bernoulli, ordered or categorical column, whose rare categories may be pooled.

    Categories that could identify a person are omitted, so they never reach the model file.
    """
    private = _find_private_categories(person_counts)
    is_open = bool(private)
    public = [category for category in counts if category not in private]
    frequent = {category for category in public if person_counts[category] >= MIN_GROUP_SIZE}
    public.sort(key=lambda category: (category not in frequent, -counts[category], category))
    frequent_count = min(len(frequent), _MAX_FREQUENT_CATEGORIES)

    if len(counts) > 2 and _detect_order(table, name, counts):
        return build_unpooled_column(table, name, "ordered", counts)
    has_many_categories = len(counts) > _POOLING_THRESHOLD
    if is_open or (has_many_categories and len(counts) > frequent_count + 1):
        unpooled_count = frequent_count if has_many_categories else len(public)
        return Column(name, "categorical", tuple(public), kept=unpooled_count, is_open=is_open)
    unit = "bernoulli" if len(counts) == 2 else "categorical"
    return build_unpooled_column(table, name, unit, counts)


def _find_private_categories(person_counts: CategoryCounts) -> set[str]:
    """Return the categories that must not be stored.

    Those are the rare ones that have several words or an @. If there is any such category, or there
    are many singletons (categories of one person), then every singleton is private too.
    """
    rare = [category for category, count in person_counts.items() if count < MIN_GROUP_SIZE]
    private = {
        category
        for category in rare
        if len(category.split()) >= _MIN_PRIVATE_WORD_COUNT or "@" in category
    }
    singletons = {category for category in rare if person_counts[category] == 1}
    if private or len(singletons) > _MAX_SINGLETON_COUNT:
        private |= singletons
    return private


def _detect_order(table: Table, name: str, counts: CategoryCounts) -> list[str] | None:
    """Return the categories in the order of an ordered dictionary type or an ordinal scale, or None."""
    arrow_type: Any = table.columns[name].type
    if pa.types.is_dictionary(arrow_type) and arrow_type.ordered:
        dictionary = table.columns[name].combine_chunks().dictionary.cast(pa.string()).to_pylist()
        indices = {category_key(value.strip()): index for index, value in enumerate(dictionary)}
        return sorted(counts, key=lambda category: indices.get(category_key(category), -1))
    if table.pandas_categoricals.get(name):  # Parquet stored the values, but not their order
        sorted_values = table.columns[name].unique().drop_null().sort().cast(pa.string())
        return [value for value in sorted_values.to_pylist() if value in counts]
    for scale in _ORDINAL_SCALES:
        patterns = re.findall(r"(?:\(.*?\)|[^|])+", scale)
        if len(counts) > len(patterns):
            continue
        grades = {
            category: grade
            for category in counts
            for grade, pattern in enumerate(patterns)
            if re.fullmatch(pattern, category.replace("_", " "), re.IGNORECASE)
        }
        if len(grades) == len(counts):
            return sorted(counts, key=grades.__getitem__)
    return None
