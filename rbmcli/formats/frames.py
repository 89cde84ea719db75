"""Data frames in, and the same kind of frame out."""

import importlib
from typing import Any

import pyarrow as pa

from ..errors import DataError
from .table import Table, without_views

_LIBRARIES = "pandas", "polars"


def read(frame: Any) -> Table:
    """From pandas, Polars, Arrow, or anything else with Arrow's stream interface."""
    library = library_of(frame)
    try:
        if library == "pandas":
            values = pa.Table.from_pandas(_with_plain_categories(frame), preserve_index=False)
        else:
            values = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(
            f"Cannot convert the data frame to Arrow: {error}. Give each column a single,"
            " non-sparse type."
        ) from error
    index = _read_index(frame) if library == "pandas" and len(frame) else None
    return Table("data frame", without_views(values), library=library, frame_index=index)


def _read_index(frame: Any) -> Table | None:
    """Return the named levels of a pandas index, as text."""
    levels = {
        name.strip(): pa.array(frame.index.get_level_values(position).astype("string"))
        for position, name in enumerate(frame.index.names)
        if isinstance(name, str) and name.strip()
    }
    return Table("data frame", pa.table(levels)) if levels else None


def library_of(frame: Any) -> str | None:
    modules = (kind.__module__.partition(".")[0] for kind in type(frame).__mro__)
    return next((name for name in modules if name in _LIBRARIES), None)


def as_frame(table: Any, library: str | None) -> Any:
    """An Arrow table in that library's form."""
    if library == "polars":
        return importlib.import_module("polars").from_arrow(table)
    return table.to_pandas() if library == "pandas" else table


def like(table: Any, given: Any) -> Any:
    """An Arrow table with a row for each of those `given`, in their form and with any index of theirs."""
    frame = as_frame(table, library := library_of(given))
    return (
        frame.set_axis(given.index) if library == "pandas" and len(given) == len(frame) else frame
    )


def updated(frame: Any, before: Any, after: Any) -> Any:
    """A copy of the frame, with the columns in which its Arrow table has changed."""
    changed = [n for n, column in enumerate(after.columns) if not column.equals(before.column(n))]
    is_same = {n: after.field(n).type == before.field(n).type for n in changed}
    if library_of(frame) == "polars":
        new = as_frame(after.select(changed), "polars")
        typed = (
            one.cast(frame.dtypes[n]) if is_same[n] and _holds(frame.dtypes[n], one) else one
            for n, one in zip(changed, new, strict=True)
        )
        return frame.with_columns(list(typed))
    frame = frame.copy()
    for n in changed:
        frame.isetitem(n, _for_pandas(after.column(n), frame.dtypes.iloc[n], is_same[n]))
    return frame


def _holds(dtype: Any, series: Any) -> bool:
    return bool(series.cast(dtype, strict=False).null_count() == series.null_count())


def _for_pandas(column: Any, dtype: Any, has_its_type: bool) -> Any:
    pandas = importlib.import_module("pandas")
    if not has_its_type:
        return column.to_pandas().array
    if not pa.types.is_dictionary(column.type):
        return column.to_pandas(types_mapper=pandas.ArrowDtype).astype(dtype).array
    whole = column.combine_chunks()
    if added := whole.dictionary[len(dtype.categories) :].to_pylist():
        dtype = pandas.CategoricalDtype([*dtype.categories, *added], dtype.ordered)
    return pandas.Categorical.from_codes(whole.indices.fill_null(-1).to_numpy(), dtype=dtype)


def _with_plain_categories(frame: Any) -> Any:
    """Intervals and periods are named by their text."""
    frame = frame.copy(deep=False)
    for n, dtype in enumerate(frame.dtypes):
        if dtype == "category" and dtype.categories.inferred_type in ("interval", "period"):
            frame.isetitem(n, frame.iloc[:, n].cat.rename_categories(str))
    return frame
