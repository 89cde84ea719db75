"""The RBM of explicit ratings: each user has one over only their items, and all share the weights.

This is the conditional RBM of Salakhutdinov, Mnih and Hinton (2007). With v a user's standardized
ratings, and x the indicator of every item that they interacted with:

    E(v, h) = Σ v²/2 + Σ base_energy(h) - (s·vW + t·xD)·h

The rating scale s and the implicit scale t fall as the square root of the user's count, so that one
set of weights suits long and short histories. The weight matrix is W stacked above D.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Ops, Phase, Value
from ...model.network import Network
from ...model.parameters import Parameters
from ...model.rbm import RBM
from ...model.side import Side
from ...model.units import Block
from .interactions import Interactions

IMPLICIT_GAIN = 1.4
"""A factor of t, so that D, which fits less noise than W does, decays less.

It was chosen on validation ratings; see benchmarks/ratings.py.
"""


class PerUserRBM(RBM):
    """The RBMs of several users, as one RBM whose hidden states have a row for each user.

    The visible states are packed: the entries are consecutive, regardless of row boundaries, so no
    memory goes to an item without an interaction. Elementwise operations do not depend on the
    layout, and the matmuls follow the sparsity pattern.
    """

    def __init__(self, shared_rbm: RBM, interactions: Interactions, min_width: int = 0) -> None:
        """Use the parameters of `shared_rbm`, and pad the packed rows to at least `min_width`."""
        backend = shared_rbm.backend
        super().__init__(
            backend, shared_rbm.inputs, shared_rbm.hidden.blocks, shared_rbm.parameters
        )
        width = max(min_width, compute_packed_width(interactions), 1)
        self._packed_shape = interactions.user_count, width
        self._item_count = interactions.item_count
        visible_block = Block(shared_rbm.inputs[0].unit, width)
        self.visible = Side(backend, (visible_block,), backend.zeros(width))
        self.packed_ratings = self._pack_entries(np.nan_to_num(interactions.ratings))
        """The visible states of the data, on the host. Shape (users, packed width)."""

        row_lengths = interactions.row_lengths
        is_rated = ~np.isnan(interactions.ratings)
        rating_scales = interactions.rating_scales.repeat(row_lengths) * is_rated
        implicit_scales = IMPLICIT_GAIN * interactions.implicit_scales.repeat(row_lengths)
        self._rating_scales = backend.array(self._pack_entries(rating_scales))
        self._scaled_visible = backend.zeros(self._packed_shape)
        self._implicit_scales = backend.array(implicit_scales)
        self._user_pattern = interactions.make_user_pattern(backend)
        self._item_pattern = interactions.make_item_pattern(backend)

    def coarsened(self) -> Self:
        """Return this RBM, since sparse matmuls have no reduced precision."""
        return self

    def upward(self, v: Array, out: Array) -> Array:
        """Write s·vW + t·xD to `out`, which has shape (users, hidden units), and return it."""
        rating_weights, implicit_weights = self._split_weights(self.weights)
        pattern = self._user_pattern
        self.backend.sparse_mult(pattern, self._scale_visible(v, 1.0), rating_weights, out)
        self.backend.sparse_mult(pattern, self._implicit_scales, implicit_weights, out, beta=1)
        return out

    def downward(self, h: Array, out: Array) -> Array:
        """Write the users' entries of s·hWᵀ to `out`, which is packed, and return it."""
        rating_weights, _ = self._split_weights(self.weights)
        self.backend.sampled_mult(self._user_pattern, h, rating_weights, out.reshape(-1))
        return self.backend.fuse(_multiply_scaled)(out, self._rating_scales, 1.0, out=out)

    def sum_statistics(self, phases: Sequence[Phase], sums: Parameters) -> None:
        """Write the weighted sum of the phases' statistics to `sums["weights"]`.

        The biases stay at zero, since the ratings exclude the item means and user biases.
        """
        backend = self.backend
        rating_sums, implicit_sums = self._split_weights(sums["weights"])
        hidden_sum = backend.scratch(phases[0][1].shape)
        for index, (visible, hidden, weight) in enumerate(phases):
            scaled_visible = self._scale_visible(visible, weight)
            beta = 1 if index else 0
            backend.sparse_mult(self._item_pattern, scaled_visible, hidden, rating_sums, beta)
            backend.fuse(_add_scaled)(hidden_sum if index else 0.0, hidden, weight, out=hidden_sum)
        backend.sparse_mult(self._item_pattern, self._implicit_scales, hidden_sum, implicit_sums)

    def _split_weights(self, weights: Array) -> tuple[Array, Array]:
        """Return views of W and of D."""
        return weights[: self._item_count], weights[self._item_count :]

    def _scale_visible(self, visible: Array, factor: float) -> Array:
        """Return factor·s·v as a vector of entries, in a buffer that the next call overwrites."""
        multiply = self.backend.fuse(_multiply_scaled)
        return multiply(visible, self._rating_scales, factor, out=self._scaled_visible).reshape(-1)

    def _pack_entries(self, values: NDArray[Any]) -> NDArray[np.float32]:
        packed = np.zeros(self._packed_shape, np.float32)
        packed.reshape(-1)[: len(values)] = values
        return packed


def compute_packed_width(interactions: Interactions) -> int:
    """Return the smallest width at which one row for each user holds all the entries."""
    return -(-interactions.entry_count // max(interactions.user_count, 1))


def _multiply_scaled(ops: Ops, x: Value, y: Value, factor: Value) -> Value:
    return x * y * factor


def _add_scaled(ops: Ops, total: Value, x: Value, factor: Value) -> Value:
    return total + x * factor


class Recommender(Network[RBM]):
    """Two independent RBMs: layer 0 models implicit feedback, and layer 1 any explicit ratings."""

    kind = "recommender"
    layer_type = RBM

    def projected_weights(self, layer: int) -> NDArray[Any]:
        """Return a layer's weights on the host. Every layer's inputs are already the items."""
        return self.backend.to_numpy(self.up_to(layer)[-1].weights)
