"""What fine-tuning aims the last layer at. Under each loss, the slope by its total input is mean - target."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Ops, Value
from ..model.layer import Layer
from .feed import Feed


class Loss(Protocol):
    totals: Array
    """Each cell's loss, summed over the epoch so far."""
    weights: NDArray[Any]
    """What each column's total counts for in the figure that is reported."""

    def note(self, x: Array) -> None:
        """The batch, before any of it is dropped."""

    def slopes(self, product: Array, delta: Array) -> None: ...


class CrossEntropy:
    """Of a softmax, against labels that are smoothed (Szegedy et al., 2016)."""

    def __init__(self, top: Layer, feed: Feed, smoothing: float) -> None:
        self._top, self._feed, self._smoothing, backend = top, feed, smoothing, feed.backend
        self._labels, self._log_sums = (backend.zeros((feed.batch_size, 1)) for _ in range(2))
        self.totals = backend.zeros((feed.batch_size, top.hidden.width))
        self.weights = np.ones(top.hidden.width)

    def note(self, x: Array) -> None:
        pass

    def slopes(self, product: Array, delta: Array) -> None:
        backend, (rows, classes) = self._feed.backend, product.shape
        labels, log_sums, totals = (x[:rows] for x in (self._labels, self._log_sums, self.totals))
        logits = backend.add_row(product, self._top.hidden.bias, product)
        backend.softmax(logits, classes, delta, log_sums)
        self._feed.take_labels(labels)
        operands = delta, logits, log_sums, labels, totals, self._smoothing, classes
        backend.fuse(_cross_entropy)(*operands, out=(delta, totals))


class Matching:
    """The last layer's own log-likelihood of the rows' labels; or, if they have none, of the rows.

    That is the squared error for linear units, and the cross-entropy for discrete ones. Either way the
    squared error is what is reported. A target that is NaN is left out.
    """

    def __init__(self, top: Layer, feed: Feed, weights: NDArray[Any]) -> None:
        self._top, self._feed, self.weights = top, feed, weights
        shape = feed.batch_size, top.hidden.width
        self._targets, self.totals = feed.backend.zeros(shape), feed.backend.zeros(shape)

    def note(self, x: Array) -> None:
        if self._feed.forward.inputs.labels is None:
            self._feed.backend.copy(x, self._targets[: len(x)])
        else:
            self._feed.take_labels(self._targets[: len(x)])

    def slopes(self, product: Array, delta: Array) -> None:
        targets, totals = self._targets[: len(delta)], self.totals[: len(delta)]
        self._top.hidden.activate(product, delta, None, None)
        self._feed.backend.fuse(_difference)(delta, targets, totals, out=(delta, totals))


def _cross_entropy(
    ops: Ops, p: Value, logits: Value, log_sum: Value, label: Value, totals: Value, *rule: Value
) -> Value:
    spread, classes = rule
    distance = ops.to_float(ops.column) - label
    target = (1.0 - spread) * ops.gt(0.5, distance * distance) + spread / classes
    return p - target, totals + target * (log_sum - logits)


def _difference(ops: Ops, mean: Value, target: Value, totals: Value) -> Value:
    difference = mean - ops.or_else(target, mean)
    return difference, totals + difference * difference
