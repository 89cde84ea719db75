"""IDX, the format of MNIST: a type code, the axes' lengths, then big-endian values."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from ..limits import require_memory
from .opening import open_bytes, reading

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES_NAME = re.compile(r"(?i).*images[-_.]idx\d")
_BYTES_PER_READ = 2**20


def is_idx(path: Path) -> bool:
    with reading(path, "data"), open_bytes(path) as file:
        magic = file.read(4)
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES


def read_array(path: Path) -> NDArray[Any]:
    with reading(path, "an IDX file"), open_bytes(path) as file:
        _, _, code, axes = file.read(4)
        shape = tuple(map(int, np.frombuffer(file.read(4 * axes), ">u4", count=axes)))
        size = math.prod(shape) * np.dtype(_TYPES[code]).itemsize
        require_memory(size, f"{path}, whose header gives shape {shape},", "It may be corrupt.")
        content, found = np.empty(size, np.uint8), 0
        while found < size and (piece := file.read(min(_BYTES_PER_READ, size - found))):
            content[found : found + len(piece)] = np.frombuffer(piece, np.uint8)
            found += len(piece)
        if found < size or file.read(1):
            actual = f"only {found:,} follow" if found < size else "more follow"
            raise ValueError(f"its header declares {size:,} bytes, but {actual}")
        return content.view(_TYPES[code]).reshape(shape)


def read_file(path: Path) -> tuple[NDArray[Any], NDArray[Any] | None, list[Path]]:
    """Images, the labels that lie beside them under the usual name, and where those may lie."""
    values = read_array(path)
    if values.ndim == 1:
        raise DataError(
            f"{path} is a one-dimensional IDX file, so it contains labels. Pass the images file"
            " instead."
        )
    stem = re.sub(r"images([-_.]idx)\d", r"labels\g<1>1", path.name.removesuffix(".gz"))
    beside = [path.with_name(stem + ending) for ending in ("", ".gz") if stem not in path.name]
    labels = next((read_array(file) for file in beside if file.is_file()), None)
    if labels is not None and labels.shape != values.shape[:1]:
        raise DataError(
            f"{path} has {len(values):,} images, but its labels file has {len(labels):,} labels."
            " Copy both files again."
        )
    return values, labels, beside


def find_image_files(names: Iterable[str]) -> list[str]:
    """Return those of `names` that are named like IDX images, without copies that are compressed."""
    names_by_stem: dict[str, str] = {}
    for name in names:
        if match := _IMAGES_NAME.match(name):
            names_by_stem.setdefault(match[0], name)
    return list(names_by_stem.values())
