"""Arrays on their way into and out of files."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..limits import require_memory
from .dialect import Dialect
from .opening import reading


class Member(NamedTuple):
    """An array in an open file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Any]
    take: Callable[[Any], Any] | None = None
    """Reads a slice, if that needs none of the rest."""
    offset: int | None = None
    """Where its rows lie one after another in the file, if they do."""
    is_sparse: bool = False
    original: "Member | None" = None
    """The array with its axes as they were saved, if a convention of its format reordered them."""

    def read(self, source: object) -> NDArray[Any]:
        size = math.prod(self.shape) * self.dtype.itemsize
        remedy = "Save it as an uncompressed .npy file or as HDF5, which are streamed from disk."
        require_memory(size, f"{source}, with shape {self.shape},", remedy)
        if self.is_sparse:
            return np.asarray(self.read_sparse(source).toarray())
        with reading(source, "an array"):
            return np.asarray(self.load())

    def read_sparse(self, source: object) -> Any:
        with reading(source, "a sparse matrix"):
            matrix = self.load()
            if hasattr(matrix, "check_format"):  # or SciPy would trust its indices
                matrix.check_format()
        return matrix

    def rows(self, start: int, count: int, source: object) -> NDArray[Any]:
        assert self.take
        with reading(source, "an array"):
            return np.asarray(self.take(slice(start, start + count)))


Members = dict[str, Member]
Arrays = Mapping[str, NDArray[Any]]


class Batches(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    batches: Iterable[NDArray[Any]]  # matrices, whatever the shape of a row is
    columns: Sequence[str]
    carried: Any = None
    """An Arrow table of ids and the like, to go before the columns if the file is a table."""
    dialect: Dialect | None = None

    def gather(self) -> NDArray[Any]:
        result, start = np.empty(self.shape, self.dtype), 0
        for batch in self.batches:
            result.reshape(len(result), -1)[start : start + len(batch)] = batch
            start += len(batch)
        return result


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]
