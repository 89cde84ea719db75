"""Runs a formula on symbols, to list its arithmetic as statements valid in both Python and C."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .base import Array, has_contiguous_rows
from .ops import Formula, Ops, Value
from .random import Draws


class Operand(NamedTuple):
    """What a kernel knows of an operand when it is compiled. Sizes come at launch."""

    is_word: bool  # uint32, not float32
    is_array: bool
    by_column: bool  # varies along a row; otherwise one value serves the whole row
    by_row: bool = False  # is a matrix, and so may vary down a column


class Statement(NamedTuple):
    name: str
    is_word: bool
    expression: str


@dataclass(frozen=True)
class Trace:
    """A formula over `row`, `column` and the operands `x0`, `x1`, ..."""

    operands: tuple[Operand, ...]
    statements: tuple[Statement, ...]
    results: tuple[Statement, ...]


class Call(NamedTuple):
    """One call of a formula, split into what selects the kernel and what is passed to it."""

    signature: tuple[Hashable, ...]
    values: list[tuple[Any, int]]  # each operand, then each output, with its row step
    rows: int
    columns: int


def analyse(arguments: tuple[Any, ...], outputs: tuple[Array, ...]) -> Call:
    """Check the arguments' shapes against the outputs', and say how each one broadcasts."""
    rows, columns = (1, *outputs[0].shape)[-2:]
    values: list[tuple[Any, int]] = []

    def describe(value: Any) -> Hashable:
        if isinstance(value, Real) and not isinstance(value, bool):
            is_word = isinstance(value, np.uint32)
            values.append((value if is_word else float(value), 0))
            return Operand(is_word, False, False)
        if not hasattr(value, "strides"):
            return value  # type: ignore[no-any-return]
        height, width = (1, *value.shape)[-2:]
        if value.ndim > 2 or height not in (1, rows) or width not in (1, columns):
            raise ValueError(f"cannot broadcast shape {value.shape} to {outputs[0].shape}")
        if value.dtype not in (np.float32, np.uint32):
            raise ValueError(f"formulas take float32 and uint32 arrays, not {value.dtype}")
        if width > 1 and not has_contiguous_rows(value):
            raise ValueError("formulas need arrays whose rows are contiguous")
        values.append((value, value.strides[0] // value.itemsize if height > 1 else 0))
        return Operand(value.dtype == np.uint32, True, width > 1, value.ndim == 2)

    # Not by recursion, whose reference cycle would keep the arrays until the next collection.
    signature = tuple(
        Draws._make(map(describe, x)) if isinstance(x, Draws) else describe(x) for x in arguments
    )
    for output in outputs:
        if output.shape != outputs[0].shape:
            raise ValueError("a formula's outputs must have one shape")
        describe(output)
    return Call(signature, values, rows, columns)


def trace(
    formula: Formula, signature: tuple[Hashable, ...], tracer_type: type[Tracer] | None = None
) -> Trace:
    """List what `formula` computes for arguments of this signature."""
    tracer = (tracer_type or Tracer)()
    operands: list[Operand] = []

    def stand_in(kind: Hashable) -> Any:
        if isinstance(kind, Draws):
            return Draws(*map(stand_in, kind))
        if not isinstance(kind, Operand):
            return kind
        operands.append(kind)
        return _Symbol(tracer, f"x{len(operands) - 1}", kind.is_word)

    returned = formula(tracer, *map(stand_in, signature))
    symbols = map(tracer.symbol, returned if isinstance(returned, tuple) else (returned,))
    results = tuple(Statement(f"y{i}", s.is_word, s.name) for i, s in enumerate(symbols))
    return Trace(tuple(operands), tuple(tracer.statements), results)


def check_outputs(traced: Trace, outputs: tuple[Array, ...]) -> None:
    if [result.is_word for result in traced.results] != [o.dtype == np.uint32 for o in outputs]:
        raise ValueError("the outputs do not match the formula's results in number and type")


def _operators(sign: str) -> Iterator[Callable[[_Symbol, Value], _Symbol]]:
    yield lambda self, other: self.tracer.binary(sign, self, other, self.is_word)
    yield lambda self, other: self.tracer.binary(sign, other, self, self.is_word)


@dataclass(frozen=True)
class _Symbol:
    tracer: Tracer
    name: str
    is_word: bool

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")
    __xor__, __rxor__ = _operators("^")
    __or__, __ror__ = _operators("|")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators(">>")

    def __neg__(self) -> _Symbol:
        return self.tracer.binary("*", self, -1.0, False)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on an operand's value")


class Tracer(Ops):
    """Records each operation as a statement. A subclass may emit its device's own functions."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.row = _Symbol(self, "row", True)
        self.column = _Symbol(self, "column", True)

    def call(self, function: str, *operands: Value) -> _Symbol:
        names = ", ".join(self.symbol(operand).name for operand in operands)
        return self._emit(f"{function}({names})", function == "to_word")

    def binary(self, sign: str, left: Value, right: Value, is_word: bool) -> _Symbol:
        x, y = self.symbol(left, is_word), self.symbol(right, is_word)
        if x.is_word != y.is_word:
            raise TypeError("a formula mixes uint32 with floats; convert with ops.to_float")
        return self._emit(f"{x.name} {sign} {y.name}", is_word)

    def symbol(self, value: Value, is_word: bool = False) -> _Symbol:
        if isinstance(value, _Symbol):
            return value
        literal = f"word({value:d})" if is_word else f"real({float(value)!r})"
        return _Symbol(self, literal, is_word)

    def _emit(self, expression: str, is_word: bool) -> _Symbol:
        name = f"t{len(self.statements)}"
        self.statements.append(Statement(name, is_word, expression))
        return _Symbol(self, name, is_word)


class PhiloxTracer(Tracer):
    """Samples `coarse` draws with Philox-4x32, which takes a third of Threefry's time."""

    def _fractions(self, draws: Draws) -> list[Value]:
        if not draws.coarse:
            return super()._fractions(draws)
        counter = self.row + draws.first_row, self.column
        key = draws.stream, draws.step
        return [
            self.call("philox_uniform", *key, *counter, self.symbol(index, is_word=True))
            for index in range(2)
        ]
