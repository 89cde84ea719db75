"""Holds out some of each user's items, and detects held-out pairs that leak into a history."""

import numpy as np

from ...data.splits import check_fraction
from ...errors import DataError, OptionError
from .table import Ratings


def split_ratings(
    ratings: Ratings, fraction: float, seed: int, option_name: str, by_time: bool = False
) -> tuple[Ratings, Ratings]:
    """Hold out `fraction` of each user's items. Return the remaining and the held-out rows.

    The held-out items are random, or with `by_time` the latest. Every user keeps at least one item,
    and the rows of one pair stay together. `option_name` names `fraction` in error messages.
    """
    check_fraction(fraction, option_name)
    pair_keys, pair_of_row = np.unique(ratings.pair_keys, return_inverse=True)
    pair_count = len(pair_keys)
    user_indices = pair_keys // ratings.item_count
    generator = np.random.default_rng(seed)
    random_keys = generator.random(pair_count)
    if by_time:
        times = ratings.read_times()
        if np.isnan(times).any():
            row_number = ratings.row_indices[np.isnan(times).argmax()] + 1
            raise DataError(
                f"{ratings.source}, row {row_number}, has no {ratings.column_names.time}. Give every"
                " row a time, or remove `by_time`."
            )
        first_times = np.full(pair_count, np.inf)
        np.minimum.at(first_times, pair_of_row, times)
        order = np.lexsort((random_keys, first_times, user_indices))
    else:
        order = np.lexsort((random_keys, user_indices))

    item_counts = np.bincount(user_indices)
    # Stochastic rounding lets users with few items contribute their fraction too.
    held_out_counts = (fraction * item_counts + generator.random(len(item_counts))).astype(int)
    held_out_counts = np.minimum(held_out_counts, item_counts - 1)
    held_out_starts = item_counts.cumsum() - held_out_counts
    is_held_out = np.empty(pair_count, bool)
    is_held_out[order] = np.arange(pair_count) >= held_out_starts[user_indices]
    if not is_held_out.any():
        raise OptionError(
            f"`{option_name}={fraction:g}` holds out none of these ratings. Use a larger fraction."
        )
    is_held_out_row = is_held_out[pair_of_row]
    return ratings.select_rows(~is_held_out_row), ratings.select_rows(is_held_out_row)


def reject_leaked_pairs(history: Ratings, test: Ratings) -> None:
    """Raise `DataError` if a pair of `test` is in `history`, which must be deduplicated."""
    user_indices = test.users.find_indices(history.users.ids)
    item_indices = test.items.find_indices(history.items.ids)
    history_keys = history.pair_keys
    test_keys = user_indices.astype(np.int64) * history.item_count + item_indices
    nearest_keys = history_keys.take(history_keys.searchsorted(test_keys), mode="clip")
    is_leaked = (nearest_keys == test_keys) & (item_indices >= 0)
    if is_leaked.any():
        row = int(is_leaked.argmax())
        user = history.users.ids[user_indices[row]]
        item = history.items.ids[item_indices[row]]
        raise DataError(
            f"{np.count_nonzero(is_leaked):,} pairs of {test.source} are in the history,"
            f" {history.source}, such as user {user} with item {item}. The model's input would contain"
            " the values to predict. Remove them from one of the two, or use `rbmcli.split`."
        )
