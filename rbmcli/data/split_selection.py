"""Selects the files of one split among those of a directory, whatever their format."""

import collections
import logging
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import DataError
from .split_names import SPLITS, TRAIN, find_split, parse_split

_log = logging.getLogger(__name__)

ALL_FILES = "all"
"""In place of a split: every file, for a directory in which a name such as test is not a split."""


class Selection(NamedTuple):
    """The files of a directory that are to be read."""

    names: list[str]
    split: str | None = None
    """None if no split was selected."""
    other_splits: tuple[str, ...] = ()
    unassigned_names: tuple[str, ...] = ()
    """The files that are not read because they are in no split."""
    ignored_splits: tuple[str, ...] = ()
    """The splits that only some files are named after, although every file is read."""

    def log_summary(self, directory: Path) -> None:
        """Log the files that are not read, and the split words that are ignored."""
        if self.ignored_splits:
            choices = _format_choices(directory, self.ignored_splits)
            _log.info("Reading every file. For only those named after a split, pass %s", choices)
        if self.other_splits:
            choices = _format_choices(directory, self.other_splits)
            _log.info("Selected the %s split; the other data is in %s", self.split, choices)
        if self.unassigned_names:
            _log.warning(
                "Files that are in no split are not read: %d, such as %s. To read every file, pass %s",
                len(self.unassigned_names),
                self.unassigned_names[0],
                _format_choices(directory, (ALL_FILES,)),
            )


class _Marker(NamedTuple):
    """A component of a file's path that names a split."""

    split: str
    is_exact: bool
    """Whether the split's word is all of a directory's name, or of a data file's stem."""
    depth: int
    """The index of the component in the path."""


type _Markers = dict[str, list[_Marker]]
"""For each file's name, its markers from the outermost to the innermost."""


def select_split(
    directory: Path, names: list[str], part: str | None, are_images: bool = False
) -> Selection:
    """Return those of `names` that `directory:part` refers to; by default, the train split.

    `names` are data files of one kind. Raises `DataError` if there is no such split, or if the
    names are ambiguous.
    """
    if part == ALL_FILES:
        return Selection(names)
    markers = _keep_dividing_markers(_find_markers(names, are_images))
    splits = _list_splits(markers)
    split = parse_split(part) if part else _select_default_split(directory, markers, are_images)
    if not (part or split):
        return Selection(names, ignored_splits=splits if _list_unassigned_files(markers) else ())
    if split not in splits:
        choices = _format_choices(directory, splits) or directory
        raise DataError(f"{directory} has no split {part!r}. Use {choices}.")
    selected = {name: path for name, path in markers.items() if path and path[0].split == split}
    _reject_nested_splits(directory, selected)
    _reject_duplicate_split_roots(directory, selected)
    other_splits = tuple(other for other in splits if other != split)
    return Selection(list(selected), split, other_splits, _list_unassigned_files(markers))


def _find_markers(names: list[str], are_images: bool) -> _Markers:
    uses_image_names = are_images and _do_image_names_mark_splits(names)
    markers: _Markers = {}
    for name in names:
        *components, file_name = name.split("/")
        if not are_images:
            components.append(os.path.splitext(file_name.removesuffix(".gz"))[0])
        elif uses_image_names:
            components.append(file_name)
        markers[name] = [
            _Marker(split, is_exact=bool(parse_split(component)), depth=depth)
            for depth, component in enumerate(components)
            if (split := find_split(component))
        ]
    return markers


def _do_image_names_mark_splits(names: list[str]) -> bool:
    """Return whether most images are named after one of several splits, unlike a lone test.jpg."""
    counts = collections.Counter(filter(None, map(find_split, map(posixpath.basename, names))))
    return len(counts) > 1 and 2 * counts.total() > len(names)


def _keep_dividing_markers(markers: _Markers) -> _Markers:
    """Keep each file's markers at the depths that have several splits, if it has any there.

    This ignores the first directory of training_data/test/1.png and of Val_Kilmer/train/1.png.
    """
    splits_by_depth: dict[int, set[str]] = collections.defaultdict(set)
    for path in markers.values():
        for marker in path:
            splits_by_depth[marker.depth].add(marker.split)
    return {
        name: [marker for marker in path if len(splits_by_depth[marker.depth]) > 1] or path
        for name, path in markers.items()
    }


