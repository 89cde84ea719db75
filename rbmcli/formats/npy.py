"""NumPy's .npy file of one array, and its .npz archive of several."""

import contextlib
import functools
import io
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import DataError
from ..rows import fits_in_memory
from .arrays import Arrays, Batches, Member, Members
from .opening import open_bytes, reading


@contextlib.contextmanager
def members(path: Path) -> Iterator[Members]:
    """The one array has no name."""
    with reading(path, "a .npy array"), open_bytes(path) as file:
        member = _member(functools.partial(open_bytes, path), path)
        if isinstance(file, io.BufferedReader) and not fits_in_memory(math.prod(member.shape)):
            mapped = np.load(path, mmap_mode="r")  # checks the file's length
            offset = mapped.offset if mapped.flags.c_contiguous else None
            member = member._replace(take=mapped.__getitem__, offset=offset)
    yield {"": member}


@contextlib.contextmanager
def archive_members(path: Path) -> Iterator[Members]:
    """One that SciPy's `save_npz` wrote has one sparse matrix, with no name."""
    with contextlib.ExitStack() as stack:
        with reading(path, "an .npz archive"):
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            found = {x[:-4]: _member(functools.partial(archive.open, x), path) for x in names}
        if {"format", "shape", "data"} <= found.keys() and not found["format"].shape:
            from scipy.sparse import load_npz

            shape = tuple(found["shape"].read(path).tolist())
            found = {"": Member(shape, found["data"].dtype, lambda: load_npz(path), is_sparse=True)}
        yield found


def _member(open_file: Callable[[], IO[bytes]], path: Path) -> Member:
    with open_file() as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)

    def load() -> Any:
        if dtype.hasobject:
            raise DataError(
                f"{path} contains Python objects (dtype {dtype}), which are never unpickled. Save"
                " arrays of numbers or text."
            )
        with open_file() as file:
            return np.lib.format.read_array(file)

    return Member(shape, dtype, load)


def write(result: Batches, file: IO[bytes]) -> None:
    header = {"descr": result.dtype.str, "fortran_order": False, "shape": result.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in result.batches:
        file.write(np.ascontiguousarray(batch, result.dtype).data)


def write_archive(result: Batches, file: IO[bytes]) -> None:
    with (
        zipfile.ZipFile(file, "w") as archive,
        archive.open(f"{result.name}.npy", "w", force_zip64=True) as member,
    ):
        write(result, member)


def write_several(arrays: Arrays, file: IO[bytes]) -> None:
    np.savez(file, **arrays)  # type: ignore[arg-type]
