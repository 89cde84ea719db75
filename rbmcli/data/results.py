"""Hands results back, or writes them, beside whatever identifies the rows that they are for."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError, OutputError, ResourceError
from ..formats import alignments, endings
from ..formats.arrays import Batches, numbered
from ..formats.dialect import Dialect
from ..formats.targets import PathLike, check_target, ends_with
from ..limits import require_memory
from ..rows import chunk_rows, chunks
from .column_axis import Layout
from .dataset import Dataset
from .labels import as_names
from .sources import parse_data_path


def check_output_path(
    output: PathLike | None, allowed: Collection[str], *inputs: Any
) -> Path | None:
    """`output`, checked. `inputs` are the call's other arguments, which it must not replace."""
    if output is None:
        return None
    files = [parse_data_path(one)[0] for one in inputs if isinstance(one, str | os.PathLike)]
    files += [file for one in inputs if isinstance(one, Dataset) for file in one.files]
    path = check_target(output, allowed, files)
    if path.exists() and any(_is_part(path.resolve(), file) for file in files if file.is_dir()):
        raise OutputError(
            f"The output path {path} is an input of this command. Write to another file."
        )
    if allowed and path.exists():  # only a model may be written with any ending
        from ..formats.hdf5 import is_model

        if is_model(path):
            raise OutputError(
                f"The output path {path} is a model file, which would be overwritten. Write to"
                " another file."
            )
    return path


def _is_part(path: Path, folder: Path) -> bool:
    return ends_with(path, endings.PARQUET) and path.is_relative_to(folder.resolve())


def deliver_array(
    result: Batches, path: Path | None, layout: Layout | None = None
) -> NDArray[Any] | None:
    """Write `result` to `path`, or return it. Unless `path` is a table, it gets the axes of `layout`."""
    if layout and not ends_with(path, endings.TABLES):
        result = _restore_axes(result, layout)
    if path is None:
        return result.gather()
    endings.write_array(result, path)
    return None


def _restore_axes(result: Batches, layout: Layout) -> Batches:
    """Return `result` with the shape of `layout`, in batches along its first axis."""
    if layout.column_axis == 1 and len(layout.shape) == 2:
        return result
    byte_count = math.prod(result.shape) * result.dtype.itemsize
    require_memory(
        byte_count, "An output with the input's axes", "Write a table, such as .parquet."
    )
    array = layout.restore_array(result.gather())
    batches = chunks(array, chunk_rows(array[0].size))
    matrices = (batch.reshape(len(batch), -1) for batch in batches)
    return result._replace(shape=array.shape, batches=matrices)


def deliver_table(
    table: Any, dialect: Dialect | None, path: Path | None, header: bool = True
) -> Any:
    if path is None:
        return table
    endings.write_table([table], path, (dialect or Dialect())._replace(has_header=header))
    return None


def deliver_sequences(
    names: Iterable[str], letters: Iterable[NDArray[np.uint8]], path: Path | None
) -> list[str] | None:
    sequences = (row.tobytes().decode() for row in letters)
    if path is None:
        return list(sequences)
    alignments.write(names, sequences, path)
    return None


def by_row(dataset: Dataset, figures: Mapping[str, Any], path: Path | None) -> Any:
    """An Arrow table of figures, after whatever identifies each row."""
    from ..formats.table import joined

    if (known := _identifiers(dataset, path)) is None:
        indices = {"row": np.arange(len(dataset))}
        if dataset.layout and dataset.layout.trial_count > 1:
            indices["trial"], indices["bin"] = dataset.layout.locate_rows()
        figures = {name: values + 1 for name, values in indices.items()} | dict(figures)
    return joined(known, figures)


def carried(dataset: Dataset | None, path: Path | None) -> Any:
    """What identifies each row, if the result is a table that can hold it."""
    if dataset and (ends_with(path, endings.TABLES) or (dataset.table and path is None)):
        return _identifiers(dataset, path)
    return None


def is_text_table(path: Path | None) -> bool:
    """Whether cells go out as they were typed."""
    return ends_with(path, endings.TEXT_TABLES)


