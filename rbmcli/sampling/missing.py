"""Fills in missing (NaN) visible units by Gibbs sampling, with the known ones clamped."""

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops
from ..model.layer import Layer
from ..model.rbm import RBM
from .gibbs import Outputs, Sweep


class Filler:
    """Owns its buffers, so that its methods can be captured."""

    def __init__(self, layer: Layer, batch_size: int) -> None:
        layer = layer.origin.shared_with(layer.backend) if layer.origin else layer
        self.layer, backend, (visible, hidden) = layer, layer.backend, layer.weights.shape
        self._means = backend.array(layer.input_means())
        self.known, self.expected = (backend.zeros((batch_size, visible)) for _ in range(2))
        self._h = backend.zeros((batch_size, hidden))

    def start(self, v: Array) -> None:
        """Note which cells of `v` are known, and set the others to their columns' means."""
        self.layer.backend.copy(v, self.known[: len(v)])
        self.restart(v)

    def restart(self, v: Array) -> None:
        self.layer.backend.fuse(Ops.or_else)(self.known[: len(v)], self._means, out=v)

    def sweep(self, v: Array, draws: Draws | None) -> None:
        """Draw the missing cells afresh. With no draws, take a mean-field step instead."""
        if isinstance(self.layer, RBM):  # any other layer has no way down, so the means stay
            h, expected, known = (x[: len(v)] for x in (self._h, self.expected, self.known))
            sides = (Outputs(expected, v), Outputs(sample=h)) if draws else (Outputs(v), Outputs(h))
            Sweep(self.layer, sides[0], sides[1], known=known).from_visible(draws)

    def fill(self, v: Array, sweeps: int, draws: Draws | None = None) -> None:
        self.start(v)
        for number in range(sweeps):
            self.sweep(v, draws and draws.branch(number))

    def fill_some(self, v: Array, gappy: NDArray[np.bool_], sweeps: int) -> None:
        """Like `fill`, at the cost of only the rows that are `gappy`. It cannot be captured."""
        backend = self.layer.backend
        self.start(v)
        if gappy.any():
            some, known = backend.zeros((int(gappy.sum()), v.shape[1])), self.known[: len(v)]
            backend.take_rows(known, backend.array(np.flatnonzero(gappy), np.uint32), some)
            Filler(self.layer, len(some)).fill(some, sweeps)
            backend.take_rows(some, backend.array((gappy.cumsum() - 1).clip(0), np.uint32), v)
            backend.fuse(Ops.or_else)(known, v, out=v)
