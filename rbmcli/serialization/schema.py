"""A model as named arrays, one of which is a description in JSON. See docs/model-file.md.

Codecs, networks and units declare their own keys, as `file_keys`. Every key that they declare is
required. `required_keys` lists those of the provenance.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..errors import ModelFileError
from ..file_keys import JSON, Key, get_required, read_keys, write_keys
from ..learn.plan import Checkpoint, LayerPlan, TrainingState
from ..modalities import registry
from ..modalities.codec import Codec
from ..modalities.model import Model, Provenance
from ..model.layer import Layer
from ..model.mixture import Mixture
from ..model.network import Network, Stack
from ..model.rbm import RBM
from ..model.scaling import Scaling
from ..model.units import UNITS, Block
from ..version import __version__
from . import migration
from .required_keys import check_provenance_keys

Arrays = dict[str, NDArray[Any]]

FORMAT_VERSION = 3

_SCALING_KEYS = {"value_range": Key("value_range"), "binarize": Key("binarize")}
_SCALING_ARRAYS = {"offset": "offset", "divisor": "divisor", "error_unit": "error_unit"}
_PROVENANCE_KEYS = {
    "settings": Key("settings", JSON),
    "trained_on": Key("trained_on", JSON),
    "pretraining_epochs": Key("pretraining_epochs"),
}
_LAYER_PLAN_KEYS = {
    "learning_rate": Key("learning_rate"),
    "init_hidden_bias": Key("init_hidden_bias"),
    "init_std": Key("init_std"),
    "runaway_error": Key("runaway_error"),
}
_CHECKPOINT_KEYS = {"step": Key("step"), "seconds": Key("seconds"), "finished": Key("finished")}
_UNUSED_KEY_VALUES: dict[str, Any] = {
    "framing": None,
    "preparation": None,
    "schema": None,
    "image_shape": None,
    "label": None,
    "label_type": None,
    "infer_missing": False,
    "bins": [],
    "bounds": [],
    "other_scales": [],
    "interpolates": False,
    "label_classes": [],
    "classes": None,
}
"""Every description has these keys. A codec or a network that does not use one leaves this value."""


def to_arrays(model: Model) -> Arrays:
    """Return the datasets of the model's file, by name."""
    codec = model.codec
    arrays = {
        f"scaling/{name}": getattr(codec.scaling, attribute)
        for name, attribute in _SCALING_ARRAYS.items()
    }
    for name, attribute in codec.file_arrays.items():
        if (values := getattr(codec, attribute)) is not None:
            arrays[f"codec/{name}"] = values
    for index, layer in enumerate(model.layers):
        arrays |= _add_prefix(f"layers/{index}/", _collect_layer_arrays(layer))
    if checkpoint := model.training.checkpoint:
        arrays |= _add_prefix("checkpoint/", checkpoint.arrays)
    description = json.dumps(_describe_model(model)).encode()
    return arrays | {"description": np.frombuffer(description, np.uint8)}


def from_arrays(arrays: Arrays) -> Model:
    """Return the model that the datasets hold. Raises KeyError, TypeError or ValueError if none."""
    description = json.loads(get_required(arrays, "description").tobytes())
    version = _read_format_version(description)
    check_version(version)
    if version == 1:
        migration.migrate_from_format_1(description, arrays)
    if version <= 2:
        migration.migrate_from_format_2(description)

    network_type = registry.get_network_types()[get_required(description, "network")]
    layers = [
        _read_layer(network_type.layer_type, layer, arrays, f"layers/{index}/")
        for index, layer in enumerate(get_required(description, "layers"))
    ]
    network = network_type(layers, **read_keys(network_type.file_keys, description))
    provenance = Provenance(**read_keys(_PROVENANCE_KEYS, description))
    check_provenance_keys(provenance)
    if provenance.settings:  # an imported model has none
        _check_training_results(network, provenance, arrays)
    layer_plans = [
        LayerPlan(**read_keys(_LAYER_PLAN_KEYS, plan))
        for plan in provenance.settings.pop("layers", ())
    ]
    checkpoint = None
    if progress := get_required(description, "checkpoint"):
        state = _select_prefix("checkpoint/", arrays)
        checkpoint = Checkpoint(**read_keys(_CHECKPOINT_KEYS, progress), arrays=state)
    training = TrainingState(get_required(description, "history"), layer_plans, checkpoint)
    return Model(_read_codec(description, arrays, layers[0].inputs), network, provenance, training)


def check_version(version: int) -> None:
    """Raise `ModelFileError` if a format version is newer than this release reads."""
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"This model has format version {version}, and this rbmcli reads up to"
            f" {FORMAT_VERSION}. Upgrade rbmcli."
        )


def _describe_model(model: Model) -> dict[str, Any]:
    codec, network, training = model.codec, model.network, model.training
    description = {
        "written_by": f"rbmcli {__version__}",
        "format_version": FORMAT_VERSION,
        **_UNUSED_KEY_VALUES,
        "codec": codec.kind,
        **write_keys(_SCALING_KEYS, codec.scaling),
        **write_keys(codec.file_keys, codec),
        "network": network.kind,
        **write_keys(network.file_keys, network),
        "layers": list(map(_describe_layer, model.layers)),
        **write_keys(_PROVENANCE_KEYS, model.provenance),
        "history": training.history,
        "checkpoint": training.checkpoint and write_keys(_CHECKPOINT_KEYS, training.checkpoint),
    }
    for name, attribute in codec.file_arrays.items():
        if getattr(codec, attribute) is None:
            description[name] = None
    if training.layers:
        layer_plans = [write_keys(_LAYER_PLAN_KEYS, plan) for plan in training.layers]
        description["settings"] = model.provenance.settings | {"layers": layer_plans}
    return description


