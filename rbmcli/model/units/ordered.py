"""Softmax units whose states have an order: the bins of a number, or ratings.

Free biases give any marginal. The weights are expected to be nearly linear in the bins' scores
z, so few rows teach what a Gaussian unit would learn, and many rows teach more:

    Cov(w_k, w_l) = z_k·z_l + 0.5·exp(-(z_k - z_l)² / 0.72) + [k = l]·roughness_k
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...file_keys import Key, Keys
from .categorical import Categorical

HEAVY = 0.15  # a value that holds this share of the rows, such as 0, may mean something of its own
MOST = 0.5  # past this share, the other values are events, and neighbours need not be alike
_RARE = 0.02


@dataclass(frozen=True)
class Ordered(Categorical):
    places: tuple[float, ...] = ()
    """Its scores, if it is closely correlated with others. Otherwise they follow from its ranks."""

    name = "ordered"
    file_keys: ClassVar[Keys] = {**Categorical.file_keys, "places": Key("places")}
    is_ordered = True

    @property
    def is_close(self) -> bool:
        return bool(self.places)

    def scores(self, means: NDArray[Any]) -> NDArray[Any]:
        return np.array(self.places) if self.places else normal_scores(means)

    def prior(self, means: NDArray[Any]) -> NDArray[Any]:
        z, roughness = self.scores(means), np.where(means > HEAVY, 0.5, 0.02)
        if means.max() > MOST:
            roughness = np.where(means < _RARE, 3, 0.5)
        smooth = np.outer(z, z) + 0.5 * np.exp(-np.square(z[:, None] - z) / 0.72)
        return np.asarray(smooth + np.diag(roughness))


def normal_scores(shares: NDArray[Any]) -> NDArray[np.float64]:
    """The mean of a standard normal over each bin's share of it."""
    normal, shares = NormalDist(), np.maximum(shares, 1e-6) / np.maximum(shares, 1e-6).sum()
    heights = [normal.pdf(normal.inv_cdf(edge)) for edge in np.cumsum(shares)[:-1]]
    return np.asarray(-np.diff([0, *heights, 0]) / shares)
