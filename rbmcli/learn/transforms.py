"""Changes to a gradient on its way to the optimiser. Their terms are fused into the update's kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Formula, Ops, Value, scaled
from ..model.layer import Layer
from ..model.parameters import Parameter, Parameters
from ..model.rbm import RBM
from ..model.units.base import units_of
from .plan import Descent

_OFFSET_RATE = 0.01
_SMOOTHED_AT_ONCE = 1024  # columns


class Term(NamedTuple):
    formula: Formula
    """(ops, gradient, parameter, *operands) -> gradient."""
    operands: tuple[Any, ...]
    needs_change: bool = False
    """Whether `finish` reads what this update subtracts from the parameter."""


class Transform:
    def __init__(self) -> None:
        self.terms: dict[str, Term] = {}
        """By the name of the parameter."""
        self.state: dict[str, Array] = {}
        self.scales: dict[str, tuple[Array, ...]] = {}
        """By the name of the parameter. The optimizer descends in its quotient by their product."""
        self.sums: list[Array] = []
        """What `observe_batch` fills. The ranks add them up before an update."""

    def observe_batch(self, v: Array, h: Array, row_count: int) -> None:
        """Take this rank's shard of a batch of `row_count` rows, and its hidden activations."""

    def prepare(self) -> None:
        """Before an update."""

    def finish(self, change: Parameters) -> None:
        """After one."""


class Penalty(Transform):
    def __init__(
        self, formula: Formula, strength: float, names: Sequence[str], deviations: Array
    ) -> None:
        super().__init__()
        self.terms = dict.fromkeys(names, Term(formula, (strength, None)))
        self.terms["weights"] = Term(formula, (strength, deviations))


def decays(plan: Descent, layout: Sequence[Parameter], deviations: Array) -> list[Transform]:
    """Return the L2 and L1 penalties, on the weights times any `deviations` of their hidden units."""
    names = [p.name for p in layout if p.decays or (plan.decay_biases and p.name.endswith("_bias"))]
    penalties = (_l2, plan.weight_decay), (_l1, plan.l1_decay)
    return [
        Penalty(formula, strength, names, deviations) for formula, strength in penalties if strength
    ]


class Centering(Transform):
    """The gradient for v - μ and h - λ, where μ and λ are the means (Montavon and Müller, 2012).

    It is applied as corrections, so that the data keeps its zeros and the parameters stay those of
    the plain model:  g_W -= μᵀg_b + g_aᵀλ,  and once W has moved by ΔW,  a -= λΔWᵀ  and  b -= μΔW.
    """

    def __init__(self, rbm: RBM, gradient: Parameters) -> None:
        super().__init__()
        self.rbm, backend = rbm, rbm.backend
        self.mu = backend.array(rbm.input_means())
        hidden_offset = backend.zeros((1, rbm.hidden.width))
        rbm.h_from_v(self.mu.reshape(1, -1), mean=hidden_offset)
        self.lam, self.activity = hidden_offset[0], backend.zeros(rbm.hidden.width)
        columns = self.mu.reshape(-1, 1), gradient["visible_bias"].reshape(-1, 1)
        self.terms["weights"] = Term(_centered, (*columns, self.lam, gradient["hidden_bias"]), True)
        self.state["hidden_offset"] = hidden_offset
        self.sums.append(self.activity)

    def observe_batch(self, v: Array, h: Array, row_count: int) -> None:
        self.rbm.backend.sum_rows(h, self.activity, 1 / row_count)

    def prepare(self) -> None:
        self.rbm.backend.fuse(update_moving_average)(self.lam, self.activity, out=self.lam)

    def finish(self, change: Parameters) -> None:
        rbm, subtracted = self.rbm, change["weights"]
        rbm.backend.sum_rows(subtracted.T, rbm.visible.bias, beta=1, weights=self.lam)
        rbm.backend.sum_rows(subtracted, rbm.hidden.bias, beta=1, weights=self.mu)


class Sparsity(Transform):
    """Pulls each unit's mean activation to a target, by its bias alone (Lee, Ekanadham and Ng, 2008)."""

    def __init__(self, rbm: RBM, target: float, cost: float) -> None:
        super().__init__()
        self._backend = rbm.backend
        self._activity = rbm.backend.zeros(rbm.hidden.width)
        self.terms["hidden_bias"] = Term(_pulled, (self._activity, target, cost))
        self.sums.append(self._activity)

    def observe_batch(self, v: Array, h: Array, row_count: int) -> None:
        self._backend.sum_rows(h, self._activity, 1 / row_count)


class MotifDecay(Transform):
    """The penalty λ/2n·Σₘ(Σᵢ|w_im|)² for n visible columns (Tubiana, Cocco and Monasson, 2019).

    It is an L1 decay that grows with a unit's own weights, so all the units stay in use, and each is sparse.
    """

    def __init__(self, rbm: RBM, strength: float, deviations: Array) -> None:
        """It applies to the weights times any `deviations` of their hidden units."""
        super().__init__()
        self._deviations = deviations
        self._backend, self._weights, self._factor = (
            rbm.backend,
            rbm.weights,
            strength / len(rbm.weights),
        )
        self._sizes, self._strengths = map(rbm.backend.zeros, (rbm.weights.shape, rbm.hidden.width))
        self.terms["weights"] = Term(_l1, (self._strengths, deviations))

    def prepare(self) -> None:
        self._backend.fuse(_size)(self._weights, out=self._sizes)
        self._backend.sum_rows(self._sizes, self._strengths, self._factor)
        if self._deviations is not None:
            self._backend.fuse(scaled)(self._strengths, self._deviations, out=self._strengths)


