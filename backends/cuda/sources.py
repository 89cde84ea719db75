"""Generates the CUDA C++ of one kernel, and the arguments to launch it with.

The source depends on the operations and their operands' types, but not on sizes or addresses.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base import Array, DeviceError
from ..trace import Trace
from .operations import BlockOperation, ElementwiseOperation, TileOperation
from .scheduling import FusedGroup
from .views import View, get_matrix_shape, get_row_stride, get_view, is_array

THREAD_COUNT = 256
WARP_SIZE = 32
VECTOR_WIDTH = 4
SUMMED_COLUMN_COUNT = 8
MAX_SHARED_TILE_WIDTH = 11 * 1024
"""In floats. With the block functions' shared memory, it is within the 48 kB that every GPU allows."""

COMPILER_OPTIONS = "-std=c++17", "-fmad=false"
"""Without contraction to multiply-adds, a result has the same bits however its operations are fused."""

_MAX_VECTOR_COUNT = 2**32 - 2**20  # a tile's vector indices are uint32
_MAX_VECTORS_PER_THREAD = 4
_SATURATING_THREAD_COUNT = 2**18  # about what a large GPU runs at once
_MAX_NAME_LENGTH = 80

_CONSTANTS = {
    "THREAD_COUNT": THREAD_COUNT,
    "WARP_SIZE": WARP_SIZE,
    "VECTOR_WIDTH": VECTOR_WIDTH,
    "SUMMED_COLUMN_COUNT": SUMMED_COLUMN_COUNT,
}
PRELUDE = "".join(
    [
        *(f"#define {name} {value}\n" for name, value in _CONSTANTS.items()),
        *(Path(__file__).with_name(name).read_text() for name in ("common.cuh", "kernels.cu")),
    ]
)
_C_TYPES = {
    "int32": "int",
    "float32": "float",
    "uint32": "unsigned",
    "uint16": "bfloat16",
    "uint8": "unsigned char",
}
_NUMPY_TYPES: dict[type, Any] = {int: np.int32, float: np.float32}
_VECTOR_LOOP_HEAD = """\
#pragma unroll 1
for (unsigned vector = tile.first_vector + threadIdx.x; vector < tile.end_vector; vector += THREAD_COUNT) {
const unsigned row = vector / tile.vectors_per_row;
const unsigned column = (vector - row * tile.vectors_per_row) * VECTOR_WIDTH;
const unsigned count = tile.column_count - column;"""


class Kernel(NamedTuple):
    name: str
    source: str
    """Without the `PRELUDE`."""
    block_count: int
    shared_bytes: int
    arguments: tuple[Any, ...]


def generate_kernel(groups: list[FusedGroup]) -> Kernel:
    """Return a kernel that gives each group its own range of blocks."""
    builder = _KernelBuilder()
    branches = []
    block_count = 0
    for group in groups:
        first_block = builder.add_parameter(block_count)
        first_operation = group.operations[0]
        if isinstance(first_operation, BlockOperation):
            body = [builder.format_call(one, "block") + ";" for one in group.operations]
            block_count += first_operation.block_count
        else:
            elementwise = _ElementwiseBuilder(builder, group)
            body = list(elementwise.generate_lines())
            block_count += elementwise.block_count
        head = f"if (blockIdx.x < {builder.add_parameter(block_count)}) {{"
        branches.append([head, f"const unsigned block = blockIdx.x - {first_block};", *body, "}"])

    names = dict.fromkeys(one.name for group in groups for one in group.operations)
    name = "_".join(["rbm", *names])[:_MAX_NAME_LENGTH].rstrip("_")
    signature = f"{name}({', '.join(builder.declarations)})"
    source = [
        *itertools.starmap(_format_formula, builder.formula_names.items()),
        f'extern "C" __global__ void __launch_bounds__(THREAD_COUNT) {signature} {{',
        "\nelse ".join("\n".join(lines) for lines in branches),
        "}\n",
    ]
    arguments = tuple(builder.arguments)
    return Kernel(name, "\n".join(source), block_count, builder.shared_bytes, arguments)


