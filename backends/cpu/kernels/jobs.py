"""A kernel does one task of one primitive, given its job, the task's number and two workspaces."""

import contextvars
import functools
import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .memory import Matrix, Pointer
from .values import BUILDER, FLOAT, INT, Value, builder


class Job:
    """Each method reads the job's next 8-byte fields."""

    def __init__(self, fields: Value, task: Value, shared: Value, local: Value) -> None:
        self._fields, self._indices, self.task = Pointer.at(fields, INT), itertools.count(), task
        self.shared = Pointer.at(shared, FLOAT)
        """Common to the threads of one run."""
        self.local = Pointer.at(local, FLOAT)
        """The calling thread's."""

    def integer(self) -> Value:
        return self._fields[next(self._indices)]

    def real(self) -> Value:
        return as_real(self.integer())

    def array(self, element: Any = FLOAT) -> Pointer:
        return Pointer.at(self.integer(), element)

    def matrix(self, element: Any = FLOAT) -> Matrix:
        return Matrix(self.array(element), *(self.integer() for _ in range(4)))


def as_real(field: Value) -> Value:
    """A job holds a float as a double."""
    return field.bitcast(ir.DoubleType()).convert("fptrunc", FLOAT)


def define_function(integers: int, body: Callable[..., None]) -> Any:
    """A C function of this many 64-bit arguments, which `body` writes."""

    def write() -> Any:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [INT] * integers), "f")
        BUILDER.set(ir.IRBuilder(function.append_basic_block()))
        body(*map(Value, function.args))
        builder().ret_void()
        return function

    return contextvars.Context().run(write)


def kernel(body: Callable[..., None]) -> Callable[..., Any]:
    """The arguments that follow the job are those that the kernel is compiled for."""

    @functools.wraps(body)
    def write(*variant: Any) -> Any:
        return define_function(4, lambda *arguments: body(Job(*arguments), *variant))

    return write
