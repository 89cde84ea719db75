"""Models that are derived from a model of rows by fixing or removing its label unit."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import NumpyBackend
from ...data import labels
from ...model.network import Stack
from ..model import Model
from .codec import RowCodec


def remove_label(model: Model) -> Model:
    """Return the model with any label unit clamped to its means."""
    codec = model.get_codec(RowCodec)
    return model if codec.without_label() is codec else _clamp_label(model, None)


def select_class(model: Model, label: Any) -> Model:
    """Return the first layer alone, as the model of the rows that have this label."""
    classes = model.get_codec(RowCodec).label_classes
    one_hot = np.arange(len(classes)) == labels.place_of(label, classes, "given")
    clamped = _clamp_label(model, one_hot)
    return replace(clamped, network=Stack(clamped.layers[:1]))


def make_feature_model(model: Model) -> Model:
    """Return a model that computes features from the data's own columns, without any label."""
    model = remove_label(model)
    network = model.network.shared_with(NumpyBackend())
    codec, layers = model.get_codec(RowCodec).for_features(network.layers)
    if codec is model.codec:
        return model
    return replace(model, codec=codec, network=replace(network, layers=layers))


def _clamp_label(model: Model, state: NDArray[Any] | None) -> Model:
    first, *others = model.network.shared_with(NumpyBackend()).layers
    network = replace(model.network, layers=[first.without_last_inputs(state), *others])
    return replace(model, codec=model.get_codec(RowCodec).without_label(), network=network)
