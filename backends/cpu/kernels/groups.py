"""Kernels over groups of neighbouring columns.

They transpose LANES rows at a time into the thread's workspace. There each lane is a row, so a sum
over a group is plain vector arithmetic.
"""

from ..layout import LANES, LARGEST_GROUP
from .flow import Variable, loop_range, loop_while
from .functions import exponential, greater, logarithm
from .jobs import Job, kernel
from .memory import Matrix, Pointer, transpose_square
from .rows import loop_shard
from .values import FLOAT, INT, WORD, Value, constant, maximum, minimum

_COLUMNS_AT_ONCE = 512


class _Lanes:
    """A vector for each column, in one of the workspace's areas."""

    def __init__(self, workspace: Pointer, area: int) -> None:
        self._data, self._square = (
            workspace + (LANES + area * (LARGEST_GROUP + LANES)) * LANES,
            workspace,
        )

    def __getitem__(self, column: Value) -> Value:
        return (self._data + column * LANES).load(LANES)

    def __setitem__(self, column: Value, x: Value) -> None:
        (self._data + column * LANES).store(x)

    def fetch(self, block: Matrix) -> None:
        for j in loop_range(0, block.columns, LANES):
            for i in loop_range(0, block.rows):
                (self._square + i * LANES).store((block.row(i) + j).load(LANES, block.columns - j))
            transpose_square(self._square, LANES, self._data + j * LANES, LANES)

    def put(self, block: Matrix) -> None:
        for j in loop_range(0, block.columns, LANES):
            transpose_square(self._data + j * LANES, LANES, self._square, LANES)
            for i in loop_range(0, block.rows):
                (block.row(i) + j).store((self._square + i * LANES).load(LANES), block.columns - j)


def _exponentials(x: _Lanes, start: Value, end: Value) -> tuple[Value, Value]:
    """In place, less the peak. Returns the peak and their sum."""
    peak, total = Variable(x[start]), Variable(constant(0, FLOAT, LANES))
    for j in loop_range(start + 1, end):
        peak.value = maximum(peak.value, x[j])
    for j in loop_range(start, end):
        x[j] = term = exponential(x[j] - peak.value)
        total.value += term
    return peak.value, total.value


def _choose(x: _Lanes, start: Value, end: Value, level: Value, out: _Lanes) -> None:
    running, passed = (Variable(constant(0, FLOAT, LANES)) for _ in range(2))
    for j in loop_range(start, end - 1):
        running.value += x[j]
        before, passed.value = passed.value, greater(running.value, level)
        out[j] = passed.value - before
    out[end - 1] = 1.0 - passed.value


@kernel
def softmax(job: Job, has_out: bool, has_log_sums: bool, has_choices: bool) -> None:
    bounds, groups = job.array(WORD), job.integer()
    out, log_sums, uniforms, chosen, x = (job.matrix() for _ in range(5))
    terms, picks, logs, levels = (_Lanes(job.local, area) for area in range(4))

    def bound(group: Value) -> Value:
        return bounds[minimum(group, groups)].convert("zext", INT)

    def is_short(first: Value, last: Value) -> Value:
        return (last < groups) & (bound(last + 1) - bound(first) <= _COLUMNS_AT_ONCE)

    first, last = Variable(0), Variable(0)
    for top in loop_shard(job, x.rows, LANES):
        first.value = constant(0)
        with loop_while(lambda: first.value < groups):
            left, last.value = bound(first.value), first.value + 1
            with loop_while(lambda: is_short(first.value, last.value)):
                last.value += 1
            by_column = top, LANES, left, bound(last.value) - left
            by_group = top, LANES, first.value, last.value - first.value
            terms.fetch(x.get_block(*by_column))
            if has_choices:
                levels.fetch(uniforms.get_block(*by_group))
            for n in loop_range(0, last.value - first.value):
                start, end = bound(first.value + n) - left, bound(first.value + n + 1) - left
                peak, total = _exponentials(terms, start, end)
                if has_choices:
                    _choose(terms, start, end, levels[n] * total, picks)
                if has_log_sums:
                    logs[n] = logarithm(total) + peak
                if has_out:
                    scale = 1.0 / total
                    for j in loop_range(start, end):
                        terms[j] *= scale
            if has_out:
                terms.put(out.get_block(*by_column))
            if has_choices:
                picks.put(chosen.get_block(*by_column))
            if has_log_sums:
                logs.put(log_sums.get_block(*by_group))
            first.value = last.value
