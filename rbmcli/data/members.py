"""Reads the data in a file of arrays, with the labels, groups and names that are stored beside it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from ..formats.arrays import Member
from ..formats.dialect import Parsing
from ..formats.endings import open_container
from ..formats.opening import suffix
from ..rows import fits_in_memory
from . import label_files, sparse
from .adjusting import adjusted
from .column_axis import Axes, Layout
from .dataset import Dataset, channels_last, from_array, row_layout
from .disk import DiskRows
from .member_selection import list_companion_members, list_label_members, select_data_member

_VALUES_PER_BATCH = 2**24


def read(path: Path, part: str | None, parsing: Parsing, axes: Axes) -> Dataset:
    """Read the array that `part` selects."""
    with open_container(path, suffix(path)) as members:
        if {"description", "scaling/offset"} <= members.keys():
            raise DataError(f"{path} is a model file, not data. Pass a model with `model`.")
        name = select_data_member(path, members, part)
        source = f"{path}:{name}".removesuffix(":")
        stored_member = members[name].original or members[name]
        if layout := axes.select_layout(stored_member.shape, source):
            dataset = replace(_read_along_axis(stored_member, path, source, layout), layout=layout)
        else:
            dataset = _read_rows(members[name], path, source)
        dataset = adjusted(dataset, parsing)

        def read_row_values(candidates: list[str]) -> NDArray[Any] | None:
            for candidate in list_companion_members(members, name, candidates):
                if len(dataset) in members[candidate].shape[:2]:
                    values = label_files.by_row(members[candidate].read(path), len(dataset))
                    if values is not None:
                        return values
                if layout and math.prod(members[candidate].shape) == layout.trial_count > 1:
                    return layout.repeat_for_rows(members[candidate].read(path).ravel())
            return None

        preparation = members.get("preparation")
        return replace(
            dataset,
            labels=read_row_values(list_label_members(members, name)),
            groups=read_row_values(["groups"]),
            names=read_row_values(["names"]),
            preparation=preparation and str(preparation.read(path).flat[0]),
        )


def _read_rows(member: Member, path: Path, source: str) -> Dataset:
    """Read an array whose first axis indexes the rows.

    A large array is streamed from `path` if it is contiguous, and otherwise from a temporary copy.
    """
    if member.is_sparse:
        return sparse.read(member.read_sparse(source), source)
    if not _is_streamed(member):
        return from_array(member.read(source), source)
    shape = channels_last(np.broadcast_to(0, member.shape)).shape
    image_shape = row_layout(shape, source)
    if member.offset is not None and shape == member.shape:
        rows = DiskRows.open(path.open("rb"), member.offset, shape, member.dtype)
    else:
        batches = map(channels_last, _iterate_batches(member, source))
        rows = DiskRows.spool(batches, shape, member.dtype, source)
    return Dataset(rows, source, image_shape)


def _read_along_axis(member: Member, path: Path, source: str, layout: Layout) -> Dataset:
    """Read the rows of an array that has `layout`, and stream it if it is large."""
    shape = layout.matrix_shape
    if member.is_sparse:
        return sparse.read(layout.flatten_array(member.read_sparse(source)), source)
    if layout.column_axis == 0 or not _is_streamed(member):
        return from_array(layout.flatten_array(member.read(source)), source)
    if member.offset is not None and layout.column_axis == len(member.shape) - 1:
        return Dataset(DiskRows.open(path.open("rb"), member.offset, shape, member.dtype), source)
    batches = map(layout.flatten_array, _iterate_batches(member, source))
    return Dataset(DiskRows.spool(batches, shape, member.dtype, source), source)


def _is_streamed(member: Member) -> bool:
    return member.take is not None and not fits_in_memory(math.prod(member.shape))


def _iterate_batches(member: Member, source: str) -> Iterator[NDArray[Any]]:
    """Yield consecutive slices along the first axis."""
    batch_size = max(_VALUES_PER_BATCH // math.prod(member.shape[1:]), 1)
    for start in range(0, member.shape[0], batch_size):
        yield member.rows(start, batch_size, source)
