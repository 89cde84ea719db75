"""Imports models from rbmcli's exports, scikit-learn, the rbms package, Julia and MATLAB files.

Each source format has one `_import_...` function. docs/model-file.md lists what each must hold.
"""

import math
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from numpy.typing import NDArray

from ..data.schema import ALPHABETS
from ..errors import DataError, InapplicableOptionError, ModelFileError, ResourceError
from ..formats.endings import open_container
from ..formats.opening import suffix
from ..modalities.building import build_model, stack_models
from ..modalities.image.imported import apply_image_shape
from ..modalities.model import Model
from ..modalities.rows import type_inference
from ..modalities.rows.codec import RowCodec
from . import julia_import
from .exports import to_dataset_name
from .foreign_units import convert_rbm, describe_spins
from .schema import from_arrays


class _SourceFile(NamedTuple):
    """An open file of named arrays."""

    path: Path
    array_names: Collection[str]
    read_array: Callable[[str], NDArray[Any]]

    def has_arrays(self, names: Collection[str]) -> bool:
        """Return whether the file holds an array for each of `names`."""
        return all(name in self.array_names for name in names)


class _ParameterNames(NamedTuple):
    """The names that another program gives to the arrays of one layer."""

    weights: str
    visible_bias: str
    hidden_bias: str


_SKLEARN_NAMES = _ParameterNames("components_", "intercept_visible_", "intercept_hidden_")
# Hinton and Salakhutdinov's programs name a single RBM's hidden biases differently from a stack's.
_MATLAB_RBM_NAMES = _ParameterNames("vishid", "visbiases", "hidbiases")
_MATLAB_FIRST_LAYER_NAMES = _ParameterNames("vishid", "visbiases", "hidrecbiases")
_MATLAB_UPPER_LAYERS: dict[_ParameterNames, str] = {
    _ParameterNames("hidpen", "hidgenbiases", "penrecbiases"): "bernoulli",
    _ParameterNames("hidpen2", "hidgenbiases2", "penrecbiases2"): "bernoulli",
    # This is the code layer of their autoencoder.
    _ParameterNames("hidtop", "topgenbiases", "toprecbiases"): "gaussian",
}
"""The hidden unit type of each layer above the first, from the bottom up."""

_RBMS_MODEL_TYPES = ("BBRBM", "PBRBM", "BGRBM", "IIRBM")
_MNIST_SHAPE = (28, 28)


def import_file(path: Path, image_shape: tuple[int, ...] | None, alphabet: str | None) -> Model:
    """Return the model that an export or another program's file holds.

    `image_shape` declares that the visible units are pixels. If it is None and the file does not
    describe its data, a shape is detected from the weights. `alphabet` names the states of Potts units.
    Raises `ModelFileError` if the file is missing, is in an unknown format, or holds no valid model.
    """
    if not path.is_file():
        raise ModelFileError(f"There is no file {path}. Check the path.")
    extension = _detect_extension(path)
    with open_container(path, extension) as members:
        source = _SourceFile(path, members, lambda name: members[name].read(path))
        try:
            if extension != ".h5":
                model = _import_arrays(source)
            elif julia_import.VERSION_DATASET in members:
                model = julia_import.import_julia_rbm(source.read_array, alphabet)
            else:
                model = _import_rbms_archive(source, alphabet)
        except (DataError, InapplicableOptionError, ModelFileError, ResourceError):
            raise
        except (IndexError, KeyError, TypeError, ValueError) as error:
            cause = str(error).replace("`", "").removesuffix(".")
            raise ModelFileError(
                f"{path} does not hold a valid model: {cause}. Export it again."
            ) from error
    if alphabet and not (extension == ".h5" and model.codec.get_metadata()["alphabet"]):
        raise InapplicableOptionError(
            "`alphabet` applies only to another program's Potts model. Remove it.", "alphabet"
        )
    if not (image_shape or model.settings or model.get_codec(RowCodec).schema):
        image_shape = _detect_image_shape(model.layers[0].weights)
    if not image_shape:
        return model
    model.codec.require_operation("transform", "`shape`", "Remove it.")
    return apply_image_shape(model, image_shape)


def _detect_extension(path: Path) -> str:
    """Return the standard extension of the file's container format."""
    if suffix(path) == ".mat":  # checked first, because a recent .mat file is also HDF5
        return ".mat"
    if h5py.is_hdf5(path):
        return ".h5"
    if zipfile.is_zipfile(path):
        return ".npz"
    raise ModelFileError(
        f"{path} is not in a known format. Give .npz, .mat, or an HDF5 file of the rbms package"
        " or of RestrictedBoltzmannMachines.jl."
    )


