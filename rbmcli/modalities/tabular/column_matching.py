"""Matches a table's columns to those of a model, by name or by position."""

import re
import unicodedata
from collections.abc import Collection

from ...data.schema import Schema
from ...errors import DataMismatchError
from ...formats.formula_guard import remove_guard
from ...formats.table import Table
from .messages import format_names


def match_columns(table: Table, schema: Schema, reserved: Collection[str]) -> Table:
    """Return `table` with its columns renamed to those of `schema`. The label may be absent.

    Names match regardless of case and Unicode normalization. If either the table or the training
    data has no header, the columns that are not `reserved` match by position.
    """
    header = schema.header or ()
    required = schema.without_label().header or ()
    unmatched = {_normalize_name(name): name for name in table.names if name not in header}
    renames = {
        unmatched[_normalize_name(name)]: name
        for name in header
        if name not in table.columns and _normalize_name(name) in unmatched
    }
    if renames:
        table = table.renamed(renames)
    missing = [name for name in required if name not in table.columns]
    if not missing:
        return table
    has_generated_names = all(re.fullmatch(r"column \d+", name) for name in header)
    if has_generated_names or not table.dialect.has_header:
        excluded = {*reserved, *table.index_names}
        features = [name for name in table.names if name not in excluded]
        for expected in (required, header):
            if len(expected) == len(features):
                return table.renamed(dict(zip(features, expected, strict=True)))
    noun = "columns" if len(missing) > 1 else "column"
    raise DataMismatchError(
        f"{table.source} lacks the model's {noun} {format_names(missing)}. Add or rename each"
        " missing column; its cells may be empty."
    )


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", remove_guard(name)).casefold()
