"""HDF5 files of arrays."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ..errors import DataError
from .arrays import Arrays, Batches, Member, Members
from .opening import reading

_KIND = "an HDF5 file"
MODEL_TAG = "rbmcli-model"
"""The attribute "format" of a file that holds a model, and so is neither data nor ours to replace."""


def is_model(path: Path) -> bool:
    with contextlib.suppress(OSError), open_file(path) as file:
        return bool(np.array_equal(file.attrs.get("format"), MODEL_TAG.encode()))
    return False


def open_file(path: Path) -> Any:
    """For reading. HDF5 refuses to open anew what this process has open, so that is shared."""
    for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        with contextlib.suppress(OSError, NotImplementedError):  # some files have no descriptor
            if os.path.samestat(os.fstat(handle.get_vfd_handle()), path.stat()):
                h5py.h5f.flush(handle)
                return h5py.File(handle.reopen())
    return h5py.File(path, "r", locking=False)


def opened(path: Path) -> Any:
    with reading(path, _KIND):
        return open_file(path)


@contextlib.contextmanager
def members(path: Path) -> Iterator[Members]:
    """Yield every array of the file, by its path."""
    with opened(path) as file:
        with reading(path, _KIND):
            nodes = iterate_nodes(file, "/")
            arrays = {name: member(node) for name, node in nodes if isinstance(node, h5py.Dataset)}
        yield arrays


def iterate_nodes(file: h5py.File, separator: str) -> Iterator[tuple[str, Any]]:
    """Yield each hard-linked group and array with its path, in depth-first order.

    Each is opened from its parent. h5py's visitors resolve every path from the root, which takes
    minutes for deeply nested groups.
    """
    visited_groups = set()
    stack = [("", file["/"])]
    while stack:
        path, node = stack.pop()
        if path:
            yield path, node
        if isinstance(node, h5py.Group) and node not in visited_groups:
            visited_groups.add(node)
            prefix = path + separator if path else ""
            for name in sorted(node, key=str, reverse=True):
                if isinstance(node.get(name, getlink=True), h5py.HardLink):
                    stack.append((f"{prefix}{name}", node[name]))


def member(array: h5py.Dataset) -> Member:
    """Return a lazy view of `array`."""

    def take(selection: Any) -> Any:
        try:
            if h5py.check_string_dtype(array.dtype):
                return np.array(array.asstr()[selection], str)
            return array[selection]
        except OSError:
            _check_filters(array)
            raise

    return Member(array.shape or (), array.dtype, lambda: take(()), take, array.id.get_offset())


def _check_filters(array: h5py.Dataset) -> None:
    """Raise `DataError` if `array` is compressed with a filter that the HDF5 library lacks."""
    properties = array.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        filter_id, _, _, filter_name = properties.get_filter(index)
        if not h5py.h5z.filter_avail(filter_id):
            description = filter_name.decode(errors="replace").partition(";")[0] or "unnamed"
            raise DataError(
                f"{array.file.filename}:{array.name[1:]} needs the HDF5 filter {filter_id}"
                f" ({description}), which is not installed. Set HDF5_PLUGIN_PATH to a directory"
                " that contains its plugin, or save the array with gzip or no compression."
            )


def write(result: Batches, stream: IO[bytes]) -> None:
    with h5py.File(stream, "w") as file:
        dataset, start = file.create_dataset(result.name, result.shape, result.dtype), 0
        for batch in result.batches:
            dataset[start : start + len(batch)] = batch.reshape(-1, *result.shape[1:])
            start += len(batch)


def write_several(arrays: Arrays, stream: IO[bytes]) -> None:
    with h5py.File(stream, "w") as file:
        for name, values in arrays.items():
            file[name] = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
