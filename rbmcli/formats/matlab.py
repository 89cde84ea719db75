"""MATLAB's files. Version 7.3 is HDF5, with the axes stored in reverse."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from scipy.io import loadmat, savemat
from scipy.io.matlab import MatlabOpaque
from scipy.sparse import csc_array, issparse

from . import hdf5
from .arrays import Arrays, Batches, Member, Members
from .opening import reading

_KIND = "a MATLAB file"
_BATCHED = r"(?i)batch(data|targets)$"


@contextlib.contextmanager
def members(path: Path) -> Iterator[Members]:
    """Yield every numeric and character array. A struct's field is named as in MATLAB: data.spikes."""
    with contextlib.ExitStack() as stack:
        with reading(path, _KIND):
            if h5py.is_hdf5(path):
                arrays = dict(_iterate_hdf5_arrays(stack.enter_context(hdf5.opened(path))))
            else:
                arrays = dict(_iterate_variables(path))
        yield {name: _move_rows_first(name, member) for name, member in arrays.items()}


def write(result: Batches, file: IO[bytes]) -> None:
    savemat(file, {result.name: result.gather()})


def write_several(arrays: Arrays, file: IO[bytes]) -> None:
    savemat(file, arrays)


def _iterate_variables(path: Path) -> Iterator[tuple[str, Member]]:
    """Load all of a file before version 7.3, since `whosmat` fails on objects such as a string."""
    for name, value in loadmat(path, spmatrix=False).items():
        if not name.startswith("__"):
            yield from _iterate_arrays(name, value)


def _iterate_arrays(name: str, value: Any) -> Iterator[tuple[str, Member]]:
    """Yield `value` if it is an array, or its fields if it is a struct. Cells and objects are skipped."""
    if isinstance(value, MatlabOpaque) or not hasattr(value, "dtype"):
        return
    if not value.dtype.hasobject:
        yield name, Member(value.shape, value.dtype, lambda: value, is_sparse=issparse(value))
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _iterate_arrays(f"{name}.{field}", value[field].item())


def _iterate_hdf5_arrays(file: h5py.File) -> Iterator[tuple[str, Member]]:
    sparse_names = set()
    for name, node in hdf5.iterate_nodes(file, "."):
        is_internal = name.startswith("#") or name.rpartition(".")[0] in sparse_names
        if is_internal or "MATLAB_object_decode" in node.attrs:
            continue
        if isinstance(node, h5py.Dataset):
            yield name, _reversed(hdf5.member(node))
        elif "MATLAB_sparse" in node.attrs:
            sparse_names.add(name)
            yield name, _sparse(node)


def _sparse(group: h5py.Group) -> Member:
    """A matrix of zeros stores neither values nor rows."""
    shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1

    def load() -> Any:
        values, rows = (np.asarray(group.get(name, [])) for name in ("data", "ir"))
        return csc_array((values, rows.astype(int), group["jc"][()].astype(int)), shape)

    return Member(shape, np.dtype(float), load, is_sparse=True)


def _reversed(stored: Member) -> Member:
    def take(rows: slice) -> Any:
        return stored.take and stored.take((..., rows)).T

    member = Member(stored.shape[::-1], stored.dtype, lambda: stored.load().T)
    return member._replace(take=take) if len(stored.shape) == 2 else member


def _move_rows_first(name: str, member: Member) -> Member:
    """Move the last axis to the front if it indexes square images, or the batches of batchdata."""
    shape = member.shape
    row_major_shape: tuple[int, ...]
    is_square = len(shape) in (3, 4) and shape[0] == shape[1]
    if len(shape) == 3 and re.search(_BATCHED, name):
        row_major_shape = shape[0] * shape[2], shape[1]
    elif is_square and (shape[2] in (1, 3) if shape[3:] else shape[2] != shape[1]):
        row_major_shape = shape[-1], *shape[:-1]
    else:
        return member

    def load() -> Any:
        return np.moveaxis(member.load(), -1, 0).reshape(row_major_shape)

    return Member(row_major_shape, member.dtype, load, original=member)
