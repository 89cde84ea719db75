"""The covariance of rows that may have gaps and slips, by expectation-maximisation."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rows import chunk_rows, chunks

_PRIOR_ROWS, _RIDGE = 2, 0.0005  # toward independent columns of variance 1
_ROUNDS = 12
_FAR = 6  # standard deviations of the squared Mahalanobis distance


class Fitted(NamedTuple):
    centre: NDArray[np.float64]
    covariance: NDArray[np.float64]
    filled: NDArray[np.float64]
    """The rows, with each NaN at its conditional mean."""


def fit(z: NDArray[Any]) -> Fitted:
    """A row that lies far out counts for less, or one slip would hide a close correlation."""
    (rows, width), ridge = z.shape, _RIDGE + _PRIOR_ROWS / len(z)
    filled, unsure, weights = np.nan_to_num(z), np.zeros((width, width)), np.ones(rows)
    gappy, far = np.flatnonzero(np.isnan(z).any(1)), width + _FAR * np.sqrt(2 * width)
    for _ in range(_ROUNDS):
        centre = filled.mean(0)
        covariance = (((filled - centre).T * weights) @ (filled - centre) + unsure) / rows
        covariance = (covariance + ridge * np.eye(width)) / (1 + ridge)
        precision, unsure = np.linalg.inv(covariance), np.zeros((width, width))
        for some in chunks(gappy, chunk_rows(width**2)):
            offsets, more = _given_the_known(z[some] - centre, precision)
            filled[some], unsure = centre + offsets, unsure + more
        weights = far / ((filled - centre) @ precision * (filled - centre)).sum(1).clip(far)
    return Fitted(centre, covariance, filled)


def _given_the_known(z: NDArray[Any], precision: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Centred rows with each NaN at its conditional mean, and the sum of those cells' covariances."""
    is_missing, z, width = np.isnan(z), np.nan_to_num(z), z.shape[1]
    places = np.argsort(~is_missing, 1)[:, : is_missing.sum(1).max()]
    is_used = np.take_along_axis(is_missing, places, 1)
    pairs, both = (
        places[:, :, None] * width + places[:, None],
        is_used[:, :, None] & is_used[:, None],
    )
    covariances = (
        np.linalg.inv(np.where(both, precision.take(pairs), np.eye(places.shape[1]))) * both
    )
    pulls = np.take_along_axis(z @ precision, places, 1)
    z[np.arange(len(z))[:, None], places] -= np.einsum("nij,nj->ni", covariances, pulls)
    return z, np.bincount(pairs.ravel(), covariances.ravel(), width**2).reshape(width, width)
