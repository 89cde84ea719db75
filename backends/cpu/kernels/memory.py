"""Pointers and matrices in a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from llvmlite import ir

from ..layout import LANES
from .flow import Variable, if_else, loop_range
from .values import (
    WORD,
    Value,
    builder,
    call,
    constant,
    get_lane_indices,
    minimum,
    promote,
    shuffle,
)

CACHE_LINE = 16
"""In floats."""

_ALIGNMENT = 4


@dataclass(frozen=True)
class Pointer:
    code: Any
    element: Any

    @classmethod
    def at(cls, address: Value, element: Any) -> Pointer:
        return cls(builder().inttoptr(address.code, element.as_pointer()), element)

    def to(self, element: Any) -> Pointer:
        """The same address."""
        return Pointer(builder().bitcast(self.code, element.as_pointer()), element)

    def select(self, condition: Value, otherwise: Pointer) -> Pointer:
        """Return this pointer if `condition` holds."""
        return Pointer(builder().select(condition.code, self.code, otherwise.code), self.element)

    def __add__(self, offset: Value | int) -> Pointer:
        return Pointer(builder().gep(self.code, [promote(offset)[0].code]), self.element)

    def __getitem__(self, offset: Value | int) -> Value:
        return Value(builder().load((self + offset).code))

    def __setitem__(self, offset: Value | int, x: Value) -> None:
        builder().store(x.code, (self + offset).code)

    def load(self, width: int, count: Value | None = None) -> Value:
        """Lanes from `count` on are zero, and are not read."""
        kind = ir.VectorType(self.element, width)
        if count is None:
            return Value(builder().load(self.to(kind).code, align=self._alignment))
        result = Variable(zeros := constant(0, self.element, width))
        with if_else(count >= width, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                result.value = self.load(width)
            with some_lanes:
                name, operands = self._masked("load", kind, count)
                result.value = call(name, kind, *operands, zeros)
        return result.value

    def store(self, x: Value, count: Value | None = None) -> None:
        """Lanes from `count` on are not written."""
        if count is None:
            builder().store(x.code, self.to(x.code.type).code, align=self._alignment)
            return
        with if_else(count >= x.width, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                self.store(x)
            with some_lanes:
                if x.width > LANES:
                    self._store_by_registers(x, count)
                else:
                    name, operands = self._masked("store", x.code.type, count)
                    call(name, None, x, *operands)

    def prefetch(self) -> None:
        """Start bringing it into the L2 cache."""
        for_reading, level_two, as_data = (constant(flag, WORD) for flag in (0, 2, 1))
        call("llvm.prefetch.p0", None, Value(self.code), for_reading, level_two, as_data)

    @property
    def _alignment(self) -> int:
        return min(getattr(self.element, "width", 32) // 8, _ALIGNMENT)

    def _store_by_registers(self, x: Value, count: Value) -> None:
        """So that only one needs a mask, which makes a store many times slower on some processors."""
        with builder().goto_entry_block():
            spilled = Pointer(builder().alloca(self.element, x.width), self.element)
        spilled.store(x)
        for n in loop_range(0, count, LANES):
            (self + n).store((spilled + n).load(LANES), count - n)

    def _masked(self, action: str, kind: Any, count: Value) -> tuple[str, list[Value]]:
        mask = get_lane_indices(kind.count) < count.convert("trunc", WORD)
        name = f"llvm.masked.{action}.v{kind.count}{self.element.intrinsic_name}.p0"
        return name, [Value(self.to(kind).code), constant(self._alignment, WORD), mask]


class Matrix(NamedTuple):
    """An array as a kernel sees it. Steps are in elements."""

    data: Pointer
    rows: Any
    columns: Any
    row_step: Any
    column_step: Any = 1

    @property
    def T(self) -> Matrix:
        return Matrix(self.data, self.columns, self.rows, self.column_step, self.row_step)

    def row(self, i: Value | int) -> Pointer:
        return self.data + cast(Value, i * self.row_step)

    def get_block(self, top: Any, height: Any, left: Any, width: Any) -> Matrix:
        """A block, cut short at the edges."""
        data = self.row(top) + left * self.column_step
        rows, columns = minimum(height, self.rows - top), minimum(width, self.columns - left)
        return Matrix(data, rows, columns, self.row_step, self.column_step)


def select_matrix(condition: Value, x: Matrix, otherwise: Matrix) -> Matrix:
    fields = (promote(*pair) for pair in zip(x[1:], otherwise[1:], strict=True))
    sizes = (Value(builder().select(condition.code, a.code, b.code)) for a, b in fields)
    return Matrix(x.data.select(condition, otherwise.data), *sizes)


def transpose_square(source: Pointer, step: Any, target: Pointer, target_step: Any) -> None:
    """LANES x LANES elements, in registers. The steps are between rows."""
    rows, size = [(source + i * step).load(LANES) for i in range(LANES)], 1
    while size < LANES:  # swap the off-diagonal blocks of size 1, then 2, then 4...
        upper = [LANES + i - size if i & size else i for i in range(LANES)]
        lower = [LANES + i if i & size else i + size for i in range(LANES)]
        for i in (i for i in range(LANES) if not i & size):
            pair = rows[i], rows[i + size]
            rows[i], rows[i + size] = shuffle(upper, *pair), shuffle(lower, *pair)
        size *= 2
    for i, row in enumerate(rows):
        (target + i * target_step).store(row)
