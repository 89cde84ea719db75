"""The Gibbs sweep: each side in turn, given the other. Every sampler is made of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..backends import Array, Draws, Ops
from ..model.rbm import RBM

Move = Callable[[Array, Draws], None]
"""Changes visible states in place."""


class Outputs(NamedTuple):
    """Where a half-step puts a side's activations, a draw of it, or both."""

    mean: Array = None
    sample: Array = None

    @property
    def state(self) -> Array:
        """What the other side sees. With no draw, the step is a mean-field one."""
        return self.mean if self.sample is None else self.sample


class Sweep(NamedTuple):
    rbm: RBM
    v: Outputs
    h: Outputs
    beta: Array = None
    """An inverse temperature. At 0 the visible units are independent, with the biases `base`."""
    base: Array = None
    known: Array = None
    """Clamps the visible units to these values, except where they are NaN."""
    product: Array = None
    """Keeps vW."""
    hidden_base: Array = None
    """The hidden biases at β = 0, if they are not zero."""

    def from_visible(self, draws: Draws | None) -> None:
        self._up(draws and draws.branch("h"))
        self._down(self.h.state, draws and draws.branch("v"))

    def from_hidden(self, h: Array, draws: Draws, number: int, moves: Sequence[Move] = ()) -> None:
        self._down(h, draws.branch("v", number))
        for place, move in enumerate(moves):
            move(self.v.state, draws.branch("move", place))
        self._up(draws.branch("h", number))

    def _up(self, draws: Draws | None) -> None:
        rbm, product = self.rbm, next(x for x in (self.product, *self.h) if x is not None)
        rbm.upward(self.v.state, product)
        rbm.hidden.activate(product, *self.h, draws, self.beta, self.hidden_base)

    def _down(self, h: Array, draws: Draws | None) -> None:
        self.rbm.v_from_h(h, *self.v, draws, self.beta, self.base)
        if self.known is not None:
            self.rbm.backend.fuse(Ops.or_else)(self.known, self.v.state, out=self.v.state)
