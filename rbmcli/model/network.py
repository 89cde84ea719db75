"""Layers, one on another."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from ..backends import Backend
from ..errors import OptionError
from ..file_keys import JSON, Key, Keys
from .layer import Layer
from .rbm import RBM
from .untied import Untied


@dataclass
class Network[Some: Layer]:
    layers: list[Some]

    kind: ClassVar[str]
    """The network's name in a model file."""
    layer_type: ClassVar[type[Layer]] = Layer
    file_keys: ClassVar[Keys] = {}
    """Its attributes in the model file's JSON description, besides the layers."""

    @property
    def backend(self) -> Backend:
        return self.layers[0].backend

    @property
    def widths(self) -> list[int]:
        """The input's width, then each layer's."""
        return [len(self.layers[0].weights), *(layer.hidden.width for layer in self.layers)]

    @property
    def weight_count(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    @property
    def hidden_layers(self) -> list[Some]:
        return self.layers

    @property
    def chain(self) -> list[Layer]:
        """The plain layers that a row goes through in fine-tuning."""
        return list(self.layers)

    def up_to(self, layer: int | None) -> list[Some]:
        """The hidden layers as far as this one, counted from 1; or all of them."""
        layers = self.hidden_layers
        if layer is not None and not 1 <= layer <= len(layers):
            raise OptionError(
                f"`layer` must be from 1 to {len(layers)} for this model, not {layer}."
            )
        return layers[:layer]

    def projected_weights(self, layer: int) -> NDArray[Any]:
        """That layer's, taken down to the input through the weights below. A column for each unit."""
        *below, weights = (self.backend.to_numpy(one.weights) for one in self.up_to(layer))
        for lower in reversed(below):
            weights = lower @ weights
        return weights

    def copy_to(self, backend: Backend) -> Self:
        return replace(self, layers=[layer.copy_to(backend) for layer in self.layers])

    def shared_with(self, backend: Backend) -> Self:
        """For reading only."""
        if backend == self.backend:
            return self
        return replace(self, layers=[layer.shared_with(backend) for layer in self.layers])


class Stack(Network[RBM]):
    """One RBM, or a deep belief net of several (Hinton, Osindero and Teh, 2006)."""

    kind = "stack"
    layer_type = RBM


class Autoencoder(Network[Untied]):
    """A stack unrolled, so that its way down undoes its way up (Hinton and Salakhutdinov, 2006)."""

    kind = "autoencoder"
    layer_type = Untied

    @property
    def chain(self) -> list[Layer]:
        up, down = zip(*(layer.halves() for layer in self.layers), strict=True)
        return [*up, *reversed(down)]


class Predictor(Network[Layer]):
    """A feed-forward net, whose last layer gives its answers."""

    @property
    def hidden_layers(self) -> list[Layer]:
        return self.layers[:-1]


@dataclass
class Classifier(Predictor):
    """The last layer is a softmax."""

    classes: list[str]

    kind = "classifier"
    file_keys: ClassVar[Keys] = {"classes": Key("classes", JSON)}


@dataclass
class Regressor(Predictor):
    """The last layer is linear, and gives each target standardised."""

    targets: list[str]
    means: list[float]
    deviations: list[float]
    minima: list[float | None]
    """The lower bound of each prediction, or None."""

    kind = "regressor"
    file_keys: ClassVar[Keys] = {
        "targets": Key("targets", JSON),
        "means": Key("means", JSON),
        "deviations": Key("deviations", JSON),
        "minima": Key("minima", JSON),
    }

    @property
    def lower_bounds(self) -> list[float]:
        """`minima`, with negative infinity in place of None."""
        return [-math.inf if minimum is None else minimum for minimum in self.minima]
