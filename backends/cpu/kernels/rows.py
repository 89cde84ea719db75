"""Kernels that sum or gather rows. A task takes one share of the output."""

from collections.abc import Iterator

from ..layout import LANES, PANEL
from .flow import Variable, if_then, loop_range
from .jobs import Job, kernel
from .values import BYTE, FLOAT, INT, WORD, Value, constant, minimum, select, sum_lanes


def loop_shard(job: Job, size: Value, step: int = 1) -> Iterator[Value]:
    """The size of a share is the job's next field."""
    share = job.integer()
    return loop_range(job.task * share, minimum((job.task + 1) * share, size), step)


@kernel
def sum_rows(job: Job) -> None:
    """For a matrix whose rows are contiguous."""
    matrix, weights, weight_step, out = job.matrix(), job.array(), job.integer(), job.array()
    alpha, beta = job.real(), job.real()
    for j in loop_shard(job, matrix.columns, PANEL):
        count, sums = matrix.columns - j, Variable(constant(0, FLOAT, PANEL))
        for i in loop_range(0, matrix.rows):
            sums.value += (matrix.row(i) + j).load(PANEL, count) * weights[i * weight_step]
        sums.value *= alpha
        with if_then(~beta.equals(0)):
            sums.value += (out + j).load(PANEL, count) * beta
        (out + j).store(sums.value, count)


@kernel
def sum_transposed_rows(job: Job) -> None:
    """Emit out = alpha * weights @ matrix + beta * out, for a column-major matrix."""
    matrix, weights, weight_step, out = job.matrix(), job.array(), job.integer(), job.array()
    alpha, beta = job.real(), job.real()
    for j in loop_shard(job, matrix.columns):
        sums = Variable(constant(0, FLOAT, PANEL))
        for i in loop_range(0, matrix.rows, PANEL):
            factors = Variable(constant(1, FLOAT, PANEL))
            with if_then(weight_step > 0):
                factors.value = (weights + i).load(PANEL, matrix.rows - i)
            sums.value += (matrix.T.row(j) + i).load(PANEL, matrix.rows - i) * factors.value
        out[j] = alpha * sum_lanes(sums.value) + select(beta.equals(0), 0, beta * out[j])


@kernel
def take_rows(job: Job, is_bytes: bool) -> None:
    source = job.matrix(BYTE if is_bytes else FLOAT)
    index, start, out = job.array(WORD), job.array(WORD), job.matrix()
    for i in loop_shard(job, out.rows):
        row = source.row(index[start[0].convert("zext", INT) + i].convert("zext", INT))
        for j in loop_range(0, out.columns, LANES):
            x = (row + j).load(LANES, out.columns - j)
            (out.row(i) + j).store(x.convert("uitofp", FLOAT) if is_bytes else x, out.columns - j)


@kernel
def take_columns(job: Job) -> None:
    matrix, index, out = job.matrix(), job.matrix(), job.matrix()
    for i in loop_shard(job, out.rows):
        for j in loop_range(0, out.columns):
            out.row(i)[j] = matrix.row(i)[index.row(i)[j].convert("fptosi", INT)]
