"""Exports a binary RBM as an Ising model, in the coordinate (COO) text format of dimod.

With spins s = 2v - 1 for the visible units and then the hidden ones, the energy is

    E(v, h) = Σ fieldᵢ·sᵢ + Σ couplingᵢⱼ·sᵢ·sⱼ + offset.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UnsupportedOperationError
from ..formats.targets import replacing
from ..modalities.model import Model
from ..progress import track_items

# dimod silently skips a line whose number has an exponent.
_LINE_FORMAT = "%d %d %.10f\n"
_WEIGHTS_PER_BATCH = 2**16


def export_ising_model(model: Model, path: Path) -> None:
    """Write a line "i i field" for each spin, and "i j coupling" for each nonzero weight."""
    weights, visible_bias, hidden_bias = _get_binary_parameters(model)
    visible_count, hidden_count = weights.shape
    biases = np.concatenate([visible_bias, hidden_bias], dtype=float)
    weight_sums = np.concatenate([weights.sum(1, dtype=float), weights.sum(0, dtype=float)])
    fields = -(biases / 2 + weight_sums / 4)
    offset = -(biases.sum() / 2 + weights.sum(dtype=float) / 4)
    batch_size = max(_WEIGHTS_PER_BATCH // hidden_count, 1)
    with replacing(path) as temporary_path, temporary_path.open("w", newline="\n") as file:
        file.write(f"# vartype=SPIN\n# visible_count={visible_count}\n# offset={offset:.10f}\n")
        spin_indices = np.arange(len(fields))
        file.write(_format_lines(spin_indices, spin_indices, fields))
        for start in track_items(range(0, visible_count, batch_size)):
            batch = weights[start : start + batch_size]
            i, j = batch.nonzero()
            file.write(_format_lines(start + i, visible_count + j, -batch[i, j] / 4))


def _get_binary_parameters(model: Model) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the weights and both biases on the host, if the model is one binary RBM."""
    model.codec.require_operation("transform", "Ising export", "Export it as .npz.")
    rbm, *upper_layers = model.get_stack("be exported as an Ising model").layers
    if upper_layers:
        raise UnsupportedOperationError(
            f"Ising export needs one layer, because a stack of {len(model.layers)} has no joint"
            " energy. Train a model with one number for `hidden`."
        )
    units = (unit for unit, _ in rbm.inputs + rbm.hidden.blocks)
    if names := sorted({unit.name for unit in units if not unit.is_binary}):
        raise UnsupportedOperationError(
            f"Ising export needs Bernoulli units only, and this model has {' and '.join(names)} units."
            " Export it as .npz."
        )
    on_host = rbm.backend.on_host
    return on_host(rbm.weights), on_host(rbm.visible.bias), on_host(rbm.hidden.bias)


def _format_lines(i: NDArray[Any], j: NDArray[Any], values: NDArray[Any]) -> str:
    triples = zip(i.tolist(), j.tolist(), values.tolist(), strict=True)
    return "".join(map(_LINE_FORMAT.__mod__, triples))
