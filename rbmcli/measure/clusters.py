"""The mixture of clusters that a model keeps of its training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend, Draws
from ..model.mixture import Mixture
from ..model.network import Stack
from ..numerics.kmeans import fit_kmeans
from ..rows import spread_sample
from ..sampling.forward import ForwardPass, Inputs

FEWEST_ROWS = 10  # in a cluster, whose means are saved and must give no row away
_MIN_PEOPLE_PER_CLUSTER = 5
_MOST_CLUSTERS, _ROWS_PER_CLUSTER = 64, 40
_VALUES_CLUSTERED, _ROWS_CLUSTERED = 2**22, (1000, 10_000)


def fit_mixture(
    backend: Backend,
    rows: NDArray[Any],
    means: NDArray[Any],
    weights: Any = None,
    people: NDArray[np.intp] | None = None,
) -> Mixture:
    """Many clusters, since one that is split costs little and two that are joined hide a mode.

    The columns' `means` stand in for NaN, and count as one more row in each cluster. The rows'
    `weights` set only the shares, so that a heavy row is not a cluster by itself. `people` gives
    each row's person, so that one person's rows are not a cluster either.
    """
    rows = np.where(np.isnan(rows), means.astype(rows.dtype), rows)
    enough = max(len(rows) // _ROWS_PER_CLUSTER, min(len(rows) // FEWEST_ROWS, 8), 1)
    members, centres = fit_kmeans(backend, rows, min(enough, _MOST_CLUSTERS), FEWEST_ROWS)
    if people is not None:
        members, centres = _merge_small_clusters(members, centres, people)
    sizes, shares = np.bincount(members)[:, None], np.bincount(members, weights)
    return Mixture(shares / shares.sum(), means + (centres - means) * sizes / (sizes + 1))


def _merge_small_clusters(
    assignments: NDArray[np.intp], centers: NDArray[Any], people: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Merge each cluster of under `_MIN_PEOPLE_PER_CLUSTER` people into the nearest one."""
    while len(centers) > 1:
        person_counts = np.bincount(np.unique([assignments, people], axis=1)[0])
        source = person_counts.argmin()
        if person_counts[source] >= _MIN_PEOPLE_PER_CLUSTER:
            break
        distances = np.square(centers - centers[source]).sum(1)
        distances[source] = np.inf
        target = distances.argmin()
        pair = [source, target]
        centers[target] = np.average(centers[pair], 0, np.bincount(assignments)[pair])
        centers = np.delete(centers, source, 0)
        assignments = np.where(assignments == source, target, assignments)
        assignments -= assignments > source
    return assignments, centers


def _select_row_indices(forward: ForwardPass, count: int | None = None) -> NDArray[np.intp]:
    """Return `count` evenly spaced indices of rows with nonzero weight, by default enough to cluster."""
    weights = forward.inputs.weights
    count = count or int(np.clip(_VALUES_CLUSTERED // forward.width, *_ROWS_CLUSTERED))
    indices = np.arange(len(forward.rows)) if weights is None else np.flatnonzero(weights)
    return spread_sample(indices, count)


def sampled(forward: ForwardPass, count: int | None = None) -> tuple[NDArray[Any], Any]:
    """The outputs of evenly spaced rows, by default enough to cluster, and any weights that they have."""
    rows, weights = forward.rows, forward.inputs.weights
    numbers = _select_row_indices(forward, count)
    some = ForwardPass(forward.backend, forward.inputs._replace(rows=rows[numbers]), forward.layers)
    outputs = map(forward.backend.to_numpy, some.batches(Draws.of(0, "clusters")))
    return np.concatenate(list(outputs)), None if weights is None else weights[numbers]


def mixture_of(forward: ForwardPass, means: NDArray[Any]) -> Mixture:
    rows, weights = sampled(forward)
    people = forward.inputs.people
    if people is not None:
        people = people[_select_row_indices(forward)]
    return fit_mixture(forward.backend, rows, means, weights, people)


def with_mixture(stack: Stack, inputs: Inputs) -> Stack:
    """For reading only. If its top RBM holds no clusters of the training rows, it gets those of these."""
    *below, top = stack.layers
    if (
        top.mixture is not None
        or not top.hidden_unit.has_energy
        or len(inputs.rows) < 2 * FEWEST_ROWS
    ):
        return stack
    top = top.shared_with(top.backend)
    top.mixture = mixture_of(ForwardPass(top.backend, inputs, below), top.input_means())
    return Stack([*below, top])