def count_vectors(column_count: int) -> int:
    return -(-column_count // VECTOR_WIDTH)


class _KernelBuilder:
    """Collects what the groups of one kernel share: parameters, formulas and shared memory."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.arguments: list[Any] = []
        self.formula_names: dict[Trace, str] = {}
        self.shared_bytes = 0

    def add_parameter(self, value: Any, is_null: bool = False) -> str:
        """Pass a number, an array or None to the kernel, and return the parameter's name."""
        if type(value) in _NUMPY_TYPES:
            value = _NUMPY_TYPES[type(value)](value)
        c_type = "float*" if value is None else _get_c_type(value) + "*" * is_array(value)
        name = f"p{len(self.arguments)}"
        self.declarations.append(f"{c_type} {name}")
        self.arguments.append(None if is_null else value)
        return name

    def format_call(self, operation: Any, first: str, *last: str) -> str:
        """Return a call of the operation's function, with its parameters between the others."""
        function = operation.name
        if trace := getattr(operation, "trace", None):
            function = self.formula_names.setdefault(trace, f"formula_{len(self.formula_names)}")
        arguments = first, *map(self.add_parameter, operation.parameters), *last
        return f"{function}({', '.join(arguments)})"


class _ElementwiseBuilder:
    """Generates a group of elementwise operations, as loops over the vectors of a block's tile.

    A loop loads its inputs, computes, and stores its outputs. A tile operation ends one loop and
    starts the next, which assigns the same vectors to the same threads.
    """

    def __init__(self, kernel: _KernelBuilder, group: FusedGroup) -> None:
        self._kernel = kernel
        self._dead_stores = group.dead_stores
        self._operations = [
            one for one in group.operations if isinstance(one, ElementwiseOperation)
        ]
        self._shape = row_count, column_count = self._operations[0].layout
        vectors_per_row = count_vectors(column_count)
        vector_count = row_count * vectors_per_row
        if vector_count > _MAX_VECTOR_COUNT:
            raise DeviceError(f"An array of shape {self._shape} is too large. Use a smaller batch.")
        if any(isinstance(operation, TileOperation) for operation in self._operations):
            self._vectors_per_block = max(THREAD_COUNT // vectors_per_row, 1) * vectors_per_row
        else:
            per_thread = min(vector_count // _SATURATING_THREAD_COUNT, _MAX_VECTORS_PER_THREAD)
            self._vectors_per_block = THREAD_COUNT * max(per_thread, 1)
        self.block_count = -(-vector_count // self._vectors_per_block)
        self._variable_names = (f"v{index}" for index in itertools.count())
        self._start_loop()

    def generate_lines(self) -> Iterator[str]:
        sizes = map(self._kernel.add_parameter, (*self._shape, self._vectors_per_block))
        yield f"const Tile tile(block, {', '.join(sizes)});"
        for index, operation in enumerate(self._operations):
            if isinstance(operation, TileOperation):
                yield from self._add_tile_operation(operation, self._operations[index + 1 :])
            else:
                inputs = [self._read_input(value) for value in operation.inputs]
                outputs = [self._declare_output(array) for array in operation.outputs]
                call = self._kernel.format_call(operation, "row, column | lane", *inputs, *outputs)
                # A function with parameters may index memory by its column.
                self._add_lane_loop(f"if (lane < count) {call}" if operation.parameters else call)
        yield from self._finish_loop(self._dead_stores)

    def _start_loop(self) -> None:
        self._loads: list[str] = []
        self._statements: list[str] = []
        self._expressions: dict[View, str] = {}
        """For each view that the loop has loaded or computed, its value in the current lane."""
        self._outputs: dict[View, tuple[Array, str]] = {}

    def _finish_loop(self, dead_stores: set[View]) -> Iterator[str]:
        yield _VECTOR_LOOP_HEAD
        yield from self._loads
        yield from self._statements
        for view, (array, variable) in self._outputs.items():
            # A null pointer skips a dead store, so that the source is the same with and without it.
            pointer = self._kernel.add_parameter(array, is_null=view in dead_stores)
            address = f"{self._format_row_address(pointer, array)} + column"
            yield f"if ({pointer}) store_vector({address}, count, {variable});"
        yield "}"
        self._start_loop()

    def _add_tile_operation(
        self, operation: TileOperation, later: list[ElementwiseOperation]
    ) -> Iterator[str]:
        values = next(self._variable_names)
        if operation.global_tile is None:
            yield f"float* {values} = shared_tile;"
            tile_bytes = self._vectors_per_block * VECTOR_WIDTH * np.float32().itemsize
            self._kernel.shared_bytes = max(self._kernel.shared_bytes, tile_bytes)
        else:
            pointer = self._kernel.add_parameter(operation.global_tile)
            yield f"float* {values} = {pointer} + (offset_t)tile.first_vector * VECTOR_WIDTH;"
        tile_vector = f"((Vector<float>*){values})[vector - tile.first_vector]"

        staged = next(self._variable_names)
        self._statements.append(f"Vector<float> {staged};")
        self._add_lane_loop(f"{staged}.lanes[lane] = {self._read_input(*operation.inputs)}")
        self._statements.append(f"{tile_vector} = {staged};")
        read_later = {one.view for other in later for one in other.accesses if not one.is_write}
        overwritten = set(map(get_view, operation.outputs))
        yield from self._finish_loop((self._dead_stores - read_later) | overwritten)

        yield "__syncthreads();"
        yield self._kernel.format_call(operation, f"tile, {values}") + ";"
        yield "__syncthreads();"
        self._loads.append(f"const Vector<float> {staged} = {tile_vector};")
        for decoder, array in zip(operation.decoders, operation.outputs, strict=True):
            output = self._declare_output(array)
            self._add_lane_loop(f"{decoder}(row, column | lane, {staged}.lanes[lane], {output})")

    def _read_input(self, value: Any) -> str:
        """Return an expression for the input's value in the current lane, and load it if needed."""
        if not is_array(value):
            return self._kernel.add_parameter(value)
        view = get_view(value)
        if view not in self._expressions:
            variable = next(self._variable_names)
            address = self._format_row_address(self._kernel.add_parameter(value), value)
            if get_matrix_shape(value)[1] == 1:
                self._loads.append(f"const auto {variable} = *({address});")
                self._expressions[view] = variable
            else:
                self._loads.append(
                    f"const auto {variable} = load_vector({address} + column, count);"
                )
                self._expressions[view] = f"{variable}.lanes[lane]"
        return self._expressions[view]

    def _declare_output(self, array: Array) -> str:
        """Return an expression for the output's value in the current lane."""
        variable = next(self._variable_names)
        view = get_view(array)
        self._statements.append(f"Vector<{_get_c_type(array)}> {variable} = {{}};")
        self._outputs[view] = array, variable
        self._expressions[view] = f"{variable}.lanes[lane]"
        return self._expressions[view]

    def _add_lane_loop(self, statement: str) -> None:
        loop = f"for (unsigned lane = 0; lane < VECTOR_WIDTH; lane++) {statement};"
        self._statements += ["#pragma unroll", loop]

    def _format_row_address(self, pointer: str, array: Array) -> str:
        return f"{pointer} + (offset_t)row * {self._kernel.add_parameter(get_row_stride(array))}"


def _format_formula(trace: Trace, name: str) -> str:
    def format_type(is_word: bool) -> str:
        return "unsigned" if is_word else "float"

    parameters = [
        *(f"{format_type(one.is_word)} x{index}" for index, one in enumerate(trace.operands)),
        *(f"{format_type(one.is_word)}& {one.name}" for one in trace.results),
    ]
    return "\n".join(
        [
            f"__device__ inline void {name}(unsigned row, unsigned column, {', '.join(parameters)}) {{",
            *(
                f"const {format_type(x.is_word)} {x.name} = {x.expression};"
                for x in trace.statements
            ),
            *(f"{result.name} = {result.expression};" for result in trace.results),
            "}",
        ]
    )


def _get_c_type(value: Any) -> str:
    return _C_TYPES[value.dtype.name]
