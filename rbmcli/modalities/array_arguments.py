"""Validates the NumPy and CuPy arrays that a caller passes to a model's methods.

The values of a CuPy array are not checked, because that would read them to the host.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import Array, get_array_device
from ..errors import DataError, DataMismatchError, OptionError
from ..model.layer import Layer
from ..model.side import Side, alone

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_PROBABILITY_SUM = 1.05  # allows for rounded probabilities


def convert_to_array(name: str, values: Any) -> Array:
    """Return the argument `name` as a CuPy array if it is one, and otherwise as a NumPy array."""
    if get_array_device(values) == "cpu":
        if hasattr(values, "toarray") or np.ma.is_masked(values):
            raise DataError(f"`{name}` must be a dense array with no masked values. Convert it.")
        try:
            values = np.asarray(values)
        except (RuntimeError, TypeError, ValueError) as error:
            raise DataError(f"`{name}` must be a NumPy or CuPy array: {error}") from error
    if values.dtype.kind not in "biuf":
        raise DataError(f"`{name}` must hold real numbers, not values of dtype {values.dtype}.")
    return values


def convert_states(name: str, values: Any, side: Side) -> Array:
    """Return the argument `name` as an array whose last axis has the columns of `side`."""
    states = convert_to_array(name, values)
    if states.shape[-1:] != (side.width,):
        raise DataMismatchError(
            f"`{name}` must have shape (..., {side.width}), with a column for each {name} unit or"
            f" category of the layer, not {states.shape}."
        )
    return states


def check_state_values(name: str, states: Array, side: Side) -> None:
    """Raise `DataError` unless the NumPy rows `states` could be states or means of `side`."""
    _check_range(name, states, side)
    for unit, (columns,), _ in side.split(states):
        if unit.size > 1:
            groups = columns.reshape(-1, unit.size)
            max_sum = np.einsum("ij->i", groups, dtype=np.float32, casting="unsafe").max()
            if max_sum > _MAX_PROBABILITY_SUM:
                raise DataMismatchError(
                    f"In `{name}`, the {unit.size} adjacent columns of a categorical unit sum to"
                    f" {max_sum:g}. One-hot encode each unit in turn, so that they sum to 1."
                )


def _check_range(name: str, states: Array, side: Side) -> None:
    if states.dtype == bool:
        return
    low, high = float(states.min()), float(states.max())
    if low >= 0 and high <= 1:
        return
    if not -_MAX_FLOAT32 <= low <= high <= _MAX_FLOAT32:
        raise DataError(f"`{name}` has values that are not finite in float32. Replace them.")
    for unit, (columns,), _ in side.split(states):
        if unit.is_discrete and (columns.min() < 0 or columns.max() > 1):
            raise DataMismatchError(
                f"`{name}` has values from {columns.min():g} to {columns.max():g} for {unit.name}"
                " units, whose states and means are from 0 to 1. Scale them, or one-hot encode them."
            )


def convert_clamp_mask(values: Any, visible: Array, side: Side) -> Array:
    """Return `clamp_mask` as an array with the shape of `visible` or of one of its rows."""
    mask = convert_to_array("clamp_mask", values)
    if mask.shape not in (visible.shape, (side.width,)):
        raise OptionError(
            f"`clamp_mask` must have shape {(side.width,)} or that of `visible`, {visible.shape},"
            f" not {mask.shape}."
        )
    if (device := get_array_device(mask)) != "cpu":
        if device != get_array_device(visible):
            raise OptionError(f"`clamp_mask` is on {device}, so `visible` must be too.")
        return mask
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise OptionError("`clamp_mask` must hold only True and False, or 1 and 0.")
    for unit, (columns,), _ in side.split(mask):
        if unit.size > 1:
            groups = columns.reshape(-1, unit.size)
            if (groups != groups[:, :1]).any():
                raise OptionError(
                    f"`clamp_mask` must mark all {unit.size} columns of a categorical unit, or none."
                )
    return mask


def convert_parameters(layer: Layer, values_by_name: Mapping[str, Any]) -> dict[str, Array]:
    """Return new values for some of the layer's parameters, as arrays of the right shapes."""
    arrays = {}
    for name, values in values_by_name.items():
        if name not in layer.parameters:
            raise OptionError(
                f"The layer has no parameter {name!r}. It has {', '.join(layer.parameters)}."
            )
        array = arrays[name] = convert_to_array(name, values)
        if array.shape != (shape := layer.parameters[name].shape):
            raise OptionError(f"`{name}` must have shape {shape}, not {array.shape}.")
        if get_array_device(array) == "cpu" and not (
            float(array.min()) >= -_MAX_FLOAT32 and float(array.max()) <= _MAX_FLOAT32
        ):
            raise OptionError(f"`{name}` has values that are not finite in float32.")
    _check_masked_weights(layer, arrays.get("weights"))
    _check_hidden_partitions(layer, arrays)
    return arrays


def _check_masked_weights(layer: Layer, weights: Array) -> None:
    """Raise `OptionError` for a weight outside the layer's mask, which training would set to zero."""
    mask = layer.weight_mask
    if mask is not None and isinstance(weights, np.ndarray) and weights[~mask].any():
        raise OptionError(
            "`weights` must be zero where the layer's `weight_mask` is False. Multiply them by"
            " model.layers[0].weight_mask, or set that attribute to None."
        )


def _check_hidden_partitions(layer: Layer, arrays: Mapping[str, Array]) -> None:
    """Raise `OptionError` if new parameters would leave a hidden unit without a distribution."""
    blocks = zip(layer.hidden.blocks, layer.hidden_unit_parameters.by_block, strict=True)
    for (unit, width), parameters in blocks:
        names = [parameter.name for parameter in parameters]
        host_names = [name for name in names if isinstance(arrays.get(name), np.ndarray)]
        if not host_names:
            continue
        own = tuple(
            arrays[name] if name in host_names else layer.backend.on_host(layer.parameters[name])
            for name in names
        )
        stored_values = tuple(values.astype(np.float32).astype(float) for values in own)
        side = alone(unit, np.zeros(width), stored_values)
        if not np.isfinite(side.log_partition(np.zeros((1, width)))).all():
            raise OptionError(
                f"With these values of {', '.join(host_names)}, the distribution of the {unit.name}"
                " units cannot be normalized. Make their curvature positive."
            )
