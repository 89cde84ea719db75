"""Labels, groups and weights: from a column, an array, a file or a pattern."""

import collections
import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, DataMismatchError, OptionError
from ..formats.dialect import Parsing
from ..formats.opening import natural_order
from . import label_files
from .dataset import Dataset
from .options import PER_ROW_OPTIONS, make_parsing
from .schema import category_key

_MAX_UNSCALED_WEIGHT = 1e15


def apply(dataset: Dataset, options: Any) -> Dataset:
    """The data with the labels, groups and weights that the options name, and only the wanted classes."""
    for field in PER_ROW_OPTIONS:
        given, table = options.get(field), dataset.table
        if field == "groups" and isinstance(given, str) and table and not table.is_streamed:
            table = table.with_frame_index()
        changes: dict[str, Any] = {}
        if table and isinstance(given, str) and given in table.columns:
            if field != "labels":
                changes = {field: table.texts(given)}
            elif given != dataset.label_column:
                changes = {field: _one_spelling(table.typed(given)), "label_column": given}
        elif table and field == "labels" and (names := columns_named(given, table.columns)):
            own = [table.numbers(x) if table.is_numeric(x) else table.texts(x) for x in names]
            changes = {field: label_files.several(own, names), "label_column": given}
        elif given is not None:
            files = (Path(given),) if isinstance(given, str | os.PathLike) else ()
            values = _by_row(dataset, given, field, make_parsing(options, None))
            changes = {field: values, "files": dataset.files + files}
        if "groups" in changes:
            changes["id_column"] = None
        if "weights" in changes:
            changes["weights"] = _as_weights(changes["weights"])
        dataset = replace(dataset, **changes) if changes else dataset
    if not (wanted := options.get("classes")):
        return dataset
    labels = as_names(require(dataset))
    if isinstance(wanted, str):
        wanted = wanted.split(",")
    spellings = {category_key(name): name for name in np.unique(labels).tolist()}
    wanted = as_names(np.array(wanted)).tolist()
    wanted = [
        name if name in labels else spellings.get(category_key(name), name) for name in wanted
    ]
    if absent := [name for name in wanted if name not in labels]:
        raise OptionError(
            f"`classes` includes {absent[0]!r}, which is not a class of {dataset.source}. Its"
            f" classes are {', '.join(classes_of(labels)[:40])}."
        )
    return dataset.select(np.flatnonzero(np.isin(labels, wanted)))


def read_groups(dataset: Dataset, options: Any) -> NDArray[Any] | None:
    """Return the groups that `options` gives for the rows of `dataset`, or else those that it has."""
    return apply(dataset, {**options, "labels": None, "weights": None, "classes": None}).groups


def columns_named(given: Any, columns: Collection[str]) -> list[str]:
    """The column that `given` names, or the several that it lists; or none."""
    if not isinstance(given, str):
        return []
    names = [given] if given in columns else [name.strip() for name in given.split(",")]
    return list(dict.fromkeys(names)) if all(name in columns for name in names) else []


