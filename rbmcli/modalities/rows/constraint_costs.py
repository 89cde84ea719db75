"""The cost of violating a table's constraints, which its visible units are too coarse to represent."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...rows import chunks
from .codec import RowCodec

VIOLATION_COST = 25
"""In nats, for a row that violates any constraint."""
_MAX_VIOLATION_RATE = 0.02


def has_constraints(codec: RowCodec) -> bool:
    """Return whether `codec` is that of a table with at least one constraint."""
    return bool(codec.get_constraints())


def find_violating_cells(codec: Any, rows: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of shape (rows, schema columns) of the terms of each violated constraint."""
    values = codec.schema.levels(rows)
    is_violating = np.zeros(values.shape, bool)
    for constraint in codec.constraints:
        is_violating[:, constraint.column_indices] |= constraint.find_violations(values)[:, None]
    return is_violating


def drop_refuted_constraints(codec: Any, dataset: Dataset) -> RowCodec:
    """Return `codec`, which was fitted to a subset of `dataset`, with the constraints of nearly all rows."""
    values = np.concatenate([codec.schema.levels(chunk) for chunk in chunks(dataset.values)])
    constraints = tuple(
        constraint
        for constraint in codec.constraints
        if constraint.find_violations(values).mean() <= _MAX_VIOLATION_RATE
    )
    retained: RowCodec = replace(codec, constraints=constraints)
    return retained
