"""The sparse matrix of users by items that the recommender's RBMs take."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Backend, Pattern

# These are added to a user's counts before the square root. They were chosen on validation
# ratings; see benchmarks/ratings.py.
RATING_COUNT_OFFSET = 25
INTERACTION_COUNT_OFFSET = 5


class Interactions(NamedTuple):
    """The items that each user interacted with, and any ratings, in compressed sparse row format."""

    row_starts: NDArray[Any]
    """Shape (users + 1,): the index of each user's first entry, and then the number of entries."""
    item_indices: NDArray[Any]
    """Shape (entries,)."""
    ratings: NDArray[np.float32]
    """Shape (entries,): standardized ratings, with NaN for an interaction that has none."""
    item_count: int

    @property
    def user_count(self) -> int:
        """The number of rows."""
        return len(self.row_starts) - 1

    @property
    def entry_count(self) -> int:
        """The number of interactions of all the users."""
        return len(self.item_indices)

    @property
    def row_lengths(self) -> NDArray[Any]:
        """The number of entries of each user."""
        return np.diff(self.row_starts)

    @property
    def user_indices(self) -> NDArray[Any]:
        """The user of each entry."""
        return np.arange(self.user_count, dtype=np.int32).repeat(self.row_lengths)

    @property
    def implicit_scales(self) -> NDArray[np.float32]:
        """Each user's factor for implicit feedback, which falls with their number of entries."""
        return np.asarray((self.row_lengths + INTERACTION_COUNT_OFFSET) ** -0.5, np.float32)

    @property
    def rating_scales(self) -> NDArray[np.float32]:
        """Each user's factor for ratings, which falls with their number of ratings."""
        cumulative_counts = np.r_[0, np.cumsum(~np.isnan(self.ratings), dtype=np.uint32)]
        rating_counts = np.diff(cumulative_counts[self.row_starts])
        return np.asarray((rating_counts + RATING_COUNT_OFFSET) ** -0.5, np.float32)

    def compute_implicit_values(self, item_scales: NDArray[Any]) -> NDArray[np.float32]:
        """Return each entry's visible value in the RBM of implicit feedback."""
        user_scales = self.implicit_scales.repeat(self.row_lengths)
        return np.asarray(item_scales[self.item_indices] * user_scales)

    def select_users(self, users: range) -> "Interactions":
        """Return the rows of consecutive `users`, renumbered from 0."""
        row_starts = self.row_starts[users.start : users.stop + 1]
        entries = slice(row_starts[0], row_starts[-1])
        return Interactions(
            row_starts - row_starts[0],
            self.item_indices[entries],
            self.ratings[entries],
            self.item_count,
        )

    def select_entries(self, mask: NDArray[np.bool_]) -> "Interactions":
        """Return the same users with only the entries at which `mask` is true."""
        row_starts = np.r_[0, mask.cumsum()][self.row_starts]
        return Interactions(
            row_starts, self.item_indices[mask], self.ratings[mask], self.item_count
        )

    def select_submatrix(self, users: NDArray[np.intp], items: NDArray[np.intp]) -> "Interactions":
        """Return the rows of `users`, which ascend, and the columns of `items`, renumbered from 0."""
        is_selected_user = np.zeros(self.user_count, bool)
        is_selected_user[users] = True
        new_item_indices = np.full(self.item_count, -1, np.int32)
        new_item_indices[items] = np.arange(len(items))
        entries = np.flatnonzero(is_selected_user.repeat(self.row_lengths))
        entries = entries[new_item_indices[self.item_indices[entries]] >= 0]
        row_starts = np.append(entries.searchsorted(self.row_starts[users]), len(entries))
        item_indices = new_item_indices[self.item_indices[entries]]
        return Interactions(row_starts, item_indices, self.ratings[entries], len(items))

    def make_user_pattern(self, backend: Backend) -> Pattern:
        """Return the sparsity pattern with a row for each user."""
        value_indices = np.arange(self.entry_count)
        return make_pattern(backend, self.row_starts, self.item_indices, value_indices)

    def make_item_pattern(self, backend: Backend) -> Pattern:
        """Return the transposed pattern, with a row for each item. It indexes the same values."""
        item_starts = compute_row_starts(self.item_indices, self.item_count)
        # NumPy's stable sort is a radix sort for integers of up to 16 bits.
        sort_keys = self.item_indices.astype(np.min_scalar_type(self.item_count))
        order = np.argsort(sort_keys, kind="stable")
        return make_pattern(backend, item_starts, self.user_indices[order], order)


def compute_row_starts(row_indices: NDArray[Any], row_count: int) -> NDArray[Any]:
    """Return the `row_count` + 1 offsets of the rows, once the entries are sorted by `row_indices`."""
    return np.asarray(np.r_[0, np.bincount(row_indices, minlength=row_count).cumsum()])


def make_pattern(
    backend: Backend,
    row_starts: NDArray[Any],
    column_indices: NDArray[Any],
    value_indices: NDArray[Any],
) -> Pattern:
    """Copy the index arrays of a sparse matrix to `backend`."""
    return Pattern(
        backend.array(row_starts, np.uint32),
        backend.array(column_indices, np.uint32),
        backend.array(value_indices, np.uint32),
    )
