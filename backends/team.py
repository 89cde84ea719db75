"""The processes that train one model together: one alone, or the ranks of an MPI job."""

import contextlib
from collections.abc import Callable, Iterator

from .base import Array, Backend


class Team:
    """A team of one."""

    rank, size = 0, 1
    local_rank, local_size = 0, 1
    """Among the ranks on this machine."""

    def share(self, count: int) -> range:
        """This rank's part of `count` rows."""
        return range(-(-count * self.rank // self.size), -(-count * (self.rank + 1) // self.size))

    def reduce(self, backend: Backend, array: Array) -> None:
        """Replace a contiguous array with its sum over the ranks."""

    def gather[Result](self, value: Result) -> list[Result]:
        """Every rank's host value, on every rank."""
        return [value]

    def from_leader[Result](self, compute: Callable[[], Result]) -> Result:
        """Compute on rank 0 alone. Every rank gets the result, or the exception."""
        return compute()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """A failure of this rank inside the block ends all the ranks."""
        yield
