"""Tables as Arrow columns, from whatever source, and which columns hold numbers."""

import collections
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..errors import DataError
from . import numerals
from .arrays import Batches
from .dialect import MISSING, NUMERIC_MISSING_TOKEN, Dialect, position_name

_UNNAMED_INDEX = r"__index_level_\d+__"
_PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Table:
    source: str
    values: Any
    """An Arrow table: numbers as numbers, and missing cells as nulls."""
    dialect: Dialect = Dialect()  # noqa: RUF009
    read_cells: Callable[[], Any] | None = None
    """For a text file, gives the same table with every cell as it was typed."""
    library: str | None = None
    """That of the data frame, if it was one."""

    with_marks: Any = None
    """`values`, but with the marks of missing cells where a column's type can hold them."""

    frame_index: "Table | None" = None
    """The named index levels of a pandas frame, which may identify people."""

    is_streamed: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not self.rows or not self.names:
            raise DataError(f"{self.source} has no rows. Provide at least one row of values.")
        name, count = collections.Counter(self.names).most_common(1)[0]
        if count > 1:
            raise DataError(
                f"{self.source} has {count} columns named {name!r}. Give each column a unique name."
            )

    @property
    def rows(self) -> int:
        return int(self.values.num_rows)

    @functools.cached_property
    def names(self) -> list[str]:
        """To match columns by. One with no name goes by its position."""
        return [name.strip() or position_name(n) for n, name in enumerate(self.values.column_names)]

    @functools.cached_property
    def arrow_types(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values.schema.types, strict=True))

    @functools.cached_property
    def columns(self) -> Mapping[str, Any]:
        return dict(zip(self.names, self.values.columns, strict=True))

    @functools.cached_property
    def cells(self) -> Any:
        return self.read_cells() if self.read_cells else self.values

    @functools.cached_property
    def _pandas_metadata(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.values.schema.metadata[b"pandas"]))
        except (KeyError, TypeError, ValueError):
            return {}

    @functools.cached_property
    def index_names(self) -> list[str]:
        """The columns in which pandas saved a data frame's index."""
        declared_names = self._pandas_metadata.get("index_columns", ())
        return [
            name
            for name in self.names
            if name in declared_names or re.fullmatch(_UNNAMED_INDEX, name)
        ]

    @functools.cached_property
    def pandas_categoricals(self) -> dict[str, bool]:
        """Whether each column of pandas' category dtype is ordered.

        Parquet stores categories other than strings as plain values, so only this identifies them.
        """
        return {
            str(entry["field_name"]).strip(): bool((entry.get("metadata") or {}).get("ordered"))
            for entry in self._pandas_metadata.get("columns", ())
            if entry.get("pandas_type") == "categorical" and "field_name" in entry
        }

    @functools.cached_property
    def extension_names(self) -> set[str]:
        """The columns of an Arrow extension type, whether or not this process has registered it."""
        return {
            name
            for name, field in zip(self.names, self.values.schema, strict=True)
            if isinstance(field.type, pa.BaseExtensionType)
            or b"ARROW:extension:name" in (field.metadata or ())
        }

    @property
    def missing_tokens(self) -> tuple[str, ...]:
        """The cells that denote a missing value in a column of numbers that is stored as text."""
        if self.dialect.missing is not None:
            return ("",)  # the reader has already replaced the given tokens with nulls
        return "", NUMERIC_MISSING_TOKEN, *MISSING

    def get_value_type(self, name: str) -> Any:
        """Return the Arrow type of column `name`, or of its dictionary if it has one."""
        arrow_type = self.arrow_types[name]
        return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type

    def is_numeric(self, name: str) -> bool:
        return _is_numeric(self.arrow_types[name])

    def is_text(self, name: str) -> bool:
        return is_string(self.arrow_types[name])

    def is_convertible_to_numbers(self, name: str) -> bool:
        """Return whether `numbers` accepts column `name`, which may be text or a dictionary."""
        value_type = self.get_value_type(name)
        if not is_string(value_type):
            return _is_numeric(value_type)
        pattern = _PLAIN_NUMBER if self.dialect.point == "." else "^[0-9]+$"
        is_number = pc.match_substring_regex(self._get_numerals(name), pattern)
        return bool(pc.all(is_number, min_count=0).as_py())

    def is_numeric_text(self, name: str) -> bool:
        """Return whether a text column holds quantities, such as "1.5" and ".", rather than codes."""
        if not self.is_text(name) or self.is_digits(name):
            return False
        if not self.is_convertible_to_numbers(name):
            return False
        return not pc.any(pc.match_substring_regex(self._get_numerals(name), numerals.CODE)).as_py()

    def _get_numerals(self, name: str) -> Any:
        """Return the text column `name`, trimmed and with nulls for `missing_tokens`."""
        cells = pc.utf8_trim_whitespace(self.columns[name].cast(pa.large_string()))
        return pc.if_else(pc.is_in(cells, pa.array(self.missing_tokens)), None, cells)

    def is_digits(self, name: str) -> bool:
        """Text such as 00417, which is more likely a code than a number."""
        return bool(self.is_text(name) and pc.all(pc.ascii_is_decimal(self.columns[name])).as_py())

    def numbers(self, name: str) -> NDArray[Any]:
        """Return column `name` as numbers, with NaN for a missing cell."""
        column = self.columns[name]
        if is_string(self.get_value_type(name)):
            column = self._get_numerals(name)
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            column = column.cast(pa.float64())
        return np.asarray(column.to_numpy())

    def texts(self, name: str) -> NDArray[Any]:
        """With "" for a missing cell. Numbers are spelled one way, however they were typed."""
        column = self.columns[name].combine_chunks()
        if pa.types.is_floating(column.type):
            column = pa.array(self.numbers(name), from_pandas=True)  # NaN as null
        encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
        texts = [
            unicodedata.normalize(
                "NFC", text.rstrip("\0").strip()
            )  # fixed-width exports pad with NUL
            for text in encoded.dictionary.to_pylist()
        ]
        return np.asarray(np.array(texts, object)[encoded.indices.to_numpy()])

    def typed(self, name: str) -> NDArray[Any]:
        """As numbers or booleans, if every cell is one; and otherwise as text."""
        column = self.columns[name]
        kind = self.get_value_type(name)
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        if column.null_count or not any(test(kind) for test in tests):
            return self.texts(name)
        return np.asarray(column.cast(kind).to_numpy())

    def after(self, name: str, first: NDArray[Any]) -> "Table":
        """With this column before its own."""
        name += "_" * (name in self.columns)
        cells = self.read_cells and (lambda: self.cells.add_column(0, name, [first.astype(str)]))
        named = self.values if self.dialect.has_header else self.values.rename_columns(self.names)
        marked = self.with_marks and self.with_marks.add_column(0, name, [first])
        values = named.add_column(0, name, [first])
        return replace(self, values=values, read_cells=cells, with_marks=marked)

    def renamed(self, names: dict[str, str]) -> "Table":
        new = [names.get(name, name) for name in self.names]
        spellings = (
            one._replace(column=names.get(one.column, one.column)) for one in self.dialect.spellings
        )
        dialect = self.dialect._replace(spellings=tuple(spellings))
        return replace(self, values=self.values.rename_columns(new), dialect=dialect)

    def with_frame_index(self) -> "Table":
        """Return a table that also has the levels of `frame_index` as columns."""
        if not self.frame_index:
            return self
        values = self.values
        for name, column in self.frame_index.columns.items():
            if name not in self.columns:
                values = values.append_column(name, column)
        return replace(self, values=values, frame_index=None)

    def select(self, rows: NDArray[np.intp]) -> "Table":
        cells = self.read_cells and (lambda: self.cells.take(rows))
        marked = self.with_marks and self.with_marks.take(rows)
        index = self.frame_index and self.frame_index.select(rows)
        values = self.values.take(rows)
        return replace(self, values=values, read_cells=cells, with_marks=marked, frame_index=index)