def _one_spelling(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels that were typed as Yes and as yes are one class, in its commonest spelling."""
    if labels.dtype.kind not in "OU":
        return labels
    counts, usual = collections.Counter(labels.tolist()), dict[str, str]()
    spelled = {x: usual.setdefault(category_key(x), x) for x, _ in counts.most_common()}
    return np.array(list(map(spelled.__getitem__, labels.tolist())), labels.dtype)


def require(dataset: Dataset) -> NDArray[Any]:
    if dataset.labels is None:
        raise DataError(
            f"{dataset.source} has no labels. Pass `labels`, or use one subdirectory for each"
            " class. A separate validation file must contain its own labels."
        )
    return dataset.labels


def as_names(labels: NDArray[Any]) -> NDArray[np.str_]:
    """As text, with 3.0 spelled "3", and "" for a label that is missing."""

    def spelled(label: Any) -> str:
        if isinstance(label, bool):
            return str(label).lower()
        if isinstance(label, float):
            return "" if math.isnan(label) else str(label).removesuffix(".0")
        text = label.decode() if isinstance(label, bytes) else str(label).strip()
        return "" if label is None or text == "<NA>" else text

    if labels.dtype == object:
        return np.array(list(map(spelled, labels.tolist())))
    distinct, index = np.unique(labels, return_inverse=True)
    return np.asarray(np.array(list(map(spelled, distinct.tolist())))[index])


def classes_of(labels: NDArray[Any]) -> list[str]:
    names = set(as_names(labels).tolist()) - {""}
    return sorted(names, key=lambda name: (natural_order(name), name))


def typed(classes: Sequence[str], dtype: str | None) -> NDArray[Any]:
    """Class names as the labels that they stand for."""
    names = np.array(classes)
    return np.asarray(names == "true" if dtype == "bool" else names.astype(dtype or str))


def dtype_of(labels: NDArray[Any] | None) -> str | None:
    """The type of labels that are not text."""
    own = (
        None if labels is None else np.array(labels.tolist()) if labels.dtype == object else labels
    )
    return own.dtype.name if own is not None and own.dtype.kind in "biuf" else None


def _places(classes: Sequence[str]) -> dict[str, int]:
    """By a class's own name, and by its key."""
    return {key(name): place for key in (category_key, str) for place, name in enumerate(classes)}


def numbered(dataset: Dataset, classes: Sequence[str], may_lack: bool = False) -> NDArray[np.intp]:
    """Each row's place in `classes`; or -1, if it has no label and `may_lack` one."""
    if may_lack and dataset.labels is None:
        return np.full(len(dataset), -1)
    names, index = np.unique(as_names(require(dataset)), return_inverse=True)
    places = _places(classes)
    found = [places.get(name, places.get(category_key(name), -1)) for name in names.tolist()]
    numbers = np.array(found)[index]
    if (is_faulty := (numbers < 0) & ~(may_lack & (names == ""))[index]).any():
        row = int(is_faulty.argmax())
        which = f"row {row + 1}" if dataset.names is None else dataset.names[row]
        label = str(names[index[row]])
        fault = f"the label {label!r}, which is not a class of the model" if label else "no label"
        raise DataMismatchError(
            f"In {dataset.source}, {which} has {fault}. Select the other rows with"
            f" `classes={','.join(classes[:20])!r}`."
        )
    return numbers


def _as_weights(values: NDArray[Any]) -> NDArray[np.float64]:
    weights = np.empty(len(values))
    for row, value in enumerate(values.tolist()):
        try:
            weights[row] = float(value)
        except (TypeError, ValueError):
            weights[row] = math.nan
        if not 0 <= weights[row] < math.inf:
            raise DataError(
                f"`weights` has the invalid value {value!r} for row {row + 1}. Each weight must be"
                " a finite number of at least 0."
            )
    # Only their ratios matter, and their sums must fit in float32.
    largest = weights.max(initial=0)
    is_extreme = largest > _MAX_UNSCALED_WEIGHT or 0 < largest < 1 / _MAX_UNSCALED_WEIGHT
    return weights / largest if is_extreme else weights


def _by_row(dataset: Dataset, given: Any, option: str, parsing: Parsing) -> NDArray[Any]:
    if not isinstance(given, str | os.PathLike):
        values = np.asarray(given)
        if option == "labels" and values.ndim == 2 and len(values) == len(dataset) < values.size:
            values = label_files.several(values.T, getattr(given, "columns", None))
        values = values.ravel()
    elif os.path.isfile(given):
        values = label_files.read(Path(given), dataset, parsing)
        values = _one_spelling(values) if option == "labels" else values
    elif dataset.names is not None:
        values = _from_names(dataset.names, str(given), option)
    else:
        raise OptionError(
            f"`{option}={str(given)!r}` is neither a file nor a column of {dataset.source}. Check"
            " the name."
        )
    alternative = ""
    if dataset.layout and dataset.layout.trial_count > 1:
        if len(values) == dataset.layout.trial_count:
            return dataset.layout.repeat_for_rows(values)
        alternative = f", or for each of the {dataset.layout.trial_count:,} trials"
    if len(values) != len(dataset):
        raise DataError(
            f"`{option}` has {len(values):,} values for {len(dataset):,} rows. Provide one value"
            f" for each row{alternative}."
        )
    return values


def _from_names(names: NDArray[Any], pattern: str, option: str) -> NDArray[Any]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise OptionError(
            f"`{option}={pattern!r}` is neither a file nor a valid regular expression ({error})."
        ) from None
    found = []
    for name in names.tolist():
        if not (match := expression.search(name.rpartition("/")[2]) or expression.search(name)):
            raise OptionError(
                f"`{option}={pattern!r}` is not a file, and as a regular expression it does not"
                f" match the row name {name}."
            )
        found.append(match[min(expression.groups, 1)] or "")
    return np.array(found)


def not_among_inputs(dataset: Dataset, names: list[str]) -> list[str]:
    for name in names if dataset.schema and dataset.label_column else ():
        if dataset.schema and name in (dataset.schema.header or ()):
            raise OptionError(
                f"The model has {name} among its inputs, so it would just copy the label. Train it"
                f" again with `labels={dataset.label_column!r}`."
            )
    return names


def classes_to_learn(dataset: Dataset) -> list[str]:
    not_among_inputs(dataset, [dataset.label_column or ""])
    if require(dataset).dtype.names:
        raise DataError(
            f"`labels` has several columns ({', '.join(require(dataset).dtype.names or ())}), but"
            " classification needs one class for each row. Pass one column."
        )
    names = as_names(require(dataset))
    classes, count = classes_of(names), np.count_nonzero(names)
    if len(classes) > max(0.7 * count, 20):
        raise DataError(
            f"{dataset.source} has {len(classes):,} distinct labels in {count:,} rows, which is too"
            " many for classification. Set `labels` to classes, not to measurements or ids."
        )
    if len(classes) < 2:
        raise DataError(
            f"Classification needs at least 2 classes, but {dataset.source} has {len(classes)}."
            " Check `labels` and `classes`."
        )
    return classes


def class_weights(given: Any, dataset: Dataset, classes: list[str]) -> NDArray[np.float64]:
    """From "balanced", or from numbers by class. A class that is not named counts 1."""
    if given == "balanced":
        numbers = numbered(dataset, classes, may_lack=True)
        return np.asarray(1 / np.bincount(numbers[numbers >= 0], minlength=len(classes)).clip(1))
    weights = np.ones(len(classes))
    for name, weight in given.items():
        weights[place_of(name, classes, "class_weights")] = weight
    if not weights.any():
        raise OptionError("`class_weights` are all 0. Give at least one class a weight above 0.")
    return weights


def place_of(label: Any, classes: Sequence[str], option: str) -> int:
    name = str(as_names(np.array([label], object))[0])
    places = _places(classes)
    for key in (name, category_key(name), name.removesuffix(".0")):
        if key in places:
            return places[key]
    raise OptionError(
        f"`{option}` names the unknown class {name!r}. Use one of {', '.join(classes[:30])}."
    )
