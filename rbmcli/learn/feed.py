"""Supplies a captured step with its batches, and counts the steps in device memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops, Team, Value, in_background
from ..sampling.forward import ForwardPass
from .order import resampled, shuffled, window_rows
from .plan import Descent


class _Window(NamedTuple):
    total: int  # over the whole team
    rows: NDArray[Any]  # this rank's, by their numbers in the data
    places: NDArray[Any]  # the same, by their places in the feed's source


class Feed:
    """Rows that fit stay on the device. Others pass through it a window at a time, read ahead.

    Counts of rows are for the whole team. Each rank takes its own share of every batch.
    """

    def __init__(
        self, forward: ForwardPass, plan: Descent, layer: int = 0, team: Team | None = None
    ) -> None:
        self.forward, self.backend, self.team = forward, forward.backend, team or Team()
        rows, backend, labels = forward.rows, forward.backend, forward.inputs.labels
        self.rows, self.batch_size = len(rows), forward.batch_size
        self.steps_per_epoch = -(-self.rows // self.batch_size)
        self.steps = plan.epochs * self.steps_per_epoch
        self.step, self._cursor = backend.zeros(1, np.uint32), backend.zeros(1, np.uint32)
        self.clock = backend.zeros(1, np.uint32), self.steps
        """The step of the batch last taken. As a copy, it lets an update share a launch with `advance`."""
        self._draws = Draws.of(plan.seed, "train", layer, step=self.step)
        self._seed, self._shuffle = (plan.seed, layer), plan.shuffle
        self._labels, self._weights = labels, forward.inputs.weights
        self._shuffle_window = self._window = window_rows(rows.shape, self.batch_size)
        self._resident = self._window >= self.rows
        dtype = np.dtype(np.uint8 if rows.dtype == np.uint8 else np.float32)
        is_shared = backend.device == "cpu" and isinstance(rows, np.ndarray) and rows.itemsize <= 4
        if not self._resident and (is_shared or backend.device != "cpu"):
            # Ranks must agree, or their steps would end at different places.
            size = self.rows * rows.shape[1] * dtype.itemsize
            self._resident = all(self.team.gather(backend.has_room(size)))
        if self._resident and backend.device == "cpu":
            self._window, self._source = self.rows, backend.share(forward.narrow(rows[:]))
        elif self._resident:  # a window at a time, since the host may not hold it all
            self._window, self._source = self.rows, backend.zeros(rows.shape, dtype)
            for start in range(0, self.rows, self._shuffle_window):
                part = slice(start, start + self._shuffle_window)
                backend.write(self._source[part], forward.narrow(rows[part]))
        else:
            held = len(self._mine(np.arange(self._window))) + 1
            self._source = backend.zeros((held, rows.shape[1]), dtype)
        self._index = backend.zeros(self._window, np.uint32)
        if labels is not None:
            self._labels = labels.reshape(len(labels), -1)
            self._window_labels = backend.zeros((self._window, self._labels.shape[1]))
            self._in_order = backend.array(np.arange(self._window), np.uint32)

    def reload_rows(self) -> None:
        """Take up a change that the caller made in place to the rows. A CPU reads them directly."""
        if self._resident and self.backend.device != "cpu":
            self.backend.write(self._source, self.forward.narrow(self.forward.rows[:]))

    def draws(self, count: int) -> Draws:
        """Fresh numbers at each step, for this rank's share of `count` rows."""
        return self._draws.from_row(self.team.share(count).start)

    def take(self, count: int) -> Array:
        """This rank's share of the next batch."""
        mine = len(self.team.share(count))
        self.backend.copy(self.step, self.clock[0])
        return self.forward.run(self._source, self._index, mine, self._cursor, self.draws(count))

    def take_labels(self, out: Array) -> None:
        self.backend.take_rows(self._window_labels, self._in_order, out, self._cursor)

    def advance(self, row_count: int) -> None:
        """Count one step, and move the cursor past this rank's shard of a batch of `row_count`."""
        counters = self.step, self._cursor
        shard_size = np.uint32(len(self.team.share(row_count)))
        self.backend.fuse(_advance)(*counters, shard_size, out=counters)

    def stretches(self, first_step: int) -> Iterator[tuple[int, int]]:
        """Load each window in turn, and give its steps and their rows. None crosses an epoch's end."""
        self.backend.write(self.step, [first_step])
        windows = self._windows(first_step)
        for total, rows, index in windows if self._resident else self._streamed(windows):
            self.backend.write(self._index[: len(index)], index)
            self.backend.write(self._cursor, [0])
            if self._labels is not None:
                self.backend.write(self._window_labels[: len(rows)], self._labels[rows])
            full, rest = divmod(total, self.batch_size)
            if full:
                yield full, self.batch_size
            if rest:
                yield 1, rest

    def _windows(self, first_step: int) -> Iterator[_Window]:
        first_epoch, skipped = divmod(first_step, self.steps_per_epoch)
        for epoch in range(first_epoch, self.steps // self.steps_per_epoch):
            seed, order = (*self._seed, epoch), np.arange(self.rows)
            if self._shuffle:
                order = shuffled(self.rows, self._shuffle_window, seed)
            if self._weights is not None:
                order = resampled(self._weights, seed)[order]
            start = skipped * self.batch_size if epoch == first_epoch else 0
            while start < self.rows:
                window = order[start : start - start % self._window + self._window]
                mine = self._mine(window)
                yield _Window(len(window), mine, mine)
                start += len(window)

    def _mine(self, window: NDArray[Any]) -> NDArray[Any]:
        whole = len(window) - len(window) % self.batch_size
        of_full, of_rest = self.team.share(self.batch_size), self.team.share(len(window) - whole)
        batches = window[:whole].reshape(-1, self.batch_size)[:, of_full.start : of_full.stop]
        return np.concatenate([batches.ravel(), window[whole:][of_rest.start : of_rest.stop]])

    def _streamed(self, windows: Iterator[_Window]) -> Iterator[_Window]:
        def read_next() -> tuple[Array, _Window] | None:
            window = next(windows, None)
            if window is None:
                return None
            ascending, index = np.unique(window.rows, return_inverse=True)
            values = self.forward.narrow(self.forward.rows[ascending])
            return self.backend.prefetch(values), window._replace(places=index)

        pending = in_background(read_next)
        while arrived := pending.result():
            values, window = arrived
            self.backend.write(self._source[: len(values)], values)
            del arrived, values, pending  # so that two windows are never held
            pending = in_background(read_next)
            yield window


def _advance(ops: Ops, step: Value, cursor: Value, rows: Value) -> Value:
    return step + 1, cursor + rows