def _list_splits(markers: _Markers) -> tuple[str, ...]:
    """Return the distinct splits of the outermost markers."""
    splits = {path[0].split for path in markers.values() if path}
    return tuple(split for split in SPLITS if split in splits)


def _list_exact_splits(markers: _Markers) -> tuple[str, ...]:
    return _list_splits({name: path for name, path in markers.items() if path and path[0].is_exact})


def _list_unassigned_files(markers: _Markers) -> tuple[str, ...]:
    return tuple(name for name, path in markers.items() if not path)


def _find_split_roots(markers: _Markers) -> dict[str, _Marker]:
    """Return the outermost markers by their paths, except for file names such as train-00001."""
    return {
        "/".join(name.split("/")[: path[0].depth + 1]): path[0]
        for name, path in markers.items()
        if path and (path[0].is_exact or path[0].depth < name.count("/"))
    }


def _select_default_split(directory: Path, markers: _Markers, are_images: bool) -> str | None:
    """Return the split to read if none is named, or None to read every file."""
    if _is_undivided(markers, are_images):
        return None
    splits = _list_splits(markers)
    unassigned_names = _list_unassigned_files(markers)
    if unassigned_names and len(_list_exact_splits(markers)) < 2:
        assigned_name = next(name for name, path in markers.items() if path)
        raise DataError(
            f"In {directory}, {assigned_name} is named after a split, but {unassigned_names[0]}"
            f" is not. Pass {_format_choices(directory, splits)} to read one split, or"
            f" {directory}:{ALL_FILES} to read every file."
        )
    if TRAIN not in splits:
        raise DataError(
            f"{directory} has no train split. Use {_format_choices(directory, splits)}, or"
            f" {directory}:{ALL_FILES} to read every file."
        )
    return TRAIN


def _is_undivided(markers: _Markers, are_images: bool) -> bool:
    """Return whether any split words name classes, partitions or the whole data set."""
    splits = _list_splits(markers)
    if len(splits) > 1:
        return False
    if not splits or not _list_unassigned_files(markers):
        return True
    if are_images and splits == (TRAIN,):
        return _is_train_a_class(markers)
    return not _list_exact_splits(markers)


def _is_train_a_class(markers: _Markers) -> bool:
    """Return whether the directories named like train are classes like car, rather than a split.

    They are a split if they share a subdirectory name with a sibling. The exact name is also a
    split if it occurs more than once, or if it has subdirectories and fewer than two siblings.
    """
    roots = _find_split_roots(markers).values()
    depth = min((root.depth for root in roots), default=0)
    train_names = [name for name, path in markers.items() if path]
    other_names = _list_unassigned_files(markers)
    subdirectories = _collect_directory_names(train_names, depth + 1)
    if subdirectories & _collect_directory_names(other_names, depth + 1):
        return False
    exact_count = sum(root.is_exact for root in roots)
    if exact_count != 1:
        return exact_count == 0
    return not subdirectories or len(_collect_directory_names(other_names, depth)) > 1


def _collect_directory_names(names: Sequence[str], depth: int) -> set[str]:
    return {name.split("/")[depth].casefold() for name in names if depth < name.count("/")}


def _reject_nested_splits(directory: Path, selected: _Markers) -> None:
    inner_splits = _list_exact_splits({name: path[1:] for name, path in selected.items()})
    if len(inner_splits) > 1:
        raise DataError(
            f"In {directory}, the split that contains {next(iter(selected))} is itself divided into"
            f" {' and '.join(inner_splits)}. Pass that split's subdirectory."
        )


def _reject_duplicate_split_roots(directory: Path, selected: _Markers) -> None:
    """Reject siblings such as test and holdout, or train and train_masks."""
    roots = _find_split_roots(selected)
    siblings_by_parent: dict[str, list[str]] = collections.defaultdict(list)
    for path in roots:
        siblings_by_parent[posixpath.dirname(path)].append(path)
    for siblings in siblings_by_parent.values():
        if len(siblings) > 1 and any(roots[path].is_exact for path in siblings):
            raise DataError(
                f"In {directory}, {siblings[0]} and {siblings[1]} are named after the same split."
                f" Pass one of them, or {directory}:{ALL_FILES} to read every file."
            )


def _format_choices(directory: Path, splits: tuple[str, ...]) -> str:
    return " or ".join(f"{directory}:{split}" for split in splits)
