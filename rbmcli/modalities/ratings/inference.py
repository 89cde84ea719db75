"""Predicts ratings and ranks items, by one pass from the interactions to the hidden units and back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend, Ops, Value
from ...model.rbm import RBM
from .interactions import Interactions, compute_row_starts, make_pattern
from .network import PerUserRBM
from .ranking import BatchScorer, FactorModel, Ranking, rank_unseen_items

_TIE_BREAK_SCALE = 1e-6  # times an item's fraction of all interactions, so popularity breaks ties
_LOGISTIC_SLOPE = 1.7
"""With it, the logistic function approximates the normal distribution function."""


class RatingModel(NamedTuple):
    """What a ranking needs in order to predict whether a user will like an item."""

    rbm: RBM
    """The RBM of explicit ratings."""
    standardized_item_means: NDArray[Any]
    """Shape (items,)."""


def predict_residuals(
    rbm: RBM, interactions: Interactions, user_indices: NDArray[Any], item_indices: NDArray[Any]
) -> NDArray[np.float32]:
    """Return the expected standardized rating of each (user, item) pair, given `interactions`.

    `rbm` is the RBM of explicit ratings. Both index arrays and the result have shape (pairs,).
    """
    backend = rbm.backend
    hidden_means = _compute_hidden_means(rbm, interactions)
    order = np.argsort(user_indices, kind="stable")
    row_starts = compute_row_starts(user_indices, interactions.user_count)
    pattern = make_pattern(backend, row_starts, item_indices[order], value_indices=order)
    products = backend.zeros(len(user_indices))
    backend.sampled_mult(pattern, hidden_means, rbm.weights, products)
    return np.asarray(backend.to_numpy(products) * interactions.rating_scales[user_indices])


def _compute_hidden_means(rbm: RBM, interactions: Interactions) -> Array:
    """Return the hidden means of the RBM of explicit ratings, with shape (users, hidden units)."""
    backend = rbm.backend
    per_user_rbm = PerUserRBM(rbm, interactions)
    hidden_means = backend.zeros((interactions.user_count, rbm.hidden.width))
    per_user_rbm.h_from_v(backend.share(per_user_rbm.packed_ratings), mean=hidden_means)
    return hidden_means


def rank_by_model(
    rbm: RBM,
    interactions: Interactions,
    item_scales: NDArray[Any],
    popularity: NDArray[Any],
    count: int,
    rating_model: RatingModel | None = None,
) -> Ranking:
    """Return each user's `count` unseen items with the highest scores.

    A score is the reconstruction by `rbm`, the RBM of implicit feedback. With a `rating_model`, it is
    weighted by the probability that the user rates the item above their own mean. `item_scales` and
    `popularity` have shape (items,).
    """
    backend = rbm.backend
    hidden_means = backend.zeros((interactions.user_count, rbm.hidden.width))
    visible = backend.array(interactions.compute_implicit_values(item_scales))
    backend.sparse_mult(interactions.make_user_pattern(backend), visible, rbm.weights, hidden_means)
    model = FactorModel(
        user_factors=backend.on_host(hidden_means),
        item_factors=backend.on_host(rbm.weights) / item_scales[:, None],
        item_biases=_TIE_BREAK_SCALE * popularity / popularity.sum(),
    )
    make_weighting = rating_model and _RatingWeighting(rating_model, interactions).make_scorer
    ranking = rank_unseen_items(backend, model, interactions, count, make_weighting)
    return ranking._replace(scores=ranking.scores / interactions.implicit_scales[:, None])


def rank_by_popularity(
    backend: Backend, interactions: Interactions, popularity: NDArray[Any], count: int
) -> Ranking:
    """Return each user's `count` most popular unseen items, as a baseline."""
    model = FactorModel(
        user_factors=np.ones((interactions.user_count, 1)),
        item_factors=popularity[:, None],
        item_biases=np.zeros(len(popularity)),
    )
    return rank_unseen_items(backend, model, interactions, count)


class _RatingWeighting:
    """Weights scores by the probability that each user likes each item."""

    def __init__(self, model: RatingModel, interactions: Interactions) -> None:
        backend = self._backend = model.rbm.backend
        hidden_means = backend.on_host(_compute_hidden_means(model.rbm, interactions))
        self._user_factors = hidden_means * interactions.rating_scales[:, None]
        self._item_factors = backend.on_host(model.rbm.weights)
        self._item_means = model.standardized_item_means

    def make_scorer(self, item_indices: NDArray[np.intp]) -> BatchScorer:
        """Return the function that weights the scores of these items in place."""
        backend = self._backend
        item_factors = backend.array(self._item_factors[item_indices])
        item_means = backend.array(self._item_means[item_indices])

        def weight_scores(users: NDArray[np.intp], scores: Array) -> None:
            residuals = backend.mult(backend.array(self._user_factors[users]), item_factors.T)
            backend.fuse(_weight_score)(scores, residuals, item_means, out=scores)

        return weight_scores


def _weight_score(ops: Ops, score: Value, residual: Value, item_mean: Value) -> Value:
    """Return score·p, or score·(1 - p) for a negative score, so that both increase with p."""
    like_probability = ops.sigmoid(_LOGISTIC_SLOPE * (item_mean + residual))
    return score * like_probability + ops.maximum(-score, 0.0) * (2.0 * like_probability - 1.0)
