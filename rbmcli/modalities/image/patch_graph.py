"""Patch extraction and pooling as ONNX nodes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .patches import CONTRAST_FLOOR, PatchExtractor, compute_pooling_weights

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph


def add_patch_extraction(
    graph: "OnnxGraph", pixels: str, extractor: PatchExtractor, image_shape: Sequence[int]
) -> str:
    """Add nodes that give a row of visible units for each position in each image."""
    add_node = graph.add_node
    height, width = image_shape[:2]
    windows = add_node("Reshape", pixels, [0, height, width, -1])
    for axis, size in ((2, width), (1, height)):
        indices = np.arange(size - extractor.patch_size + 1)[:, None] + np.arange(
            extractor.patch_size
        )
        windows = add_node("Gather", windows, indices, axis=axis)
    windows = add_node("Transpose", windows, perm=[0, 1, 3, 2, 4, 5])
    rows = add_node("Reshape", windows, [-1, extractor.axes.shape[1]])
    centered = add_node("Sub", rows, add_node("ReduceMean", rows, axes=[1]))
    variances = add_node("ReduceMean", add_node("Mul", centered, centered), axes=[1])
    contrasts = add_node("Sqrt", add_node("Add", variances, np.float32(CONTRAST_FLOOR)))
    return add_node("MatMul", add_node("Div", centered, contrasts), extractor.axes.T)


def add_pooling(
    graph: "OnnxGraph",
    hidden: str,
    hidden_width: int,
    position_counts: Sequence[int],
    grid: Sequence[int],
) -> str:
    """Add nodes that give the signed square root of each unit's mean in each cell of `grid`."""
    add_node = graph.add_node
    weights = np.kron(*map(compute_pooling_weights, position_counts, grid))
    by_image = add_node("Reshape", hidden, [-1, weights.shape[1], hidden_width])
    means = add_node("MatMul", weights, by_image)
    signs = add_node("Sign", means)
    return add_node("Flatten", add_node("Mul", signs, add_node("Sqrt", add_node("Abs", means))))
