"""A Parquet file, or a folder of its parts. A large one is read a column or a batch at a time."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from ..limits import require_memory
from ..rows import fits_in_memory
from .columns import with_missing, without_marks
from .dialect import Dialect, Parsing
from .opening import reading
from .table import Table, without_views

_KIND = "Parquet"
_VALUES_PER_BATCH = 2**22


class _File:
    def __init__(self, path: Path) -> None:
        self._open = functools.partial(parquet.ParquetFile, path)
        with self._open() as file:
            self.schema, self.rows, metadata = (
                file.schema_arrow,
                file.metadata.num_rows,
                file.metadata,
            )
        self._open = functools.partial(self._open, metadata=metadata)

    def read(self, names: list[str] | None) -> Any:
        with self._open() as file:
            return file.read(names)

    def batches(self, size: int) -> Iterator[Any]:
        with self._open() as file:
            for group in range(file.num_row_groups):
                yield from file.iter_batches(size, [group])


class _Parts:
    """A folder named like year=2020 gives its files that column."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        from pyarrow import dataset

        layout = {"partitioning": "hive", "partition_base_dir": str(folder)}
        found = dataset.dataset(list(map(str, files)), **layout)
        if codes := set(re.findall(r"([^/\\=]+)=0\d", "\n".join(found.files))):  # such as 00417
            keys = (
                x.with_type(pa.string()) if x.name in codes else x
                for x in found.partitioning.schema
            )
            layout["partitioning"] = dataset.partitioning(pa.schema(keys), flavor="hive")
            found = dataset.dataset(found.files, **layout)
        # Otherwise the first part's columns would be taken for them all.
        schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
        self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self._parts = dataset.dataset(found.files, self.schema, **layout)
        self.rows = self._parts.count_rows()

    def read(self, names: list[str] | None) -> Any:
        return self._parts.to_table(names)

    def batches(self, size: int) -> Iterator[Any]:
        for part in self._parts.get_fragments():
            yield from part.to_batches(self.schema, batch_size=size, batch_readahead=1)


class _Columns(Mapping[str, Any]):
    """Holds only the one that was last asked for."""

    def __init__(self, stored: dict[str, str], read: Callable[[list[str]], Table]) -> None:
        self._stored = stored
        self._read = functools.lru_cache(1)(lambda name: read([name]).values.column(0))

    def __getitem__(self, name: str) -> Any:
        return self._read(self._stored[name])

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)


@dataclass(frozen=True, kw_only=True)
class Stream(Table):
    """A table that is too large to hold. Its `values` have no rows, but its `columns` are whole."""

    store: _File | _Parts
    parsing: Parsing

    is_streamed = True

    @property
    def rows(self) -> int:
        return int(self.store.rows)

    @functools.cached_property
    def columns(self) -> Mapping[str, Any]:
        return _Columns(dict(zip(self.names, self.values.column_names, strict=True)), self.only)

    def only(self, names: list[str] | None) -> Table:
        with reading(self.source, _KIND):
            values = self.store.read(names)
        return self._table(values)

    def whole(self) -> Table:
        require_memory(
            16 * self.rows * len(self.names), self.source, "Split it into smaller files."
        )
        return self.only(None)

    def batches(self) -> Iterator[Table]:
        batches = self.store.batches(max(_VALUES_PER_BATCH // len(self.names), 1))
        while True:
            with reading(self.source, _KIND):
                if (batch := next(batches, None)) is None:
                    return
            if len(batch):
                yield self._table(pa.table(batch))

    def _table(self, values: Any) -> Table:
        return Table(self.source, without_marks(without_views(values), self.parsing), self.dialect)


def read(path: Path, parsing: Parsing, parts: list[Path] | None = None) -> Table:
    with reading(path, _KIND):
        store = _Parts(path, parts) if parts else _File(path)
        is_held = fits_in_memory(store.rows * len(store.schema))
        values = store.read(None) if is_held else store.schema.empty_table()
    table = str(path), without_views(values)
    return with_missing(
        Table(*table) if is_held else Stream(*table, store=store, parsing=parsing), parsing
    )


def write(parts: Iterable[Any], path: Path, dialect: Dialect) -> None:
    parts = iter(parts)
    first = next(parts)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for part in itertools.chain([first], parts):
            writer.write(part)
