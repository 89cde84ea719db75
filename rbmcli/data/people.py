"""The people of a data set, whom the privacy limits count. Each of its groups is one person."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .labels import as_names

MIN_GROUP_SIZE = 5
"""Privacy limit: the minimum number of people that a stored value, bin or cluster must represent."""

PersonIndices = NDArray[np.intp]
"""The index of each row's person, of shape (rows,)."""


def index_people(groups: NDArray[Any] | None) -> PersonIndices | None:
    """Return each row's person, or None if the privacy limits count rows.

    They do without `groups`, and with fewer than `MIN_GROUP_SIZE`, for which nothing could be stored.
    """
    if groups is None:
        return None
    names, people = np.unique(as_names(groups), return_inverse=True)
    return people if len(names) >= MIN_GROUP_SIZE else None


def count_people(
    codes: NDArray[np.intp], people: NDArray[np.intp], code_count: int
) -> NDArray[np.intp]:
    """Return the number of distinct people who hold each code."""
    distinct_pairs = np.unique(people * code_count + codes)
    return np.bincount(distinct_pairs % code_count, minlength=code_count)
