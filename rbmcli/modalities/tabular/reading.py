"""Builds a `Dataset` from a table, a stream of tables, or an array that is read column by column."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...data import labels
from ...data.dataset import Dataset
from ...data.disk import DiskRows
from ...data.options import PER_ROW_OPTIONS
from ...data.people import index_people
from ...data.schema import Form, Schema
from ...errors import DataError
from ...formats.dialect import MISSING
from ...formats.table import Table, from_matrix, is_string
from ...options.reading import Reading
from ...rows import chunks, storage_type
from . import type_inference
from .cell_encoding import encode_table
from .column_matching import match_columns
from .id_columns import find_person_column, read_person_ids

_log = logging.getLogger(__name__)

Roles = dict[str, str]
"""The role of each column that is not a feature, by column name."""
Groups = NDArray[Any] | None
GetSchemas = Callable[[Table, Roles, Groups], tuple[Schema, Form | None]]
"""Returns a table's schema and its output schema."""


def read_with_inferred_schema(
    source: Any,
    options: Reading,
    default_type: str,
    as_block: bool | int = False,
    includes_label: bool = False,
) -> Dataset:
    """Infer the type of each column of a `Table` or `Dataset`, and encode it.

    `default_type` applies to the columns for which `options` gives no type. `as_block` is as for
    `type_inference.infer_schema`. With `includes_label`, the label column is modeled too.
    """
    column_types = dict(options.get("columns") or {})
    as_block = as_block or bool(options.get("shape"))
    if isinstance(source, Dataset):
        column_types = {**source.column_choices, **column_types}
        as_block = as_block or bool(source.table and source.image_shape)

    def infer_schemas(table: Table, roles: Roles, groups: Groups) -> tuple[Schema, Form | None]:
        reserved = {name: role for name, role in roles.items() if name not in column_types}
        label_names = [name for name, role in reserved.items() if role == PER_ROW_OPTIONS["labels"]]
        label = label_names[0] if includes_label and len(label_names) == 1 else None
        return type_inference.infer_schema(
            table, reserved, column_types, default_type, as_block, label, index_people(groups)
        )

    features = [name for name, column_type in column_types.items() if column_type != "ignore"]
    dataset = _build_dataset(source, options, infer_schemas, features)
    if dataset.id_column and dataset.groups is not None:
        _log.info(
            f"  {dataset.id_column} identifies {len(set(dataset.groups)):,} people, whom the privacy"
            " limits count and a split keeps together; `groups` selects another column"
        )
    if dataset.table:
        ignored = dict.fromkeys(_get_non_label_roles(dataset.table, options), "ignore")
        column_types = ignored | column_types
    return replace(dataset, column_choices=column_types)


def read_with_model_schema(
    source: Any, options: Reading, schema: Schema | None, label: str | None, column_count: int
) -> Dataset:
    """Encode a `Table` or `Dataset` with a model's `schema`, matching the columns by name.

    A model of an array has no schema, and takes `column_count` numeric columns in order. `label` is
    the model's label column, which is used unless `options` names another.
    """
    if options.get("labels") is None:
        options = options | {"labels": label}
    if schema is None:
        return read_with_inferred_schema(source, options, "auto", as_block=column_count)
    features = schema.without_label().header or ()
    dataset = _build_dataset(source, options, lambda *_: (schema, None), features)
    if dataset.unseen is not None:
        counts = zip(schema.columns, dataset.unseen.sum(0), strict=True)
        summary = ", ".join(f"{count:,} in {column.name}" for column, count in counts if count)
        _log.warning("Cells with a category not seen in training count as missing: %s", summary)
    return dataset


def _build_dataset(
    source: Any, options: Reading, get_schemas: GetSchemas, features: Collection[str]
) -> Dataset:
    """Encode `source`. None of the `features` is detected as the label or as the people's id."""
    if isinstance(source, Dataset):
        return _reencode_dataset(source, options, get_schemas, features)
    label = type_inference.find_label_column(source, options.get("labels"), features)
    roles = dict.fromkeys(labels.columns_named(label, source.columns), PER_ROW_OPTIONS["labels"])
    roles |= _get_non_label_roles(source, options)
    groups, id_column = _read_groups(source, options, {*roles, *features})
    schema, output_schema = get_schemas(source, roles, groups)
    table = match_columns(next(source.batches()) if source.is_streamed else source, schema, roles)
    table = _restore_token_categories(table, schema)
    values, is_unseen = encode_table(table, schema)
    dataset = Dataset(
        values,
        table.source,
        groups=groups,
        id_column=id_column,
        schema=schema,
        table=table,
        form=output_schema,
        unseen=is_unseen,
        dialect=table.dialect,
    )
    if source.is_streamed:
        dataset = _encode_stream(source, dataset, table, schema, roles)
    if not np.any(dataset.unseen):
        dataset = replace(dataset, unseen=None)
    return labels.apply(dataset, {"labels": label}) if label and dataset.table else dataset


