"""A list of kernel launches that a team of threads replays without returning to Python."""

import ctypes
import functools
import os
import struct
import sys
import threading
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from ..numpy_backend import NumpyBackend
from .cache import load_kernel
from .layout import COUNTER_STEP, OWN_FLOATS, SHARED_FLOATS

_SCHEDULE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 9)
if sys.platform == "win32":
    _YIELD_CORE = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD_CORE = ctypes.CDLL(None).sched_yield
_YIELD_ADDRESS = ctypes.cast(_YIELD_CORE, ctypes.c_void_p).value

# With less work than this in a call, or in its average launch, one thread is faster than several.
_WORTH_WAKING, _WORTH_SHARING = 25_000_000, 150_000


class Launch(NamedTuple):
    kernel: int
    tasks: int
    job: tuple[Any, ...]  # ints, floats, and arrays, which stand for their addresses
    work: int = 0  # roughly, in multiplications
    writes: tuple[Any, ...] = ()
    operand: Any = None
    """A product's right one, if a packed copy could pay."""
    term_count: int = 1
    """In each word of that copy."""


class _Workspaces(threading.local):
    def __init__(self) -> None:
        self.arrays = [NumpyBackend().zeros(size) for size in (SHARED_FLOATS, OWN_FLOATS)]
        self.shared, self.own = (array.ctypes.data for array in self.arrays)


_workspaces = _Workspaces()


@functools.cache
def _helpers(process: int, count: int) -> SimpleQueue[Any]:
    """A queue of calls. Keyed by process, because a forked child inherits it but not its threads."""
    calls: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        while True:
            calls.get()()

    for _ in range(count):
        threading.Thread(target=serve, name="rbm", daemon=True).start()
    return calls


class Program:
    def __init__(self, launches: list[Launch], threads: int) -> None:
        self._launches = launches  # keeps their arrays alive
        self._jobs = [np.frombuffer(b"".join(map(_field, one.job)), np.int64) for one in launches]
        pairs = zip(launches, self._jobs, strict=True)
        self._table = np.array([(one.kernel, job.ctypes.data, one.tasks) for one, job in pairs])
        self._table_at, self._pool_size = self._table.ctypes.data, threads - 1
        self._work = sum(one.work for one in launches)
        is_shared = self._work > _WORTH_SHARING * len(launches)
        self._threads = min(threads, max(one.tasks for one in launches)) if is_shared else 1
        self._schedule = _SCHEDULE(load_kernel("scheduler", "work"))

    def __call__(self, times: int) -> None:
        threads = self._threads if times * self._work > _WORTH_WAKING else 1
        counters = (ctypes.c_int64 * (COUNTER_STEP * (threads + 1)))()
        run = functools.partial(self._run, times, threads, counters, _workspaces.shared)
        for thread in range(1, threads):
            _helpers(os.getpid(), self._pool_size).put(functools.partial(run, thread))
        run(0)  # returns when every task is done; a helper that comes later finds none

    def _run(self, times: int, threads: int, counters: Any, shared: int, thread: int) -> None:
        program = self._table_at, len(self._launches), times
        spaces = ctypes.addressof(counters), shared, _workspaces.own
        self._schedule(*program, thread, threads, *spaces, _YIELD_ADDRESS)


def _field(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return struct.pack("Q", value.ctypes.data)
    return struct.pack("d" if isinstance(value, float) else "q", value)
