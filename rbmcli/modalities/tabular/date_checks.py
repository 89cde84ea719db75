"""Finds sampled dates and times that are invalid, or are written unlike the real ones."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.schema import Style
from ...formats.table import Table, is_string
from ...measure.comparison import Check
from ...measure.rates import Rate, compare_rates
from ...rows import spread_sample
from ..rows.column_checks import Finding
from .constraints.base import Mask
from .times import can_parse

_MAX_FORMAT_CELL_COUNT = 5000
_UTC_OFFSET_PATTERN = re.compile(r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)$")


def find_invalid_dates(table: Table, styles: Mapping[str, Style]) -> dict[str, Mask]:
    """Return, for each column of `styles`, a mask of the cells that its style cannot parse."""
    masks = {}
    for name, style in styles.items():
        if pa.types.is_temporal(table.arrow_types[name]):
            masks[name] = np.zeros(table.rows, bool)
            continue
        cells = table.texts(name).tolist()
        texts = set(cells).difference(table.missing_tokens)
        invalid_texts = {text for text in texts if not can_parse(text, style)}
        masks[name] = np.array([cell in invalid_texts for cell in cells])
    return masks


def clear_cells(table: Table, masks: Mapping[str, Mask]) -> Table:
    """Return `table` with nulls in the cells that `masks` selects, by column name."""
    values = table.values
    for name, mask in masks.items():
        if mask.any():
            index = table.names.index(name)
            column = table.columns[name].cast(table.get_value_type(name))
            cleared = pc.if_else(pa.array(mask), None, column)
            values = values.set_column(index, values.column_names[index], cleared)
    return replace(table, values=values)


def check_date_validity(invalid_masks: Mapping[str, Mask]) -> list[Finding]:
    """Return a test of each column's fraction of invalid cells. A single one fails it."""
    return [
        Finding(name, Check(samples=float(mask.mean()), real=0.0, margin=0.0))
        for name, mask in invalid_masks.items()
    ]


def check_date_formats(real: Table, samples: Table, names: list[str]) -> list[Finding]:
    """Return a test of each column's fraction of cells in a format that no real cell has.

    The real rate is that of the cells whose format occurs once. Only text has a format.
    """
    findings = []
    for name in names:
        real_counts = _count_formats(real, name)
        sample_counts = _count_formats(samples, name)
        if not real_counts or not sample_counts:
            continue
        unique_count = list(real_counts.values()).count(1)
        unseen_count = sum(count for key, count in sample_counts.items() if key not in real_counts)
        sample_rate = Rate(unseen_count / sample_counts.total(), sample_counts.total())
        real_rate = Rate(unique_count / real_counts.total(), real_counts.total())
        findings.append(Finding(name, compare_rates(sample_rate, real_rate, len(names))))
    return findings


def _count_formats(table: Table, name: str) -> Counter[tuple[str, str]]:
    """Count the formats among evenly spaced cells of column `name`."""
    if table.is_numeric(name):
        return Counter()
    cells = table.cells.column(table.names.index(name)).filter(table.columns[name].is_valid())
    if not is_string(cells.type):
        return Counter()
    selected = cells.take(spread_sample(np.arange(len(cells)), _MAX_FORMAT_CELL_COUNT))
    texts = (text.strip() for text in selected.drop_null().to_pylist())
    return Counter(_extract_format(text) for text in texts if text not in table.missing_tokens)


def _extract_format(text: str) -> tuple[str, str]:
    """Return `text` with a placeholder for each number and word, and its UTC offset or ""."""
    offset = _UTC_OFFSET_PATTERN.search(text)
    template = re.sub(r"[^\W\d]{2,}", "a", re.sub(r"\d+", "0", text))
    return template, offset[1] if offset else ""
