"""Gibbs chains at reduced precision, on a model of independent blocks that can be enumerated."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, logsumexp

import rbmcli

BLOCK_COUNT, VISIBLE_PER_BLOCK, HIDDEN_PER_BLOCK = 8, 80, 8
HIDDEN_STATES = np.array(list(itertools.product([0.0, 1.0], repeat=HIDDEN_PER_BLOCK)))


@pytest.fixture(scope="module")
def block_model():
    """Return the model, its log Z and its visible means."""
    rng = np.random.default_rng(0)
    weights = np.zeros((BLOCK_COUNT, VISIBLE_PER_BLOCK, BLOCK_COUNT, HIDDEN_PER_BLOCK))
    visible_biases, hidden_biases, means, log_z = [], [], [], 0.0
    for block in range(BLOCK_COUNT):
        w = weights[block, :, block] = rng.normal(0, 0.4, (VISIBLE_PER_BLOCK, HIDDEN_PER_BLOCK))
        visible_biases.append(rng.normal(0, 1, VISIBLE_PER_BLOCK) - w.sum(1) / 2)
        hidden_biases.append(-expit(visible_biases[-1] + w.sum(1) / 2) @ w)
        inputs = HIDDEN_STATES @ w.T + visible_biases[-1]
        log_weights = HIDDEN_STATES @ hidden_biases[-1] + np.logaddexp(0, inputs).sum(1)
        log_z += logsumexp(log_weights)
        means.append(np.exp(log_weights - logsumexp(log_weights)) @ expit(inputs))
    matrix = weights.reshape(BLOCK_COUNT * VISIBLE_PER_BLOCK, -1)
    model = rbmcli.build_model(
        matrix, np.concatenate(visible_biases), np.concatenate(hidden_biases)
    )
    return model, log_z, np.concatenate(means)


@pytest.mark.slow
def test_ais_at_reduced_precision_finds_the_exact_log_z(block_model):
    model, log_z, means = block_model
    rows = np.random.default_rng(0).random((10, len(means))) < means
    estimates = [
        rbmcli.evaluate(model, rows, chains=200, steps=1000, precision=precision)["log_z"]
        for precision in ("bfloat16", "float32")
    ]
    assert estimates[0] != estimates[1]
    assert estimates == pytest.approx([log_z, log_z], abs=0.15)


@pytest.mark.slow
def test_samples_at_reduced_precision_have_the_exact_means(block_model):
    model, _, means = block_model
    samples = rbmcli.sample(model, 4000, steps=60)
    z_scores = (samples.mean(0) - means) / np.sqrt(means * (1 - means) / len(samples))
    assert np.sqrt(np.mean(z_scores**2)) < 1.5


def build_constrained_model(rng):
    """The first visible unit is never on, and its weights would turn every hidden unit off."""
    weights = rng.normal(0, 0.1, (256, 128))
    weights[0] = -1e5
    visible_bias = np.zeros(256)
    visible_bias[0] = -100
    return rbmcli.build_model(weights, visible_bias), rng.integers(2, size=256) * (
        visible_bias == 0
    )


def build_distant_model(rng):
    weights, means = rng.normal(0, 0.1, (256, 128)), np.full(256, 1000.0)
    model = rbmcli.build_model(weights, means, -means @ weights, visible_units="gaussian")
    return model, rng.normal(means)


def build_model_with_mixed_scales(rng):
    deviations = np.logspace(0, 4, 256)
    model = rbmcli.build_model(
        rng.normal(0, 0.1, (256, 128)) / deviations[:, None],
        visible_units="learned-variance",
        block_0_log_variance=2 * np.log(deviations),
    )
    return model, rng.normal(0, deviations)


@pytest.mark.parametrize(
    "build", [build_constrained_model, build_distant_model, build_model_with_mixed_scales]
)
def test_extreme_parameters_do_not_bias_samples(build, rng):
    model, visible = build(rng)
    parameters = model.get_parameters()
    rows = np.tile(visible, (2000, 1))
    model.set_parameters(**{name: 0 * values for name, values in parameters.items()})
    model.sample_hidden(rows)  # caches a program at reduced precision
    model.set_parameters(**parameters)
    expected = expit(visible @ parameters["weights"] + parameters["hidden_bias"])
    assert model.sample_hidden(rows, seed=0).mean(0) == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_commands_use_float32_for_extreme_weights(rng):
    model, visible = build_constrained_model(rng)
    rows = np.tile(visible.astype(float), (200, 1))
    incomplete_rows = np.where(rng.random(rows.shape) < 0.5, rows, np.nan)

    def compute_results(precision):
        options = {"steps": 100, "precision": precision}
        samples = rbmcli.sample(model, 200, **options)
        imputed_rows = rbmcli.impute(model, incomplete_rows, **options)
        return samples, imputed_rows, rbmcli.evaluate(model, rows, chains=200, **options)["log_z"]

    np.testing.assert_equal(compute_results("bfloat16"), compute_results("float32"))
