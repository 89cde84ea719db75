"""Recommendations take a user's ratings into account."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.modalities.ratings import inference, ranking
from rbmcli.model.rbm import RBM
from rbmcli.model.units import Block, Gaussian

from .test_training import generate_dense_ratings, make_interactions


@pytest.fixture(scope="module")
def history():
    """Users choose items at random, and like those whose ID has the parity of their own."""
    users, items = np.nonzero(np.random.default_rng(0).random((100, 40)) < 0.5)
    return pa.table({"user": users, "item": items, "rating": np.where((users + items) % 2, 1, 5)})


@pytest.fixture(scope="module")
def model(history):
    return rbmcli.train(history, weight_decay=0.01)


def test_disliked_items_are_recommended_only_if_ratings_are_ignored(model, history):
    def compute_disliked_fraction(**options):
        table = rbmcli.recommend(model, history, count=3, **options)
        users, items = (np.array(table[name].to_pylist(), int) for name in ("user", "item"))
        return np.mean((users + items) % 2)

    assert compute_disliked_fraction() < 0.03
    assert compute_disliked_fraction(rating="none") > 0.4


def test_recommend_does_not_ignore_an_undetected_rating_column(model, history):
    with pytest.raises(rbmcli.DataError, match="`rating`"):
        rbmcli.recommend(model, history.rename_columns(["user", "item", "grade"]))


@pytest.mark.parametrize(("rating", "expected_ndcg"), [(5, 1), (1, 0)])
def test_only_an_item_that_the_user_likes_is_a_hit(model, history, rating, expected_ndcg):
    best = rbmcli.recommend(model, history, count=1).slice(0, 1)
    test = best.select(["user", "item"]).append_column("rating", [[rating]])
    assert rbmcli.evaluate(model, test, history=history)["ndcg"] == expected_ndcg


@pytest.mark.slow
def test_scores_are_weighted_by_the_probability_of_liking(backend, rng, monkeypatch):
    monkeypatch.setattr(ranking, "_USERS_PER_GROUP", 4)
    mask, ratings = generate_dense_ratings(rng, user_count=10, item_count=9)
    interactions = make_interactions(mask, ratings)
    implicit_rbm = RBM(backend, [Block(Gaussian(), 9)], [Block(Gaussian(), 3)])
    explicit_rbm = RBM(backend, [Block(Gaussian(), 18)], [Block(Gaussian(), 4)])
    implicit_weights = rng.normal(size=(9, 3))
    backend.write(implicit_rbm.weights, implicit_weights)
    backend.write(explicit_rbm.weights, rng.normal(size=(18, 4)))
    item_means = rng.normal(size=9)

    users, items = np.indices(mask.shape).reshape(2, -1)
    residuals = inference.predict_residuals(explicit_rbm, interactions, users, items)
    probabilities = expit(1.7 * (item_means + residuals.reshape(mask.shape)))
    expected = mask @ implicit_weights @ implicit_weights.T
    expected *= np.where(expected > 0, probabilities, 1 - probabilities)
    expected[mask] = -np.inf

    rating_model = inference.RatingModel(explicit_rbm, item_means)
    ones = np.ones(9)
    result = inference.rank_by_model(implicit_rbm, interactions, ones, ones, 9, rating_model)
    assert_allclose(result.scores, -np.sort(-expected), atol=1e-4)


@pytest.mark.parametrize("count", [1, 4, 70])
@pytest.mark.parametrize("seed", range(5))
def test_pruned_ranking_equals_sorting_all_scores(monkeypatch, seed, count):
    for name, value in {
        "_USERS_PER_GROUP": 16,
        "_MIN_BLOCK_WIDTH": 3,
        "_MIN_BATCH_SIZE": 5,
    }.items():
        monkeypatch.setattr(ranking, name, value)
    monkeypatch.setattr(ranking, "chunk_rows", lambda width: 1)
    generator = np.random.default_rng(seed)
    # Small integers and halves give exact arithmetic, and many ties.
    user_factors = generator.integers(-2, 3, (40, 2))
    item_factors = generator.integers(-2, 3, (60, 2)) * generator.choice([0, 1, 1, 1, 9], (60, 1))
    item_biases = generator.choice([0, 0.5, 3], 60)
    weights = generator.choice([0.5, 1], (40, 60))
    is_seen = generator.random((40, 60)) < generator.random((40, 1))
    is_seen[0] = True
    is_scored = np.zeros(is_seen.shape, bool)

    def make_weighting(items):
        def weight_scores(users, scores):
            scores *= weights[np.ix_(users, items)]
            is_scored[np.ix_(users, items)] = True

        return weight_scores

    model = ranking.FactorModel(user_factors, item_factors, item_biases)
    history = make_interactions(is_seen)
    result = ranking.rank_unseen_items(NumpyBackend(), model, history, count, make_weighting)

    scores = np.where(is_seen, -np.inf, weights * (user_factors @ item_factors.T + item_biases))
    expected_items = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    assert_array_equal(result.scores, np.take_along_axis(scores, expected_items, 1))
    has_item = result.scores > -np.inf
    assert_array_equal(result.item_indices[has_item], expected_items[has_item])
    assert is_scored.mean() < 0.6 or count > 1
