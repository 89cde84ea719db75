"""Opens the DATA argument of a call. A codec then decides what its values mean."""

from __future__ import annotations

import contextlib
import enum
import itertools
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DataError, InapplicableOptionError
from ..formats import alignments, endings, idx, images, pickled, text
from ..formats.dialect import Dialect, Parsing
from ..formats.opening import reading, suffix
from ..formats.unsupported import reject_unsupported_format
from ..options.reading import Reading
from ..progress import track_stage
from . import directories, folders, members, named, sparse, split_names
from .adjusting import adjusted
from .column_axis import Axes, Layout
from .dataset import Dataset, from_array
from .options import make_parsing, parse_axes
from .split_selection import ALL_FILES, Selection, select_split

if TYPE_CHECKING:
    from ..formats.table import Table

_log = logging.getLogger(__name__)

Data = Any
"""A path, a data set's name, a list of image files, an array, a data frame or a `Dataset`."""
type Source = Dataset | Table | alignments.Alignment | folders.Pictures

_SPLIT_FILE_EXTENSIONS = (
    *endings.CONTAINERS,
    *endings.TEXT_TABLES,
    *endings.PARQUET,
    *endings.WORKBOOKS,
    *alignments.ENDINGS,
    ".dat",
    ".data",
    ".inter",
)
"""The extensions of the files that may each contain one split of a directory."""
_MAX_SPLIT_DIRECTORY_FILES = 100
"""A directory with more files than this does not hold one data file for each split."""


class FileFormat(enum.Enum):
    """The reader that a file needs."""

    ARRAY_CONTAINER = enum.auto()
    PICKLE = enum.auto()
    PARQUET = enum.auto()
    WORKBOOK = enum.auto()
    IDX = enum.auto()
    IMAGE = enum.auto()
    TEXT = enum.auto()
    """Delimited text or an alignment. A file in no known format is also tried as text."""


