"""Records which rows a run held out, so that a later run on the same data holds them out too."""

import base64
import zlib
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.labels import as_names
from ...rows import spread_sample

_CHECKED_ROWS_PER_BLOCK = 8
_MAX_BLOCK_COUNT = 32


class SavedSplit(TypedDict):
    """The `valid_rows` entry of `trained_on`."""

    mask: str
    """A bit for each row, set if it is held out: packed, compressed and in base 64."""
    blocks: list[tuple[int, int]]
    """For consecutive blocks of held-out rows: the index after the last row, and a checksum."""


def save_split(dataset: Dataset, is_held_out: NDArray[np.bool_]) -> SavedSplit:
    """Return the record of a split. `is_held_out` has shape (rows,)."""
    indices = np.flatnonzero(is_held_out)
    block_count = np.clip(len(indices) // _CHECKED_ROWS_PER_BLOCK, 1, _MAX_BLOCK_COUNT)
    blocks = [
        (int(block[-1]) + 1, _compute_checksum(dataset, block))
        for block in np.array_split(indices, block_count)
    ]
    mask = base64.b64encode(zlib.compress(np.packbits(is_held_out).tobytes()))
    return SavedSplit(mask=mask.decode(), blocks=blocks)


def restore_split(saved: SavedSplit, dataset: Dataset) -> NDArray[np.bool_] | None:
    """Return the mask of the held-out rows, or None if it does not apply to `dataset`.

    It applies if the rows have not moved, and it divides none of the data's groups. Rows may have
    been added or cut off at the end; a block that was cut short is not held out.
    """
    packed = zlib.decompressobj().decompress(base64.b64decode(saved["mask"]), len(dataset) // 8 + 1)
    is_held_out = np.unpackbits(np.frombuffer(packed, np.uint8), count=len(dataset)).astype(bool)
    start = 0
    for stop, checksum in saved["blocks"]:
        if stop > len(dataset):
            break
        if _compute_checksum(dataset, start + np.flatnonzero(is_held_out[start:stop])) != checksum:
            return None
        start = stop
    is_held_out[start:] = False
    if dataset.groups is not None:
        groups = as_names(dataset.groups)
        if np.isin(groups[is_held_out], groups[~is_held_out]).any():
            return None
    return is_held_out if is_held_out.any() else None


def _compute_checksum(dataset: Dataset, indices: NDArray[np.intp]) -> int:
    """Return the CRC-32 of some of the rows at `indices`, including the last.

    A table's label is left out, because it is among the values only in pre-training.
    """
    schema = dataset.schema
    label_width = schema.columns[-1].width if schema and schema.label else 0
    rows: NDArray[Any] = dataset.values[spread_sample(indices, _CHECKED_ROWS_PER_BLOCK)]
    features = np.nan_to_num(rows[:, : dataset.width - label_width].astype(np.float32))
    return zlib.crc32(features.tobytes())