def _describe_layer(layer: Layer) -> dict[str, Any]:
    first_hidden, *other_hidden = _describe_blocks(layer.hidden.blocks)
    origin = layer.origin
    return {
        "visible": _describe_blocks(layer.inputs),
        "hidden": first_hidden,
        "more_hidden": other_hidden,
        "origin": origin
        and [_describe_blocks(origin.inputs), _describe_blocks(origin.hidden.blocks)],
    }


def _describe_blocks(blocks: tuple[Block, ...]) -> list[dict[str, Any]]:
    return [
        {"unit": unit.name, "width": width, **write_keys(unit.file_keys, unit)}
        for unit, width in blocks
    ]


def _collect_layer_arrays(layer: Layer) -> Arrays:
    arrays = {name: layer.backend.to_numpy(values) for name, values in layer.parameters.items()}
    if layer.origin:
        arrays |= _add_prefix("origin_", layer.origin.parameters)
    if layer.data_moments is not None:
        arrays["data_moments"] = layer.data_moments
    if layer.weight_mask is not None:
        arrays["weight_mask"] = layer.weight_mask.astype(np.uint8)
    if layer.mixture is not None:
        arrays |= {"mixture_shares": layer.mixture.shares, "mixture_means": layer.mixture.means}
    return arrays


def _read_format_version(description: dict[str, Any]) -> int:
    # Format 1 had none of these keys. A description that lacks only the version is incomplete.
    if description.keys().isdisjoint({"format_version", "codec", "network"}):
        return 1
    version: int = get_required(description, "format_version")
    return version


def _check_training_results(network: Network[Any], provenance: Provenance, arrays: Arrays) -> None:
    """Raise `MissingKeyError` if a trained model lacks a value that training always stores."""
    if isinstance(network, Stack):
        get_required(provenance.settings, "layers")
        for index in range(len(network.layers)):
            get_required(arrays, f"layers/{index}/data_moments")
    elif provenance.pretraining_epochs is not None:
        # The layers above the first have no moments if they came from an imported model.
        get_required(arrays, "layers/0/data_moments")


def _read_codec(description: dict[str, Any], arrays: Arrays, blocks: tuple[Block, ...]) -> Codec:
    codec_type = registry.get_codec_types()[get_required(description, "codec")]
    # Stacking checks that they have one length.
    vectors = np.array(
        [get_required(arrays, f"scaling/{name}").ravel() for name in _SCALING_ARRAYS]
    )
    scaling_arrays = dict(zip(_SCALING_ARRAYS.values(), vectors, strict=True))
    scaling = Scaling(**scaling_arrays, **read_keys(_SCALING_KEYS, description))
    attributes = read_keys(codec_type.file_keys, description)
    for name, attribute in codec_type.file_arrays.items():
        is_null = name in description and description[name] is None
        if not is_null:
            attributes[attribute] = np.ascontiguousarray(get_required(arrays, f"codec/{name}"))
    codec = codec_type(scaling, blocks, **attributes)
    if codec.visible_width != sum(block.width for block in blocks):
        raise ValueError("its input does not match its first layer")
    return codec


def _read_layer(
    layer_type: type[Layer], description: dict[str, Any], arrays: Arrays, prefix: str
) -> Layer:
    """Return the layer whose datasets have names that start with `prefix`."""
    visible = get_required(description, "visible")
    hidden = [get_required(description, "hidden"), *get_required(description, "more_hidden")]
    moments = arrays.get(f"{prefix}data_moments")
    layer = _build_layer(layer_type, visible, hidden, moments, arrays, prefix)
    if f"{prefix}mixture_shares" in arrays or f"{prefix}mixture_means" in arrays:
        shares = get_required(arrays, f"{prefix}mixture_shares").ravel()
        means = get_required(arrays, f"{prefix}mixture_means")
        layer.mixture = Mixture(shares, means.reshape(len(shares), len(layer.weights)))
    if (mask := arrays.get(f"{prefix}weight_mask")) is not None:
        layer.weight_mask = mask.reshape(layer.weights.shape).astype(bool)
    if origin := get_required(description, "origin"):
        moments = get_required(arrays, f"{prefix}data_moments")
        layer.origin = _build_layer(RBM, origin[0], origin[1], moments, arrays, f"{prefix}origin_")
    return layer


def _build_layer(
    layer_type: type[Layer],
    visible: list[Any],
    hidden: list[Any],
    moments: NDArray[Any] | None,
    arrays: Arrays,
    prefix: str,
) -> Layer:
    """Return a layer with the parameters that `arrays` holds under `prefix`.

    `visible` and `hidden` are lists of block descriptions.
    """
    visible_blocks = list(map(_read_block, visible))
    hidden_blocks = list(map(_read_block, hidden))
    shape = tuple(sum(block.width for block in side) for side in (visible_blocks, hidden_blocks))
    if get_required(arrays, f"{prefix}weights").shape != shape:
        raise ValueError(f"{prefix}weights does not have the described shape, {shape}")
    layer = layer_type(NumpyBackend(), visible_blocks, hidden_blocks, data_moments=moments)
    for name, values in layer.parameters.items():
        values[...] = get_required(arrays, prefix + name).reshape(values.shape)
    return layer


def _read_block(description: dict[str, Any]) -> Block:
    unit_type = UNITS[get_required(description, "unit")]
    unit = unit_type(**read_keys(unit_type.file_keys, description))
    return Block(unit, get_required(description, "width"))


def _add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: values for name, values in arrays.items()}


def _select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): values
        for name, values in arrays.items()
        if name.startswith(prefix)
    }
