"""A fixed sparse graph for the first layer: the weights outside its mask stay exactly zero."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, OptionError
from ..model.units.base import Block, units_of


def expand_weight_mask(
    values: NDArray[Any], visible: Sequence[Block], data_indices: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Validate a user's mask, and return it with a row for each visible column.

    `values` has a column for each hidden unit. It has a row for each visible unit, in the order of the
    data's columns, or for each visible column, in the order of the weights.
    `data_indices` gives each visible unit's index among the data's columns.
    """
    if not np.isin(values, (0, 1)).all():
        raise DataError("`weight_mask` must hold only 0, for a weight that stays zero, and 1.")
    sizes = np.array([unit.size for unit, _ in units_of(visible)])
    if len(values) == len(sizes):
        converted_mask: NDArray[np.bool_] = values[data_indices].astype(bool).repeat(sizes, 0)
        return converted_mask
    if len(values) != sizes.sum():
        raise DataError(
            f"`weight_mask` has shape {values.shape}, but needs {len(sizes)} rows: one for each"
            " modeled column, in the data's order, and then one for any `joint` label. It needs a"
            " column for each hidden unit."
        )
    # Only the differences within a categorical unit's weights matter, and exports shift them.
    if (values != values[sizes.cumsum() - sizes].repeat(sizes, 0)).any():
        raise DataError(
            "`weight_mask` must treat all the categories of a visible unit alike. Give it one row"
            f" for each of the {len(sizes)} visible units."
        )
    return values.astype(bool)


def adapt_settings(settings: Mapping[str, Any], mask: NDArray[np.bool_]) -> dict[str, Any]:
    """Return `settings` with the first layer that `mask` implies, or raise `OptionError`."""
    hidden = settings["hidden"] or (mask.shape[1],)
    if hidden[0] != mask.shape[1]:
        raise OptionError(
            f"`weight_mask` has {mask.shape[1]} columns, but the first layer has {hidden[0]}"
            " `hidden` units. It needs one column for each."
        )
    if settings["linear"]:
        raise OptionError(
            "`weight_mask` cannot be combined with `linear` units, whose weights are dense. Remove"
            " one of them."
        )
    return {**settings, "hidden": hidden, "linear": 0}
