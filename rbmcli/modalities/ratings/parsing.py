"""Converts the columns of a table of ratings to IDs, numbers and times."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data import targets
from ...errors import DataError

if TYPE_CHECKING:
    from ...formats.table import Table


class IdColumn(NamedTuple):
    """A dictionary-encoded column of user or item IDs."""

    ids: NDArray[Any]
    """The distinct IDs, as sorted strings."""
    codes: NDArray[np.int32]
    """Each row's index into `ids`, or -1 if its ID is missing."""

    def find_indices(self, other_ids: Iterable[str]) -> NDArray[np.int32]:
        """Return each row's index into `other_ids`, or -1 if its ID is missing or not among them."""
        index_by_id = {name: index for index, name in enumerate(other_ids)}
        indices = [index_by_id.get(name, -1) for name in self.ids]
        return np.array([*indices, -1], np.int32)[self.codes]

    def select_rows(self, rows: NDArray[Any] | slice) -> "IdColumn":
        """Return the rows that an index array, mask or slice selects, with only the IDs in them."""
        codes = self.codes[rows]
        is_used = np.bincount(codes + 1, minlength=len(self.ids) + 1)[1:] > 0
        new_codes = np.append(is_used.cumsum() - 1, -1).astype(np.int32)
        return IdColumn(self.ids[is_used], new_codes[codes])


def restore_id_text(table: "Table", name: str) -> "Table":
    """Return `table` with the ID column `name` as it was written, if it was parsed as floats.

    As IDs, 1.10 differs from 1.1, and 1e3 from 1000. But a column of integers such as 7.0 loses the
    ".0", which a data frame adds when the column has missing values.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_floating(table.arrow_types[name]):
        return table
    index = table.names.index(name)
    numbers = pa.array(table.numbers(name), from_pandas=True)
    ids = pc.if_else(numbers.is_valid(), table.cells.column(index).cast(pa.string()), None)
    integer_ids = pc.replace_substring_regex(ids, r"^\s*(\d+)(\.0)?\s*$", r"\1")
    if not table.read_cells and pc.all(pc.equal(numbers, pc.round(numbers))).as_py():
        ids = numbers.cast(pa.int64(), safe=False)
    elif pc.all(pc.ascii_is_decimal(integer_ids)).as_py():
        ids = integer_ids
    values = table.values.set_column(index, table.values.column_names[index], ids)
    return replace(table, values=values, with_marks=None)


def parse_ids(table: "Table", name: str) -> IdColumn:
    """Return the column `name`, dictionary-encoded."""
    import pyarrow as pa

    encoded = table.columns[name].combine_chunks().dictionary_encode()
    dictionary = pa.concat_arrays([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
    dictionary_table = type(table)(table.source, pa.table({name: dictionary}))
    ids, sorted_indices = np.unique(dictionary_table.texts(name), return_inverse=True)
    indices = encoded.indices.cast(pa.int32()).fill_null(len(dictionary) - 1).to_numpy()
    # The null is formatted as the empty string, which sorts first.
    return IdColumn(ids[1:], (sorted_indices - 1).astype(np.int32)[indices])


def parse_numbers(table: "Table", name: str) -> NDArray[np.float32]:
    """Return the column `name` with NaN for missing values. Raises `DataError` for a non-number."""
    if table.is_numeric(name):
        values = table.numbers(name).astype(np.float32)
    else:
        values = targets.parsed(table.texts(name)).astype(np.float32)
    is_invalid = np.isinf(values)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise DataError(
            f"{table.source}, row {row + 1}, has {table.columns[name][row]} in the column {name}, which"
            " is not a finite number. Correct or clear it. Write likes as 1 and 0, or pass"
            " `rating='none'`."
        )
    return values


def parse_times(table: "Table", name: str) -> NDArray[Any]:
    """Return the column `name` as numbers that increase with time, and NaN for missing values."""
    from ..tabular.times import detect_style, read_seconds

    if table.is_numeric(name):
        return table.numbers(name)
    time_format = detect_style(table, name)
    if not time_format:
        raise DataError(
            f"The times in the column {name} of {table.source} cannot be parsed. Write them as"
            " 2020-12-31, or pass `time='none'` if the rows are in chronological order."
        )
    return read_seconds(table, name, time_format)
