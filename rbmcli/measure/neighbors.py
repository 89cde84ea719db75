"""Nearest-neighbor adversarial accuracy (Yale et al., 2020), from one matrix of distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend
from ..sampling.annealing import Report
from .halves import sample_splits

_MAX_SAMPLE_COUNT = 1000
_COLUMNS_PER_CHUNK = 1024
_TIE_DECIMALS = 4


class Neighbors:
    """The squared distances among up to 1,000 samples and twice as many real rows."""

    def __init__(
        self,
        backend: Backend,
        real: NDArray[Any],
        samples: NDArray[Any],
        seed: int,
        report: Report | None = None,
        groups: NDArray[np.intp] | None = None,
    ) -> None:
        samples = samples[:_MAX_SAMPLE_COUNT]
        real = real[: 2 * len(samples)]
        groups = None if groups is None else groups[: len(real)]
        self._is_reference = sample_splits(len(real), np.random.default_rng(seed), groups)
        distances = _compute_squared_distances(backend, real, samples, report)
        np.fill_diagonal(distances, np.inf)
        self._real_distances, self._sample_distances = np.split(distances, [len(real)])

    def compute_real_accuracy(self, split: int) -> float:
        """Return the accuracy for the two halves of the real rows."""
        is_reference = self._is_reference[split]
        margins = self._find_nearest(~is_reference) - self._find_nearest(is_reference)
        return _compute_accuracy(np.where(is_reference, 1, -1) * margins[: len(is_reference)])

    def compute_sample_accuracy(self, split: int) -> float:
        """Return the accuracy for the samples and the reference half."""
        is_reference = self._is_reference[split]
        margins = self._sample_distances.min(0) - self._find_nearest(is_reference)
        real_margins, sample_margins = np.split(margins, [len(is_reference)])
        return _compute_accuracy(np.concatenate([real_margins[is_reference], -sample_margins]))

    def compute_reference_distances(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the distances to the first reference half, from the other half and from the samples."""
        is_reference = self._is_reference[0]
        real, samples = np.split(np.sqrt(self._find_nearest(is_reference)), [len(is_reference)])
        return real[~is_reference], samples

    def _find_nearest(self, real_mask: NDArray[np.bool_]) -> NDArray[Any]:
        """Return each row's squared distance to the nearest other real row in `real_mask`."""
        return np.asarray(self._real_distances[real_mask].min(0))


def _compute_accuracy(margins: NDArray[Any]) -> float:
    """A margin is positive if a row is nearest to its own set. A tie counts as a half."""
    return float(0.5 + 0.5 * np.sign(margins.round(_TIE_DECIMALS)).mean())


def _compute_squared_distances(
    backend: Backend, real: NDArray[Any], samples: NDArray[Any], report: Report | None
) -> NDArray[Any]:
    """Return the distances among the rows of both sets, converting a few columns at a time."""
    row_count = len(real) + len(samples)
    width = real.shape[1]
    products = backend.zeros((row_count, row_count))
    for start in range(0, width, _COLUMNS_PER_CHUNK):
        stop = min(start + _COLUMNS_PER_CHUNK, width)
        columns = np.concatenate([real[:, start:stop], samples[:, start:stop]], dtype=np.float32)
        columns -= columns.mean(0).round()  # an integer offset keeps the products of bits exact
        chunk = backend.array(columns)
        backend.mult(chunk, chunk.T, products, alpha=-2, beta=1)
        if report:
            report(stop / width)
    distances = backend.on_host(products)
    squared_norms = distances.diagonal() / -2
    distances += squared_norms
    distances += squared_norms[:, None]
    return np.asarray(np.maximum(distances, 0, out=distances))
