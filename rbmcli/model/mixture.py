"""Where the training rows lie: the clusters that chains start from."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Mixture(NamedTuple):
    """Each cluster stands for independent units that have its means."""

    shares: NDArray[Any]
    means: NDArray[Any]
    """A row for each cluster, in the visible units' scale."""
