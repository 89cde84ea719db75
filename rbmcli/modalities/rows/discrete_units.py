"""Finds a model's binary and categorical visible units, for statistics of their pairs."""

import logging
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...errors import UnsupportedOperationError
from ...model.units.base import units_of
from .codec import RowCodec

_log = logging.getLogger(__name__)


class DiscreteUnits(NamedTuple):
    """Some visible units, each of which models one column of the data."""

    indices: NDArray[np.intp]
    """Each unit's index among all the visible units."""
    sizes: NDArray[np.intp]
    """Each unit's number of visible columns, which is 1 for a binary unit."""
    visible_columns: NDArray[np.intp]
    """The indices of their visible columns."""

    def select(self, mask: NDArray[Any]) -> Self:
        """Return the units for which the boolean `mask` is true."""
        visible_columns = self.visible_columns[mask.repeat(self.sizes)]
        return type(self)(self.indices[mask], self.sizes[mask], visible_columns)


def find_discrete_units(codec: RowCodec, statistic_name: str) -> DiscreteUnits:
    """Return the discrete units of the data's columns, less a `joint` label and constants.

    If there are fewer than 2, raises an `UnsupportedOperationError` about `statistic_name`.
    """
    units = [unit for unit, span in units_of(codec.blocks) if span.start < codec.unit_count]
    is_discrete = np.array([unit.is_discrete for unit in units])
    is_selected = is_discrete & np.array([unit.is_binary or unit.size > 1 for unit in units])
    if is_selected.sum() < 2:
        raise UnsupportedOperationError(
            f"Computing {statistic_name} needs at least 2 binary, categorical or binned columns, and"
            f" this model has {is_selected.sum()}. Train one with other `visible_units`."
        )
    if not is_discrete.all():
        _log.info("Omitting %d columns that have continuous units", (~is_discrete).sum())
    sizes = np.array([unit.size for unit in units])
    return DiscreteUnits(np.arange(len(units)), sizes, np.arange(sizes.sum())).select(is_selected)
