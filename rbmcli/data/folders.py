"""Image files as rows. Each subdirectory of a directory of images is a class."""

import collections
import functools
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import parallel_map
from ..errors import DataError
from ..formats import images
from ..limits import require_memory
from . import directories
from .dataset import Dataset
from .split_names import find_split, parse_split, remove_split
from .split_selection import Selection, select_split

_log = logging.getLogger(__name__)

Fit = Callable[[str, NDArray[Any]], NDArray[Any] | None]
"""From a picture's name and pixels to its row's pixels, or to None if it is to be left out."""

_SIZE_SAMPLE = 16
_HEAVY_BYTES = 30_000


@dataclass(frozen=True)
class Pictures:
    files: list[Path]
    root: Path | None = None
    """The folder, if they were not named one by one. Files in it that are not pictures are skipped."""
    split: str | None = None
    """The split that the files were selected by, if it is named in their paths below `root`."""

    def name(self, path: Path) -> str:
        return str(path)[self._prefix :].replace(os.sep, "/") if self.root else str(path)

    @functools.cached_property
    def _prefix(self) -> int:
        return len(str(Path(self.root or "", "x"))) - 1

    def open_each(
        self, files: list[Path], read: Callable[[Path], Any], threads: int = 1
    ) -> list[Any]:
        """Return `read(file)` for each file, or None for a file in `root` that is not an image."""

        def read_if_image(path: Path) -> Any:
            try:
                return read(path)
            except images.NotAPictureError:
                if not self.root or directories.is_image_name(path.name):
                    raise
                return None

        with images.without_size_warnings():
            return parallel_map(read_if_image, files, threads)

    def usual_size(self) -> tuple[int, int]:
        """The commonest among some evenly spaced pictures."""
        for files in (self.files[:: -(-len(self.files) // _SIZE_SAMPLE) or 1], self.files):
            if sizes := collections.Counter(filter(None, self.open_each(files, images.size_of))):
                return sizes.most_common(1)[0][0]  # type: ignore[no-any-return]
        raise DataError(
            f"The directory {self.root} has no images, and no IDX file such as"
            " train-images-idx3-ubyte.gz. Pass the path of one data file in it."
        )


def find_images(directory: Path, names: list[str], part: str | None) -> Pictures:
    """Return the files of the split `part`, among the `names` of the files under `directory`.

    Only images determine the splits. Other files are kept, so that the reader reports them.
    """
    image_names = [name for name in names if directories.is_image_file(directory, name)]
    if not image_names:
        return Pictures([directory / name for name in names], directory)
    selection = select_split(directory, image_names, part, are_images=True)
    selection.log_summary(directory)
    excluded_names = set(image_names).difference(selection.names)
    prefix = _find_split_prefix(selection)
    files = [
        directory / name for name in names if name.startswith(prefix) and name not in excluded_names
    ]
    is_split_in_names = bool(excluded_names) and not prefix
    return Pictures(files, directory / prefix, selection.split if is_split_in_names else None)


def _find_split_prefix(selection: Selection) -> str:
    """Return "data/train/" if that directory contains all of the selected split, and otherwise ""."""
    if selection.split:
        components = directories.find_common_directories(selection.names)
        for depth, component in enumerate(components, 1):
            if find_split(component) == selection.split:
                return "/".join(components[:depth]) + "/"
    return ""


def _infer_classes(names: list[str], split: str | None) -> list[str]:
    """Return each image's outermost directory, or "" if it has none.

    Directories that hold all the classes are skipped, and so is any word that names `split`.
    """
    if split:
        names = [_remove_split_directory(name, split) for name in names]
    nested_names = [name for name in names if "/" in name]
    if not nested_names:
        return [""] * len(names)
    common_depth = len(directories.find_common_directories(nested_names))
    class_depth = min(common_depth, min(name.count("/") for name in nested_names) - 1)
    return [name.split("/")[class_depth] if "/" in name else "" for name in names]


def _remove_split_directory(name: str, split: str) -> str:
    """Return "ants/1.png" for "ants/train/1.png", and for "ants_train/1.png"."""
    components = name.split("/")
    indices = [
        index for index, component in enumerate(components[:-1]) if find_split(component) == split
    ]
    exact_indices = [index for index in indices if parse_split(components[index])]
    for index in (exact_indices or indices)[:1]:
        components[index] = remove_split(components[index])
    return "/".join(filter(None, components))


def _fitted_frames(pictures: Pictures, fit: Fit) -> list[tuple[str, NDArray[Any]]]:
    """The name of each frame of each picture, and what `fit` makes of it."""

    def frames(path: Path) -> list[tuple[str, Any]]:
        name, fitted = pictures.name(path), []
        for number, pixels in enumerate(images.read_frames(path), 1):
            own_name = f"{name} (frame {number})" if number > 1 else name
            fitted.append((own_name, fit(own_name, pixels)))
        return fitted

    # Pillow releases the interpreter's lock while it decodes, which pays only for large pictures.
    first = filter(os.path.isfile, pictures.files[:3])
    is_heavy = pictures.root and any(file.stat().st_size > _HEAVY_BYTES for file in first)
    by_file = pictures.open_each(pictures.files, frames, 4 if is_heavy else 1)
    outcomes = zip(pictures.files, by_file, strict=True)
    if skipped := [path.name for path, read in outcomes if read is None]:
        many = f"{len(skipped)} files that are not images"
        what = many if skipped[1:] else "1 file that is not an image"
        _log.info("Skipped %s: %s", what, ", ".join(skipped[:5]) + ", ..." * (len(skipped) > 5))
    found = [frame for read in by_file for frame in read or () if frame[1] is not None]
    if not found:
        what = "frontal photographs of faces" if any(by_file) else "images"
        raise DataError(
            f"{pictures.root or 'The file list'} has no {what}. Pass a directory that contains"
            " some."
        )
    return found


def collect(
    pictures: Pictures, size: tuple[int, ...], fit: Fit, preparation: str | None
) -> Dataset:
    """Return a row for each frame that `fit` converts to `size`, in color if any frame has color."""
    source = str(pictures.root or "pictures")
    if pictures.split:
        source += f":{pictures.split}"
    byte_count = 8 * len(pictures.files) * math.prod(size)
    require_memory(byte_count, f"Reading {source}", "Set a smaller `shape`.")

    frames = _fitted_frames(pictures, fit)
    names = [name for name, _ in frames]
    shape = max((pixels.shape for _, pixels in frames), key=len)
    values = np.array(
        [pixels if pixels.shape == shape else np.dstack([pixels] * 3) for _, pixels in frames]
    )
    dtype = np.uint8 if values.dtype == np.uint8 else np.float32
    classes = _infer_classes(names, pictures.split) if pictures.root else []
    return Dataset(
        values.reshape(len(names), -1).astype(dtype, copy=False),
        source,
        shape,
        labels=np.array(classes) if any(classes) else None,
        names=np.array(names),
        preparation=preparation,
        files=tuple(pictures.files),
    )
