"""Rows taken up through layers and back down, by activations, so the result is repeatable."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops, Value
from ..model.rbm import RBM
from ..model.untied import Untied
from ..rows import Rows, chunk_rows, chunks
from ..sampling.downward import pass_downward
from ..sampling.forward import ForwardPass, Inputs


def error_weights(inputs: Inputs, width: int, layer: int) -> NDArray[Any]:
    """What a squared difference counts for, in each visible column of that layer."""
    return inputs.scaling.error_weights if inputs.scaling and not layer else np.ones(width)


def reconstructions(
    layers: Sequence[RBM | Untied],
    inputs: Inputs,
    down_to: int = 0,
    draws: Draws | None = None,
    weights: NDArray[Any] | None = None,
) -> Iterator[tuple[Array, NDArray[Any]]]:
    """Each batch as it comes back to the visible side of layer `down_to`, and its rows' errors."""
    backend, upward = layers[0].backend, ForwardPass(layers[0].backend, inputs, layers)
    size = upward.batch_size
    buffers = [backend.zeros((size, layer.visible.width)) for layer in layers[down_to:]]
    if weights is None:
        weights = error_weights(inputs, layers[down_to].visible.width, down_to)
    weights = backend.array(weights)
    errors, filler = backend.zeros(upward.batch_size), None if down_to else upward.filler
    for hidden in upward.batches(draws):
        count = len(hidden)
        state = pass_downward(layers[down_to:], hidden, buffers)
        original = (filler.known if filler else upward.states[down_to])[:count]
        backend.fuse(squared_difference)(original, state, bool(filler), out=original)
        backend.sum_rows(original.T, errors[:count], weights=weights)
        yield state, backend.to_numpy(errors[:count])


def decoded(layers: Sequence[RBM | Untied], features: Rows) -> Iterator[NDArray[Any]]:
    """Batches of the visible means that the top layer's activations give."""
    backend = layers[0].backend
    for chunk in chunks(features, chunk_rows(max(max(layer.weights.shape) for layer in layers))):
        yield backend.on_host(pass_downward(layers, backend.array(chunk)))


def with_left_out(
    batches: Iterator[tuple[Array, NDArray[Any]]], inputs: Inputs
) -> Iterator[tuple[Array, NDArray[Any]]]:
    """With errors in the data's own columns, where the visible units cover only some directions."""
    rest, start = inputs.left_out() if inputs.left_out else None, 0
    for visible, errors in batches:
        yield visible, errors if rest is None else errors + rest[start : start + len(errors)]
        start += len(errors)


def reconstruction_errors(
    layers: Sequence[RBM | Untied], inputs: Inputs, **options: Any
) -> NDArray[Any]:
    return np.concatenate([errors for _, errors in reconstructions(layers, inputs, **options)])


def squared_difference(ops: Ops, x: Value, y: Value, has_missing: bool) -> Value:
    """A missing x adds nothing."""
    difference = (ops.or_else(x, y) if has_missing else x) - y
    return difference * difference
