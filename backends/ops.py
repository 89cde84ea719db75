"""The elementwise vocabulary that formulas are written in.

A formula is a function `(ops, *arguments)` that combines its arguments with `+ - * /` and the
methods below, and returns one value or a tuple of them. `Backend.fuse` makes it one kernel.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .random import Draws, threefry

Value = Any
"""An array, a number, or a tracer's stand-in for either."""

Formula = Callable[..., Any]


class Ops(ABC):
    """Elementwise functions. Arguments broadcast as rows, columns or scalars."""

    row: Value
    """Each output element's row number, as uint32."""
    column: Value
    """Each output element's column number, as uint32."""

    @abstractmethod
    def call(self, function: str, *operands: Value) -> Value:
        """Apply one of the functions that every backend supplies, by name."""

    def add_row(self, matrix: Value, row: Value) -> Value:
        """Add `row` to every row of `matrix`."""
        return matrix + row

    def sigmoid(self, x: Value) -> Value:
        """1 / (1 + e^-x)."""
        return 1.0 / (1.0 + self.exp(-x))

    def gt(self, x: Value, y: Value) -> Value:
        """1.0 where x > y, strictly, and 0.0 elsewhere."""
        return self.call("greater", x, y)

    def uniform(self, draws: Draws, low: Value = 0.0, high: Value = 1.0) -> Value:
        """Uniform draws from [low, high)."""
        return low + (high - low) * self._fractions(draws)[0]

    def gaussian(self, draws: Draws, mean: Value = 0.0, std: Value = 1.0) -> Value:
        """Normal draws, by the Box-Muller transform."""
        first, second = self._fractions(draws)
        radius = self.sqrt(-2.0 * self.log(1.0 - first))
        # Half a turn gives the sine its whole distribution, and needs no range reduction.
        return mean + std * radius * self.sin(math.pi * (second - 0.5))

    def exp(self, x: Value) -> Value:
        return self.call("exponential", x)

    def log(self, x: Value) -> Value:
        """The natural logarithm of a positive x."""
        return self.call("logarithm", x)

    def sin(self, x: Value) -> Value:
        """The sine of an x from -π/2 to π/2."""
        return self.call("sine", x)

    def sqrt(self, x: Value) -> Value:
        return self.call("square_root", x)

    def maximum(self, x: Value, floor: Value) -> Value:
        """The larger of the two. A NaN in x stays NaN, so that divergence shows."""
        return self.call("maximum", x, floor)

    def to_float(self, word: Value) -> Value:
        """A uint32 as a float."""
        return self.call("to_float", word)

    def to_word(self, x: Value) -> Value:
        """A float from 0 to 2³¹, rounded down to a uint32."""
        return self.call("to_word", x)

    def or_else(self, x: Value, other: Value) -> Value:
        """`other` where x is NaN, and x elsewhere."""
        return self.call("or_else", x, other)

    def softplus(self, x: Value) -> Value:
        """log(1 + e^x), without overflow."""
        return self.maximum(x, 0.0) + self.log(1.0 + self.exp(-self.maximum(x, -x)))

    def _fractions(self, draws: Draws) -> list[Value]:
        words = threefry((draws.stream, draws.step), (self.row + draws.first_row, self.column))
        return [self.to_float(word >> 8) * 2.0**-24 for word in words]
