"""Converts an RBM whose states are affine functions of ours, such as spins, by substitution.

The foreign energy has a term -θ·s for each side, and couples their values of (s - center)/deviation.
Substituting s = offset + scale·u gives our energy of u, up to a constant.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..modalities.building import build_model
from ..modalities.model import Model

Values = NDArray[Any] | float
"""One number for each column, or one for all."""


class ForeignUnits(NamedTuple):
    """One side of another program's RBM."""

    unit_name: str
    """Our type for u."""
    fields: NDArray[Any]
    """θ, with shape (columns,), or (units, states) for categorical units."""
    offset: Values = 0.0
    scale: Values = 1.0
    parameters: Mapping[str, Values] = {}
    """The unit type's own, by its names."""
    center: Values = 0.0
    deviation: Values = 1.0


def describe_spins(fields: NDArray[Any]) -> ForeignUnits:
    """Return units whose states are -1 and 1."""
    return ForeignUnits("bernoulli", fields, offset=-1.0, scale=2.0)


def convert_rbm(
    weights: NDArray[Any], visible: ForeignUnits, hidden: ForeignUnits, alphabet: str | None = None
) -> Model:
    """Return the model of the same distribution, whose data are the foreign visible states.

    `weights` has shape (visible columns, hidden units).
    """
    visible_constants, visible_slopes = _expand_standardized_states(visible)
    hidden_constants, hidden_slopes = _expand_standardized_states(hidden)
    new_weights = visible_slopes[:, None] * weights * hidden_slopes
    unit_parameters: dict[str, Any] = {
        f"hidden_block_0_{name}": np.broadcast_to(values, hidden.fields.shape)
        for name, values in hidden.parameters.items()
    }
    model = build_model(
        new_weights.reshape(*visible.fields.shape, -1),
        visible.fields.ravel() * visible.scale + visible_slopes * (weights @ hidden_constants),
        hidden.fields * hidden.scale + hidden_slopes * (visible_constants @ weights),
        visible_units=visible.unit_name,
        hidden_units=hidden.unit_name,
        alphabet=alphabet,
        **unit_parameters,
    )
    offset = np.full(len(weights), visible.offset)
    scale = np.full(len(weights), visible.scale)
    value_range = model.scaling.value_range and (float(offset[0]), float(offset[0] + scale[0]))
    scaling = replace(
        model.scaling, offset=offset, divisor=scale, error_unit=scale, value_range=value_range
    )
    return replace(model, codec=replace(model.codec, scaling=scaling))


def _expand_standardized_states(units: ForeignUnits) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each column's constant and slope in (s - center)/deviation = constant + slope·u."""
    constants = np.full(units.fields.size, (units.offset - units.center) / units.deviation)
    return constants, np.full(units.fields.size, units.scale / units.deviation)
