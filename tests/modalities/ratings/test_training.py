"""The recommender's math, compared with enumeration and dense linear algebra."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli.backends import NumpyBackend
from rbmcli.learn.feed import Feed
from rbmcli.learn.step import RbmLearner
from rbmcli.modalities.ratings import ranking
from rbmcli.modalities.ratings.implicit_feedback import fit_implicit_weights
from rbmcli.modalities.ratings.inference import predict_residuals, rank_by_model, rank_by_popularity
from rbmcli.modalities.ratings.interactions import (
    INTERACTION_COUNT_OFFSET,
    RATING_COUNT_OFFSET,
    Interactions,
)
from rbmcli.modalities.ratings.metrics import compute_ranking_metrics
from rbmcli.modalities.ratings.network import IMPLICIT_GAIN, PerUserRBM
from rbmcli.model.rbm import RBM
from rbmcli.model.units import Bernoulli, Block, Gaussian
from rbmcli.sampling.forward import ForwardPass, Inputs

from ...support import plan_for


def make_interactions(mask, ratings=None):
    """Return the entries of the dense (users, items) matrix `ratings` at which `mask` is true."""
    ratings = np.zeros(mask.shape) if ratings is None else ratings
    return Interactions(
        row_starts=np.r_[0, mask.sum(1).cumsum()],
        item_indices=mask.nonzero()[1],
        ratings=ratings[mask].astype(np.float32),
        item_count=mask.shape[1],
    )


def generate_dense_ratings(rng, user_count, item_count):
    """Return a mask and ratings. User 0 has no item; user 1 has all, one of them without a rating."""
    mask = rng.random((user_count, item_count)) < 0.6
    ratings = rng.normal(size=mask.shape)
    mask[0] = False
    mask[1] = True
    ratings[1, 2] = np.nan
    return mask, ratings


def compute_user_scales(mask, is_rated):
    """Return each user's rating scale s and implicit scale t."""
    rating_scales = (is_rated.sum(1) + RATING_COUNT_OFFSET) ** -0.5
    implicit_scales = IMPLICIT_GAIN * (mask.sum(1) + INTERACTION_COUNT_OFFSET) ** -0.5
    return rating_scales, implicit_scales


def compute_log_likelihood(weights, mask, ratings):
    """Return the mean over the users, up to a constant, by enumerating the binary hidden states."""
    rating_weights, implicit_weights = np.split(weights, 2)
    is_rated = mask & ~np.isnan(ratings)
    rating_scales, implicit_scales = compute_user_scales(mask, is_rated)
    hidden_states = np.array(list(itertools.product((0, 1), repeat=weights.shape[1])))
    total = 0
    for user, rated_items in enumerate(is_rated):
        means = rating_scales[user] * hidden_states @ rating_weights[rated_items].T
        implicit_terms = implicit_scales[user] * hidden_states @ (mask[user] @ implicit_weights)
        total += np.logaddexp.reduce(implicit_terms + means @ ratings[user, rated_items])
        # The partition function, with the Gaussian ratings integrated out.
        total -= np.logaddexp.reduce(implicit_terms + 0.5 * np.square(means).sum(1))
    return total / len(ratings)


@pytest.mark.slow
def test_sparse_gradient_matches_exact_likelihood(backend, rng):
    mask, ratings = generate_dense_ratings(rng, user_count=6, item_count=5)
    weights = rng.normal(size=(10, 3))
    weights[:5] *= 2
    step_size = 1e-5
    differences = [
        compute_log_likelihood(weights - step, mask, ratings)
        - compute_log_likelihood(weights + step, mask, ratings)
        for step in step_size * np.eye(weights.size).reshape(-1, *weights.shape)
    ]
    expected = np.reshape(differences, weights.shape) / (2 * step_size)

    shared_rbm = RBM(backend, [Block(Gaussian(), 10)], [Block(Bernoulli(), 3)])
    backend.write(shared_rbm.weights, weights)
    repeated_users = make_interactions(np.tile(mask, (2000, 1)), np.tile(ratings, (2000, 1)))
    rbm = PerUserRBM(shared_rbm, repeated_users)
    plan = plan_for(k=6, sample_visible=True, center=False, shuffle=False, batch_size=12_000)
    loader = Feed(ForwardPass(backend, Inputs(rbm.packed_ratings), (), plan.batch_size), plan)
    learner = RbmLearner(rbm, loader, plan, 0.1)
    learner.statistics(next(loader.stretches(0))[1])
    assert np.abs(expected).max() > 0.04
    assert_allclose(backend.to_numpy(learner.gradient["weights"]), expected, atol=0.004)


