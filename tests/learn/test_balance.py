"""Training ends with the clusters' weights right, or saves nothing."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from benchmarks.synthetic import Prototypes
from rbmcli.backends import Draws
from rbmcli.learn.balance import balance, region_shares
from rbmcli.measure.likelihood import exact_log_z

from ..clustered import Clustered, every_clustered_kind
from ..enumeration import Truth


@pytest.mark.slow
@every_clustered_kind
def test_balancing_gives_the_clusters_the_datas_shares(cpu, kind):
    truth = Clustered(cpu, kind, shares=(1, 1e-4, 1e-2))
    shares = region_shares(truth.rbm, truth.data, None)
    log_z = balance(truth.rbm, truth.data.mean(0), shares, 8000, 200, Draws.of(0))
    truth.a = truth.rbm.visible.bias.astype(float)
    assert_allclose(truth.shares(), truth.shares_of(truth.data), atol=0.03)
    assert log_z == pytest.approx(truth.log_z(), abs=0.1)
    assert log_z == pytest.approx(exact_log_z(truth.rbm), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_default_model_of_prototypes_has_their_shares_and_nearly_their_likelihood(seed):
    truth = Prototypes()
    train, test = truth.draw(2000, 0), truth.draw(1000, 1)
    model = rbmcli.train(train, hidden=16, seed=seed)
    assert rbmcli.evaluate(model, test)["log_likelihood"] > truth.log_likelihood(test) - 0.6
    assert_allclose(truth.shares_of(rbmcli.sample(model, 3000)), truth.shares_of(train), atol=0.035)


def test_balancing_changes_only_the_visible_biases():
    rows = Prototypes().draw(300, 0)
    options = {"hidden": 8, "epochs": 20, "algorithm": "cd"}
    plain, balanced = (rbmcli.train(rows, balance=on, **options).layers[0] for on in (False, True))
    assert_array_equal(plain.weights, balanced.weights)
    assert_array_equal(plain.hidden.bias, balanced.hidden.bias)
    assert (plain.visible.bias != balanced.visible.bias).any()


def test_balancing_does_not_take_the_known_cells_for_the_whole_column(rng):
    rows = np.repeat(rng.random((2000, 1)) < 0.5, 4, 1).astype(float)
    rows[(rows[:, 0] == 1) & (rng.random(2000) < 0.8), 3] = np.nan
    rbm = rbmcli.train(
        rows, hidden=4, epochs=100, infer_missing=True, visible_units="bernoulli"
    ).layers[0]
    assert_allclose(Truth(rbm).conditional_mean(np.full(4, np.nan)), 0.5, atol=0.06)


def test_a_run_that_ends_worse_than_independent_columns_saves_nothing(rbm, rng):
    np.save("rare.npy", rng.random((200, 30)) < 0.05)
    options = "--hidden 8 --epochs 1 --init-visible-bias zero --no-balance"
    assert "worse than independent columns" in rbm.fails(f"train rare.npy {options}")
    assert [path.name for path in Path().iterdir()] == ["rare.npy"]


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [1, 30])
def test_data_whose_columns_are_independent_is_no_divergence(rng, epochs):
    for rows in (rng.random((300, 12)) < 0.3, rng.standard_normal((300, 5))):
        figures = rbmcli.evaluate(rbmcli.train(rows, hidden=16, epochs=epochs), rows)
        assert figures["log_likelihood"] > figures["independent_log_likelihood"] - 0.2


@pytest.mark.slow
def test_chains_that_freeze_in_the_wrong_clusters_do_not_wreck_a_run(real_data):
    with np.load(real_data("genomes/haplotypes805.npz")) as file:
        rows = file["x_train"][:3000]
    model = rbmcli.train(
        rows, hidden=500, learning_rate=0.06, weight_decay=0.001, epochs=20, seed=1
    )
    assert model.history[-1]["singular_values"][0] < 30


@pytest.mark.slow
def test_validation_gives_the_history_a_likelihood_where_there_is_one(digits):
    train, valid = Prototypes(bits=20).draw(400, 0), Prototypes(bits=20).draw(100, 1)
    for hidden, tolerance in ((6, 1e-4), (40, 0.5)):
        model = rbmcli.train(train, hidden=hidden, valid=valid, epochs=300)
        curve = [
            one["valid_log_likelihood"] for one in model.history if "valid_log_likelihood" in one
        ]
        assert len(curve) > 3
        exact = rbmcli.evaluate(model, valid)["log_likelihood"]
        assert model.history[-1]["valid_log_likelihood"] == pytest.approx(exact, abs=tolerance)
        spectrum = np.linalg.svd(model.layers[0].weights, compute_uv=False)
        assert_allclose(model.history[-1]["singular_values"], spectrum[:5], rtol=0.02)
    grey = rbmcli.train(digits.values[:200], hidden=4, epochs=1, valid=0.2)
    assert "valid_log_likelihood" not in grey.history[-1]


def test_the_likelihood_of_measurements_is_in_their_own_units(rng):
    rows = 1000 * rng.standard_normal((300, 3))
    model = rbmcli.train(rows[:200], hidden=4, epochs=50, valid=rows[200:])
    exact = rbmcli.evaluate(model, rows[200:])["log_likelihood"]
    assert model.history[-1]["valid_log_likelihood"] == pytest.approx(exact, abs=1e-3)
