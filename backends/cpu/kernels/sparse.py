"""Products with a sparse matrix. A task takes one share of its rows, `width` dense columns at a time."""

from collections.abc import Callable, Iterator

from .flow import Variable, if_then, loop_range
from .jobs import Job, kernel
from .rows import loop_shard
from .values import FLOAT, INT, WORD, Value, constant, sum_lanes

Entries = Callable[[Value], Iterator[tuple[Value, Value]]]


def _pattern(job: Job) -> Entries:
    """Gives each entry of a row: its column, and the place of its value."""
    starts, columns, places = (job.array(WORD) for _ in range(3))

    def entries(i: Value) -> Iterator[tuple[Value, Value]]:
        for e in loop_range(*(starts[i + n].convert("zext", INT) for n in (0, 1))):
            yield columns[e].convert("zext", INT), places[e].convert("zext", INT)

    return entries


@kernel
def sparse_mult(job: Job, width: int) -> None:
    entries, values, out, b, beta = (
        _pattern(job),
        job.array(),
        job.matrix(),
        job.matrix(),
        job.real(),
    )
    for i in loop_shard(job, out.rows):
        for j in loop_range(0, out.columns, width):
            count, sums = out.columns - j, Variable(constant(0, FLOAT, width))
            with if_then(~beta.equals(0)):
                sums.value = (out.row(i) + j).load(width, count) * beta
            for column, place in entries(i):
                sums.value += (b.row(column) + j).load(width, count) * values[place]
            (out.row(i) + j).store(sums.value, count)


@kernel
def sampled_mult(job: Job, width: int) -> None:
    entries, values, a, b = _pattern(job), job.array(), job.matrix(), job.matrix()
    for i in loop_shard(job, a.rows):
        for column, place in entries(i):
            sums = Variable(constant(0, FLOAT, width))
            for j in loop_range(0, a.columns, width):
                left, right = (
                    (x + j).load(width, a.columns - j) for x in (a.row(i), b.row(column))
                )
                sums.value += left * right
            values[place] = sum_lanes(sums.value)