def cells_for(dataset: Dataset, path: Path | None) -> Any:
    """Return the data set's table in the types with which the format of `path` preserves its cells.

    In a column that is not modeled, a missing-value token such as NA or 0 is kept as a value.
    """
    table = dataset.table
    assert table
    if is_text_table(path) and table.read_cells:
        return table.cells
    cells = table.values
    modeled_names = set((dataset.schema and dataset.schema.header) or ())
    for index, name in enumerate(table.names if path and table.with_marks else ()):
        if name not in modeled_names and table.columns[name].null_count:
            cells = cells.set_column(index, cells.column_names[index], table.with_marks[index])
    if table.read_cells and ends_with(path, (".xlsx",)):
        cells = _restore_date_text(cells, table.cells)
    return cells


def _restore_date_text(values: Any, raw_cells: Any) -> Any:
    """Return `values` with the original text of the date columns that a worksheet cannot hold."""
    import pyarrow.compute as pc

    from ..formats.workbook_output import needs_text_cells

    for index, column in enumerate(values.columns):
        if needs_text_cells(column):
            texts = pc.if_else(column.is_valid(), raw_cells[index], None)
            values = values.set_column(index, values.column_names[index], texts)
    return values


def _identifiers(dataset: Dataset, path: Path | None) -> Any:
    """The columns that the model leaves out, or the names, as an Arrow table; None if there are none."""
    from ..formats.table import joined

    if not ((table := dataset.table) and dataset.schema):
        return None if dataset.names is None else joined(None, {"name": dataset.names})
    modelled = {column.name for column in dataset.schema.columns}
    if not (others := {n: name for n, name in enumerate(table.names) if name not in modelled}):
        return None
    return cells_for(dataset, path).select(list(others)).rename_columns(list(others.values()))


def get_dataset_extensions(dataset: Dataset) -> tuple[str, ...]:
    """Return the extensions of the files that `write_dataset` can write."""
    return endings.TABLES if dataset.table else endings.ARRAYS


def check_split_outputs(
    dataset: Dataset, outputs: Iterable[PathLike], extensions: Collection[str]
) -> list[Path]:
    """Return the paths for the two parts of `dataset`, or none if there are no `outputs`."""
    paths = [
        path for output in outputs if (path := _check_dataset_output(dataset, output, extensions))
    ]
    if paths and len(paths) != 2:
        raise OptionError(
            "A split needs 2 output paths, for the training rows and the test rows, but got"
            f" {len(paths)}."
        )
    if paths and paths[0].resolve() == paths[1].resolve():
        raise OutputError(
            f"The training and test outputs are the same file, {paths[0]}. Pass two different"
            " paths."
        )
    return paths


def _check_dataset_output(
    dataset: Dataset, output: PathLike, extensions: Collection[str]
) -> Path | None:
    """Return `output`, checked to hold all that `write_dataset` would put in it."""
    path = check_output_path(output, extensions, dataset)
    if dataset.labels is not None and ends_with(path, (".npy",)):
        raise OutputError(
            f"Cannot write {path}: a .npy file cannot store the labels. Use .npz or .h5."
        )
    if dataset.table and not dataset.has_whole_table:
        raise ResourceError(
            f"{dataset.source} is too large to split in memory. Set `valid` to a fraction when"
            " training instead."
        )
    return path


def write_dataset(dataset: Dataset, path: Path) -> None:
    """The rows as they came."""
    if table := dataset.table:
        deliver_table(cells_for(dataset, path), table.dialect, path, table.dialect.has_header)
    else:
        _write_arrays(dataset, path)


def _write_arrays(dataset: Dataset, path: Path) -> None:
    rows, first = dataset.values[:], None
    values = rows.reshape(len(dataset), *(dataset.image_shape or (-1,)))
    if dataset.layout and not ends_with(path, endings.TABLES):
        values = dataset.layout.restore_array(rows)
        rows = values.reshape(len(values), -1)
    if ends_with(path, endings.BUNDLES):
        arrays = {"images" if dataset.image_shape else "data": values}
        for name in ("labels", "groups", "names", "preparation"):
            if getattr(dataset, name) is not None:
                arrays[name] = np.asarray(getattr(dataset, name))
        return endings.write_arrays(arrays, path)
    if dataset.labels is not None:
        from ..formats.table import joined

        first = joined(None, {"label": as_names(dataset.labels)})
    names = numbered("v", dataset.width)
    endings.write_array(Batches("data", values.shape, values.dtype, [rows], names, first), path)
