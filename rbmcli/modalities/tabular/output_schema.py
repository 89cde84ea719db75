"""Records the training table's columns, order and types, and gives them to a synthetic table."""

import base64
import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.people import MIN_GROUP_SIZE, PersonIndices
from ...data.schema import Column, Form, Schema
from ...formats.table import Table
from ...formats.temporal import PATTERN_METADATA_KEY
from .cell_decoding import cast_cells
from .messages import format_names
from .precision import find_precise_values
from .times import apply_timezone

_log = logging.getLogger(__name__)

# The reasons for excluding a column from the model that still let a synthetic table fill it.
EXCLUDED_ID = "left out (an id)"
EXCLUDED_INDEX = "left out (an index)"
EXCLUDED_CONSTANT = "left out (constant)"
EXCLUDED_FRAME_INDEX = "left out (the data frame's index)"
"""A synthetic table omits such a column, as it does the index of a data frame in memory."""


def build_output_schema(
    table: Table,
    schema: Schema,
    inferred_types: Mapping[str, Column | str],
    people: PersonIndices | None,
) -> Form:
    """Return the output schema of `table`, given each column's type or reason for exclusion.

    Privacy limit: no cell of an excluded column is stored, except for a constant that is shared.
    """
    ids = []
    constants = []
    for name, inferred_type in inferred_types.items():
        if inferred_type in (EXCLUDED_ID, EXCLUDED_INDEX):
            # A power of ten exceeds every real id, and reveals only the length of the largest.
            max_id = np.nanmax(table.numbers(name), initial=1) if table.is_numeric(name) else 0
            ids.append((name, 10 ** len(str(int(max_id))) if max_id else 1))
        elif inferred_type == EXCLUDED_CONSTANT:
            constant = _find_shared_constant(table, name, people)
            if constant is not None:
                constants.append((name, constant))
    omitted_names = {name for name in table.names if inferred_types[name] == EXCLUDED_FRAME_INDEX}
    types = _serialize_types(table, schema, omitted_names)
    return Form(types, table.library, tuple(ids), tuple(constants))


def _find_shared_constant(table: Table, name: str, people: PersonIndices | None) -> str | None:
    """Return the value of the constant column `name`, or None if it could be one person's.

    It must be in every row, or else in half of the rows and those of `MIN_GROUP_SIZE` people. Rows
    count as people only for a value that does not have high precision.
    """
    has_numbers = table.is_numeric(name) or table.is_numeric_text(name)
    cells = table.texts(name)
    rows = np.flatnonzero(~np.isin(cells, table.missing_tokens if has_numbers else [""]))
    if people is not None:
        person_count = len(np.unique(people[rows]))
    elif has_numbers and find_precise_values(table.numbers(name)[rows[:1]].astype(float)).any():
        person_count = 1
    else:
        person_count = len(rows)
    is_shared = 2 * len(rows) >= table.rows and person_count >= MIN_GROUP_SIZE
    return cells[rows[0]] if is_shared or len(rows) == table.rows else None


def _serialize_types(table: Table, schema: Schema, omitted_names: set[str]) -> str:
    """Return an Arrow record batch with the table's column types and no rows, in base 64."""
    closed_columns = {column.name for column in schema.columns if not column.is_open}
    styles = {column.name: column.style for column in schema.columns if column.style}
    arrays = []
    fields = []
    for name, field in zip(table.names, table.values.schema, strict=True):
        if name in omitted_names:
            continue
        arrow_type = pa.null() if name in table.extension_names else field.type
        # Privacy limit: a dictionary is stored only if the model stores all of its column's categories.
        if name in closed_columns and pa.types.is_dictionary(arrow_type):
            arrays.append(table.columns[name].combine_chunks()[:0])
            fields.append(pa.field(name, arrow_type, metadata=field.metadata))
        elif (
            name in styles
            and table.read_cells
            and (pa.types.is_timestamp(arrow_type) or pa.types.is_time(arrow_type))
        ):
            # The reader of text files converts times to UTC, and discards their format.
            arrow_type = apply_timezone(arrow_type, styles[name])
            arrays.append(pa.array([], arrow_type))
            fields.append(
                pa.field(name, arrow_type, metadata={PATTERN_METADATA_KEY: styles[name].pattern})
            )
        else:
            arrays.append(pa.array([], arrow_type))
            fields.append(pa.field(name, arrow_type))
    batch = pa.record_batch(arrays, schema=pa.schema(fields, _get_pandas_metadata(table)))
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return base64.b64encode(stream.getvalue().to_pybytes()).decode()


def _get_pandas_metadata(table: Table) -> dict[bytes, bytes]:
    """Return the Arrow metadata that restores a pandas frame's dtypes, other than extension types."""
    if table.library != "pandas" or table.names != table.values.column_names:
        return {}
    metadata = json.loads(table.values.schema.metadata[b"pandas"])
    metadata["columns"] = [
        entry
        for entry, arrow_type in zip(metadata["columns"], table.values.schema.types, strict=True)
        if not isinstance(arrow_type, pa.BaseExtensionType)
    ]
    return {b"pandas": json.dumps(metadata).encode()}


def _deserialize_types(output_schema: Form) -> Any:
    return pa.ipc.open_stream(base64.b64decode(output_schema.types)).read_next_batch()


def get_column_templates(output_schema: Form | None) -> dict[str, Any]:
    """Return an empty Arrow array of each training column's type, by column name."""
    if output_schema is None:
        return {}
    batch = _deserialize_types(output_schema)
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def build_constant_column(name: str, text: str, row_count: int) -> tuple[Any, Column]:
    """Return an Arrow array that repeats `text`, and a `Column` that describes it."""
    return pa.repeat(text, row_count), Column(name, "categorical", (text,))


def build_synthetic_table(
    output_schema: Form, schema: Schema, decoded: Mapping[str, Any], row_count: int
) -> Any:
    """Return an Arrow table with every training column, given the `decoded` modeled columns.

    Id columns get new ids, constant columns get their constant, and other excluded columns are null.
    """
    batch = _deserialize_types(output_schema)
    first_ids = dict(output_schema.ids)
    constants = dict(output_schema.constants)
    modeled = {column.name: column for column in schema.columns}
    arrays = []
    empty_names = []
    for name, template in zip(batch.schema.names, batch.columns, strict=True):
        if name in modeled:
            arrays.append(cast_cells(decoded[name], modeled[name], template))
        elif name in first_ids:
            arrays.append(_generate_ids(first_ids[name], row_count, template.type))
        elif name in constants:
            cells, column = build_constant_column(name, constants[name], row_count)
            arrays.append(cast_cells(cells, column, template))
        else:
            arrays.append(pa.nulls(row_count, template.type))
            empty_names.append(name)
    if empty_names:
        _log.info("Not in the model, so left empty: %s", format_names(empty_names))
    fields = [
        field.with_type(array.type) for field, array in zip(batch.schema, arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields, batch.schema.metadata))


def _generate_ids(first_id: int, row_count: int, arrow_type: Any) -> Any:
    is_integer = pa.types.is_integer(arrow_type)
    if not (is_integer or pa.types.is_floating(arrow_type)) or first_id + row_count >= 2**63:
        return pa.array([f"synthetic-{index + 1}" for index in range(row_count)])
    fits_type = is_integer and first_id + row_count < 2 ** (arrow_type.bit_width - 1)
    return pa.array(first_id + np.arange(row_count), arrow_type if fits_type else pa.int64())
