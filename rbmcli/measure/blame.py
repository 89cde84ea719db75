"""Finds the visible unit of each row that is least probable given the others.

    deviance(i) = log maxₛ p(vᵢ = s | the others) - log p(vᵢ | the others)

The exact conditional needs a free energy for every state. So p(vᵢ | E[h | v]), which needs two matmuls
for all units, selects a few candidates, and only those get the exact conditional.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Ops, Value
from ..model.rbm import RBM
from ..model.side import Side, alone
from ..model.units import Unit
from ..model.units.base import units_of
from ..rows import chunk_rows, chunks

_CANDIDATE_COUNT = 3
_MIN_PROBABILITY = 1e-30
_MAX_BINARY_PROBABILITY = 1 - 1e-7  # float32 rounds larger ones to 1


class Blame(NamedTuple):
    """For each row, the unit with the highest deviance and its expected state."""

    unit_indices: NDArray[np.intp]
    """Of shape (rows,). A one-hot group counts as one unit."""
    expected: NDArray[Any]
    """The visible rows, with that unit replaced by its mean given the others."""


def assign_blame(rbm: RBM, visible: NDArray[Any], costs: NDArray[Any]) -> Blame:
    """Return the unit to blame in each row of `visible`, which has no NaN.

    `costs` has shape (rows, units), and is added to the deviances. -inf excludes a unit.
    """
    backend = rbm.backend
    side = rbm.visible.detached(backend.to_numpy(rbm.visible.bias))
    estimates = _estimate_deviances(rbm, side, visible) + costs
    candidate_count = min(_CANDIDATE_COUNT, estimates.shape[1])
    candidates = np.argpartition(-estimates, candidate_count - 1)[:, :candidate_count]

    conditionals = _Conditionals(rbm, side, visible)
    unit_indices = candidates[:, 0].copy()
    max_deviances = np.full(len(visible), -np.inf)
    unit_means = np.zeros((len(visible), max(unit.size for unit, _ in rbm.inputs)))
    units = list(units_of(rbm.inputs))
    for index in np.unique(candidates).tolist():
        unit, span = units[index]
        rows = np.flatnonzero((candidates == index).any(1))
        deviances, means = conditionals.compute_unit(unit, span, rows)
        deviances += costs[rows, index]
        is_higher = deviances > max_deviances[rows]
        rows = rows[is_higher]
        unit_indices[rows] = index
        max_deviances[rows] = deviances[is_higher]
        unit_means[rows, : unit.size] = means[is_higher]

    expected = visible.copy()
    for index in np.unique(unit_indices).tolist():
        unit, span = units[index]
        is_blamed = unit_indices == index
        expected[is_blamed, span] = unit_means[is_blamed, : unit.size]
    return Blame(unit_indices, expected)


def _estimate_deviances(rbm: RBM, side: Side, visible: NDArray[Any]) -> NDArray[Any]:
    """Return each unit's deviance given the hidden means, with shape (rows, units)."""
    backend = rbm.backend
    hidden_means = backend.zeros((len(visible), rbm.hidden.width))
    visible_means = backend.zeros(visible.shape)
    rbm.h_from_v(backend.array(visible), mean=hidden_means)
    rbm.v_from_h(hidden_means, mean=visible_means)
    all_means = backend.to_numpy(visible_means)
    deviances = []
    for unit, span, parameters in side.spans():
        states = visible[:, span]
        means = all_means[:, span]
        if not unit.is_discrete:
            kernel = side.backend.fuse(_compute_base_energy)
            deviances.append(kernel(unit, states - means, *parameters, out=np.empty(states.shape)))
        elif unit.is_binary:
            means = means.clip(1 - _MAX_BINARY_PROBABILITY, _MAX_BINARY_PROBABILITY)
            logits = np.log(means / (1 - means))
            deviances.append(logits.clip(0) - states * logits)
        else:
            shape = len(visible), -1, unit.size
            observed = (states * means).reshape(shape).sum(2).clip(_MIN_PROBABILITY)
            deviances.append(np.log(means.reshape(shape).max(2) / observed))
    return np.hstack(deviances)


def _compute_base_energy(ops: Ops, unit: Unit, state: Value, *parameters: Value) -> Value:
    return unit.base_energy(ops, state, *parameters)


class _Conditionals:
    """Exact distributions of single visible units given the others, for a batch of rows."""

    def __init__(self, rbm: RBM, side: Side, visible: NDArray[Any]) -> None:
        backend = rbm.backend
        self._rbm = rbm
        self._side = side
        self._visible = visible
        self._weights = backend.to_numpy(rbm.weights)
        self._products = backend.to_numpy(backend.mult(backend.array(visible), rbm.weights))

    def compute_unit(
        self, unit: Unit, span: slice, rows: NDArray[np.intp]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the deviances and the conditional means of the unit in `span`, for `rows`."""
        weights = self._weights[span]
        bias = self._side.bias[span]
        parameters = self._get_parameters(span)
        min_input = bias[0] + weights[0].clip(max=0).sum()
        max_input = bias[0] + weights[0].clip(min=0).sum()
        states = unit.states(min_input, max_input, *parameters)
        unit_side = alone(unit, bias, parameters)

        observed = self._visible[rows, span]
        products = self._products[rows]
        observed_logits = self._compute_hidden_terms(products) - unit_side.energy(observed)
        other_products = products - observed @ weights
        state_products = (states @ weights).astype(weights.dtype)
        hidden_terms = [
            self._compute_hidden_terms(chunk[:, None] + state_products)
            for chunk in chunks(other_products, chunk_rows(state_products.size))
        ]
        logits = np.concatenate(hidden_terms) - unit_side.energy(states)
        max_logits = logits.max(1)
        probabilities = np.exp(logits - max_logits[:, None])
        probabilities /= probabilities.sum(1, keepdims=True)
        return max_logits - observed_logits, probabilities @ states

    def _compute_hidden_terms(self, products: NDArray[Any]) -> NDArray[np.float64]:
        """Return the hidden units' part of -F. The last axis of `products` is summed out."""
        hidden = self._rbm.hidden
        matrix = hidden.backend.array(products.reshape(-1, hidden.width))
        return hidden.log_partition(matrix).reshape(products.shape[:-1])

    def _get_parameters(self, span: slice) -> tuple[NDArray[Any], ...]:
        """Return the trained parameters, such as a variance, of the unit in `span`."""
        _, block_span, parameters = next(
            block for block in self._side.spans() if span.start < block[1].stop
        )
        start = span.start - block_span.start
        stop = span.stop - block_span.start
        return tuple(values[start:stop] for values in parameters)
