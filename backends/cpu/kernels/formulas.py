"""Writes a traced formula as a kernel."""

from typing import Any

from llvmlite import ir

from ...trace import Trace
from ..layout import IS_X86, LANES
from . import functions
from .flow import loop_range
from .jobs import Job, as_real, kernel
from .memory import Pointer
from .philox import philox_uniform
from .values import (
    FLOAT,
    WORD,
    Value,
    broadcast,
    builder,
    ceil_divide,
    concatenate,
    constant,
    get_lane_indices,
    minimum,
    shuffle,
)

_REGISTERS = 4
"""Each statement is written for this many in turn, which hides the latency of long chains."""


@kernel
def formula(job: Job, traced: Trace, is_narrow: bool) -> None:
    """Its job is the shape, that of one task, and then each operand and output with its row step."""
    rows, columns, height, width = (job.integer() for _ in range(4))
    fields = [(job.integer(), job.integer()) for _ in (*traced.operands, *traced.results)]
    down = ceil_divide(rows, height)
    top, left = job.task % down * height, job.task // down * width
    right, step = minimum(left + width, columns), LANES * (1 if is_narrow else _REGISTERS)
    common: dict[str, Any] = vars(functions) | {
        "real": lambda number: constant(number, FLOAT, LANES),
        "word": lambda number: constant(number, WORD, LANES),
    }

    def row_of(number: int, is_word: bool, i: Value | int) -> Pointer:
        start, row_step = fields[number]
        return Pointer.at(start, WORD if is_word else FLOAT) + i * row_step

    def load_scalars(i: Any, by_row: bool) -> None:
        """Each is loaded as early as it can be, so that LLVM moves the work on it out of the loops."""
        for n, (is_word, is_array, by_column, varies) in enumerate(traced.operands):
            if not by_column and varies == by_row:
                scalar = row_of(n, is_word, i)[0] if is_array else _number(fields[n][0], is_word)
                common[f"x{n}"] = broadcast(scalar, LANES)

    load_scalars(0, by_row=False)
    for i in loop_range(top, minimum(top + height, rows)):
        load_scalars(i, by_row=True)
        common["row"] = broadcast(i.convert("trunc", WORD), LANES)
        for j in loop_range(left, right, step):
            wide = {"column": get_lane_indices(step) + j.convert("trunc", WORD)}
            for n, operand in enumerate(traced.operands):
                if operand.by_column:
                    wide[f"x{n}"] = (row_of(n, operand.is_word, i) + j).load(step, right - j)
            scopes = [
                common | {name: shuffle(range(at, at + LANES), x) for name, x in wide.items()}
                for at in range(0, step, LANES)
            ]
            for name, _, expression in traced.statements:
                for names, result in zip(scopes, _evaluate(expression, scopes), strict=True):
                    names[name] = result
                if "^" in expression:  # a round of the cipher
                    _interleave_chains([names[name] for names in scopes])
            for n, (_, is_word, expression) in enumerate(traced.results, len(traced.operands)):
                result = concatenate([eval(expression, names) for names in scopes])
                (row_of(n, is_word, i) + j).store(result, right - j)


def _evaluate(expression: str, scopes: list[dict[str, Any]]) -> list[Value]:
    """Return the value in each scope. Philox spans them all, so that its counters fill registers."""
    if not expression.startswith(philox_uniform.__name__):
        return [eval(expression, names) for names in scopes]
    operands = [eval(expression.removeprefix(philox_uniform.__name__), names) for names in scopes]
    samples = philox_uniform(*map(concatenate, zip(*operands, strict=True)))
    return [
        shuffle(range(start, start + LANES), samples) for start in range(0, samples.width, LANES)
    ]


def _interleave_chains(values: list[Value]) -> None:
    """Or else LLVM finishes one chain before it starts the next, and draws take twice as long."""
    if IS_X86:
        kind = ir.FunctionType(ir.VoidType(), [x.code.type for x in values])
        in_registers = ",".join("v" * len(values))
        builder().asm(kind, "", in_registers, [x.code for x in values], side_effect=True)


def _number(field: Value, is_word: bool) -> Value:
    return field.convert("trunc", WORD) if is_word else as_real(field)
