"""Rows of numbers in host memory or on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .errors import DataError

MOST_VALUES_HELD = 2**26
_VALUES_PER_CHUNK = 2**20


class Rows(Protocol):
    """A matrix of uint8, float32 or float64, read by slices or by ascending row numbers."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class Mapped:
    """Rows that are made from others as they are read, a chunk at a time."""

    rows: Rows
    function: Callable[[NDArray[Any]], NDArray[Any]]
    width: int
    dtype: np.dtype[Any] = np.dtype(np.float32)  # noqa: RUF009

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        numbers: Any = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        size = chunk_rows(max(self.width, self.rows.shape[1]))
        out = np.empty((len(numbers), self.width), self.dtype)
        for some, own in zip(chunks(numbers, size), chunks(out, size), strict=True):
            is_run = isinstance(rows, slice) and rows.step is None
            own[...] = self.function(self.rows[slice(some[0], some[-1] + 1) if is_run else some])
        return out

    def each(self, figure: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """A number for each row."""
        return np.concatenate(list(map(figure, chunks(self))))


def fits_in_memory(values: int) -> bool:
    """Whether this many values are held, and shuffled, all at once."""
    return values <= MOST_VALUES_HELD


def chunk_rows(width: int) -> int:
    """How many rows of this width to handle at a time."""
    return max(_VALUES_PER_CHUNK // width, 1)


def chunks(rows: Rows, size: int | None = None) -> Iterator[NDArray[Any]]:
    size = size or chunk_rows(rows.shape[1])
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def shuffle_groups(groups: NDArray[np.intp], generator: np.random.Generator) -> NDArray[np.intp]:
    """Return the row indices, one group after another in a random order. `groups` has each row's."""
    group_ranks = generator.permutation(groups.max() + 1)
    return np.argsort(group_ranks[groups], kind="stable")


def spread_sample(rows: Rows, count: int) -> NDArray[Any]:
    """At most `count` rows, evenly spaced, so that sorted data is fairly represented."""
    if len(rows) <= count:
        return np.asarray(rows[:])
    return np.asarray(rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(int))])


def storage_type(dtype: np.dtype[Any], source: str) -> type:
    """The narrowest of uint8, float32 and float64 that holds every value of `dtype`."""
    if dtype.kind not in "buif":
        raise DataError(
            f"{source} has the unsupported dtype {dtype}. Save it as an array of real numbers."
        )
    if dtype.kind in "bu" and dtype.itemsize == 1:
        return np.uint8
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64
