"""The loop in which every thread runs a program's tasks.

A launch starts once all the tasks of earlier ones are done. Each thread has a queue, which gets the
same run of a launch's tasks at every replay, so their data stays in that core's cache. A thread that
has waited a while takes from the others' queues. So one that starts late delays nobody for long.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..layout import COUNTER_STEP, IS_X86
from .flow import Variable, if_then, loop_range, loop_while
from .jobs import define_function
from .memory import Pointer
from .values import INT, WORD, Value, builder, call, ceil_divide, maximum

_SPINS_BEFORE_HELPING, _SPINS_BEFORE_YIELD = 50, 2000
_FLUSH_DENORMALS = 0x8040  # in MXCSR; many x86 cores are a hundred times slower on denormals


def work() -> Any:
    return define_function(9, _work)


def _work(
    table: Value,
    count: Value,
    times: Value,
    thread: Value,
    threads: Value,
    counters: Value,
    shared: Value,
    local: Value,
    yield_core: Value,
) -> None:
    """`table` has a row of (kernel address, job address, tasks) for each of `count` launches."""
    done = Pointer.at(counters, INT)
    first, spins = Variable(0), Variable(0)  # tasks are numbered through the whole run

    def drain(launch: Pointer, queue: Value) -> None:
        """Run what is left of a queue's share."""
        claimed, finished = done + COUNTER_STEP * (queue + 1), Variable(0)
        start, end = (first.value + ceil_divide(launch[2] * n, threads) for n in (queue, queue + 1))
        seen = Variable(_read(claimed))
        with loop_while(lambda: maximum(seen.value, start) < end):
            task = maximum(seen.value, start)
            with if_then(_claim(claimed, seen.value, task + 1)):
                call(launch[0], None, launch[1], task - first.value, shared, local)
                finished.value += 1
            seen.value = _read(claimed)
        with if_then(finished.value > 0):
            builder().atomic_rmw("add", done.code, finished.value.code, "acq_rel")

    def run(launch: Pointer) -> None:
        drain(launch, thread)
        spins.value *= 0
        with loop_while(lambda: _read(done) < first.value + launch[2]):
            spins.value += 1
            if IS_X86:
                call("llvm.x86.sse2.pause", None)
            with if_then(spins.value.equals(_SPINS_BEFORE_HELPING)):
                for other in loop_range(thread + 1, thread + threads):
                    drain(launch, other % threads)
            with if_then(spins.value > _SPINS_BEFORE_YIELD):
                call(yield_core, None)
        first.value += launch[2]

    with _flushing_denormals() if IS_X86 else contextlib.nullcontext():
        for _ in loop_range(0, times):
            for number in loop_range(0, count):
                run(Pointer.at(table, INT) + 3 * number)


def _read(counter: Pointer) -> Value:
    return Value(builder().load_atomic(counter.code, "acquire", 8))


def _claim(counter: Pointer, before: Value, after: Value) -> Value:
    """Set the counter to `after` if it still equals `before`, and say whether it did."""
    outcome = builder().cmpxchg(counter.code, before.code, after.code, "acq_rel", "acquire")
    return Value(builder().extract_value(outcome, 1))


@contextlib.contextmanager
def _flushing_denormals() -> Iterator[None]:
    callers, ours = (Pointer(builder().alloca(WORD), WORD) for _ in range(2))
    call("llvm.x86.sse.stmxcsr", None, Value(callers.code))
    ours[0] = callers[0] | _FLUSH_DENORMALS
    call("llvm.x86.sse.ldmxcsr", None, Value(ours.code))
    yield
    call("llvm.x86.sse.ldmxcsr", None, Value(callers.code))
