"""Annealed importance sampling, against the exact log Z."""

import numpy as np
import pytest

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.measure import likelihood, partition
from rbmcli.sampling.population import Population

from ..clustered import Clustered, every_clustered_kind
from ..enumeration import Truth
from ..support import as_model, build, every_kind, random_rbm, random_rows


@pytest.mark.slow
@every_kind
def test_ais_finds_log_z_from_both_sides(backend, rng, kind):
    rbm = build(backend, rng, kind)
    rbm.data_moments = np.array(
        [random_rows(rbm, rng, 20).mean(0), np.ones(rbm.visible.width)], float
    )
    truth = Truth(rbm)
    _, states, probabilities = truth.completions(np.full(rbm.visible.width, np.nan))
    forward = Population(rbm, 200, 150, Draws.of(0))
    backward = Population(
        rbm, 200, 150, Draws.of(1), None, rng.choice(states, 200, p=probabilities)
    )
    assert likelihood.pool(forward.log_weights).value == pytest.approx(truth.log_z(), abs=0.06)
    assert likelihood.pool_backward(forward, backward).value == pytest.approx(
        truth.log_z(), abs=0.1
    )


def coverage(groups, exact):
    return np.mean([low < exact < high for _, (low, high), _ in map(likelihood.pool, groups)])


@pytest.mark.slow
def test_ais_intervals_cover_about_as_often_as_they_claim(cpu, rng):
    rbm = random_rbm(cpu, rng, 20, 10, spread=0.8)
    weights = Population(rbm, 300 * 100, 200, Draws.of(0)).log_weights
    assert 0.9 < coverage(weights.reshape(300, 100), likelihood.exact_log_z(rbm)) < 0.985


@pytest.mark.slow
@every_clustered_kind
def test_they_cover_on_clustered_models_too(cpu, rng, kind):
    truth = Clustered(cpu, kind)
    weights = rng.permutation(Population(truth.rbm, 200 * 100, 200, Draws.of(0)).log_weights)
    assert 0.9 < coverage(weights.reshape(200, 100), truth.log_z()) < 0.99


@pytest.mark.slow
@every_clustered_kind
def test_reverse_ais_does_not_flatter_a_model_that_misweighs_its_clusters(kind):
    truth = Clustered(NumpyBackend(), kind, shares=(1, 1e-7, 1e-7))
    figures = rbmcli.evaluate(
        as_model(truth.rbm), truth.data, method="ais", reverse=True, steps=500
    )
    assert figures["reliable"]
    assert figures["log_z"] == pytest.approx(truth.log_z(), abs=0.3)
    assert figures["reverse_log_z"] == pytest.approx(truth.log_z(), abs=0.3)


def test_reverse_ais_catches_a_mode_that_the_forward_chains_miss():
    truth = Clustered(NumpyBackend(), "gaussian", shares=(1, 1, 1))
    forward = likelihood.Estimate(10, (9.9, 10.1), 300)
    assert partition._find_reliability_failure(forward, likelihood.Estimate(9, (8.8, 9.2), 99), 400)
    assert not partition._find_reliability_failure(
        forward, likelihood.Estimate(11, (10.8, 11.2), 99), 400
    )
    seen = truth.data[truth.data[:, 0] > 0]
    truth.rbm.data_moments[0], truth.rbm.mixture = seen.mean(0), None
    figures = rbmcli.evaluate(
        as_model(truth.rbm), truth.data[:19], method="ais", reverse=True, steps=200
    )
    assert figures["log_z"] < truth.log_z() - 0.5
    assert figures["reverse_log_z"] > figures["log_z"] + 0.3
