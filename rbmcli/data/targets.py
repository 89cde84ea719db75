"""Labels that are numbers to predict. Several for each row are the fields of a structured array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, DataMismatchError
from . import labels
from .dataset import Dataset

_MOST_CLASSES, _RARE = 20, 2  # values; rows
_STRAY = 0.05  # of the labels: so few words among numbers are faults, not classes


def names(dataset: Dataset) -> list[str]:
    return list(labels.require(dataset).dtype.names or [dataset.label_column or "label"])


def numbers(dataset: Dataset, wanted: Sequence[str] | None = None) -> NDArray[np.float64]:
    """A column for each target, with NaN where a row has none."""
    given = labels.require(dataset)
    fields: Sequence[str] = given.dtype.names or ()
    if wanted and len(wanted) != max(len(fields), 1):
        raise DataMismatchError(
            f"The model predicts {len(wanted)} targets for each row, but the labels of"
            f" {dataset.source} have {max(len(fields), 1)}. Pass `labels={','.join(wanted)!r}`."
        )
    theirs, there = set(names(dataset)), set(dataset.table.names if dataset.table else ())
    if wanted and theirs != set(wanted) and theirs.union(wanted) <= there:
        raise DataMismatchError(
            f"The model predicts {', '.join(wanted)}, not {', '.join(names(dataset))}. Remove"
            " `labels`."
        )
    fields = wanted if wanted and set(wanted) == set(fields) else fields
    columns = [given[name] for name in fields] or [given]
    return np.column_stack([_as_numbers(column, dataset.source) for column in columns])


def known(dataset: Dataset, wanted: Sequence[str]) -> NDArray[np.float64]:
    """The same, if there is any."""
    if np.isnan(found := numbers(dataset, wanted)).all():
        raise DataError(
            f"Every label of {dataset.source} is missing, so no error can be computed. Provide rows"
            " that have labels."
        )
    return found


def parsed(column: NDArray[Any]) -> NDArray[np.float64]:
    """NaN for an empty cell, and infinite for one that is no number."""
    if column.dtype.kind in "buif":
        return column.astype(float)
    return np.array([_number(text) for text in labels.as_names(column).tolist()])


def _as_numbers(column: NDArray[Any], source: str) -> NDArray[np.float64]:
    if np.isinf(column := parsed(column)).any():
        row = int(np.isinf(column).argmax())
        raise DataError(
            f"In {source}, the label of row {row + 1} is not a finite number. Fix it, leave it"
            " empty, or use `task='classify'`."
        )
    return column


def _number(text: str) -> float:
    """Infinite if it is none."""
    try:
        return float(text or "nan")
    except ValueError:
        return math.inf


def are_measurements(dataset: Dataset) -> bool:
    """Whether the labels are numbers too many, or too thinly spread, to be classes."""
    if labels.require(dataset).dtype.names:
        return True
    found = parsed(labels.require(dataset))
    if np.isinf(found).mean() > _STRAY:
        return False
    values, counts = np.unique(found[np.isfinite(found)], return_counts=True)
    if (values != values.round()).any():
        return len(values) > 2
    if len(values) <= _MOST_CLASSES:
        return False
    # Counts and ages thin out toward their ends. Numbered classes do not, unless they are people.
    is_thin = np.count_nonzero(counts <= _RARE) > _RARE and not dataset.image_shape
    return bool(is_thin or len(values) > 0.7 * counts.sum())


def for_colours(dataset: Dataset) -> tuple[NDArray[Any] | None, list[str], str]:
    """Each row's number, the classes if those are their places, and the label's name."""
    if dataset.labels is None:
        return None, [], ""
    if are_measurements(dataset):
        return numbers(dataset)[:, 0], [], names(dataset)[0]
    classes = labels.classes_of(dataset.labels)
    return labels.numbered(dataset, classes, may_lack=True), classes, names(dataset)[0]
