"""A unit with total input x and parameters θ of its own takes the state s with probability

    exp(s·x - base_energy(s, θ) - log_partition(x, θ)).

A subclass gives the formulas; the methods here that take a backend turn them into kernels. Each
formula gets θ as its last arguments, in the order of `parameters`. Most units have none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend, Draws, Ops, Value
from ...file_keys import Keys

UNITS: dict[str, type[Unit]] = {}
"""Every unit type, by its name."""


class Input(NamedTuple):
    """The terms of a total input. Tempering draws it toward `base`, which it reaches at β = 0."""

    product: Array
    bias: Array
    beta: Array = None
    base: Array = None
    own: Sequence[Array] = ()


class Kernels(Protocol):
    """What runs some neighbouring columns. An elementwise unit is its own."""

    def activate(
        self, backend: Backend, x: Input, mean: Array, sample: Array, draws: Draws | None
    ) -> None: ...

    def log_partitions(self, backend: Backend, x: Input) -> Array: ...


def total_input(ops: Ops, product: Value, bias: Value, beta: Value, base: Value) -> Value:
    x = ops.add_row(product, bias)
    if beta is None:
        return x
    return beta * x if base is None else base + beta * (x - base)


@dataclass(frozen=True)
class Unit:
    name: ClassVar[str]
    sides: ClassVar[tuple[str, ...]] = ("visible", "hidden")
    parameters: ClassVar[dict[str, float]] = {}
    """The names and first values of θ, which is trained for each column."""
    frozen_parameters: ClassVar[tuple[str, ...]] = ()
    """Those that training leaves unchanged."""
    linear_parameters: ClassVar[tuple[str, ...]] = ()
    """The coefficients of the terms of `base_energy` that are of degree 1. The rest is quadratic."""
    floors: ClassVar[dict[str, float]] = {}
    """The lower bounds that training keeps on some of them."""
    is_discrete: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    """Whether its states are 0 and 1."""
    is_linear: ClassVar[bool] = False
    """Whether its mean is its total input."""
    is_ordered: ClassVar[bool] = False
    """Whether it has `scores` and a `prior`."""
    has_energy: ClassVar[bool] = True
    """Whether `log_partition` and `base_energy` exist, and with them a likelihood."""
    file_keys: ClassVar[Keys] = {}
    """Its dataclass fields in a model file."""
    onnx_operator: ClassVar[str | None] = None
    """The operator that computes a hidden unit's `mean`. Without one, the formula is exported."""

    def __init_subclass__(cls) -> None:
        UNITS[cls.name] = cls

    @classmethod
    def over(cls, categories: int) -> Unit:
        """The unit for a column that has this many categories."""
        return cls()

    @classmethod
    def needs_discrete_neighbors(cls) -> bool:
        """Return whether the energy has no lower bound if the opposite units are continuous too."""
        return cls.has_energy and not cls.is_discrete

    @property
    def size(self) -> int:
        """The columns that one unit takes."""
        return 1

    @property
    def is_close(self) -> bool:
        """Whether it is one of some ordered columns that are closely correlated."""
        return False

    def mean(self, ops: Ops, x: Value, *own: Value) -> Value:
        """The activation: what the unit passes on when it is not sampled."""
        raise NotImplementedError

    def variance(self, ops: Ops, x: Value, mean: Value, *own: Value) -> Value:
        """A hidden unit's conditional variance, which is also the derivative of `mean` by x."""
        raise NotImplementedError

    def sample(self, ops: Ops, x: Value, mean: Value, draws: Draws, *own: Value) -> Value:
        raise NotImplementedError

    def log_partition(self, ops: Ops, x: Value, *own: Value) -> Value:
        raise NotImplementedError

    def base_energy(self, ops: Ops, state: Value, *own: Value) -> Value:
        return 0.0

    def statistics(self, ops: Ops, state: Value, *own: Value) -> tuple[Value, ...]:
        """-∂base_energy/∂θ, for each parameter of a visible unit."""
        return ()

    def expected_statistics(self, ops: Ops, x: Value, *own: Value) -> tuple[Value, ...]:
        """∂log_partition/∂θ, which is the mean of `statistics`, for each parameter of a hidden unit."""
        return ()

    def states(self, lowest: float, highest: float, *own: Any) -> NDArray[Any]:
        """A row for each state. A continuous unit gives an even grid, fine enough to integrate on.

        The total input lies between `lowest` and `highest`.
        """
        raise NotImplementedError

    def bias_for(self, means: NDArray[Any], *own: Any) -> NDArray[Any]:
        """The biases that give these means when the weights are zero."""
        return means

    def log_jacobian(self, divisors: NDArray[Any]) -> NDArray[Any]:
        """What a log-density loses when values are multiplied by these. A probability loses nothing."""
        return np.zeros(len(divisors)) if self.is_discrete else np.log(divisors)

    def fix_gauge(self, weights: NDArray[Any], bias: NDArray[Any], other: NDArray[Any]) -> None:
        """Where several parameters give one distribution, move to the usual ones, in place.

        `other` is the other side's bias.
        """

    def as_visible(self) -> Unit:
        """The unit that models this one's activations, in the layer above."""
        return UNITS["bernoulli" if self.is_discrete else "gaussian"]()

    def scores(self, means: NDArray[Any]) -> NDArray[Any]:
        """The place of each of its states on a standard normal scale. `means` are their shares."""
        raise NotImplementedError

    def prior(self, means: NDArray[Any]) -> NDArray[Any]:
        """The covariance that is expected of its states' weights."""
        raise NotImplementedError

    def kernels(self, width: int) -> Kernels:
        """For a block of this many columns."""
        return self

    def sharing(self, width: int, before: Kernels) -> Kernels | None:
        """Kernels for the columns before and then these, if they can share their launches."""
        return None

    def activate(
        self, backend: Backend, x: Input, mean: Array, sample: Array, draws: Draws | None
    ) -> None:
        """Fill whichever of `mean` and `sample` is not None."""
        outputs = tuple(array for array in (mean, sample) if array is not None)
        draws = None if sample is None else draws
        backend.fuse(_activate)(self, mean is not None, draws, *x[:4], *x.own, out=outputs)

    def log_partitions(self, backend: Backend, x: Input) -> Array:
        """A column for each unit. This allocates, and overwrites the product."""
        return backend.fuse(_log_partition)(self, *x[:4], *x.own, out=x.product)


class Block(NamedTuple):
    """Neighbouring columns of one unit type."""

    unit: Unit
    width: int


def unit_count(blocks: Sequence[Block]) -> int:
    return sum(width // unit.size for unit, width in blocks)


def units_of(blocks: Sequence[Block]) -> Iterator[tuple[Unit, slice]]:
    """Each single unit's type and columns."""
    start = 0
    for unit, width in blocks:
        for first in range(start, start + width, unit.size):
            yield unit, slice(first, first + unit.size)
        start += width


def _activate(ops: Ops, unit: Unit, with_mean: bool, draws: Draws | None, *terms: Value) -> Value:
    x, own = total_input(ops, *terms[:4]), terms[4:]
    mean = unit.mean(ops, x, *own)
    if draws is None:
        return mean
    sample = unit.sample(ops, x, mean, draws, *own)
    return (mean, sample) if with_mean else sample


def _log_partition(ops: Ops, unit: Unit, *terms: Value) -> Value:
    return unit.log_partition(ops, total_input(ops, *terms[:4]), *terms[4:])
