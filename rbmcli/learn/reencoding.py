"""Converts an autoencoder to another encoding of its data, with a linear code layer.

Layer by layer, each direction is a ridge regression on a sample of rows: the encoder on the old
layer's pre-activations, and the decoder on the new layer's inputs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..errors import OptionError
from ..model.units import Block, Gaussian
from ..model.untied import Untied

_RIDGE = 0.01
_MIN_SLOPE = 0.1  # of a sigmoid, so that a rare unit does not get a huge logit


def convert_layers(
    layers: Sequence[Untied],
    old_rows: NDArray[Any],
    new_rows: NDArray[Any],
    new_units: Sequence[Block],
) -> list[Untied]:
    """Return layers with similar features, whose first one has the visible units `new_units`.

    `layers` are in host memory. `old_rows` and `new_rows` are one sample as the old and the new
    visible units, with no NaN.
    """
    if layers[0].weight_mask is not None:
        raise OptionError(
            "`task='reconstruct'` replaces binned columns by numbers and refits their weights, so it"
            " cannot keep the model's `weight_mask`. Use a model that was trained without one."
        )
    converted = []
    for layer in layers:
        pre_activations = old_rows @ layer.weights + layer.hidden.bias
        hidden_units = layer.hidden.blocks
        if layer is layers[-1]:
            hidden_units = (Block(Gaussian(), layer.hidden.width),)
            pre_activations -= pre_activations.mean(0)
            pre_activations /= pre_activations.std(0) + 1e-6
        new_layer = _fit_layer(new_rows, new_units, pre_activations, hidden_units)
        converted.append(new_layer)
        old_rows = _compute_features(layer, old_rows)
        new_rows = _compute_features(new_layer, new_rows)
        new_units = new_layer.hidden.blocks
    return converted


def _fit_layer(
    rows: NDArray[Any],
    visible_units: Sequence[Block],
    pre_activations: NDArray[Any],
    hidden_units: Sequence[Block],
) -> Untied:
    """Return a layer that maps `rows` to about these `pre_activations`, and its features back."""
    means = rows.mean(0, dtype=float)
    moments = np.array([means, rows.var(0)])
    layer = Untied(NumpyBackend(), visible_units, hidden_units, None, moments)
    parameters = layer.parameters
    parameters["weights"], parameters["hidden_bias"] = _fit_ridge(rows, pre_activations)

    # The decoder's pre-activations, linearized around the column means.
    is_discrete = np.concatenate(
        [np.full(width, unit.is_discrete) for unit, width in visible_units]
    )
    slopes = np.where(is_discrete, np.maximum(means * (1 - means), _MIN_SLOPE), 1)
    targets = layer.visible.bias_for(means) + (rows - means) / slopes
    features = _compute_features(layer, rows)
    parameters["down_weights"], parameters["visible_bias"] = _fit_ridge(features, targets)
    return layer


def _compute_features(layer: Untied, rows: NDArray[Any]) -> NDArray[Any]:
    features: NDArray[Any] = layer.backend.zeros((len(rows), layer.hidden.width))
    layer.h_from_v(rows, features)
    return features


def _fit_ridge(inputs: NDArray[Any], targets: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the weights, of shape (inputs, targets), and the bias."""
    means = inputs.mean(0, dtype=float)
    centered = inputs - means
    covariance = centered.T @ centered / len(inputs) + _RIDGE * np.eye(len(means))
    weights = np.linalg.solve(covariance, centered.T @ targets / len(inputs))
    return weights, targets.mean(0) - means @ weights
