"""What `transpose` and `missing` do to an array."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import OptionError
from ..formats.dialect import Dialect, Parsing
from ..limits import require_memory
from ..rows import chunks, fits_in_memory
from . import sparse
from .dataset import Dataset, from_array
from .disk import DiskRows


def adjusted(dataset: Dataset, parsing: Parsing) -> Dataset:
    last = (dataset.image_shape or (dataset.width,))[-1]
    if turned := parsing.may_turn and parsing.turned(len(dataset), range(last), dataset.source):
        dataset = _transposed(dataset)
    if parsing.missing_numbers:
        dataset = _without(dataset, parsing.missing_numbers)
    if not (turned or parsing.missing_numbers):
        return dataset
    return replace(dataset, dialect=Dialect(missing=parsing.missing, turned=int(turned)))


def _transposed(dataset: Dataset) -> Dataset:
    """The last axis counts the rows."""
    if dataset.labels is not None or dataset.table:
        raise OptionError(
            f"`transpose=True` cannot be applied to {dataset.source}, because its labels or table"
            " already define its rows. Remove `transpose`."
        )
    if isinstance(dataset.values, sparse.SparseRows):
        turned = sparse.read(dataset.values.matrix.T, dataset.source)
    else:
        size = 2 * len(dataset) * dataset.width * dataset.values.dtype.itemsize
        require_memory(
            size, f"Transposing {dataset.source}", "Save it with one row for each sample."
        )
        values = dataset.values[:].reshape(len(dataset), *(dataset.image_shape or (-1,)))
        turned = from_array(np.moveaxis(values, -1, 0), dataset.source)
    return replace(turned, files=dataset.files)


def _without(dataset: Dataset, marks: list[float]) -> Dataset:
    rows: Any = dataset.values
    dtype = np.promote_types(rows.dtype, np.float32)
    gappy = (
        np.where(np.isin(x, np.array(marks, dtype)), dtype.type("nan"), x) for x in chunks(rows)
    )
    if fits_in_memory(len(dataset) * dataset.width):
        return replace(dataset, values=np.concatenate(list(gappy)))
    return replace(dataset, values=DiskRows.spool(gappy, rows.shape, dtype, dataset.source))