class Smoothing(Transform):
    """g_W ← K·g_W, where K is the covariance that each ordered unit expects of its weights.

    With an L2 decay after it, the weights settle where that Gaussian prior puts them.
    """

    def __init__(self, layer: Layer, gradient: Parameters, earlier: Sequence[Transform]) -> None:
        """It takes over the `earlier` transforms' terms for the weights, which must come before K."""
        super().__init__()
        self._backend, self._gradient = layer.backend, gradient["weights"]
        self._rough, self._weights = layer.backend.zeros(layer.weights.shape), layer.weights
        self._terms = [one.terms.pop("weights") for one in earlier if "weights" in one.terms]
        if any(term.needs_change for term in self._terms):
            self.terms["weights"] = Term(_same, (), True)
        runs: list[list[tuple[slice, Any]]] = [[]]
        for unit, span in units_of(layer.inputs):
            if runs[-1] and span.stop - runs[-1][0][0].start > _SMOOTHED_AT_ONCE:
                runs.append([])
            means = layer.input_means()[span]
            runs[-1].append((span, unit.prior(means) if unit.is_ordered else np.eye(unit.size)))
        self._priors = [
            (slice(run[0][0].start, run[-1][0].stop), layer.backend.array(_diagonal(run)))
            for run in runs
        ]

    def prepare(self) -> None:
        backend = self._backend
        for term in self._terms:
            operands = self._gradient, self._weights, *term.operands
            backend.fuse(term.formula)(*operands, out=self._gradient)
        backend.copy(self._gradient, self._rough)
        for span, prior in self._priors:
            backend.mult(prior, self._rough[span], self._gradient[span])


def smoothing(layer: Layer, gradient: Parameters, earlier: Sequence[Transform]) -> list[Transform]:
    return [Smoothing(layer, gradient, earlier)] if layer.has_ordered_inputs else []


class Holding(Transform):
    """Keeps the units after the first hidden block as they are."""

    def __init__(self, rbm: RBM) -> None:
        super().__init__()
        is_free = rbm.backend.array(np.arange(rbm.hidden.width) < rbm.hidden.blocks[0].width)
        self.terms = {name: Term(_masked, (is_free,)) for name in ("weights", "hidden_bias")}


class WeightMasking(Transform):
    """Keeps the weights outside the layer's mask unchanged. It must be the last term."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        if layer.weight_mask is not None:
            self.terms["weights"] = Term(_masked, (layer.backend.array(layer.weight_mask),))


class UnitConstraints(Transform):
    """Keeps the units' own parameters above their lower bounds, and the frozen ones unchanged."""

    def __init__(self, rbm: RBM) -> None:
        super().__init__()
        self._backend = rbm.backend
        self._lower_bounds = []
        for parameter in (*rbm.visible_unit_parameters, *rbm.hidden_unit_parameters):
            if parameter.is_frozen:
                self.terms[parameter.name] = Term(_masked, (0.0,))
            if parameter.lower_bound is not None:
                self._lower_bounds.append((rbm.parameters[parameter.name], parameter.lower_bound))

    def finish(self, change: Parameters) -> None:
        for values, lower_bound in self._lower_bounds:
            self._backend.fuse(Ops.maximum)(values, lower_bound, out=values)


def _diagonal(blocks: Sequence[tuple[slice, Any]]) -> Any:
    first = blocks[0][0].start
    whole = np.zeros((blocks[-1][0].stop - first,) * 2)
    for span, block in blocks:
        own = slice(span.start - first, span.stop - first)
        whole[own, own] = block
    return whole


def _same(ops: Ops, g: Value, p: Value) -> Value:
    return g


def _size(ops: Ops, p: Value) -> Value:
    return ops.maximum(p, -p)


def _masked(ops: Ops, g: Value, p: Value, is_free: Value) -> Value:
    return g * is_free


def _l2(ops: Ops, g: Value, p: Value, strength: Value, deviation: Value) -> Value:
    if deviation is not None:
        strength = strength * deviation * deviation
    return g + strength * p


def _l1(ops: Ops, g: Value, p: Value, strength: Value, deviation: Value) -> Value:
    if deviation is not None:
        strength = strength * deviation
    return g + strength * (ops.gt(p, 0.0) - ops.gt(0.0, p))


def _centered(ops: Ops, g: Value, p: Value, mu: Value, g_a: Value, lam: Value, g_b: Value) -> Value:
    return g - mu * g_b - g_a * lam


def update_moving_average(ops: Ops, average: Value, latest: Value) -> Value:
    return average + _OFFSET_RATE * (latest - average)


def _pulled(ops: Ops, g: Value, p: Value, activity: Value, target: Value, cost: Value) -> Value:
    return g + cost * (activity - target)
