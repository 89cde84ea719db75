"""Preprocessing steps between a data set's values and the first layer's visible units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...model.layer import Layer
from ...model.scaling import Scaling
from ...sampling.forward import Inputs
from .onnx_formula import add_formula

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph


class Transform:
    """A forward map with its log-Jacobian, its inverse and its ONNX form. Each defaults to the identity."""

    def apply(self, inputs: Inputs) -> Inputs:
        """Return `inputs` with their rows mapped lazily, and any log-Jacobian as `log_within`."""
        return inputs

    def invert(
        self, values: NDArray[Any], dtype: Any, generator: np.random.Generator | None
    ) -> NDArray[Any]:
        """Map transformed rows back. With a `generator`, sample whatever the forward map discards."""
        return values

    def add_to_graph(self, graph: "OnnxGraph", tensor: str) -> str:
        """Add the forward map of `tensor` to `graph`, and return the result's name."""
        return tensor


@dataclass(frozen=True)
class ScalingTransform(Transform):
    """visible = (value - offset) / divisor, and any binarization. It runs on the device."""

    scaling: Scaling

    def apply(self, inputs: Inputs) -> Inputs:
        """The likelihood takes the log-Jacobian from `Inputs.scaling`."""
        return inputs._replace(scaling=self.scaling)

    def invert(
        self, values: NDArray[Any], dtype: Any, generator: np.random.Generator | None
    ) -> NDArray[Any]:
        return self.scaling.undo(values, dtype)

    def add_to_graph(self, graph: "OnnxGraph", tensor: str) -> str:
        """Takes float64, and gives float32."""
        tensor = graph.add_cast(add_standardization(graph, self.scaling, tensor, float), np.float32)
        if self.scaling.binarize == "threshold":
            tensor = graph.add_cast(graph.add_node("Greater", tensor, np.float32(0.5)), np.float32)
        return tensor


def add_standardization(graph: "OnnxGraph", scaling: Scaling, tensor: str, dtype: type) -> str:
    """Add (tensor - offset) / divisor to `graph`, with constants of type `dtype`."""
    centered = graph.add_node("Sub", tensor, scaling.offset.astype(dtype))
    return graph.add_node("Div", centered, scaling.divisor.astype(dtype))


def add_layers(graph: "OnnxGraph", layers: Sequence[Layer], tensor: str) -> str:
    """Add the hidden activations of each layer in turn to `graph`."""
    for layer in layers:
        weights, bias = map(layer.backend.to_numpy, (layer.weights, layer.hidden.bias))
        pre_activations = graph.add_node("Gemm", tensor, weights, bias)
        spans = list(layer.hidden.spans())
        activations = []
        for unit, span, own in spans:
            columns = pre_activations
            if len(spans) > 1:
                columns = graph.add_node("Slice", columns, [span.start], [span.stop], [1])
            if unit.onnx_operator:
                activations.append(graph.add_node(unit.onnx_operator, columns))
            else:
                constants = map(layer.backend.to_numpy, own)
                activations.append(add_formula(graph, unit.mean, columns, *constants))
        is_split = len(activations) > 1
        tensor = graph.add_node("Concat", *activations, axis=1) if is_split else activations[0]
    return tensor
