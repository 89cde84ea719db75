"""Free energies and likelihoods, on models small enough to enumerate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.measure import likelihood, pseudo_likelihood
from rbmcli.measure.pseudo_likelihood import PseudoLikelihood
from rbmcli.model.scaling import Scaling
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian
from rbmcli.model.units.base import units_of
from rbmcli.sampling.population import Population

from ..enumeration import Truth
from ..support import as_model, build, every_kind, random_rbm, random_rows


@pytest.mark.slow
@every_kind
def test_free_energy_log_z_and_pseudo_likelihood(backend, rng, kind):
    rbm = build(backend, rng, kind)
    truth, rows = Truth(rbm), random_rows(rbm, rng, 6)
    assert_allclose(-rbm.free_energy(backend.array(rows)), truth.log_f(rows), atol=1e-5)
    assert likelihood.exact_log_z(rbm) == pytest.approx(truth.log_z(), abs=1e-5)
    expected = np.zeros(len(rows))
    for unit, span, _ in rbm.visible.spans():
        for start in range(span.start, span.stop, unit.size):
            others = rows.copy()
            others[:, start : start + unit.size] = np.nan
            expected += truth.log_likelihoods(rows) - truth.log_likelihoods(others)
    assert_allclose(PseudoLikelihood(rbm)(backend.array(rows)), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["binary", "gaussian", "categorical", "mixed", "learned variance"])
def test_evaluate_gives_the_likelihood_of_the_known_cells(rng, kind):
    rbm = build(NumpyBackend(), rng, kind)
    rows, model = random_rows(rbm, rng, 30, missing=0.25), as_model(rbm, infer_missing=True)
    figures = rbmcli.evaluate(model, rows)
    assert figures["log_z_method"] == "exact"
    assert figures["log_likelihood"] == pytest.approx(
        Truth(rbm).log_likelihoods(rows).mean(), abs=1e-4
    )


def test_a_gaussian_likelihood_is_a_density_in_the_datas_own_units(rng):
    rbm = random_rbm(NumpyBackend(), rng, [Block(Gaussian(), 1)], 3)
    rbm.data_moments = np.array([[0.0], [4.0]])
    model = as_model(rbm, scaling=Scaling(*np.array([[500.0], [30.0], [30.0]]), None))
    grid = np.arange(100.0, 900.0, 2)[:, None]
    figures = rbmcli.evaluate(model, grid, scores="scores.csv")
    densities = np.exp(np.genfromtxt("scores.csv", delimiter=",", names=True)["log_likelihood"])
    assert 2 * densities.sum() == pytest.approx(1, abs=1e-4)
    normal = -0.5 * ((grid - 500) / 60) ** 2 - np.log(60 * np.sqrt(2 * np.pi))
    assert figures["independent_log_likelihood"] == pytest.approx(normal.mean(), rel=1e-5)


def test_nothing_overflows_with_large_weights(backend, rng):
    rbm = build(backend, rng, "binary", spread=300)
    rows = random_rows(rbm, rng, 5)
    assert likelihood.exact_log_z(rbm) == pytest.approx(Truth(rbm).log_z(), rel=1e-6)
    assert np.isfinite(PseudoLikelihood(rbm)(backend.array(rows))).all()
    assert np.isfinite(
        likelihood.pool(Population(rbm, 5, 20, Draws.of(0)).log_weights).interval
    ).all()


def test_batched_marginals_and_pseudo_likelihood_match_enumeration(rng, monkeypatch):
    monkeypatch.setattr(likelihood, "chunk_rows", lambda width: 4)
    monkeypatch.setattr(pseudo_likelihood, "_BINARY_COLUMNS_PER_PASS", 2)
    rbm = random_rbm(NumpyBackend(), rng, [Block(Bernoulli(), 3), Block(Categorical(3), 6)], 3)
    truth = Truth(rbm)
    rows = random_rows(rbm, rng, 6)
    expected_pseudo_likelihoods = np.zeros(len(rows))
    incomplete_rows = []
    for _, span in units_of(rbm.inputs):
        incomplete = rows.copy()
        incomplete[:, span] = np.nan
        incomplete_rows.append(incomplete)
        expected_pseudo_likelihoods += truth.log_likelihoods(rows) - truth.log_likelihoods(
            incomplete
        )
    fractions = []
    assert_allclose(
        PseudoLikelihood(rbm)(rows, fractions.append), expected_pseudo_likelihoods, atol=1e-4
    )
    assert fractions == [2 / 9, 3 / 9, 6 / 9, 1]

    incomplete = rng.permutation(np.vstack(incomplete_rows))
    expected = truth.log_likelihoods(incomplete) + truth.log_z()
    incomplete[0, :2] = expected[0] = np.nan  # two missing units have no marginal
    assert_allclose(likelihood.log_marginals_of_one_gap(rbm, incomplete), expected, atol=1e-4)
