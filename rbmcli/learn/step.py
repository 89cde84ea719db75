"""One update of an RBM (Hinton, 2002).

The gradient of the negative log-likelihood is a difference of two averages, one over the model's
own states (v', h') and one over the data (v, h):

    g_W = ⟨v'ᵀh'⟩ - ⟨vᵀh⟩      g_a = ⟨v'⟩ - ⟨v⟩      g_b = ⟨h'⟩ - ⟨h⟩

In CD-1 with binary units, as in the Apache SINGA tutorial, the states are:

    h = sigmoid(vW + b)      v' = sigmoid(gt(h, uniform)·Wᵀ + a)      h' = sigmoid(v'W + b)
"""

import math

import numpy as np

from ..backends import Ops, Value
from ..measure.reconstruction import error_weights, squared_difference
from ..model.rbm import RBM
from .feed import Feed
from .optimisers import Optimiser
from .phases import Contrastive, Persistent, Positive
from .plan import Plan, Record
from .standardization import Standardization
from .transforms import (
    Centering,
    Holding,
    MotifDecay,
    Sparsity,
    Transform,
    UnitConstraints,
    WeightMasking,
    smoothing,
)


class RbmLearner:
    """Owns every buffer of the step, so that the step can be captured."""

    def __init__(self, rbm: RBM, feed: Feed, plan: Plan, rate: float, reports: bool = True) -> None:
        """Unless it `reports`, it spends nothing on the reconstruction error."""
        self.rbm, self.feed, self.rate, self._reports = rbm, feed, rate, reports
        self.backend = backend = rbm.backend
        rbm = rbm.coarsened()
        self.positive = Positive(rbm, feed)
        negative = Contrastive if plan.algorithm == "cd" else Persistent
        self.negative = negative(rbm, feed, plan, reports)
        self.gradient = g = rbm.parameters.zeros_like()
        transforms: list[Transform] = [UnitConstraints(rbm)]
        if plan.sparsity:
            transforms.append(Sparsity(rbm, plan.sparsity, plan.sparsity_cost))
        deviations = None
        if plan.standardize:
            transforms.append(standardization := Standardization(rbm, g))
            deviations = standardization.hidden_deviations
        elif plan.center:
            transforms.append(Centering(rbm, g))
        transforms += smoothing(rbm, g, transforms)
        if plan.motif_decay:
            transforms.append(MotifDecay(rbm, plan.motif_decay, deviations))
        last = [Holding(rbm) if rbm.has_linear_block else WeightMasking(rbm)]
        self.optimiser = Optimiser(
            rbm.parameters, g, plan, rate, feed.clock, transforms, last, deviations
        )
        self._transforms = transforms
        shape = feed.batch_size, rbm.visible.width
        self._rebuilt, self._errors = backend.zeros(shape), backend.zeros(shape)
        self._error_weights = error_weights(feed.forward.inputs, shape[1], len(feed.forward.layers))
        self.sums = [g.flat, *(array for transform in transforms for array in transform.sums)]
        self.state = self.optimiser.state
        self.rank_state = {"squared_errors": self._errors, **self.negative.state}
        self.work = plan.work_per_step(rbm.weights.size)

    def statistics(self, rows: int) -> None:
        v = self.feed.take(rows)
        h = self.positive.run(v, self.negative.h_sample, self.feed.draws(rows))
        rebuilt = self._rebuilt[: len(v)]
        v_model, h_model, rows_each = self.negative.run(rows, rebuilt)

        # A short last batch is divided by the full size too, so that every row weighs the same.
        weight = 1 / self.feed.batch_size
        phases = (v_model, h_model, rows_each * weight), (v, h, -weight)
        self.positive.rbm.sum_statistics(phases, self.gradient)

        for transform in self._transforms:
            transform.observe_batch(v, h, rows)
        if self._reports:
            filler, errors = self.positive.filler, self._errors[: len(v)]
            known = filler.known[: len(v)] if filler else v
            self.backend.fuse(_add_error)(errors, known, rebuilt, bool(filler), out=errors)

    def update(self) -> None:
        self.optimiser.update()

    def running_sum(self) -> float:
        """The errors of the epoch so far; NaN if a parameter is."""
        backend = self.backend
        if not np.isfinite(backend.to_numpy(self.rbm.hidden.bias)).all():
            return math.nan
        if not self._reports:
            return 0.0
        by_column = backend.to_numpy(backend.sum_rows(self._errors))
        with np.errstate(all="ignore"):
            return float((by_column * self._error_weights).sum())

    def finish_epoch(self, total: float) -> Record:
        if self._reports:
            self.backend.copy(0.0, self._errors)
        figures = self.negative.chains.figures(self.feed.steps_per_epoch, self.feed.team)
        return {"reconstruction_error": total / self.feed.rows, **figures}


def _add_error(ops: Ops, total: Value, v: Value, rebuilt: Value, has_missing: bool) -> Value:
    return total + squared_difference(ops, v, rebuilt, has_missing)
