"""Takes batches of a user's rows through the input scaling and up through layers."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend, Draws, Ops, Value
from ..model.layer import Layer
from ..model.scaling import Scaling
from ..progress import track_items
from ..rows import Rows, chunk_rows
from .missing import Filler

_MEAN_FIELD_SWEEPS = 20
_MOST_ROWS_FOR_WEIGHTS = 1000

Gappy = NDArray[np.bool_] | None
"""The rows that have gaps, if the host knows them. A captured step fills every row."""

Augmenter = Callable[[Array, Draws], None]
"""Randomly transforms a batch of training rows in place."""


class Pooling(NamedTuple):
    """Rows are pictures, over which the first layers are slid."""

    layers: int
    cells: int
    features: Callable[[Sequence[Layer], Rows], Rows]
    precompute: Callable[..., tuple["Inputs", "Inputs | None", list[Layer]]]
    """For fine-tuning: gives the training and validation features, and the layers that take them."""

    def applied(
        self, inputs: "Inputs", layers: Sequence[Layer]
    ) -> tuple["Inputs", Sequence[Layer]]:
        """The pooled features, and the layers above. Those take them standardised."""
        slid, above = layers[: self.layers], layers[self.layers :]
        scaling = Scaling.for_moments(np.asarray(above[0].data_moments)) if above else None
        rows = self.features(slid, inputs.rows)
        return inputs._replace(rows=rows, scaling=scaling, pooling=None), above


class Inputs(NamedTuple):
    """Rows in their own units, and what a network needs to know to take them."""

    rows: Rows
    scaling: Scaling | None = None
    has_missing: bool = False
    weights: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None
    unseen: NDArray[Any] | None = None
    """How many of each row's missing cells hold a category that the model lacks."""
    log_within: Callable[[], NDArray[Any]] | None = None
    """Gives each row's log p(its values | its visible units), if those are bins or components."""
    left_out: Callable[[], NDArray[Any]] | None = None
    """Gives each row's squared error in the directions that have no visible unit."""
    completed: Callable[[], NDArray[Any]] | None = None
    """Gives whether each row had gaps, if the codec has filled them."""
    pooling: Pooling | None = None
    people: NDArray[np.intp] | None = None
    """Each training row's person, if some have several rows."""
    groups: NDArray[np.intp] | None = None
    """Each row's person, trial or block of time, which a split must keep together."""


class ForwardPass:
    """Owns its buffers, so that `run` can be captured.

    The first layer fills in missing cells. With no layers they stay NaN.
    """

    def __init__(
        self, backend: Backend, inputs: Inputs, layers: Sequence[Layer] = (), batch_size: int = 0
    ) -> None:
        if inputs.pooling:
            inputs, layers = inputs.pooling.applied(inputs, layers)
        self.backend, self.inputs, self.layers = backend, inputs, layers
        self.rows = rows = inputs.rows
        scaling = inputs.scaling
        widths = [rows.shape[1], *(layer.hidden.width for layer in layers)]
        self.batch_size = min(batch_size or _usual_batch(widths), len(rows))
        self.width = widths[-1]
        self.states = [backend.zeros((self.batch_size, width)) for width in widths]
        self.augment: Augmenter | None = None
        """Changes raw rows at random, in training."""
        self.filler = Filler(layers[0], self.batch_size) if inputs.has_missing and layers else None
        self._origin = self._scaling = None
        self._binarize = scaling and scaling.binarize
        if scaling is not None and (self._binarize or not scaling.is_identity):
            offset = scaling.offset
            if rows.dtype == np.float64 and scaling.value_range is None:
                # Float32 would lose the spread of measurements that lie far from zero.
                self._origin, offset = offset, np.zeros_like(offset)
            self._scaling = backend.array(offset), backend.array(scaling.divisor)

    def narrow(self, values: NDArray[Any]) -> NDArray[Any]:
        """Some of the rows as bytes or the backend's floats, which is how `run` takes them."""
        if self._origin is not None:
            shifted = np.empty(values.shape, self.backend.dtype)
            values = np.subtract(values, self._origin, out=shifted)
        return values if values.dtype == np.uint8 else values.astype(self.backend.dtype, copy=False)

    def run(
        self,
        source: Array,
        index: Array,
        count: int,
        start: Array,
        draws: Draws | None,
        gappy: Gappy = None,
    ) -> Array:
        """The top layer's activations for `count` rows of `source`.

        With no `draws`, a value that training would draw as 0 or 1 is left as its probability.
        """
        states = [state[:count] for state in self.states]
        self.backend.take_rows(source, index, states[0], start)
        return self._forward(states, draws, gappy)

    def _forward(self, states: list[Array], draws: Draws | None, gappy: Gappy) -> Array:
        if self.augment and draws:
            self.augment(states[0], draws.branch("distort"))
        if self._scaling:
            level: Any = 0.5 if self._binarize == "threshold" else None
            if self._binarize == "sample" and draws:
                level = draws.branch("binarize")
            self.backend.fuse(_scale)(states[0], *self._scaling, level, out=states[0])
        if self.filler and gappy is not None and gappy.mean() < 0.75:
            self.filler.fill_some(states[0], gappy, _MEAN_FIELD_SWEEPS)
        elif self.filler:
            self.filler.fill(states[0], _MEAN_FIELD_SWEEPS)
        for layer, below, above in zip(self.layers, states, states[1:], strict=False):
            layer.h_from_v(below, mean=above)
        return states[-1]

    def batches(self, draws: Draws | None = None) -> Iterator[Array]:
        """The activations for all the rows, in order. Each batch overwrites the last."""
        for start in track_items(range(0, len(self.rows), self.batch_size)):
            chunk = self.rows[start : start + self.batch_size]
            own = draws and draws.from_row(start)
            source = self.backend.share(self.narrow(chunk))
            yield self.run(source, self._in_order, len(chunk), None, own, self._gappy(chunk))

    def activations(self) -> NDArray[Any]:
        """The activations for all the rows, in host memory."""
        backend, result = self.backend, np.empty((len(self.rows), self.width), self.backend.dtype)
        for start in track_items(range(0, len(result), self.batch_size)):
            out = result[start : start + self.batch_size]
            source = backend.share(self.narrow(chunk := self.rows[start : start + len(out)]))
            states = [state[: len(out)] for state in self.states]
            if backend.device == "cpu":
                states[-1] = out
            is_changed = self._scaling or self.filler or source.dtype != backend.dtype
            if is_changed or not self.layers:
                backend.take_rows(source, self._in_order, states[0])
            else:
                states[0] = source
            out[...] = backend.on_host(self._forward(states, None, self._gappy(chunk)))
        return result

    def _gappy(self, chunk: NDArray[Any]) -> Gappy:
        return np.asarray(np.isnan(chunk).any(1)) if self.filler else None

    @functools.cached_property
    def _in_order(self) -> Array:
        return self.backend.array(np.arange(self.batch_size), np.uint32)


def _usual_batch(widths: list[int]) -> int:
    """Rows that stay in the cache; or, if the weights cannot, enough to repay fetching them."""
    weights = max(map(operator.mul, widths, widths[1:]), default=0)
    return max(chunk_rows(max(widths)), min(weights // max(widths) // 4, _MOST_ROWS_FOR_WEIGHTS))


def _scale(
    ops: Ops, values: Value, offset: Value, divisor: Value, level: Value | Draws | None
) -> Value:
    x = (values - offset) / divisor
    if level is None:
        return x
    threshold = ops.uniform(level) if isinstance(level, Draws) else level
    return ops.gt(x, threshold) + 0.0 * x  # keeps a NaN