def is_string(arrow_type: Any) -> bool:
    return arrow_type in (pa.string(), pa.large_string())


def _is_numeric(arrow_type: Any) -> bool:
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return pa.types.is_null(arrow_type) or any(has_type(arrow_type) for has_type in predicates)


def from_matrix(values: NDArray[Any], source: str) -> Table:
    columns = pa.table(list(np.ascontiguousarray(values.T)), names=[""] * values.shape[1])
    return Table(source, columns, Dialect(has_header=False))


def without_views(values: Any) -> Any:
    """Few of Arrow's functions take string views, which Polars writes."""

    def plain(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    kinds = values.schema.types
    if list(map(plain, kinds)) == kinds:
        return values
    fields = [field.with_type(plain(field.type)) for field in values.schema]
    return values.cast(pa.schema(fields, values.schema.metadata))


def joined(carried: Any, columns: Mapping[str, Any]) -> Any:
    """The carried table's columns, if there is one, and then the others."""
    names, arrays = (carried.column_names, carried.columns) if carried is not None else ([], [])
    names = [f"{name} (input)" if name in columns else name for name in names]
    return pa.table([*arrays, *columns.values()], names=[*names, *columns])


def from_batches(result: Batches) -> Iterator[Any]:
    start = 0
    for batch in result.batches:
        own = None if result.carried is None else result.carried.slice(start, len(batch))
        yield joined(own, dict(zip(result.columns, np.ascontiguousarray(batch.T), strict=True)))
        start += len(batch)
