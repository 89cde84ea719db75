"""Training of ordered columns: the copula, the smoothness prior and the hyperparameter search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import Draws, NumpyBackend, select_backend
from rbmcli.learn import copula
from rbmcli.measure import covariance, likelihood
from rbmcli.measure.pseudo_likelihood import PseudoLikelihood
from rbmcli.model.rbm import RBM
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian, Ordered
from rbmcli.sampling.population import Population

from ...enumeration import Truth
from ...support import learner_for, random_rbm, run_steps

VISIBLE_BLOCKS = [
    Block(Bernoulli(), 1),
    Block(Categorical(2), 2),
    Block(Ordered(3), 3),
    Block(Ordered(4), 4),
]
HIDDEN_BLOCKS = [Block(Bernoulli(), 2), Block(Gaussian(), 1)]


@pytest.mark.slow
def test_groups_of_unequal_size_with_mixed_hidden_units_match_enumeration(backend, rng):
    rbm = random_rbm(backend, rng, VISIBLE_BLOCKS, HIDDEN_BLOCKS)
    truth = Truth(rbm)
    v = backend.array(truth.v)
    assert_allclose(-rbm.free_energy(v), truth.log_f(truth.v), atol=1e-4)
    population = Population(rbm, 3000, 30, Draws.of(0))
    assert likelihood.pool(population.log_weights).value == pytest.approx(truth.log_z(), abs=0.03)
    samples = population.resampled(3000, Draws.of(1))
    assert_allclose(samples.T @ samples / 3000, truth.second_moments(), atol=0.035)
    row = truth.v[5]
    expected_pseudo_likelihood = 0
    for span in (slice(0, 1), slice(1, 3), slice(3, 6), slice(6, 10)):
        incomplete = row.copy()
        incomplete[span] = np.nan
        log_marginal = truth.completions(incomplete)[0]
        assert likelihood.log_marginals_of_one_gap(rbm, incomplete[None]) == pytest.approx(
            log_marginal, abs=1e-4
        )
        expected_pseudo_likelihood += truth.log_f(row[None])[0] - log_marginal
    assert PseudoLikelihood(rbm)(v)[5] == pytest.approx(expected_pseudo_likelihood, abs=1e-3)


def test_kernel_launch_count_is_independent_of_column_count():
    backend = select_backend("cpu")
    launch_counts = []
    for column_count in (2, 40):
        visible = [Block(Ordered(n + 2), n + 2) for n in range(column_count)]
        rbm = RBM(backend, visible, HIDDEN_BLOCKS)
        h = backend.zeros((8, 3))
        v = backend.zeros((8, rbm.visible.width))
        step = backend.capture(lambda rbm=rbm, h=h, v=v: rbm.v_from_h(h, None, v, Draws.of(0)))
        launch_counts.append(len(step._launches))
    assert launch_counts[0] == launch_counts[1]


@pytest.mark.slow
def test_smoothness_prior_applies_to_updates_and_linear_units_are_frozen(backend, rng):
    initial = random_rbm(NumpyBackend(), rng, VISIBLE_BLOCKS, HIDDEN_BLOCKS)
    updates = []
    data = Truth(initial).v[rng.integers(0, 48, 30)]
    unordered = [*VISIBLE_BLOCKS[:2], Block(Categorical(3), 3), Block(Categorical(4), 4)]
    for visible in (VISIBLE_BLOCKS, unordered):
        rbm = RBM(backend, visible, HIDDEN_BLOCKS)
        rbm.parameters.take_from(initial.parameters)
        run_steps(learner_for(rbm, data, batch_size=30), 1)
        updates.append(backend.to_numpy(rbm.weights) - initial.weights)
        assert backend.to_numpy(rbm.hidden.bias)[2] == initial.hidden.bias[2]
    ordered_update, unordered_update = updates
    assert not ordered_update[:, 2].any()
    assert_allclose(ordered_update[:3], unordered_update[:3], atol=1e-6)
    assert_allclose(
        ordered_update[6:], Ordered(4).prior(data.mean(0)[6:]) @ unordered_update[6:], atol=1e-5
    )


def test_covariance_is_robust_to_missing_values_and_outliers(rng):
    expected = np.array([[1, 0.99, 0.5], [0.99, 1, 0.5], [0.5, 0.5, 1]])
    z = rng.multivariate_normal(np.zeros(3), expected, 4000)
    z[:4, 0] = -4 * np.sign(z[:4, 1])
    z[(z[:, 2:] > 0) & (rng.random((4000, 3)) < [0.5, 0.3, 0])] = np.nan
    fitted = covariance.fit(z).covariance
    assert_allclose(fitted, expected, atol=0.06)
    assert np.array([1, -1, 0]) @ fitted @ [1, -1, 0] == pytest.approx(0.02, abs=0.004)


def test_copula_initialization_reproduces_a_strong_correlation(rng):
    z = rng.normal(size=(3000, 1)) + rng.normal(0, 0.3, (3000, 2))
    bin_indices = np.digitize(z, np.linspace(-2.2, 2.2, 13))
    rows = np.hstack([np.eye(14)[bin_indices[:, 0]], np.eye(14)[bin_indices[:, 1]]])
    rbm = RBM(
        NumpyBackend(), [Block(Ordered(14), 28)], HIDDEN_BLOCKS, None, np.array([rows.mean(0)] * 2)
    )
    for name, values in copula.solved(rbm, rows).items():
        rbm.parameters[name][...] = values
    states = np.indices((14, 14)).reshape(2, -1)
    probabilities = np.exp(-rbm.free_energy(np.hstack(list(np.eye(14, dtype=np.float32)[states]))))
    assert_allclose(
        np.cov(states, aweights=probabilities, ddof=0), np.cov(bin_indices.T), rtol=0.12
    )


@pytest.mark.slow
def test_search_gives_noise_more_weight_decay_and_fewer_epochs(rng):
    noise = rng.integers(0, 5, (300, 12))
    structure = noise.copy()
    structure[:, 1::2] = (noise[:, ::2] * 2 + 1) % 5
    noise_settings = rbmcli.train(noise, hidden=32, balance=False).settings
    structure_settings = rbmcli.train(structure, hidden=32, balance=False).settings
    assert noise_settings["weight_decay"] > 2 * structure_settings["weight_decay"]
    assert 2 * noise_settings["epochs"] < structure_settings["epochs"]


@pytest.mark.slow
def test_search_does_not_take_repeated_rows_of_one_person_for_structure(rng):
    people = np.repeat(np.arange(50), 6)
    noise = rng.integers(0, 5, (50, 12))[people]
    ungrouped = rbmcli.train(noise, hidden=32, balance=False).settings
    grouped = rbmcli.train(noise, groups=people, hidden=32, balance=False).settings
    assert grouped["weight_decay"] > 2 * ungrouped["weight_decay"]


@pytest.mark.slow
def test_resumed_training_gives_identical_parameters(rng):
    data = rng.normal(size=(200, 1)) + rng.normal(0, 0.2, (200, 3))
    uninterrupted = rbmcli.train(data, hidden=8)

    def interrupt_training(progress):
        if progress.epoch == 5 and progress.record:
            rbmcli.save(progress.snapshot(), "model.h5.partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rbmcli.train(data, "model.h5", hidden=8, callback=interrupt_training)
    resumed = rbmcli.train(data, "model.h5", resume=True)
    assert_array_equal(resumed.layers[0].parameters.flat, uninterrupted.layers[0].parameters.flat)
