"""Updates of named parameters from their gradient, which points uphill in the loss.

A rule maps the gradient and its own moments to a change and the new moments.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..backends import Array, Formula, Ops, Value
from ..model.parameters import Parameters
from .plan import Descent
from .transforms import Transform, decays

_ADAM_SQUARE_DECAY = 0.999
_ADAM_FLOOR = 1e-8


def _plain(ops: Ops, g: Value, rate: Value, momentum: Value, t: Value) -> Value:
    return (rate * g,)


def _sgd(ops: Ops, g: Value, rate: Value, momentum: Value, t: Value, velocity: Value) -> Value:
    velocity = momentum * velocity + rate * g
    return velocity, velocity


def _adam(
    ops: Ops, g: Value, rate: Value, momentum: Value, t: Value, mean: Value, square: Value
) -> Value:
    """Kingma and Ba, 2015, with `momentum` as β₁."""
    mean = momentum * mean + (1.0 - momentum) * g
    square = _ADAM_SQUARE_DECAY * square + (1.0 - _ADAM_SQUARE_DECAY) * g * g
    mean_bias = 1.0 - ops.exp(t * ops.log(ops.maximum(momentum, 1e-30)))
    square_bias = 1.0 - ops.exp(t * math.log(_ADAM_SQUARE_DECAY))
    size = rate * ops.sqrt(square_bias) / mean_bias
    return size * mean / (ops.sqrt(square) + _ADAM_FLOOR), mean, square


_RULES: dict[str, tuple[Formula, tuple[str, ...]]] = {
    "plain": (_plain, ()),
    "sgd": (_sgd, ("velocity",)),
    "adam": (_adam, ("mean", "square")),
}


class _Kernel(NamedTuple):
    """What an update's kernel is compiled for."""

    rule: str
    schedule: str
    terms: tuple[tuple[Formula, int], ...]  # each with its number of operands
    scale_count: int
    writes_change: bool


def _update(
    ops: Ops, kernel: _Kernel, step: Value, steps: Value, rate: Value, momentum: Value, *rest: Value
) -> Value:
    """`rest` is the parameter, its gradient, each term's operands, the scales, and the rule's moments."""
    p, g, *operands = rest
    t = ops.to_float(step)
    if kernel.schedule == "linear":
        rate = rate * (1.0 - t / steps)
    elif kernel.schedule == "cosine":
        rate = rate * (0.5 - 0.5 * ops.sin(math.pi * (t / steps - 0.5)))
    for formula, count in kernel.terms:
        g, operands = formula(ops, g, p, *operands[:count]), operands[count:]
    for _ in range(kernel.scale_count):
        scale = operands.pop(0)
        g, rate = g * scale, rate * scale
    change, *moments = _RULES[kernel.rule][0](ops, g, rate, momentum, t + 1.0, *operands)
    return (p - change, *moments, change) if kernel.writes_change else (p - change, *moments)


class Optimiser:
    """Applies the transforms in order, then the plan's decays, then the `last` terms, then its rule."""

    def __init__(
        self,
        parameters: Parameters,
        gradient: Parameters,
        plan: Descent,
        rate: float,
        clock: tuple[Array, int],
        transforms: Sequence[Transform] = (),
        last: Sequence[Transform] = (),
        deviations: Array = None,
    ) -> None:
        """`clock` is the step counter, and the steps in the run. See `decays` for `deviations`."""
        self._backend, self._transforms = parameters.backend, transforms
        # With no momentum, SGD's velocity is only its last change, and is not worth keeping.
        rule = "plain" if plan.optimizer == "sgd" and not plan.momentum else plan.optimizer
        moments = {name: parameters.zeros_like() for name in _RULES[rule][1]}
        self._change = moments.get("velocity", gradient)
        self.state = {f"{kind}/{name}": x for kind in moments for name, x in moments[kind].items()}
        for transform in transforms:
            self.state |= transform.state
        scales = {name: arrays for one in transforms for name, arrays in one.scales.items()}

        chain = [*transforms, *decays(plan, parameters.layout, deviations), *last]
        terms = {name: [t.terms[name] for t in chain if name in t.terms] for name in parameters}
        self._launches: list[tuple[tuple[Any, ...], tuple[Array, ...]]] = []
        # Neighbouring vectors that are treated alike share a launch.
        for _, run in itertools.groupby(terms, lambda n: (parameters[n].ndim, *map(id, terms[n]))):
            names = list(run)
            buffers = parameters, gradient, *moments.values()
            p, g, *own = (buffer.run(names[0], names[-1]) for buffer in buffers)
            applied = terms[names[0]]
            writes_change = self._change is gradient and any(term.needs_change for term in applied)
            formulas = tuple((term.formula, len(term.operands)) for term in applied)
            operands = (operand for term in applied for operand in term.operands)
            own_scales = scales.get(names[0], ())
            kernel = _Kernel(rule, plan.schedule, formulas, len(own_scales), writes_change)
            arguments = kernel, *clock, rate, plan.momentum, p, g, *operands, *own_scales, *own
            self._launches.append((arguments, (p, *own, g) if writes_change else (p, *own)))

    def update(self) -> None:
        for transform in self._transforms:
            transform.prepare()
        for arguments, outputs in self._launches:
            self._backend.fuse(_update)(*arguments, out=outputs)
        for transform in self._transforms:
            transform.finish(self._change)