def parse_data_path(data: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `PATH:PART` into the path and the part, which names an array, a sheet or a split.

    The part is None if there is none, or if the colon belongs to an existing file's name. For a
    directory that has one file for each split, the path is that of the selected split's file.
    """
    path, part = _separate_part(data)
    if os.path.isdir(path):
        with contextlib.suppress(DataError, OSError):  # `open_source` raises these again
            if selection := _select_split_file(path, part):
                return path / selection.names[0], None
    return path, part


def _separate_part(data: str | os.PathLike[str]) -> tuple[Path, str | None]:
    location = os.path.expanduser(data)
    head, colon, tail = location.rpartition(":")
    has_part = (
        colon and not os.path.exists(location) and (head in named.NAMES or os.path.exists(head))
    )
    return (Path(head), tail) if has_part else (Path(location), None)


def _select_split_file(directory: Path, part: str | None) -> Selection | None:
    """Select a split's only data file, followed by any files of labels.

    Returns None if there is no such file, or if `directory` has images, IDX or Parquet parts.
    """
    file_names = directories.iterate_file_names(directory)
    names = sorted(itertools.islice(file_names, _MAX_SPLIT_DIRECTORY_FILES + 1))
    if part == ALL_FILES or len(names) > _MAX_SPLIT_DIRECTORY_FILES:
        return None
    if idx.find_image_files(names) or _find_parquet_parts(names):
        return None
    extensions = {suffix(Path(name)) for name in names if split_names.find_path_split(name)}
    extensions.intersection_update(_SPLIT_FILE_EXTENSIONS)
    if not extensions or any(directories.is_image_file(directory, name) for name in names):
        return None
    candidates = [name for name in names if suffix(Path(name)) in extensions]
    selection = select_split(directory, candidates, part)
    label_names = list(filter(split_names.find_path_split, _list_label_names(selection.names)))
    data_names = [name for name in selection.names if name not in label_names]
    return selection._replace(names=data_names + label_names) if len(data_names) == 1 else None


def open_source(
    data: Data,
    options: Reading,
    training_dialect: Dialect | None = None,
    training_layout: Layout | None = None,
) -> Source:
    """Open `data` with the reader for its format, using the parsing options among `options`.

    `training_dialect` and `training_layout` are those of a model's training data. They decide
    whatever the options and the file leave ambiguous.
    """
    parsing = make_parsing(options, training_dialect)
    axes = parse_axes(options, training_layout)
    is_read = isinstance(data, Dataset)
    source = data if is_read else _open_data(data, parsing, axes)
    is_new_array = isinstance(source, Dataset) and not is_read
    if axes.column_axis is not None and not is_new_array:
        raise InapplicableOptionError(
            "`column_axis` applies only to arrays. Remove it.", "column_axis"
        )
    if axes.trial_axis is not None and not (is_new_array and getattr(source, "layout", None)):
        raise InapplicableOptionError(
            "`trial_axis` applies only to an array that is read with `column_axis`.", "trial_axis"
        )
    if is_read:
        return adjusted(data, make_parsing(options, None)) if data.dialect is None else data
    dialect: Dialect | None = getattr(source, "dialect", None)
    if parsing.transpose and not (dialect and dialect.turned):
        raise InapplicableOptionError(
            "`transpose` applies only to arrays, text tables and workbooks. Remove it.", "transpose"
        )
    return source


def is_named_dataset(path: Path) -> bool:
    """Return whether `path` is a data set's name that no file or non-empty directory shadows."""
    if str(path) not in named.NAMES:
        return False
    return not (path.is_file() or (path.is_dir() and any(path.iterdir())))


def detect_file_format(path: Path) -> FileFormat:
    """Return the format of an existing file, from its extension or else its first bytes."""
    extension = suffix(path)
    if extension in endings.CONTAINERS:
        return FileFormat.ARRAY_CONTAINER
    if extension == ".pkl":
        return FileFormat.PICKLE
    if extension in endings.PARQUET:
        return FileFormat.PARQUET
    if extension in endings.WORKBOOKS:
        return FileFormat.WORKBOOK
    if idx.is_idx(path):
        return FileFormat.IDX
    has_text_extension = extension in (*endings.TEXT_TABLES, *alignments.ENDINGS)
    if extension in images.ENDINGS or (not has_text_extension and images.is_picture(path)):
        return FileFormat.IMAGE
    return FileFormat.TEXT


def _open_data(data: Data, parsing: Parsing, axes: Axes) -> Source:
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return folders.Pictures([Path(file).expanduser() for file in data])
    if not isinstance(data, str | os.PathLike):
        return _open_object(data, parsing, axes)
    path, part = _separate_part(data)
    if is_named_dataset(path):
        split = _parse_split(path, part, (split_names.TRAIN, split_names.TEST))
        return adjusted(_read_named_dataset(str(path), split, axes), parsing)
    if path.is_dir():
        return _open_directory(path, part, parsing, axes)
    if not path.is_file():
        raise DataError(
            f"There is no file or directory {path}. Check the path, or name one of"
            f" {', '.join(named.NAMES)}."
        )
    with track_stage(f"Reading {path}"):
        return _open_file(path, part, parsing, axes)


def _open_file(path: Path, part: str | None, parsing: Parsing, axes: Axes) -> Source:
    if not path.stat().st_size:
        raise DataError(f"{path} is empty. Copy or save it again.")
    file_format = detect_file_format(path)
    if file_format is FileFormat.TEXT:
        reject_unsupported_format(path, has_delimiter=parsing.delimiter is not None)
    if part and suffix(path) not in (*endings.BUNDLES, *endings.WORKBOOKS, ".pkl"):
        raise DataError(f"{path} has no parts to select from. Remove ':{part}'.")
    match file_format:
        case FileFormat.ARRAY_CONTAINER:
            return members.read(path, part, parsing, axes)
        case FileFormat.PICKLE:
            split = _parse_split(path, part, split_names.SPLITS)
            values, labels = pickled.read(path, split_names.SPLITS.index(split))
            dataset = from_array(values, f"{path} ({split} split)", labels, axes)
            return adjusted(dataset, parsing)
        case FileFormat.PARQUET:
            from ..formats import parquet  # Arrow is slow to import, so only tables import it

            return parquet.read(path, parsing)
        case FileFormat.WORKBOOK:
            from ..formats import workbook

            return workbook.read(path, part, parsing)
        case FileFormat.IDX:
            return adjusted(_read_idx(path, str(path), axes), parsing)
        case FileFormat.IMAGE:
            return folders.Pictures([path])
        case FileFormat.TEXT:
            return _open_text_file(path, parsing)


def _open_text_file(path: Path, parsing: Parsing) -> Source:
    if parsing.encoding or not text.is_binary(path):
        decoded = text.read(path, parsing.encoding, parsing.like.encoding)
        extension = suffix(path)
        is_table = extension in (".csv", ".tsv") or parsing.delimiter is not None
        if extension in alignments.ENDINGS or (
            not is_table and alignments.is_alignment(decoded.content)
        ):
            return alignments.read(path, decoded.content)
        from ..formats import delimited

        return delimited.read(path, decoded, parsing)
    extensions = ", ".join([*endings.CONTAINERS, ".pkl", ".parquet", ".xlsx", ".ods"])
    raise DataError(
        f"{path} is not in a known format. Use delimited text, an alignment, IDX, an image, or"
        f" {extensions}. Text in UTF-16 may need `encoding='utf-16-le'`."
    )


def _read_named_dataset(name: str, split: str, axes: Axes) -> Dataset:
    path = named.locate(name, split)
    if name == named.SHIPPED:
        return replace(members.read(path, None, Parsing(), axes), source=name)
    return _read_idx(path, f"{name} ({split} split)", axes)


def _open_directory(directory: Path, part: str | None, parsing: Parsing, axes: Axes) -> Source:
    """Open one split of a directory of data files, of IDX files, of Parquet parts or of images."""
    if selection := _select_split_file(directory, part):
        data_name, *label_names = selection.names
        selection.log_summary(directory)
        _log_label_files(directory, label_names)
        return _open_file(directory / data_name, None, parsing, axes)
    names = directories.list_file_names(directory)
    if idx_names := idx.find_image_files(names):
        return adjusted(_read_idx_split(directory, idx_names, part, axes), parsing)
    if parquet_names := _find_parquet_parts(names):
        return _read_parquet_split(directory, parquet_names, part, parsing)
    return folders.find_images(directory, names, part)


def _read_idx_split(directory: Path, names: list[str], part: str | None, axes: Axes) -> Dataset:
    top_level_names = [name for name in names if "/" not in name]
    selection = select_split(directory, top_level_names or names, part)
    if len(selection.names) > 1:
        raise DataError(
            f"The directory {directory} has several IDX image files: {', '.join(selection.names)}."
            " Pass one of them."
        )
    path = directory / selection.names[0]
    source_name = f"{directory} ({selection.split} split)" if selection.split else str(path)
    return _read_idx(path, source_name, axes)


def _read_parquet_split(
    directory: Path, names: list[str], part: str | None, parsing: Parsing
) -> Table:
    from ..formats import parquet

    selection = select_split(directory, names, part)
    selection.log_summary(directory)
    components = directories.find_common_directories(selection.names)
    for depth in range(len(components) + 1):
        table_directory = directory.joinpath(*components[:depth])
        if (table_directory / "_delta_log").is_dir():
            raise DataError(
                f"{table_directory} is a Delta table, whose files may be stale. Export it as Parquet."
            )
    label_names = [] if part == ALL_FILES else _find_parquet_labels(directory, selection.names)
    _log_label_files(directory, label_names)
    paths = [directory / name for name in selection.names if name not in label_names]
    return parquet.read(directory, parsing, paths)


def _list_label_names(names: list[str]) -> list[str]:
    """Return the `names` that are like y_train.npy, unless all of them are."""
    label_names = [name for name in names if split_names.is_labels_name(Path(name).name)]
    return label_names if len(label_names) < len(names) else []


def _find_parquet_labels(directory: Path, names: list[str]) -> list[str]:
    """Return the files that are named like labels, and share at most an ID column with the data."""
    label_names = _list_label_names(names)
    if not label_names:
        return []
    data_name = next(name for name in names if name not in label_names)
    data_columns = _read_parquet_column_names(directory / data_name)

    def has_other_columns(name: str) -> bool:
        columns = _read_parquet_column_names(directory / name)
        return columns != data_columns and len(columns & data_columns) <= 1

    return list(filter(has_other_columns, label_names))


def _read_parquet_column_names(path: Path) -> set[str]:
    """Return the names of the columns, without an unnamed index that pandas saved."""
    from pyarrow import parquet

    with reading(path, "Parquet"):
        names = parquet.read_schema(path).names
    return {name for name in names if not name.startswith("__index_level_")}


def _log_label_files(directory: Path, names: list[str]) -> None:
    if names:
        _log.warning(
            "In %s, not read as data because named as labels: %s", directory, ", ".join(names)
        )


def _find_parquet_parts(names: list[str]) -> list[str]:
    """Return the Parquet files if they are at least half of the files and no file is an image."""
    # Spark and similar tools keep metadata and unfinished parts under names such as _temporary.
    data_names = [name for name in names if "/_" not in f"/{name}"]
    parts = [name for name in data_names if name.lower().endswith(endings.PARQUET)]
    if 2 * len(parts) < len(data_names) or any(map(directories.is_image_name, data_names)):
        return []
    return parts


def _read_idx(path: Path, source_name: str, axes: Axes) -> Dataset:
    values, labels, label_paths = idx.read_file(path)
    dataset = from_array(values, source_name, labels, axes)
    return replace(dataset, files=(path, *label_paths))


def _open_object(data: Any, parsing: Parsing, axes: Axes) -> Source:
    """Open an array, a sparse matrix, a series, a data frame or an open HDF5 file or group."""
    if hasattr(data, "to_frame") and not hasattr(data, "columns"):  # a series
        data = data.to_frame()
    if hasattr(data, "columns"):
        from ..formats import columns, frames

        return columns.with_missing(frames.read(data), parsing)
    if type(data).__module__.startswith("cupy"):
        data = data.get()
    if type(data).__module__.startswith("h5py") and not hasattr(data, "shape"):  # a file or group
        return _open_data(f"{data.file.filename}:{data.name[1:]}", parsing, axes)
    if hasattr(data, "toarray"):
        return adjusted(sparse.read(data, axes=axes), parsing)
    return adjusted(from_array(data, "array", axes=axes), parsing)


def _parse_split(path: Path, part: str | None, splits: tuple[str, ...]) -> str:
    """Return the one of `splits` that `part` names; by default, the train split."""
    split = split_names.parse_split(part) if part else split_names.TRAIN
    if split is None or split not in splits:
        choices = " or ".join(f"{path}:{choice}" for choice in splits)
        raise DataError(f"{path} has no split {part!r}. Use {choices}.")
    return split
