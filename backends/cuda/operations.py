"""The units of work that a primitive becomes, with the memory that each one reads and writes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..base import Array
from ..trace import Trace
from .views import View, get_matrix_shape, get_view, is_array


class Access(NamedTuple):
    view: View
    is_write: bool
    is_thread_local: bool
    """Whether each element is accessed only by the thread that the operation's layout assigns it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """A call of a device function."""

    name: str
    """The function in kernels.cu, or the name of a traced formula."""
    layout: Hashable
    """Operations with equal layouts assign the same elements to the same threads. None equals no other."""
    parameters: tuple[Any, ...] = ()
    """Numbers, arrays and None, which the function receives as values and pointers."""
    written_parameters: tuple[Array, ...] = ()
    """The arrays among `parameters` that the function writes. It may read any of them."""

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(self._list_accesses())

    def _list_accesses(self) -> Iterator[Access]:
        for array in filter(is_array, self.parameters):
            yield Access(get_view(array), is_write=False, is_thread_local=False)
        for array in self.written_parameters:
            yield Access(get_view(array), is_write=True, is_thread_local=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class ElementwiseOperation(Operation):
    """Computes each element of `outputs` from the same element of `inputs`."""

    layout: tuple[int, int]
    """The shape of the outputs."""
    inputs: tuple[Any, ...] = ()
    """Numbers, and arrays that have the outputs' shape or broadcast to it."""
    outputs: tuple[Array, ...] = ()
    trace: Trace | None = None
    """The formula, unless `name` is a function in kernels.cu."""

    def has_output_shape(self, array: Array) -> bool:
        return get_matrix_shape(array) == self.layout

    def _list_accesses(self) -> Iterator[Access]:
        yield from super()._list_accesses()
        for array in filter(is_array, self.inputs):
            yield Access(get_view(array), False, self.has_output_shape(array))
        for array in self.outputs:
            yield Access(get_view(array), is_write=True, is_thread_local=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class TileOperation(ElementwiseOperation):
    """Copies whole rows of its one input to a tile, transforms them there, and decodes the outputs."""

    decoders: tuple[str, ...]
    """For each output, the elementwise function that computes it from the tile's value."""
    global_tile: Array = None
    """Memory for rows that are too wide for shared memory, which only this operation uses."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockOperation(Operation):
    """A function that assigns its own work to the threads of `block_count` blocks.

    Functions with equal layouts write each element of an output from the same thread.
    """

    block_count: int

    def _list_accesses(self) -> Iterator[Access]:
        for array in filter(is_array, self.parameters):
            is_written = any(array is written for written in self.written_parameters)
            yield Access(get_view(array), is_write=False, is_thread_local=is_written)
        for array in self.written_parameters:
            yield Access(get_view(array), is_write=True, is_thread_local=True)


@dataclass(frozen=True, eq=False)
class Matmul:
    """out = alpha·left·right + beta·out, as a call of cuBLAS."""

    left: Array
    right: Array
    out: Array
    alpha: float = 1.0
    beta: float = 0.0
    allows_tf32: bool = False

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        inputs = (self.left, self.right, self.out) if self.beta else (self.left, self.right)
        reads = (Access(get_view(array), False, False) for array in inputs)
        return (*reads, Access(get_view(self.out), is_write=True, is_thread_local=False))
