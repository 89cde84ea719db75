"""Holds out a fraction of the rows, for a test set and for validation alike."""

import logging
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ...backends import Team
from ...data import labels, splits, targets
from ...data.column_axis import Layout
from ...data.dataset import Dataset

_log = logging.getLogger(__name__)

_SUFFICIENT_CLUSTER_COUNT = 20
_MIN_CLUSTERS_PER_CLASS = 5
"""With fewer, all of a class could well be held out."""


@runtime_checkable
class ClusteredRows(Protocol):
    """The values of a modality whose rows have near duplicates, which a split must not separate."""

    def find_clusters(self) -> NDArray[np.intp]:
        """Return each row's cluster index. The indices are consecutive from 0."""


def select_held_out_rows(
    dataset: Dataset, fraction: float, seed: int, option_name: str, team: Team
) -> NDArray[np.bool_]:
    """Return a mask of the rows to hold out. `option_name` names `fraction` in errors."""
    splits.check_fraction(fraction, option_name)
    if dataset.id_column:
        _log.info(f"Rows with the same {dataset.id_column} stay on one side of the split")
    if dataset.layout and dataset.groups is None:
        dataset = replace(dataset, groups=_group_by_time(dataset.layout, fraction))
    clusters = team.from_leader(lambda: _select_clusters(dataset, fraction))
    return splits.select_held_out_rows(dataset, fraction, seed, option_name, clusters)


def _group_by_time(layout: Layout, fraction: float) -> NDArray[np.intp]:
    """Return each row's trial, or its block of time, and log which."""
    group_indices = layout.group_rows(fraction)
    if layout.has_trials_for(fraction):
        _log.info(
            f"Each of the {layout.trial_count:,} trials along axis {layout.trial_axis} stays on one"
            " side of the split; `trial_axis` selects another axis"
        )
    else:
        _log.info(
            f"Each of {group_indices.max() + 1:,} blocks of consecutive bins stays on one side of"
            " the split; `groups` sets other blocks"
        )
    return group_indices


def _select_clusters(dataset: Dataset, fraction: float) -> NDArray[np.intp] | None:
    """Return the clusters to hold out whole, or None. The caller's `groups` take precedence."""
    if dataset.groups is not None or not isinstance(dataset.values, ClusteredRows):
        return None
    clusters = dataset.values.find_clusters()
    sizes = np.bincount(clusters)
    if _can_fill_fraction(sizes, fraction) and _can_keep_every_class(dataset, clusters):
        _log.info(f"Each of {len(sizes):,} clusters of similar rows stays on one side of the split")
        return clusters
    _log.info(
        f"Splitting by row, since there are too few clusters of similar rows ({len(sizes):,}) to hold"
        " out whole ones. `groups` sets which rows stay together"
    )
    return None


def _can_fill_fraction(cluster_sizes: NDArray[np.intp], fraction: float) -> bool:
    """Return whether there are many clusters, or small ones with half the rows to hold out."""
    held_out_count = fraction * int(cluster_sizes.sum())
    eligible_count = int(cluster_sizes[cluster_sizes <= held_out_count].sum())
    return len(cluster_sizes) >= _SUFFICIENT_CLUSTER_COUNT or 2 * eligible_count >= held_out_count


def _can_keep_every_class(dataset: Dataset, clusters: NDArray[np.intp]) -> bool:
    """Return whether each class, if there are classes, has `_MIN_CLUSTERS_PER_CLASS` clusters."""
    if dataset.labels is None or targets.are_measurements(dataset):
        return True
    names = labels.as_names(dataset.labels)
    cluster_counts = (len(np.unique(clusters[names == name])) for name in set(names) - {""})
    return all(count >= _MIN_CLUSTERS_PER_CLASS for count in cluster_counts)
