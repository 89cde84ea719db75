"""A team over MPI. Between GPUs the sums go through NCCL, so MPI need not be CUDA-aware."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from mpi4py import MPI

from .base import Array, Backend
from .team import Team

_log = logging.getLogger(__name__)


class MpiTeam(Team):
    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.local_size = machine.rank, machine.size
        machine.Free()
        self._failures = self._world.Dup()  # so that waiting there cannot match another collective
        self._nccl: Callable[[Array], None] | None = None

    def reduce(self, backend: Backend, array: Array) -> None:
        if backend.device == "cpu":
            self._world.Allreduce(MPI.IN_PLACE, array)
            return
        gpu: Any = backend
        self._nccl = self._nccl or gpu.all_reducer(self)
        self._nccl(array)

    def gather[Result](self, value: Result) -> list[Result]:
        return list(self._world.allgather(value))

    def from_leader[Result](self, compute: Callable[[], Result]) -> Result:
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = compute(), None
            except Exception as error:
                outcome = None, error
        result, failure = self._world.bcast(outcome)
        if failure:
            raise failure
        return result  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # If every rank has failed alike, they can all stop in good order.
            if not self._all_arrive():
                _log.error(f"Rank {self.rank} failed, which ends them all: {error or repr(error)}")
                time.sleep(0.5)  # or the launcher may drop that line
                self._world.Abort(1)
            raise

    def _all_arrive(self, seconds: float = 3) -> bool:
        request, deadline = self._failures.Ibarrier(), MPI.Wtime() + seconds
        while not request.Test():
            if MPI.Wtime() > deadline:
                return False
        return True
