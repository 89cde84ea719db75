"""Turns a formula into an elementwise operation."""

import functools
import re
from typing import Any

from ..base import Array
from ..ops import Formula, Value
from ..trace import PhiloxTracer, Tracer, analyse, check_outputs, trace
from .operations import ElementwiseOperation

_trace_formula = functools.lru_cache(maxsize=1024)(trace)


class FastTracer(PhiloxTracer):
    """For bfloat16 precision, where sampling would otherwise take longer than the matmuls."""

    def sigmoid(self, x: Value) -> Value:
        return self.call("approximate_sigmoid", x)


def make_formula_operation(
    formula: Formula,
    arguments: tuple[Any, ...],
    outputs: tuple[Array, ...],
    tracer_type: type[Tracer] = Tracer,
) -> ElementwiseOperation:
    call = analyse(arguments, outputs)
    traced = _trace_formula(formula, call.signature, tracer_type)
    check_outputs(traced, outputs)
    name = getattr(formula, "__name__", "formula")
    return ElementwiseOperation(
        name=re.sub("[^A-Za-z0-9]+", "_", name).strip("_"),
        layout=(call.rows, call.columns),
        inputs=tuple(value for value, _ in call.values[: -len(outputs)]),
        outputs=outputs,
        trace=traced,
    )
