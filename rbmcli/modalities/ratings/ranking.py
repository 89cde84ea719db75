"""Finds each user's best unseen items exactly, without scoring the items that cannot be among them.

A score is at most u·v + b ≤ |u|·|v| + b, for user factors u, item factors v and an item bias b. The
items are scored in blocks of decreasing |v|. A user is finished once that bound on all remaining items
is below the last score of their list. Popularity is long-tailed, so most items have a small |v|.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend
from ...progress import track_items
from ...rows import chunk_rows
from .interactions import Interactions

_USERS_PER_GROUP = 8192
_MIN_BLOCK_WIDTH = 512  # in items
_BLOCK_WIDTH_FRACTION = 0.5  # of the number of items in all earlier blocks
_MIN_BATCH_SIZE = 100  # in users, to amortize loading the item factors from memory
_BOUND_FACTOR = 1.01  # allows for the rounding of a matmul, in TF32 too

BatchScorer = Callable[[NDArray[np.intp], Array], None]
"""Takes user indices, and their (users, items) scores on the backend, which it updates in place."""


class Ranking(NamedTuple):
    """Each user's best items outside their history, best first. Both shapes are (users, ranks).

    Of items with equal scores, the one with the lower index is first.
    """

    item_indices: NDArray[Any]
    scores: NDArray[Any]
    """-inf at the ranks for which no item remains. The item index there has no meaning."""


class FactorModel(NamedTuple):
    """The scores u·v + b. The arrays are on the host."""

    user_factors: NDArray[Any]
    """Shape (users, factors)."""
    item_factors: NDArray[Any]
    """Shape (items, factors)."""
    item_biases: NDArray[Any]
    """Shape (items,). They are not negative."""


class _ItemBlock(NamedTuple):
    items: NDArray[np.intp]
    """They ascend, so that `top_k` breaks ties by the item index."""
    max_norm: float
    max_bias: float
    """Like `max_norm`, it is over this block and all later ones."""


def rank_unseen_items(
    backend: Backend,
    model: FactorModel,
    history: Interactions,
    count: int,
    make_weighting: Callable[[NDArray[np.intp]], BatchScorer] | None = None,
) -> Ranking:
    """Return each user's `count` items with the highest scores, outside their `history`.

    `make_weighting` takes a block's item indices. Its result may change the block's scores to any
    values that do not exceed max(score, 0).
    """
    item_norms = _compute_row_norms(model.item_factors)
    blocks = list(_iterate_blocks(item_norms, model.item_biases, count))
    shape = history.user_count, min(count, history.item_count)
    ranking = Ranking(np.zeros(shape, np.uint32), np.full(shape, -np.inf, backend.dtype))
    for start in track_items(range(0, history.user_count, _USERS_PER_GROUP), "Ranking items"):
        rows = slice(start, min(start + _USERS_PER_GROUP, history.user_count))
        group_history = history.select_users(range(rows.start, rows.stop))
        user_norms = _compute_row_norms(model.user_factors[rows])
        for block in blocks:
            bounds = user_norms * block.max_norm + block.max_bias
            group_indices = np.flatnonzero(_BOUND_FACTOR * bounds >= ranking.scores[rows, -1])
            if not len(group_indices):
                break
            scorers = [_make_factor_scorer(backend, model, block.items)]
            if make_weighting:
                scorers.append(make_weighting(block.items))
            submatrix = group_history.select_submatrix(group_indices, block.items)
            users = start + group_indices
            for batch_users, best in _rank_block(backend, scorers, submatrix, users, count):
                _merge_ranking(ranking, batch_users, block.items[best.item_indices], best.scores)
    return ranking


def _compute_row_norms(matrix: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=float)))


def _iterate_blocks(
    item_norms: NDArray[Any], item_biases: NDArray[Any], count: int
) -> Iterator[_ItemBlock]:
    """Yield blocks by decreasing norm. They grow, so that lists of `count` items are merged rarely."""
    order = np.argsort(-item_norms, kind="stable")
    start = 0
    while start < len(order):
        width = max(_MIN_BLOCK_WIDTH, count, int(_BLOCK_WIDTH_FRACTION * start))
        items = np.sort(order[start : start + width])
        yield _ItemBlock(items, item_norms[order[start]], item_biases[order[start:]].max())
        start += width


def _make_factor_scorer(backend: Backend, model: FactorModel, items: NDArray[Any]) -> BatchScorer:
    """Return the function that writes u·v + b for `items`."""
    item_factors = backend.array(model.item_factors[items])
    item_biases = backend.array(model.item_biases[items])

    def write_scores(users: NDArray[np.intp], scores: Array) -> None:
        backend.mult(backend.array(model.user_factors[users]), item_factors.T, scores)
        backend.add_row(scores, item_biases, scores)

    return write_scores


def _rank_block(
    backend: Backend,
    scorers: list[BatchScorer],
    history: Interactions,
    users: NDArray[np.intp],
    count: int,
) -> Iterator[tuple[NDArray[np.intp], Ranking]]:
    """Yield each batch of `users`, and its ranking of one block. `history` is their submatrix."""
    batch_size = min(max(chunk_rows(history.item_count), _MIN_BATCH_SIZE), len(users))
    score_buffer = backend.zeros((batch_size, history.item_count))
    for start in range(0, len(users), batch_size):
        stop = min(start + batch_size, len(users))
        scores = score_buffer[: stop - start]
        for scorer in scorers:
            scorer(users[start:stop], scores)
        seen = history.select_users(range(start, stop)).make_user_pattern(backend)
        top_scores, columns = backend.top_k(scores, min(count, history.item_count), seen)
        yield users[start:stop], Ranking(backend.on_host(columns), backend.on_host(top_scores))


def _merge_ranking(
    ranking: Ranking, users: NDArray[np.intp], item_indices: NDArray[Any], scores: NDArray[Any]
) -> None:
    """Update the lists of `users` with more items, which have one row for each user, best first."""
    is_changed = scores[:, 0] >= ranking.scores[users, -1]
    users = users[is_changed]
    all_indices = np.hstack([ranking.item_indices[users], item_indices[is_changed]])
    all_scores = np.hstack([ranking.scores[users], scores[is_changed]])
    order = np.lexsort((all_indices, -all_scores))[:, : ranking.scores.shape[1]]
    ranking.item_indices[users] = np.take_along_axis(all_indices, order, 1)
    ranking.scores[users] = np.take_along_axis(all_scores, order, 1)
