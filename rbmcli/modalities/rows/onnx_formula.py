"""Adds an elementwise formula over `Ops` to an ONNX graph, one node for each operation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...backends import Formula, Ops, Value

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph

_OPERATORS = {
    "exponential": "Exp",
    "logarithm": "Log",
    "square_root": "Sqrt",
    "sine": "Sin",
    "maximum": "Max",
    "greater": "Greater",
}


def add_formula(graph: OnnxGraph, formula: Formula, tensor: str, *constants: Any) -> str:
    """Add `formula(ops, tensor, *constants)` in float32, and return the result's name."""
    ops = _OnnxOps(graph)
    return str(formula(ops, _Tensor(ops, tensor), *constants).name)


def _make_operators(operator: str) -> Iterator[Callable[[_Tensor, Value], _Tensor]]:
    yield lambda self, other: self.ops.add_node(operator, self, other)
    yield lambda self, other: self.ops.add_node(operator, other, self)


class _Tensor:
    __array_ufunc__ = None  # so that an array on the left defers to the reflected operator

    def __init__(self, ops: _OnnxOps, name: str) -> None:
        self.ops = ops
        self.name = name

    __add__, __radd__ = _make_operators("Add")
    __sub__, __rsub__ = _make_operators("Sub")
    __mul__, __rmul__ = _make_operators("Mul")
    __truediv__, __rtruediv__ = _make_operators("Div")

    def __neg__(self) -> _Tensor:
        return self.ops.add_node("Neg", self)


class _OnnxOps(Ops):
    def __init__(self, graph: OnnxGraph) -> None:
        self._graph = graph

    def call(self, function: str, *operands: Value) -> _Tensor:
        result = self.add_node(_OPERATORS[function], *operands)
        if function == "greater":
            return _Tensor(self, self._graph.add_cast(result.name, np.float32))
        return result

    def add_node(self, operator: str, *operands: Value) -> _Tensor:
        inputs = (x.name if isinstance(x, _Tensor) else np.asarray(x, np.float32) for x in operands)
        return _Tensor(self, self._graph.add_node(operator, *inputs))
