"""Applies the `mask` of an imputation, whose non-zero cells mark additional values as missing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.schema import Column
from ...errors import DataError


def apply_mask(dataset: Dataset, mask: Dataset, image_shape: tuple[int, ...] | None) -> Dataset:
    """Return a copy of `dataset` with NaN wherever `mask` is non-zero."""
    schema = dataset.schema
    if schema and schema.header:
        column_mask = _make_table_mask(dataset, mask, schema.header, schema.columns)
        missing_mask = column_mask.repeat([column.width for column in schema.columns], 1)
        if dataset.unseen is not None:
            dataset = replace(dataset, unseen=dataset.unseen & ~column_mask)
    else:
        image_shape = image_shape or ()
        _check_orientation(mask, image_shape[:2])
        missing_mask = broadcast_mask(mask, dataset.values.shape, math.prod(image_shape[2:]))
    values = dataset.values[:].astype(np.promote_types(dataset.values.dtype, np.float32))
    return replace(dataset, values=np.where(missing_mask, values.dtype.type("nan"), values))


def broadcast_mask(
    mask: Dataset, shape: tuple[int, ...], channel_count: int = 1
) -> NDArray[np.bool_]:
    """Return `mask` as a Boolean array of `shape`, which is (rows, columns).

    One row of the mask, or one 2D image, may apply to every row. One cell may apply to all the
    channels of a pixel.
    """
    values: NDArray[Any] = mask.values[:]
    pixel_count = shape[1] // channel_count
    valid_widths = shape[1], pixel_count
    is_single_image = (
        values.shape[1] not in valid_widths
        and values.size in valid_widths
        and min(values.shape) > 1
    )
    if is_single_image:
        values = values.reshape(1, -1)
    if values.shape[1] == pixel_count:
        values = values.repeat(channel_count, 1)
    return _broadcast_rows(values, shape)


def _check_orientation(mask: Dataset, image_size: tuple[int, ...]) -> None:
    mask_size = mask.image_shape[:2] if mask.image_shape else mask.values.shape
    if mask_size != image_size and mask_size[::-1] == image_size:
        raise DataError(
            f"The mask has height and width {mask_size}, and the images have {image_size}."
            " Transpose it."
        )


def _make_table_mask(
    dataset: Dataset, mask: Dataset, header: Sequence[str], columns: Sequence[Column]
) -> NDArray[np.bool_]:
    """Return a mask of shape (rows, len(columns)). `header` names the model's columns."""
    table_names = dataset.table.names if dataset.has_whole_table and dataset.table else header
    modeled_names = [name for name in table_names if name in header]
    values = _select_mask_columns(mask, modeled_names, table_names)
    table_mask = _broadcast_rows(values, (len(dataset), len(modeled_names)))
    # A label column that the table lacks is already missing, so any column of the mask will do.
    indices = [
        modeled_names.index(column.name) if column.name in modeled_names else 0
        for column in columns
    ]
    return table_mask[:, indices]


def _select_mask_columns(
    mask: Dataset, modeled_names: Sequence[str], table_names: Sequence[str]
) -> NDArray[Any]:
    """Return the mask's values for `modeled_names`, with NaN for any that it lacks.

    Columns are matched by name if the mask has a header. Otherwise they are matched by position,
    among all the table's columns or among the modeled ones.
    """
    values: NDArray[Any] = mask.values[:]
    table = mask.table
    if table and table.dialect.has_header and set(modeled_names) & set(table.names):
        numeric_names = set(filter(table.is_numeric, table.names))
        nan_column = np.full(len(mask), np.nan)
        return np.column_stack(
            [table.numbers(name) if name in numeric_names else nan_column for name in modeled_names]
        )
    if values.shape[1] == len(table_names):
        return values[:, [table_names.index(name) for name in modeled_names]]
    return values


def _broadcast_rows(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return `values != 0` with `shape`, or raise `DataError` if they do not fit or are not finite."""
    if values.shape not in (shape, (1, shape[1])) or not np.isfinite(values).all():
        raise DataError(
            f"The mask has shape {values.shape}, and the data has shape {shape}. Give a 0 or 1 for"
            " each modeled cell, or one row that applies to every row."
        )
    return np.broadcast_to(values != 0, shape)
