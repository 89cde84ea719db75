"""Rows of numbers, with what is known about them."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import DataError
from ..formats.dialect import Dialect
from ..rows import Rows, chunk_rows, chunks, storage_type
from .column_axis import Axes, Layout
from .schema import Form, Schema

if TYPE_CHECKING:
    from ..formats.table import Table

_BY_ROW = "labels", "groups", "weights", "names", "unseen"
_LARGEST = 1e38  # float32 holds little more


class Summary(NamedTuple):
    """For each column, over the cells that are not NaN."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]


class Extremes(NamedTuple):
    """Over all the cells that are not NaN."""

    low: float
    high: float
    first_missing: tuple[int, int] | None


@dataclass(frozen=True, repr=False)
class Dataset:
    """Rows as numbers in their own units: a category or a letter is a one-hot group."""

    values: Rows
    source: str
    image_shape: tuple[int, ...] | None = None
    labels: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    """Each row's person. A split keeps a person on one side, and the privacy limits count people."""
    weights: NDArray[Any] | None = None
    names: NDArray[Any] | None = None
    """Of pictures or sequences."""
    preparation: str | None = None
    schema: Schema | None = None
    table: Table | None = None
    """Every column of the table that the values came from."""
    dialect: Dialect | None = None
    form: Form | None = None
    unseen: NDArray[np.bool_] | None = None
    """For each of the schema's columns, the rows whose category it lacks. Those are NaN in `values`."""
    label_column: str | None = None
    id_column: str | None = None
    """The column that `groups` came from, if it was detected and not given by an option."""
    column_choices: Mapping[str, str] = field(default_factory=dict)
    """The `columns` that the table was read with."""
    files: tuple[Path, ...] = ()
    """What it was read from, so that no output replaces it."""
    on_model_scale: bool = False
    """Use the values as they are, however unlike the training data they look."""
    layout: Layout | None = None
    """The axes of the array that the rows came from, if it was read by a column axis."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @cached_property
    def summary(self) -> Summary:
        low, high = np.full(self.width, np.inf), np.full(self.width, -np.inf)
        for chunk in self._cached_chunks():
            low, high = np.fmin(low, np.fmin.reduce(chunk)), np.fmax(high, np.fmax.reduce(chunk))
        return Summary(*np.where(low > high, np.nan, (low, high)))

    @cached_property
    def extremes(self) -> Extremes:
        """Asking for it checks that no value is infinite."""
        low, high, first_missing, start = math.inf, -math.inf, None, 0
        for chunk in self._cached_chunks():
            least, most = float(chunk.min()), float(chunk.max())
            if math.isnan(least):
                row, column = divmod(int(np.isnan(chunk).argmax()), self.width)
                first_missing = first_missing or (start + row, column)
                least = float(np.fmin.reduce(chunk, None, initial=np.inf))
                most = float(np.fmax.reduce(chunk, None, initial=-np.inf))
            if least < -_LARGEST or most > _LARGEST:
                row, column = np.argwhere(np.abs(chunk) > _LARGEST)[0].tolist()
                raise DataError(
                    f"{self.source} has {chunk[row, column]} in {self.place(start + row, column)}."
                    " Remove that row, or replace the value with a finite one of magnitude at most"
                    f" {_LARGEST:g}."
                )
            low, high, start = min(low, least), max(high, most), start + len(chunk)
        return Extremes(low, high, first_missing)

    def _cached_chunks(self) -> Iterator[NDArray[Any]]:
        """Small enough to stay in the cache for a second pass."""
        return chunks(self.values, -(-chunk_rows(self.width) // 8))

    @property
    def has_missing(self) -> bool:
        return self.extremes.first_missing is not None

    @property
    def is_all_missing(self) -> bool:
        return self.extremes.low > self.extremes.high

    @property
    def has_whole_table(self) -> bool:
        """A table that is streamed from disk has kept only the columns that are not modelled."""
        table, schema = self.table, self.schema
        return bool(table and schema and all(x.name in table.columns for x in schema.columns[:1]))

    def check_missing(self, is_allowed: bool | None) -> None:
        """By default an empty cell in a table is normal. In an array a NaN is more often an accident."""
        if is_allowed is None:
            is_allowed = bool(self.schema or (self.dialect and self.dialect.missing))
        if not is_allowed and (at := self.extremes.first_missing):
            raise DataError(
                f"{self.source} has nan in {self.place(*at)}. Remove that row, impute the missing"
                " values with `rbmcli.impute`, or train with `infer_missing=True`."
            )

    def place(self, row: int, column: int) -> str:
        name = self.schema.labels()[column] if self.schema else column + 1
        return f"row {row + 1}, column {name}"

    def checksum(self) -> str:
        crc = zlib.crc32(repr(self.values.shape).encode())
        for chunk in chunks(self.values):
            crc = zlib.crc32(np.ascontiguousarray(chunk).data, crc)
        if self.weights is not None:
            crc = zlib.crc32(self.weights.tobytes(), crc)
        return f"{crc:08x}"

    def select(self, rows: slice | NDArray[np.intp]) -> Dataset:
        """A slice of the rows, or those with these numbers."""
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        chosen: dict[str, Any] = {name: x[rows] for name, x in by_row.items() if x is not None}
        if self.table:
            chosen["table"] = self.table.select(np.arange(len(self))[rows])
        if self.layout:
            chosen["layout"] = self.layout.select_rows(np.arange(len(self))[rows])
        subset = getattr(self.values, "subset", self.values.__getitem__)
        return replace(self, values=subset(rows), **chosen)

    def repeated(self, times: int) -> Dataset:
        """One copy after another. A table numbers them in a first column."""
        copies = self.select(np.tile(np.arange(len(self)), times))
        numbers = np.arange(1, times + 1).repeat(len(self))
        if layout := self.layout:
            axis = layout.row_axes[0]
            copies = replace(copies, layout=layout.resize_axis(axis, times * layout.shape[axis]))
        return replace(copies, table=copies.table and copies.table.after("draw", numbers))

    def describe(self) -> str:
        row = self.schema.describe() if self.schema else f"{self.width:,} columns"
        if self.image_shape:
            row = "x".join(map(str, self.image_shape)) + " pixels"
        if self.layout and self.layout.trial_count > 1:
            row += f", as {self.layout.describe()}"
        return f"{self.source}: {len(self):,} row{'s' * (len(self) != 1)} of {row}"

    def __repr__(self) -> str:
        return f"<Dataset {self.describe()}>"


def from_array(
    array: ArrayLike,
    source: str,
    labels: NDArray[Any] | None = None,
    axes: Axes | None = None,
) -> Dataset:
    """Return the rows of a matrix, a stack of images or a vector; or of any array by `axes`.

    `labels` are for the first axis, so they are dropped if `axes` gives other rows.
    """
    values = np.asarray(array)
    if isinstance(array, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(array), np.nan, values)
    dtype = storage_type(values.dtype, source)
    layout = axes.select_layout(values.shape, source) if axes else None
    if layout:
        matrix = layout.flatten_array(values)
        if layout.column_axis == 0 or len(matrix) != len(values):
            labels = None
        values = matrix
    values = channels_last(values)
    if values.ndim == 1:
        values = values[None]
    image_shape = row_layout(values.shape, source)
    rows: NDArray[Any] = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
    return Dataset(rows, source, image_shape, labels, layout=layout)


def channels_last(values: NDArray[Any]) -> NDArray[Any]:
    """PyTorch puts them first."""
    are_first = values.ndim == 4 and values.shape[1] in (1, 3) and values.shape[3] not in (1, 3)
    return values.transpose(0, 2, 3, 1) if are_first else values


def row_layout(shape: tuple[int, ...], source: str) -> tuple[int, ...] | None:
    """The image shape of an array's rows, if it has one."""
    if not shape or not math.prod(shape):
        raise DataError(
            f"{source} is empty: its shape is {shape}. Provide at least one row of values."
        )
    if len(shape) > 4 or (len(shape) == 4 and shape[3] not in (1, 3)):
        raise DataError(
            f"{source} has the shape {shape}, which is neither rows x columns nor images x height x"
            " width with 1 or 3 channels. Pass `column_axis` to name the axis that holds the"
            " columns, counting from 0; the other axes become rows."
        )
    if len(shape) < 3:
        return None
    return shape[1:3] if shape[3:] == (1,) else shape[1:]
