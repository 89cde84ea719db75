"""Gibbs chains that go on from call to call, held as their hidden states."""

from ..backends import Array, Draws, Team
from ..model.rbm import RBM
from .bases import Bases, draw_bases
from .gibbs import Move, Outputs, Sweep


class Chains:
    def __init__(self, rbm: RBM, count: int, sweeps: int, sample_visible: bool) -> None:
        self.rbm, self.sweeps, self.sample_visible = rbm, sweeps, sample_visible
        self.v = rbm.backend.zeros((count, rbm.visible.width))
        self.h, self.h_mean = (rbm.backend.zeros((count, rbm.hidden.width)) for _ in range(2))
        self.state = {"chains": self.h}
        self.moves: list[Move] = []
        """Made once in each run."""

    def start(self, draws: Draws) -> None:
        """From the mixture of bases."""
        backend, bases = self.rbm.backend, Bases(self.rbm)
        own = backend.array(bases.logits(len(self.h)))
        draw_bases(backend, own, draws.branch("c"), own)
        base = backend.mult(own, backend.array(bases.visible))
        self.rbm.v_from_h(self.h, sample=self.v, draws=draws.branch("v"), beta=0.0, base=base)
        self.rbm.h_from_v(self.v, sample=self.h, draws=draws.branch("h"))

    def run(
        self, count: int, draws: Draws, first_mean: Array = None, keep: bool = True
    ) -> tuple[Array, Array]:
        """Advance `count` chains. Returns their visible states and hidden means.

        `first_mean` gets the first visible means. Without `keep`, the last hidden draw is skipped.
        """
        v, h, h_mean = self.v[:count], self.h[:count], self.h_mean[:count]
        for number in range(1, self.sweeps + 1):
            mean, is_last = first_mean if number == 1 else None, number == self.sweeps
            means_only = Outputs(v if mean is None else mean)
            visible = Outputs(mean, v) if self.sample_visible else means_only
            hidden = Outputs(h_mean, h if keep else None) if is_last else Outputs(sample=h)
            Sweep(self.rbm, visible, hidden).from_hidden(
                h, draws, number, self.moves if number == 1 else ()
            )
        return visible.state, h_mean

    def figures(self, steps: int, team: Team) -> dict[str, list[float]]:
        """About the last `steps` runs, for the history."""
        return {}