def _detect_image_shape(weights: NDArray[Any]) -> tuple[int, ...] | None:
    """Return the shape of the images that `weights`, (visible, hidden), were trained on, if any."""
    if image_shape := type_inference.infer_image_shape(weights.T):
        return image_shape
    return _MNIST_SHAPE if len(weights) == math.prod(_MNIST_SHAPE) else None


def _import_arrays(source: _SourceFile) -> Model:
    """Import an .npz or .mat file. The names of its arrays identify the program that wrote it."""
    if "description" in source.array_names:
        return _import_export(source)
    if source.has_arrays(_SKLEARN_NAMES):
        return _import_sklearn_rbm(source)
    for first_layer_names in (_MATLAB_RBM_NAMES, _MATLAB_FIRST_LAYER_NAMES):
        if source.has_arrays(first_layer_names):
            return _import_matlab_stack(source, first_layer_names)
    raise ModelFileError(
        f"{source.path} holds {', '.join(source.array_names) or 'no arrays'}. Give a file from"
        f" `rbmcli.export`, or one with the arrays {', '.join(_MATLAB_RBM_NAMES)} or"
        f" {', '.join(_SKLEARN_NAMES)}."
    )


def _import_export(source: _SourceFile) -> Model:
    """Import a file that `rbmcli.export` wrote."""
    arrays = {to_dataset_name(name): source.read_array(name) for name in source.array_names}
    return from_arrays(arrays)


def _import_sklearn_rbm(source: _SourceFile) -> Model:
    """Import the attributes of a `BernoulliRBM`, whose weights have shape (hidden, visible)."""
    weights, visible_bias, hidden_bias = map(source.read_array, _SKLEARN_NAMES)
    return _build_layer(weights.T, visible_bias, hidden_bias)


def _import_matlab_stack(source: _SourceFile, first_layer_names: _ParameterNames) -> Model:
    """Import an RBM from Hinton and Salakhutdinov's programs, with any layers above it."""
    weights, visible_bias, hidden_bias = map(source.read_array, first_layer_names)
    models = [_build_layer(weights, visible_bias, hidden_bias)]
    for names, hidden_units in _MATLAB_UPPER_LAYERS.items():
        if not source.has_arrays(names):
            continue
        weights, visible_bias, hidden_bias = map(source.read_array, names)
        input_width = models[-1].network.widths[-1]
        if len(weights) != input_width:
            raise ValueError(
                f"{names.weights} has {len(weights)} rows, but the layer below it has"
                f" {input_width} hidden units"
            )
        models.append(_build_layer(weights, visible_bias, hidden_bias, hidden_units))
    return stack_models(models)


def _import_rbms_archive(source: _SourceFile, alphabet: str | None) -> Model:
    """Import the last update in a training archive of the rbms package."""
    update_numbers = [
        int(name.split("/")[0].removeprefix("update_"))
        for name in source.array_names
        if name.startswith("update_")
    ]
    if not update_numbers:
        raise ModelFileError(
            f"{source.path} is not from the rbms package or RestrictedBoltzmannMachines.jl. If it is"
            " an rbm model file, it needs no import: name it with `model`."
        )
    model_type = str(source.read_array("model_type"))
    if model_type not in _RBMS_MODEL_TYPES:
        raise ModelFileError(
            f"{source.path} holds a model of type {model_type}. The types that can be imported are"
            f" {', '.join(_RBMS_MODEL_TYPES)}."
        )
    group = f"update_{max(update_numbers)}/params"
    weights = source.read_array(f"{group}/weight_matrix")
    visible_bias = source.read_array(f"{group}/vbias")
    hidden_bias = source.read_array(f"{group}/hbias")
    if model_type == "BGRBM":
        # Its sampler and its training use variance 1, although its energy function does not.
        return _build_layer(weights, visible_bias, hidden_bias, "gaussian")
    if model_type == "IIRBM":
        return convert_rbm(weights, describe_spins(visible_bias), describe_spins(hidden_bias))
    if model_type == "PBRBM":
        alphabet = alphabet or _infer_alphabet(weights.shape[1])
        return build_model(
            weights, visible_bias, hidden_bias, visible_units="categorical", alphabet=alphabet
        )
    return _build_layer(weights, visible_bias, hidden_bias)


def _infer_alphabet(state_count: int) -> str | None:
    """Return the rbms package's alphabet of this size. DNA's T and RNA's U are read as one letter."""
    return next((letters for letters in ALPHABETS.values() if len(letters) == state_count), None)


def _build_layer(
    weights: NDArray[Any],
    visible_bias: NDArray[Any],
    hidden_bias: NDArray[Any],
    hidden_units: str = "bernoulli",
) -> Model:
    """Return a model with Bernoulli visible units. The biases may be rows or columns."""
    return build_model(
        weights, visible_bias.ravel(), hidden_bias.ravel(), hidden_units=hidden_units
    )
