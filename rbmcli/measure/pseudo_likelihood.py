"""Σᵢ log p(vᵢ | the other visible units), over every unit i (Besag, 1975).

log p(vᵢ | the others) = -log Σₛ exp(F(v) - F(v with vᵢ = s))
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Ops, Value
from ..model.rbm import RBM
from ..model.side import Side, alone
from ..model.units import Unit
from ..rows import Rows, chunk_rows, chunks
from ..sampling.annealing import Report

_EVERY_FLIP_UP_TO = 32  # columns
# Each state costs two launches for each batch, so batches are as large as these bounds allow.
_MAX_HIDDEN_VALUES_PER_BATCH = 2**18
_MAX_VISIBLE_VALUES_PER_BATCH = 2**23
_BINARY_COLUMNS_PER_PASS = 256


class PseudoLikelihood:
    def __init__(self, rbm: RBM) -> None:
        self.rbm, self._weights = rbm, rbm.backend.to_numpy(rbm.weights).astype(float)
        self._visible = visible = rbm.visible.detached(rbm.backend.to_numpy(rbm.visible.bias))
        self._lowest = visible.bias + np.minimum(self._weights, 0).sum(1)
        self._highest = visible.bias + np.maximum(self._weights, 0).sum(1)
        self.states = sum(
            len(unit.states(0, 0)) + (0 if unit.is_discrete else self._highest[i] - self._lowest[i])
            for unit, span, _ in visible.spans()
            for i in range(span.start, span.stop, unit.size)
        )
        """About how many alternatives each row is compared with."""

    @property
    def batch_size(self) -> int:
        """The number of rows for which a call is most efficient."""
        hidden_limit = _MAX_HIDDEN_VALUES_PER_BATCH // self.rbm.hidden.width
        if self.rbm.backend.device != "cpu":
            hidden_limit *= _MAX_VISIBLE_VALUES_PER_BATCH // _MAX_HIDDEN_VALUES_PER_BATCH
        return max(min(hidden_limit, _MAX_VISIBLE_VALUES_PER_BATCH // self._visible.width), 1)

    def __call__(self, v: Array, report: Report | None = None) -> NDArray[np.float64]:
        """Return each row's pseudo-log-likelihood. `report` gets the fraction of the columns done."""
        hidden = _HiddenSide(self.rbm, v)
        host_v = self.rbm.backend.on_host(v)
        total = np.zeros(len(v))
        for unit, span, own in self._visible.spans():
            width = _BINARY_COLUMNS_PER_PASS if unit.is_binary else unit.size
            for start in range(span.start, span.stop, width):
                columns = slice(start, min(start + width, span.stop))
                values = host_v[:, columns].astype(float)
                if unit.is_binary:
                    total += self._by_flips(hidden, columns, values)
                else:
                    offset = start - span.start
                    parameters = tuple(array[offset : offset + width] for array in own)
                    side = alone(unit, self._visible.bias[columns], parameters)
                    total += self._by_states(hidden, side, columns, v, values)
                if report:
                    report(columns.stop / self._visible.width)
        return total

    def _by_flips(self, hidden: _HiddenSide, span: slice, v: NDArray[Any]) -> Any:
        """A binary unit has one other state, so a whole block needs one pass for each."""
        backend, moves = self.rbm.backend, 1 - 2 * v.T
        on_device, changes = backend.array(moves), backend.zeros(moves.shape)
        for i, row in enumerate(range(span.start, span.stop)):
            hidden.change(on_device[i].reshape(-1, 1), self.rbm.weights[row], 0.0, changes[i])
        bias = self._visible.bias[span, None]
        return _against_flip(backend.to_numpy(changes), moves, bias).sum(0)

    def _by_states(
        self, hidden: _HiddenSide, one: Side, span: slice, v: Array, values: NDArray[Any]
    ) -> NDArray[Any]:
        backend, [(unit, _, own)] = self.rbm.backend, one.spans()
        states = unit.states(self._lowest[span.start], self._highest[span.start], *own)
        added = backend.array(states @ self._weights[span])
        removed = backend.mult(v[:, span], self.rbm.weights[span], hidden.spare)
        changes = backend.zeros((len(states), len(v)))
        for k in range(len(states)):
            hidden.change(1.0, added[k], removed, out=changes[k])
        logits = backend.to_numpy(changes) - one.energy(states)[:, None]
        logits += one.energy(values)
        spacing = 1 if unit.is_discrete else states[1, 0] - states[0, 0]
        return np.asarray(-np.logaddexp.reduce(logits) - np.log(spacing))


def binary_estimate(rbm: RBM, rows: Rows) -> NDArray[np.float64]:
    """Exact for a narrow row. For a wide one it comes from one column, which the row's values pick."""
    is_narrow = rows.shape[1] <= _EVERY_FLIP_UP_TO
    size = chunk_rows(max(rbm.weights.shape) * (rows.shape[1] if is_narrow else 2))
    return np.concatenate([_estimate(rbm, v, is_narrow) for v in chunks(rows, size)])


def _estimate(rbm: RBM, v: NDArray[Any], from_every_column: bool) -> Any:
    backend, (rows, width) = rbm.backend, v.shape
    if from_every_column:
        v, columns = np.repeat(v, width, 0), np.tile(np.arange(width), rows)
    else:
        columns = np.array([zlib.crc32(row) % width for row in v.astype(np.float32, "C")])
    moves, hidden = 1 - 2 * v[np.arange(len(v)), columns], _HiddenSide(rbm, backend.array(v))
    backend.take_rows(rbm.weights, backend.array(columns, np.uint32), hidden.spare)
    changes, bias = backend.zeros(len(v)), backend.on_host(rbm.visible.bias)[columns]
    hidden.change(backend.array(moves[:, None]), hidden.spare, 0.0, changes)
    terms = _against_flip(backend.on_host(changes), moves, bias)
    return width * terms.reshape(rows, -1).mean(1, dtype=float)


def _against_flip(hidden_change: NDArray[Any], move: NDArray[Any], bias: NDArray[Any]) -> Any:
    """log p(a binary unit's state | the others), where `move` would flip it."""
    return -np.logaddexp(0, hidden_change + move * bias)


class _HiddenSide:
    """The hidden units' share of -F, for a batch of rows."""

    def __init__(self, rbm: RBM, v: Array) -> None:
        self._backend, self._side = backend, side = rbm.backend, rbm.hidden
        product = backend.mult(v, rbm.weights)
        self._x = backend.add_row(product, rbm.hidden.bias)
        self._log_partitions = side.compute_log_partition_terms(product)
        self._terms, self.spare = backend.zeros(product.shape), backend.zeros(product.shape)

    def change(self, scale: Value, added: Value, removed: Value, out: Array) -> None:
        """For each row, how much it grows if the total input moves by scale·added - removed."""
        arrays = self._terms, self._x, self._log_partitions, added, removed
        for unit, (terms, *operands), own in self._side.split(*arrays):
            self._backend.fuse(_change)(unit, scale, *operands, *own, out=terms)
        self._backend.sum_rows(self._terms.T, out)


def _change(ops: Ops, unit: Unit, scale: Value, *operands: Value) -> Value:
    x, log_partition, added, removed, *own = operands
    return unit.log_partition(ops, x + (scale * added - removed), *own) - log_partition
