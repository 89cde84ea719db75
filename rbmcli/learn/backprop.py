"""One update of a feed-forward net, by backpropagation.

δ_top = mean - target      g_W = xᵀδ      g_b = Σδ      δ_below = (δ·Wᵀ) ⊙ slope

The parameters of the units themselves, such as an xReLU unit's shape, stay as pre-training left them.
"""

from collections.abc import Sequence

import numpy as np

from ..backends import Draws, Ops, Value, scaled
from ..model.layer import Layer
from ..model.units import Unit
from .feed import Feed
from .losses import Loss
from .optimisers import Optimiser
from .plan import FineTuningPlan, Record
from .transforms import WeightMasking, smoothing


class Backpropagation:
    """Owns every buffer of the step, so that the step can be captured."""

    def __init__(
        self, layers: Sequence[Layer], feed: Feed, plan: FineTuningPlan, loss: Loss
    ) -> None:
        self.layers = [layer.coarsened() for layer in layers]
        self.feed, self.plan, self.loss, self.rate = feed, plan, loss, plan.learning_rate
        self.backend = backend = feed.backend
        shapes = [(feed.batch_size, layer.hidden.width) for layer in layers]
        self.buffers = [[backend.zeros(shape) for shape in shapes] for _ in range(3)]
        self.gradients = [layer.parameters.zeros_like() for layer in layers]
        self.optimisers = [
            Optimiser(
                layer.parameters,
                g,
                plan,
                self.rate,
                feed.clock,
                smoothing(layer, g, ()),
                [WeightMasking(layer)],
            )
            for layer, g in zip(layers, self.gradients, strict=True)
        ]
        self.sums, self.rank_state = [g.flat for g in self.gradients], {"losses": loss.totals}
        states = enumerate(optimiser.state for optimiser in self.optimisers)
        self.state = {f"{n}/{name}": array for n, own in states for name, array in own.items()}
        self.work = plan.work_per_step(sum(layer.weights.size for layer in layers))

    def statistics(self, rows: int) -> None:
        backend, plan, draws = self.backend, self.plan, self.feed.draws(rows)
        x = self.feed.take(rows)
        outputs, slopes, deltas = ([a[: len(x)] for a in group] for group in self.buffers)
        self.loss.note(x)
        if plan.input_dropout:
            backend.fuse(_dropped)(x, plan.input_dropout, draws.branch("input"), out=x)
        inputs = [x, *outputs]
        for n, layer in enumerate(self.layers[:-1]):
            layer.mult(inputs[n], layer.weights, outputs[n])
            block_draws = draws.branch("hidden", n)
            for unit, (output, slope, bias), own in layer.hidden.split(
                outputs[n], slopes[n], layer.hidden.bias
            ):
                dropout = (plan.dropout, block_draws) if plan.dropout else (None, None)
                backend.fuse(_forward)(unit, output, bias, *dropout, *own, out=(output, slope))
                block_draws = block_draws.branch("next")
        top = self.layers[-1]
        self.loss.slopes(top.mult(inputs[-2], top.weights, outputs[-1]), deltas[-1])

        for n in reversed(range(len(self.layers))):
            layer, gradient, weight = self.layers[n], self.gradients[n], 1 / self.feed.batch_size
            layer.mult(inputs[n].T, deltas[n], gradient["weights"], alpha=weight)
            backend.sum_rows(deltas[n], gradient["hidden_bias"], alpha=weight)
            if n:
                layer.mult(deltas[n], layer.weights.T, deltas[n - 1])
                backend.fuse(scaled)(deltas[n - 1], slopes[n - 1], out=deltas[n - 1])

    def update(self) -> None:
        for optimiser in self.optimisers:
            optimiser.update()

    def running_sum(self) -> float:
        by_column = self.backend.to_numpy(self.backend.sum_rows(self.loss.totals))
        with np.errstate(all="ignore"):
            return float((by_column * self.loss.weights).sum())

    def finish_epoch(self, total: float) -> Record:
        self.backend.copy(0.0, self.loss.totals)
        return {"loss": total / self.feed.rows}


def _dropped(ops: Ops, x: Value, share: Value, draws: Draws) -> Value:
    """Zero with probability `share`, and otherwise scaled up to keep the mean (Srivastava et al., 2014)."""
    return x * ops.gt(1.0 - share, ops.uniform(draws)) * (1.0 / (1.0 - share))


def _forward(ops: Ops, unit: Unit, product: Value, bias: Value, *operands: Value) -> Value:
    """Return the activation and its derivative, after any dropout."""
    dropout, draws, *own = operands
    x = ops.add_row(product, bias)
    mean = unit.mean(ops, x, *own)
    kept = 1.0 if dropout is None else _dropped(ops, 1.0, dropout, draws)
    return kept * mean, kept * unit.variance(ops, x, mean, *own)
