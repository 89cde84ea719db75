"""Exports a model for other programs: as NumPy or MATLAB arrays, an ONNX graph or an Ising model."""

import re
from pathlib import Path

import numpy as np

from ..backends import NumpyBackend
from ..formats.endings import write_arrays
from ..formats.targets import ends_with, replacing
from ..modalities.model import Model
from ..model.layer import Layer
from ..model.side import Side
from . import schema
from .ising_export import export_ising_model

EXTENSIONS = (".npz", ".mat", ".onnx", ".coo")
"""The file extensions of the export formats."""


def export_model(model: Model, path: Path) -> None:
    """Export `model` to `path`, in the format that its extension names."""
    if ends_with(path, (".onnx",)):
        from .onnx_export import serialize_model

        with replacing(path) as temporary_path:
            temporary_path.write_bytes(serialize_model(model))
    elif ends_with(path, (".coo",)):
        export_ising_model(model, path)
    else:
        write_arrays(_collect_export_arrays(model), path)


def to_export_name(dataset_name: str) -> str:
    """Return a name that MATLAB accepts for a model file's dataset.

    For example, layers/0/weights becomes weights_0, and scaling/offset becomes input_offset.
    """
    name = re.sub(r"layers/(\d+)/(\w+)", r"\2_\1", dataset_name)
    return name.replace("scaling/", "input_").replace("codec/", "codec_")


def to_dataset_name(export_name: str) -> str:
    """Return the model file's name for an exported array. This inverts `to_export_name`."""
    name = re.sub(r"^(\w+)_(\d+)$", r"layers/\2/\1", export_name)
    return name.replace("input_", "scaling/").replace("codec_", "codec/")


def _collect_export_arrays(model: Model) -> schema.Arrays:
    """Return the model file's datasets, without the checkpoint, by their export names."""
    model = model.copy_to(NumpyBackend())
    model.training.checkpoint = None
    _convert_to_zero_sum_gauge(model.layers[0])
    arrays = schema.to_arrays(model)
    if image_shape := model.codec.get_metadata()["image_shape"]:
        arrays["image_shape"] = np.array(image_shape)
    return {to_export_name(name): values for name, values in arrays.items()}


def _convert_to_zero_sum_gauge(layer: Layer) -> None:
    """Shift the parameters of categorical visible units in place. The distribution is unchanged."""
    # A classifier or a regressor has no visible biases.
    visible_bias = layer.parameters.get("visible_bias", np.zeros(len(layer.weights)))
    visible_units = Side(layer.backend, layer.inputs, visible_bias)
    for unit, columns, _ in visible_units.spans():
        unit.fix_gauge(layer.weights[columns], visible_bias[columns], layer.hidden.bias)
