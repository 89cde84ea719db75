"""Samples and filled cells reach every cluster with its weight under the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.model.network import Stack
from rbmcli.sampling import generate
from rbmcli.sampling.annealing import Walker
from rbmcli.sampling.impute import Imputer
from rbmcli.sampling.population import Population
from rbmcli.sampling.steadying import steadied
from rbmcli.sampling.weighted import shares_of

from ..clustered import Clustered, every_clustered_kind
from ..support import as_model


@every_clustered_kind
def test_gibbs_chains_alone_keep_the_shares_that_they_start_with(cpu, kind):
    truth = Clustered(cpu, kind)
    walker = Walker(truth.rbm, cpu.array(truth.data), 500, Draws.of(0))
    walker.run(500)
    assert_allclose(truth.shares_of(walker.v), truth.shares_of(truth.data), atol=0.01)


@pytest.mark.slow
@every_clustered_kind
@pytest.mark.parametrize("shares", [(0.6, 0.1, 0.3), (1e-6, 0.02, 0.98)])
def test_samples_have_the_models_shares_and_not_the_datas(kind, shares):
    truth = Clustered(NumpyBackend(), kind, shares)
    drawn = rbmcli.sample(as_model(truth.rbm), 4000, device="cpu")
    assert_allclose(truth.shares_of(drawn), truth.shares(), atol=0.03)
    assert_allclose(truth.shares_of(drawn[:400]), truth.shares(), atol=0.08)  # in no order


def test_samples_are_new_and_not_copies_of_one_chain():
    truth = Clustered(NumpyBackend(), "gaussian", (1e-6, 1e-6, 1))
    drawn = rbmcli.sample(as_model(truth.rbm), 500, steps=100)
    assert len(np.unique(np.vstack([drawn, truth.data]), axis=0)) == 500 + len(truth.data)


def test_resampling_keeps_many_chains_whatever_their_weights(rng):
    truth = Clustered(NumpyBackend(), "gaussian")
    population = Population(truth.rbm, 400, 2, Draws.of(0))
    population.log_weights = 100.0 * population.regions + rng.normal(0, 30, 400)
    _, copy_counts = np.unique(population.resampled(400, Draws.of(0)), axis=0, return_counts=True)
    assert 400**2 / np.square(copy_counts).sum() > 35


@pytest.mark.slow
def test_a_cluster_that_is_rare_in_the_data_gets_the_models_share():
    truth = Clustered(NumpyBackend(), "binary", (0.02, 0.02, 0.96), (0.49, 0.49, 0.02))
    samples = rbmcli.sample(as_model(truth.rbm), 2000, device="cpu")
    assert_allclose(truth.shares_of(samples), truth.shares(), atol=0.02)


@pytest.mark.slow
@every_clustered_kind
def test_imputation_weighs_the_clusters_that_the_known_cells_allow(kind):
    truth = Clustered(NumpyBackend(), kind)
    size = truth.unit.size
    rows = np.full((6, truth.data.shape[1]), np.nan, np.float32)
    rows[1:, :size] = truth.data[:5, :size]  # tells the first cluster from the other two
    exact = np.array([truth.conditional_mean(row) for row in rows])
    scale = np.abs(exact).max()
    filled = rbmcli.impute(as_model(truth.rbm), rows, steps=40_000, device="cpu")
    assert_allclose(filled, exact, atol=0.04 * scale)
    draws = rbmcli.impute(as_model(truth.rbm), np.tile(rows[:1], (2000, 1)), draw=True, steps=400)
    assert_allclose(truth.shares_of(draws), truth.shares(), atol=0.04)


def test_a_model_with_no_clusters_takes_them_from_the_data_or_says_so(caplog):
    truth = Clustered(NumpyBackend(), "binary")
    truth.rbm.mixture, rows = None, truth.data.copy()
    model, rows[0] = as_model(truth.rbm), np.nan
    filled = rbmcli.impute(model, rows, steps=8000, device="cpu")[0]
    assert_allclose(filled, truth.conditional_mean(rows[0]), atol=0.08)
    figures = rbmcli.evaluate(model, truth.data, method="ais", steps=300)
    assert figures["log_z"] == pytest.approx(truth.log_z(), abs=0.2)
    assert "these rows'" in " ".join(figures["notes"])
    assert "clusters of these rows are used instead" in caplog.text
    assert truth.rbm.mixture is None
    assert "too few" in " ".join(rbmcli.evaluate(model, rows[1:5], method="ais", steps=9)["notes"])
    caplog.clear()
    rbmcli.sample(model, 5, steps=5)
    assert "holds no clusters" in caplog.text


@pytest.mark.slow
@every_clustered_kind
def test_every_backend_agrees_with_numpy(backend, kind):
    def run(on):
        truth = Clustered(NumpyBackend(), kind)
        rbm, rows = truth.rbm.copy_to(on), truth.data[:9].copy()
        rows[:, 4:] = np.nan
        filled = Imputer(rbm, 9, 32, Draws.of(0))(on.array(rows), 0, True)
        return truth.shares_of(generate.samples(Stack([rbm]), 400, 50, 0)[0]), filled

    for ours, reference in zip(run(backend), run(NumpyBackend()), strict=True):
        assert_allclose(ours, reference, atol=0.02)


def test_steadying_drops_noise_and_keeps_a_shift_that_near_regions_share(rng):
    regions, side = np.arange(800) % 40, np.arange(40) < 20
    means = side[:, None] + 0.1 * rng.standard_normal((40, 30))

    def on_side(log_weights):
        plain = shares_of(log_weights)[side[regions]].sum()
        steady = shares_of(steadied(log_weights, np.ones(800), regions, means))
        return plain, steady[side[regions]].sum()

    lucky = rng.normal(0, 1, 800)
    lucky[0] += 12
    plain, steady = on_side(lucky)
    assert plain > 0.95
    assert steady == pytest.approx(0.5, abs=0.06)
    shifted = rng.normal(0, 1, 800) + np.log(3) * side[regions]
    assert on_side(shifted)[1] == pytest.approx(0.75, abs=0.05)