def test_predicted_residuals_match_dense_reconstruction(backend, rng):
    mask, ratings = generate_dense_ratings(rng, user_count=40, item_count=9)
    weights = rng.normal(size=(18, 4))
    rbm = RBM(backend, [Block(Gaussian(), 18)], [Block(Gaussian(), 4)])
    backend.write(rbm.weights, weights)
    is_rated = mask & ~np.isnan(ratings)
    rating_scales, implicit_scales = compute_user_scales(mask, is_rated)
    scaled_ratings = rating_scales[:, None] * np.where(is_rated, ratings, 0)
    hidden_means = np.hstack([scaled_ratings, implicit_scales[:, None] * mask]) @ weights
    expected = rating_scales[:, None] * hidden_means @ weights[:9].T

    users = rng.integers(0, 39, 100)
    items = rng.integers(0, 9, 100)
    actual = predict_residuals(rbm, make_interactions(mask, ratings), users, items)
    assert_allclose(actual, expected[users, items], atol=1e-5)


def test_implicit_feedback_model_is_probabilistic_pca(backend, rng):
    mask = rng.random((60, 18)) < 0.3
    item_scales = rng.uniform(0.5, 1, 18)
    interactions = make_interactions(mask)
    weights, error = fit_implicit_weights(
        backend, interactions, item_scales.astype(np.float32), hidden_count=4, seed=0
    )
    visible = mask * item_scales * interactions.implicit_scales[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(visible.T @ visible)
    noise_variance = eigenvalues[-5]
    covariance = eigenvectors * np.maximum(eigenvalues / noise_variance, 1) @ eigenvectors.T
    assert_allclose(np.eye(18) - weights @ weights.T, np.linalg.inv(covariance), atol=1e-4)
    residuals = visible - visible @ weights @ weights.T
    assert error == pytest.approx(np.square(residuals).sum(1).mean(), rel=1e-4)


def test_ranking_has_the_highest_scoring_unseen_items(rng):
    mask = rng.random((250, 12)) < 0.5
    item_scales = rng.uniform(0.5, 1, 12)
    weights = rng.normal(size=(12, 3))
    backend = NumpyBackend()
    rbm = RBM(backend, [Block(Gaussian(), 12)], [Block(Gaussian(), 3)])
    backend.write(rbm.weights, weights)
    expected = mask * item_scales @ weights @ weights.T / item_scales
    expected[mask] = -np.inf
    items, scores = rank_by_model(rbm, make_interactions(mask), item_scales, np.ones(12), count=5)
    assert_allclose(scores, -np.sort(-expected)[:, :5], atol=1e-4)
    has_item = scores > -np.inf
    assert_allclose(scores[has_item], np.take_along_axis(expected, items, 1)[has_item], atol=1e-4)


def test_popularity_ties_go_to_the_lower_item_in_every_batch(backend, monkeypatch):
    monkeypatch.setattr(ranking, "_USERS_PER_GROUP", 2)
    monkeypatch.setattr(ranking, "_MIN_BLOCK_WIDTH", 1)
    mask = np.array([[0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 1, 0, 1, 0]], bool)
    popularity = np.array([3, 7, 3, 7, 3])
    items, scores = rank_by_popularity(backend, make_interactions(mask), popularity, count=3)
    assert_array_equal(items, [[1, 3, 0], [3, 0, 2], [2, 4, 0]])
    assert_array_equal(scores, [[7, 7, 3], [7, 3, 3], [3, 3, -np.inf]])


def test_ranking_metrics_match_worked_example():
    is_hit = np.zeros((2, 10), bool)
    is_hit[0, [0, 2]] = True
    is_hit[1] = True
    first_ndcg = (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)
    expected = {"precision": 0.6, "recall": (2 / 3 + 10 / 40) / 2, "ndcg": (first_ndcg + 1) / 2}
    assert compute_ranking_metrics(is_hit, np.array([3, 40])) == pytest.approx(expected)
