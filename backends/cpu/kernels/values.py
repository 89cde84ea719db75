"""Numbers and vectors in a kernel. LLVM spreads a wide vector over as many registers as it needs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

FLOAT = ir.FloatType()
BIT, BYTE, HALF_WORD, WORD, INT = map(ir.IntType, (1, 8, 16, 32, 64))
BUILDER: ContextVar[Any] = ContextVar("builder")
"""That of the kernel being written."""
builder = BUILDER.get

_FUSE = ("contract",)  # lets a multiply and an add become one instruction; nothing is reordered

_Operator = Callable[["Value", Any], "Value"]


def _operators(on_floats: str, on_integers: str) -> Iterator[_Operator]:
    def emit(*operands: Any) -> Value:
        x, y = promote(*operands)
        if x.element == FLOAT:
            return Value(getattr(builder(), on_floats)(x.code, y.code, flags=_FUSE))
        return Value(getattr(builder(), on_integers)(x.code, y.code))

    yield emit
    yield lambda self, other: emit(other, self)


def _comparison(sign: str) -> _Operator:
    def emit(*operands: Any) -> Value:
        x, y = promote(*operands)
        compare = builder().fcmp_ordered if x.element == FLOAT else builder().icmp_signed
        return Value(compare(sign, x.code, y.code))

    return emit


class Value:
    """No comparison with NaN holds."""

    def __init__(self, code: Any) -> None:
        self.code, self.width = code, getattr(code.type, "count", 0)
        self.element = code.type.element if self.width else code.type

    __add__, __radd__ = _operators("fadd", "add")
    __sub__, __rsub__ = _operators("fsub", "sub")
    __mul__, __rmul__ = _operators("fmul", "mul")
    __truediv__, __rtruediv__ = _operators("fdiv", "udiv")
    __floordiv__, __rfloordiv__ = _operators("", "udiv")
    __mod__, __rmod__ = _operators("", "urem")
    __and__, __rand__ = _operators("", "and_")
    __xor__, __rxor__ = _operators("", "xor")
    __or__, __ror__ = _operators("", "or_")
    __lshift__, __rlshift__ = _operators("", "shl")
    __rshift__, __rrshift__ = _operators("", "lshr")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __invert__(self) -> Value:
        return Value(builder().not_(self.code))

    def __bool__(self) -> bool:
        raise TypeError("a value is not known while its kernel is written; branch with if_then()")

    def convert(self, instruction: str, element: Any) -> Value:
        kind = ir.VectorType(element, self.width) if self.width else element
        return Value(getattr(builder(), instruction)(self.code, kind))

    def bitcast(self, kind: Any) -> Value:
        """The same bits."""
        return Value(builder().bitcast(self.code, kind))


def constant(number: float, element: Any = INT, width: int = 0) -> Value:
    return broadcast(Value(element(number)), width)


def broadcast(x: Value, width: int) -> Value:
    """A number in every lane; a vector as it is."""
    if x.width or not width:
        return x
    single = builder().insert_element(ir.VectorType(x.element, 1)(ir.Undefined), x.code, WORD(0))
    return shuffle([0] * width, Value(single))


def promote(*operands: Any) -> list[Value]:
    """Values and plain numbers, as values of one type and width."""
    known = [x for x in operands if isinstance(x, Value)] or [constant(0)]
    values = (x if isinstance(x, Value) else constant(x, known[0].element) for x in operands)
    return [broadcast(x, max(one.width for one in known)) for x in values]


def shuffle(lanes: Sequence[int], x: Value, y: Value | None = None) -> Value:
    """These lanes of x and then y."""
    picks = ir.VectorType(WORD, len(lanes))(list(lanes) if any(lanes) else None)
    return Value(builder().shuffle_vector(x.code, (x if y is None else y).code, picks))


def concatenate(vectors: Sequence[Value]) -> Value:
    """End to end. Their number is a power of two."""
    if half := len(vectors) // 2:
        left, right = concatenate(vectors[:half]), concatenate(vectors[half:])
        return shuffle(range(2 * left.width), left, right)
    return vectors[0]


def get_lane_indices(width: int) -> Value:
    return Value(ir.VectorType(WORD, width)(list(range(width))))


def reduce_lanes(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while half := x.width // 2:
        x = combine(shuffle(range(half), x), shuffle(range(half, 2 * half), x))
    return x.bitcast(x.element)


def sum_lanes(x: Value) -> Value:
    return reduce_lanes(x, operator.add)


def count_set_bits(x: Value) -> Value:
    return Value(builder().ctpop(x.code))


def select(condition: Value, x: Any, otherwise: Any) -> Value:
    return Value(builder().select(condition.code, *(one.code for one in promote(x, otherwise))))


def minimum(*operands: Any) -> Value:
    """NaN where the first is."""
    x, y = promote(*operands)
    return select(x > y, y, x)


def maximum(*operands: Any) -> Value:
    """NaN where the first is."""
    x, y = promote(*operands)
    return select(x < y, y, x)


def ceil_divide(size: Any, share: Any) -> Any:
    """How many shares cover this size."""
    return (size + share - 1) // share


def call(function: str | Value, result: Any, *arguments: Value) -> Value:
    """One of LLVM's functions by its name, or any other by its address."""
    signature = ir.FunctionType(result or ir.VoidType(), [x.code.type for x in arguments])
    if isinstance(function, str):
        module = builder().module
        target = module.globals.get(function) or ir.Function(module, signature, function)
    else:
        target = builder().inttoptr(function.code, signature.as_pointer())
    return Value(builder().call(target, [x.code for x in arguments]))
