"""Splits that keep each class in proportion, and each group on one side."""

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError
from .dataset import Dataset
from .labels import as_names


def check_fraction(fraction: float, option: str) -> None:
    if not 0 < fraction < 1:
        raise OptionError(f"`{option}` must be a fraction between 0 and 1, not {fraction:g}.")


def select_held_out_rows(
    dataset: Dataset,
    fraction: float,
    seed: int,
    option: str,
    clusters: NDArray[np.intp] | None = None,
) -> NDArray[np.bool_]:
    """Return a mask of a `fraction` of each class. Groups and `clusters` are held out whole."""
    check_fraction(fraction, option)
    generator = np.random.default_rng(seed)
    if clusters is not None:
        return _select_whole_groups(clusters, fraction, generator)
    items = np.arange(len(dataset))
    if dataset.groups is not None:
        items = np.unique(as_names(dataset.groups), return_inverse=True)[1]
    count = int(items.max()) + 1
    strata = np.zeros(count, int)
    if dataset.labels is not None:
        labels = np.unique(as_names(dataset.labels), return_inverse=True)[1]
        strata[items] = labels
        if (strata[items] != labels).any():  # a group spans classes
            strata[:] = 0
    held = max(round(fraction * count), 1)
    if held >= count:
        unit = "rows" if dataset.groups is None else "groups"
        raise OptionError(
            f"`{option}={fraction:g}` leaves none of the {count} {unit} for training. Use a smaller"
            " fraction."
        )
    # Classes in turn, each shuffled, then every so-manyth item: each class gives its share.
    order = np.lexsort((generator.random(count), generator.permutation(strata.max() + 1)[strata]))
    chosen = order[((np.arange(held) + generator.random()) * count / held).astype(int)]
    return np.isin(items, chosen)


def partition_rows(dataset: Dataset, is_held_out: NDArray[np.bool_]) -> tuple[Dataset, Dataset]:
    """Return the remaining and the held-out rows."""
    return dataset.select(np.flatnonzero(~is_held_out)), dataset.select(np.flatnonzero(is_held_out))


def _select_whole_groups(
    groups: NDArray[np.intp], fraction: float, generator: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole groups, up to about this fraction of the rows, since one group may hold most of them."""
    sizes = np.bincount(groups)
    is_held, total = np.zeros(len(sizes), bool), 0
    wanted = max(fraction * len(groups), int(sizes.min()))
    for group in generator.permutation(len(sizes)):
        if total + sizes[group] / 2 < wanted and total + sizes[group] < len(groups):
            is_held[group], total = True, total + int(sizes[group])
    return np.asarray(is_held[groups])
