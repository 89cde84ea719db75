"""Lists the files under a directory, as slash-separated paths relative to it."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..formats import images
from ..formats.opening import natural_order


def iterate_file_names(directory: Path, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the relative path of each file under `directory` that is not hidden, in any order.

    `ancestors` are the real paths of the enclosing directories, which a symbolic link may repeat.
    """
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    for entry in list(os.scandir(directory)):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            for name in iterate_file_names(directory / entry.name, (*ancestors, real_path)):
                yield f"{entry.name}/{name}"
        elif entry.is_file() or not os.path.exists(entry):  # the reader reports a broken link
            yield entry.name


def list_file_names(directory: Path) -> list[str]:
    """Return the names of `iterate_file_names` in natural order, one path component at a time."""

    def make_sort_key(name: str) -> list[tuple[list[str | int], str]]:
        return [(natural_order(component), component) for component in name.split("/")]

    return sorted(iterate_file_names(directory), key=make_sort_key)


def find_common_directories(names: Iterable[str]) -> list[str]:
    """Return the leading directory components that all of `names` share."""
    common_path = posixpath.commonpath({posixpath.dirname(name) for name in names})
    return common_path.split("/") if common_path else []


def is_image_name(name: str) -> bool:
    """Return whether `name` has the extension of an image file, in a supported format or not."""
    return name.lower().endswith((*images.ENDINGS, *images.UNSUPPORTED_ENDINGS))


def is_image_file(directory: Path, name: str) -> bool:
    """Return whether the file `name` under `directory` is an image, by extension or by content."""
    return is_image_name(name) or images.is_picture(directory / name)