def _read_groups(
    table: Table, options: Reading, excluded_names: Collection[str]
) -> tuple[Groups, str | None]:
    """Return the groups that `options` gives, or else those of a detected id column and its name."""
    if options.get("groups") is not None:
        rows = Dataset(np.empty((table.rows, 0)), table.source, table=table, dialect=table.dialect)
        return labels.read_groups(rows, options), None
    if not table.is_streamed:
        table = table.with_frame_index()
    id_column = find_person_column(table, excluded_names)
    return (read_person_ids(table, id_column) if id_column else None), id_column


def _restore_token_categories(table: Table, schema: Schema) -> Table:
    """Return `table` with the default missing-value tokens that are categories of `schema` as values.

    A data frame or a Parquet file can have a category such as "NA", which text outputs then contain.
    """
    if table.with_marks is None or table.dialect.missing is not None:
        return table
    values = table.values
    for column in schema.columns:
        tokens = [category for category in column.categories if category in MISSING]
        if not tokens or column.name not in table.columns:
            continue
        index = table.names.index(column.name)
        cells = table.with_marks[index]
        if is_string(cells.type):
            is_value = pc.or_(values[index].is_valid(), pc.is_in(cells, pa.array(tokens)))
            restored = pc.if_else(is_value, cells, None)
            values = values.set_column(index, values.column_names[index], restored)
    return table if values is table.values else replace(table, values=values)


def _reencode_dataset(
    dataset: Dataset, options: Reading, get_schemas: GetSchemas, features: Collection[str]
) -> Dataset:
    """Encode a data set again from its table, and keep any labels that it has."""
    if dataset.table and not dataset.has_whole_table:
        raise DataError(
            f"{dataset.source} was streamed with other columns, and cannot be encoded again. Pass"
            " its file instead."
        )
    table = dataset.table or from_matrix(dataset.values[:], dataset.source)
    if options.get("labels") is None:
        options = options | {"labels": dataset.label_column}
    groups_option = options.get("groups")
    names_column = isinstance(groups_option, str) and groups_option in table.columns
    if not names_column and (groups_option is not None or dataset.id_column is None):
        options = options | {"groups": labels.read_groups(dataset, options)}
    encoded = _build_dataset(table, options, get_schemas, features)
    if dataset.labels is None:
        dataset = replace(dataset, labels=encoded.labels, label_column=encoded.label_column)
    return replace(
        dataset,
        values=encoded.values,
        groups=encoded.groups,
        id_column=encoded.id_column,
        schema=encoded.schema,
        table=encoded.table,
        image_shape=dataset.image_shape if encoded.width == dataset.width else None,
        form=encoded.form,
        unseen=encoded.unseen,
    )


def _get_non_label_roles(table: Table, options: Reading) -> Roles:
    """Return the roles that `options` assigns. The label is omitted: it can also be detected."""
    roles = {}
    for option, role in PER_ROW_OPTIONS.items():
        name = options.get(option)
        if option != "labels" and isinstance(name, str) and name in table.columns:
            roles[name] = role
    return roles


def _encode_stream(
    stream: Any, first_dataset: Dataset, first_batch: Table, schema: Schema, roles: Roles
) -> Dataset:
    """Encode the modeled columns into a temporary file, and keep only the others in memory.

    `first_dataset` is the encoded `first_batch` of the stream.
    """
    columns = first_batch.columns
    arrow_types = {columns[name].type for name in schema.header or () if name in columns}
    dtype = np.dtype(np.float32 if all(map(_fits_float32, arrow_types)) else np.float64)
    if arrow_types == {pa.uint8()} and first_dataset.values.dtype == np.uint8:
        dtype = first_dataset.values.dtype
    is_unseen = np.zeros((stream.rows, len(schema.columns)), bool)

    def encode_batches() -> Iterator[NDArray[Any]]:
        start = 0
        for batch in stream.batches():
            values, batch_mask = encode_table(match_columns(batch, schema, roles), schema)
            if batch_mask.any():  # zeroed pages use no memory until they are written
                is_unseen[start : start + len(batch_mask)] = batch_mask
            start += len(batch_mask)
            yield from chunks(values)

    shape = (stream.rows, first_dataset.width)
    disk_rows = DiskRows.spool(encode_batches(), shape, dtype, first_dataset.source)
    features = set(schema.without_label().header or ())
    other_names = [name for name in first_batch.values.column_names if name.strip() not in features]
    other_columns = stream.only(other_names) if other_names else None
    return replace(first_dataset, values=disk_rows, table=other_columns, unseen=is_unseen)


def _fits_float32(arrow_type: Any) -> bool:
    is_numeric = pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)
    if not (is_numeric or arrow_type == pa.bool_()):
        return False
    return bool(storage_type(np.asarray(pa.array([], arrow_type)).dtype, "") != np.float64)
