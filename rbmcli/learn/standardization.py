"""Standardized training: gradient descent in the weights of standardized units.

The coupling is w̃·(v - μ)(h - λ)/(σ_v·σ_h), so the plain weight is w = w̃/(σ_v·σ_h). The visible moments
are those of the data, and the hidden ones are moving averages. Only the plain parameters are stored, so
the distribution does not change when the averages do.

The penalties apply to w·σ_h. Otherwise a continuous unit could evade them by growing, and one with a
small variance would lose all its weights. They ignore σ_v, so a rare column's weights stay small.

Each σ is relative to a typical one for its side, so that one learning rate suits weights and biases.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Ops, Value
from ..model.parameters import Parameters
from ..model.rbm import RBM
from .transforms import Centering, update_moving_average

_VARIANCE_OFFSET = 0.1
"""Added to each relative variance, so that a constant unit does not get an unbounded step."""


def compute_visible_scales(variances: NDArray[Any]) -> NDArray[np.float64]:
    """Return each column's 1/σ_v, which is 1 for a column that has the mean variance."""
    relative_variances = variances / (variances.mean() or 1)
    return np.asarray(np.sqrt((1 + _VARIANCE_OFFSET) / (relative_variances + _VARIANCE_OFFSET)))


class Standardization(Centering):
    """Centers the gradient, and scales each weight's gradient and step by 1/(σ_v·σ_h)."""

    def __init__(self, rbm: RBM, gradient: Parameters) -> None:
        super().__init__(rbm, gradient)
        backend = rbm.backend
        # A binary unit's variance is at most 1/4, and a continuous unit's starts at 1.
        typical_variances = np.concatenate(
            [np.full(width, 0.25 if unit.is_binary else 1.0) for unit, width in rbm.hidden.blocks]
        )
        self._typical_variances = backend.array(typical_variances)
        self._variances = backend.array(typical_variances)
        self._batch_variances = backend.zeros(rbm.hidden.width)
        self._hidden_scales = backend.zeros(rbm.hidden.width)
        self.hidden_deviations = backend.zeros(rbm.hidden.width)
        """σ_h, for the penalties. `prepare` fills it."""
        visible_scales = compute_visible_scales(np.asarray(rbm.data_moments)[1])
        self.scales["weights"] = backend.array(visible_scales[:, None]), self._hidden_scales
        self.state["hidden_variance"] = self._variances
        self.sums.append(self._batch_variances)

    def observe_batch(self, v: Array, h: Array, row_count: int) -> None:
        """Var(h) is the mean of Var(h | v) + (E[h | v] - λ)²."""
        super().observe_batch(v, h, row_count)
        rbm, backend = self.rbm, self.rbm.backend
        terms = rbm.upward(v, backend.scratch(h.shape))
        rbm.hidden.compute_variances(terms, out=terms)
        backend.fuse(_add_squared_deviation)(terms, h, self.lam, out=terms)
        backend.sum_rows(terms, self._batch_variances, 1 / row_count)

    def prepare(self) -> None:
        super().prepare()
        operands = self._variances, self._batch_variances, self._typical_variances
        outputs = self._variances, self.hidden_deviations, self._hidden_scales
        self.rbm.backend.fuse(_update_scale)(*operands, out=outputs)


def _add_squared_deviation(ops: Ops, variance: Value, mean: Value, offset: Value) -> Value:
    deviation = mean - offset
    return variance + deviation * deviation


def _update_scale(ops: Ops, variance: Value, latest: Value, typical: Value) -> Value:
    """Return the new moving average of the variance, σ_h and 1/σ_h."""
    variance = update_moving_average(ops, variance, latest)
    deviation = ops.sqrt((variance / typical + _VARIANCE_OFFSET) / (1 + _VARIANCE_OFFSET))
    return variance, deviation, 1.0 / deviation
