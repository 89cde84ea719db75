"""Which format a file's ending stands for. A format's module is imported only when it is used."""

import importlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from .arrays import Arrays, Batches, Members
from .dialect import Dialect
from .opening import suffix
from .targets import ends_with, open_text, replacing

# The module, and its functions that list a file's arrays and that write one array.
_CONTAINERS = {
    ".npy": ("npy", "members", "write"),
    ".npz": ("npy", "archive_members", "write_archive"),
    ".h5": ("hdf5", "members", "write"),
    ".hdf5": ("hdf5", "members", "write"),
    ".mat": ("matlab", "members", "write"),
}
CONTAINERS = tuple(_CONTAINERS)
BUNDLES = tuple(ending for ending in CONTAINERS if ending != ".npy")
TEXT_TABLES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_TYPED_TABLES = {".parquet": "parquet", ".xlsx": "workbook_output"}
TABLES: tuple[str, ...] = (*TEXT_TABLES, *_TYPED_TABLES)
PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAYS: tuple[str, ...] = (*CONTAINERS, *TABLES)
SEQUENCES = (".fasta", ".fa", ".fasta.gz", ".fa.gz")
PICTURES = (".png", ".jpg", ".jpeg", ".pdf")


def open_container(path: Path, ending: str) -> AbstractContextManager[Members]:
    module, members, _ = _CONTAINERS[ending]
    return getattr(_imported(module), members)(path)  # type: ignore[no-any-return]


def write_array(result: Batches, path: Path) -> None:
    if ends_with(path, TABLES):
        dialect = (result.dialect or Dialect())._replace(has_header=True)
        return write_table(_imported("table").from_batches(result), path, dialect)
    module, _, write = _CONTAINERS[_ending(path)]
    with replacing(path) as draft, draft.open("w+b") as file:
        getattr(_imported(module), write)(result, file)


def write_arrays(arrays: Arrays, path: Path) -> None:
    """Several in one .npz, MATLAB or HDF5 file."""
    with replacing(path) as draft, draft.open("w+b") as file:
        _imported(_CONTAINERS[_ending(path)][0]).write_several(arrays, file)


def write_table(parts: Iterable[Any], path: Path, dialect: Dialect) -> None:
    """Arrow tables, one below another."""
    with replacing(path) as draft:
        if module := _TYPED_TABLES.get(_ending(path)):
            _imported(module).write(parts, draft, dialect)
        else:
            with open_text(draft, dialect.encoding) as file:
                _imported("delimited_output").write(parts, file, _for_ending(dialect, suffix(path)))


def _for_ending(dialect: Dialect, ending: str) -> Dialect:
    """An ending other than the table's own asks for its delimiter."""
    if ending in (dialect.ending, ".txt"):
        return dialect
    if ending == ".tsv":
        return dialect._replace(delimiter="\t")
    is_usual = dialect.delimiter in (",", ";", "|")
    return dialect if is_usual else dialect._replace(delimiter=";" if dialect.point == "," else ",")


def _ending(path: Path) -> str:
    return "." + path.name.lower().rpartition(".")[2]


def _imported(module: str) -> Any:
    return importlib.import_module(f".{module}", __package__)
