"""The transforms of numeric columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...sampling.forward import Inputs
from ..rows.transforms import Transform
from .binning import Binning

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph


@dataclass(frozen=True)
class ClippingTransform(Transform):
    """Keeps decoded values within the training data's range. Its forward map is the identity."""

    bounds: tuple[tuple[int, float, float], ...]
    """Each is a column index, a minimum and a maximum."""

    def invert(
        self, values: NDArray[Any], dtype: Any, generator: np.random.Generator | None
    ) -> NDArray[Any]:
        columns, minima, maxima = map(list, zip(*self.bounds, strict=True))
        values[:, columns] = values[:, columns].clip(minima, maxima)
        return values


@dataclass(frozen=True)
class BinningTransform(Transform):
    """Replaces each binned column by a one-hot group."""

    binning: Binning
    interpolates: bool
    """Whether a value is divided between the two bins whose means lie on either side of it."""
    has_continuous_units: bool

    def apply(self, inputs: Inputs) -> Inputs:
        dtype: type = np.float32 if inputs.has_missing or self.interpolates else np.uint8
        if self.has_continuous_units:
            dtype = float
        return inputs._replace(
            rows=self.binning.encode_rows(inputs.rows, dtype, self.interpolates),
            log_within=lambda: self.binning.compute_log_density(inputs.rows),
        )

    def invert(
        self, values: NDArray[Any], dtype: Any, generator: np.random.Generator | None
    ) -> NDArray[Any]:
        return self.binning.decode_rows(values, generator).astype(values.dtype)

    def add_to_graph(self, graph: "OnnxGraph", tensor: str) -> str:
        binning = self.binning
        add_node = graph.add_node
        values = add_node("Gather", tensor, binning.source_columns, axis=1)
        if self.interpolates:
            lines = [
                add_node("Add", add_node("Mul", values, slope), intercept)
                for slope, intercept in binning.interpolation_lines
            ]
            memberships = add_node("Max", add_node("Min", *lines, np.ones(1)), np.zeros(1))
        else:
            is_above = add_node("Greater", values, binning.lower_edges)
            is_below = add_node("LessOrEqual", values, binning.upper_edges)
            memberships = graph.add_cast(add_node("And", is_above, is_below), np.float64)
        return add_node("Where", binning.is_unbinned, values, memberships)
