"""One side of a layer: its visible units, or its hidden ones."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend, Draws, NumpyBackend, Ops, Value
from .units import Block, Input, Unit
from .units.base import Kernels


class Side(NamedTuple):
    backend: Backend
    blocks: tuple[Block, ...]
    bias: Array
    own: tuple[tuple[Array, ...], ...] = ()
    """For each block, its units' own parameters."""
    is_coarse: bool = False
    """Whether its samples may come from the device's own generator."""

    @property
    def width(self) -> int:
        return len(self.bias)

    def spans(self) -> Iterator[tuple[Unit, slice, tuple[Array, ...]]]:
        """Each block's unit, columns and own parameters."""
        start = 0
        for number, (unit, width) in enumerate(self.blocks):
            yield unit, slice(start, start + width), self.own[number] if self.own else ()
            start += width

    def split(self, *arrays: Any) -> Iterator[tuple[Unit, list[Any], tuple[Array, ...]]]:
        """Each block's unit, its columns of each array, and its own parameters."""
        for unit, span, own in self.spans():
            yield unit, self._columns(span, arrays), own

    def _columns(self, span: slice, arrays: Any) -> list[Any]:
        is_whole = span.stop - span.start == self.width
        return [x if is_whole or not hasattr(x, "shape") else x[..., span] for x in arrays]

    def _launches(self) -> Iterator[tuple[int, Kernels, slice, tuple[Array, ...]]]:
        for number, kernels, span in _launches(self.blocks):
            yield number, kernels, span, self.own[number] if self.own else ()

    def activate(
        self,
        product: Array,
        mean: Array,
        sample: Array,
        draws: Draws | None,
        beta: Array = None,
        base: Array = None,
    ) -> None:
        """Fill `mean` with the activations, `sample` with a draw, or both. Either may be `product`."""
        draws = draws and draws._replace(coarse=self.is_coarse)
        for number, kernels, span, own in self._launches():
            arrays = product, self.bias, base, mean, sample
            products, bias, start, means, samples = self._columns(span, arrays)
            x = Input(products, bias, beta, start, own)
            kernels.activate(self.backend, x, means, samples, draws and draws.branch(number))

    def compute_variances(self, product: Array, out: Array) -> Array:
        """Fill `out`, which may be `product`, with each hidden unit's conditional variance."""
        for unit, (products, bias, variances), own in self.split(product, self.bias, out):
            self.backend.fuse(_compute_variance)(unit, products, bias, *own, out=variances)
        return out

    def compute_log_partition_terms(self, product: Array) -> Array:
        """Overwrite `product` with each elementwise unit's log partition function, and return it."""
        for unit, (products, bias), own in self.split(product, self.bias):
            unit.log_partitions(self.backend, Input(products, bias, own=own))
        return product

    def log_partition(self, product: Array) -> NDArray[np.float64]:
        """For each row, the log of the sum over this side's states. It overwrites `product`."""
        backend, total = self.backend, np.zeros(len(product))
        for _, kernels, span, own in self._launches():
            x = Input(product[:, span], self.bias[span], own=own)
            terms = kernels.log_partitions(backend, x)
            total += backend.to_numpy(backend.sum_rows(terms.T))
        return total

    def compute_energy_terms(self, states: Array, out: Array) -> Array:
        """Fill `out` with base_energy(s) - s·bias for each column, and return it."""
        for unit, (columns, bias, terms), own in self.split(states, self.bias, out):
            self.backend.fuse(_energy)(unit, columns, bias, *own, out=terms)
        return out

    def energy(self, states: Array) -> NDArray[np.float64]:
        """For each row, Σ base_energy(s) - s·bias."""
        terms = self.compute_energy_terms(states, self.backend.zeros(states.shape))
        return self.backend.to_numpy(self.backend.sum_rows(terms.T)).astype(float)

    def log_chances(self, v: NDArray[Any], x: NDArray[Any]) -> NDArray[np.float64]:
        """log p(a row's cells that are not NaN | total input), for each row of v and each row of x."""
        ops, total = NumpyBackend(np.float64), np.zeros((len(v), len(x)))
        free = self.detached(np.zeros(self.width))
        is_known, v = ~np.isnan(v), np.nan_to_num(v.astype(float))
        for unit, span, own in free.spans():
            inputs = Input(x[:, span].astype(float), free.bias[span], own=own)
            terms = unit.kernels(span.stop - span.start).log_partitions(ops, inputs)
            total -= is_known[:, span][:, :: unit.size] @ terms.T
        return np.asarray(total + v @ x.T - free.energy(v)[:, None])

    def detached(self, bias: NDArray[Any]) -> "Side":
        """The same units with these biases and no weights, on the host in float64."""
        own = tuple(tuple(self.backend.to_numpy(x).astype(float) for x in xs) for xs in self.own)
        return Side(NumpyBackend(np.float64), self.blocks, np.asarray(bias, float), own)

    def untrained(self) -> "Side":
        """With its units' own parameters as they start."""
        firsts = ([np.full(n, x) for x in unit.parameters.values()] for unit, n in self.blocks)
        return Side(
            NumpyBackend(np.float64), self.blocks, np.zeros(self.width), tuple(map(tuple, firsts))
        )

    def bias_for(self, means: NDArray[Any]) -> NDArray[Any]:
        spans = self.detached(means).spans()
        return np.concatenate([unit.bias_for(means[span], *own) for unit, span, own in spans])

    def free_means(self) -> NDArray[Any]:
        """The activations that the biases alone give."""
        means = np.zeros((1, self.width))
        self.detached(self.backend.to_numpy(self.bias)).activate(means, means, None, None)
        return np.asarray(means[0])


def alone(unit: Unit, bias: NDArray[Any], own: tuple[Array, ...]) -> Side:
    """Units of one type with no weights, on the host in float64."""
    return Side(NumpyBackend(np.float64), (Block(unit, len(bias)),), bias, (own,))


@functools.lru_cache(maxsize=64)
def _launches(blocks: tuple[Block, ...]) -> list[tuple[int, Kernels, slice]]:
    """Runs of blocks that share their kernels, each with the number of its first."""
    runs: list[tuple[int, Kernels, slice]] = []
    for number, (unit, width) in enumerate(blocks):
        start = runs[-1][2].stop if runs else 0
        if runs and (shared := unit.sharing(width, runs[-1][1])):
            runs[-1] = runs[-1][0], shared, slice(runs[-1][2].start, start + width)
        else:
            runs.append((number, unit.kernels(width), slice(start, start + width)))
    return runs


def _compute_variance(ops: Ops, unit: Unit, product: Value, bias: Value, *own: Value) -> Value:
    x = ops.add_row(product, bias)
    return unit.variance(ops, x, unit.mean(ops, x, *own), *own)


def _energy(ops: Ops, unit: Unit, state: Value, bias: Value, *own: Value) -> Value:
    return unit.base_energy(ops, state, *own) - state * bias
