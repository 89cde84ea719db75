"""Reads an opened source as `Ratings`."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...applicability import list_given_options, reject_inapplicable_options
from ...data.dataset import Dataset
from ...data.sources import Data, open_source, parse_data_path
from ...errors import DataError, OptionError
from ...formats.dialect import Dialect
from ...options.requirements import Requirement
from ...progress import track_stage
from .column_names import (
    COLUMN_OPTIONS,
    ColumnNames,
    are_ratings_requested,
    detect_column_names,
    resolve_column_names,
)
from .missing_tokens import list_missing_tokens, parse_numeric_tokens, remove_rating_codes
from .parsing import parse_ids, parse_numbers, restore_id_text
from .table import Ratings

if TYPE_CHECKING:
    from ...formats.table import Table

_log = logging.getLogger(__name__)

_ROW_DATA_OPTIONS = "labels", "groups", "classes", "columns", "weights", "shape", "alphabet"
"""Any of these turns off the detection of ratings."""


def detect_ratings(source: Any, data: Data, options: Mapping[str, Any]) -> Ratings | None:
    """Read `source` if the options request ratings or its columns imply them, and else return None.

    `source` is the result of opening the caller's `data`.
    """
    if are_ratings_requested(options):
        return read_ratings(source, data, options)
    is_table = hasattr(source, "arrow_types")  # `isinstance` would have to import Arrow
    is_disabled = options.get("ratings") is False or list_given_options(options, _ROW_DATA_OPTIONS)
    if is_disabled or not is_table:
        return None
    column_names = detect_column_names(source)
    if column_names is None:
        return None
    _log.info(f"{source.source} lists users and items; to read it as a table, pass `ratings=False`")
    return read_ratings(source, data, options, column_names)


@track_stage("Parsing ratings")
def read_ratings(
    source: Any,
    data: Data,
    options: Mapping[str, Any],
    default_names: ColumnNames | None = None,
    pairs_only: bool = False,
    training_dialect: Dialect | None = None,
) -> Ratings:
    """Return every row of `source`, which is the result of opening the caller's `data`.

    With `pairs_only`, the rating and time columns are not parsed, and every rating is NaN.
    `training_dialect` is the one that `source` was opened with.
    """
    reject_inapplicable_options(options, {Requirement.ROWS: False})
    if options.get("ratings") is False:
        raise OptionError(
            "`ratings=False` conflicts with a model of ratings, and with `user`, `item`, `rating`"
            " and `time`. Remove it, or those options."
        )
    table = _convert_to_table(source)
    if pairs_only:
        options = {**options, "rating": None, "time": None}
    names = resolve_column_names(table, options, default_names)
    missing_tokens = list_missing_tokens(options)
    rating_codes = parse_numeric_tokens(missing_tokens)
    if rating_codes and (names.rating or (default_names and default_names.rating)):
        # The table reader applied the codes to the IDs too.
        source = open_source(data, remove_rating_codes(options), training_dialect)
        table = _convert_to_table(source)
    if options.get("missing") is not None:
        table = replace(table, dialect=table.dialect._replace(missing=missing_tokens))
    if pairs_only:
        names = names._replace(rating=None, time=None)
    table = restore_id_text(table, names.user)
    table = restore_id_text(table, names.item)
    values = np.full(table.rows, np.nan, np.float32)
    if names.rating:
        values = parse_numbers(table, names.rating)
        values[np.isin(values, np.float32(rating_codes))] = np.nan
    return Ratings(
        source=table.source,
        column_names=names,
        users=parse_ids(table, names.user),
        items=parse_ids(table, names.item),
        values=values,
        row_indices=np.arange(table.rows, dtype=np.uint32),
        table=table,
        files=(parse_data_path(data)[0],) if isinstance(data, str | os.PathLike) else (),
    )


def _convert_to_table(source: Any) -> "Table":
    """Return `source` as a table that is completely in memory."""
    from ...formats.table import Table, from_matrix

    if isinstance(source, Dataset) and not source.schema and source.width <= len(COLUMN_OPTIONS):
        source = from_matrix(source.values[:], source.source)
    if isinstance(source, Dataset) and source.has_whole_table:
        source = source.table
    if not isinstance(source, Table):
        raise DataError(
            "Ratings must be a table in long format, with a row for each pair. Give one whose columns"
            " are the user, the item, and optionally the rating and the time."
        )
    return source.whole() if source.is_streamed else source  # type: ignore[attr-defined]
