"""Adds a table's constraints and its model of empty cells to its codec."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset
from ...data.labels import as_names
from ...rows import spread_sample
from .bin_fitting import MAX_BINNED_COLUMNS, subsample_rows
from .codec import TableCodec
from .constraints.base import TrainingRows
from .constraints.discovery import find_constraints
from .constraints.parsing import apply_constraint_option
from .missingness import fit_missingness

_log = logging.getLogger(__name__)

_MAX_SEARCHED_COLUMNS = 2 * MAX_BINNED_COLUMNS
_MAX_LOGGED_LINES = 12


def fit_structure(
    codec: TableCodec, dataset: Dataset, constraint_texts: Sequence[str]
) -> TableCodec:
    """Return `codec` with the structure of `dataset`. `constraint_texts` is the option `constraints`."""
    if not codec.schema.header:
        return codec
    rows = _select_training_rows(codec, dataset)
    found = find_constraints(rows) if len(rows.columns) <= _MAX_SEARCHED_COLUMNS else []
    constraints = apply_constraint_option(found, constraint_texts, rows)
    codec = replace(codec, constraints=tuple(constraints), missingness=fit_missingness(rows))
    lines = codec.describe_structure()
    for line in lines[:_MAX_LOGGED_LINES]:
        _log.info("  %s", line)
    if len(lines) > _MAX_LOGGED_LINES:
        _log.info("  and %d more, which `rbmcli.info` lists", len(lines) - _MAX_LOGGED_LINES)
    return codec


def _select_training_rows(codec: TableCodec, dataset: Dataset) -> TrainingRows:
    values = codec.schema.levels(subsample_rows(dataset.values))
    people = np.arange(len(values))
    if dataset.groups is not None:
        groups = as_names(spread_sample(dataset.groups, len(values)))
        people = np.unique(groups, return_inverse=True)[1]
    return TrainingRows(values, people, codec.schema.columns, codec.marginals)
