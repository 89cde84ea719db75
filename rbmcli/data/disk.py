"""Arrays too large to hold, read from disk as they are needed."""

import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, ResourceError
from ..rows import storage_type


class _Store:
    """An open file of raw rows. It is read, not mapped, so its pages do not count as our memory."""

    def __init__(self, file: IO[bytes], offset: int, width: int, dtype: np.dtype[Any]) -> None:
        self._file: Any = file
        self._offset, self.width, self.dtype, self._lock = offset, width, dtype, threading.Lock()
        weakref.finalize(self, file.close)

    def read(self, numbers: NDArray[np.intp]) -> NDArray[Any]:
        rows = np.empty((len(numbers), self.width), self.dtype)
        starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1).tolist()
        with self._lock:
            for start, end in zip(starts, [*starts[1:], len(numbers)], strict=False):
                self._file.seek(self._offset + int(numbers[start]) * rows[0].nbytes)
                if self._file.readinto(rows[start:end].view(np.uint8)) != rows[start:end].nbytes:
                    raise DataError(
                        f"{self._file.name} is truncated: it ends before its last row. Copy or save"
                        " it again."
                    )
        return rows


@dataclass(frozen=True)
class DiskRows:
    store: _Store
    numbers: NDArray[np.intp]

    @classmethod
    def open(
        cls, file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> "DiskRows":
        """Rows that lie one after another from `offset`. The file is closed when they are dropped."""
        return cls(_Store(file, offset, math.prod(shape[1:]), dtype), np.arange(shape[0]))

    @classmethod
    def spool(
        cls, batches: Iterable[Any], shape: tuple[int, ...], dtype: np.dtype[Any], source: str
    ) -> "DiskRows":
        """Copy to a temporary file, since shuffling would unpack a compressed one many times over."""
        stored: np.dtype[Any] = np.dtype(storage_type(dtype, source))
        size, folder = math.prod(shape) * stored.itemsize, tempfile.gettempdir()
        if size > shutil.disk_usage(folder).free:
            raise ResourceError(
                f"{source} needs {size / 1e9:,.1f} GB uncompressed, which exceeds the free space in"
                f" {folder}. Set TMPDIR to a directory on a larger disk."
            )
        file = tempfile.TemporaryFile()  # noqa: SIM115
        rows = cls.open(file, 0, shape, stored)
        for batch in batches:
            file.write(np.ascontiguousarray(batch, stored).data)
        return rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.store.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(storage_type(self.store.dtype, "The array"))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.store.read(self.numbers[rows]).astype(self.dtype, copy=False)

    def subset(self, rows: Any) -> "DiskRows":
        return replace(self, numbers=self.numbers[rows])
