"""xReLU units, against quadrature and SciPy. The enumeration tests run on them as the kind "xrelu"."""

import itertools
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.learn.unfolding import unrolled
from rbmcli.model.derived import at_temperature
from rbmcli.model.truncated_normal import compute_quantile, truncate_normal
from rbmcli.model.units import Block, XRelu

from ..conftest import needs
from ..enumeration import compute_xrelu_energy
from ..support import as_model, random_rbm, random_rows, tuning_plan

# As (γ, Δ, ξ): Gaussian, sparse, bimodal, and rectified in each direction.
SHAPES = [(1, 0, 0), (0.5, -6, 0.3), (2, 5, -0.5), (1, -1, 300), (4, 0.5, -40)]
INPUTS = [-300, -12, -3, -0.4, 0.01, 0.7, 2, 6.5, 40]
LEVELS = np.array([2.0**-24, 1e-4, 0.03, 0.3, 0.5, 0.8, 0.999, 1 - 2.0**-24], np.float32)


def evaluate_formula(backend, formula, output_count, *operands):
    operands = np.broadcast_arrays(*map(np.atleast_2d, operands))
    outputs = tuple(backend.zeros(operands[0].shape) for _ in range(output_count))
    backend.fuse(formula)(*map(backend.array, operands), out=outputs)
    return [backend.to_numpy(output).astype(float) for output in outputs]


def integrate_unit(x, gamma, delta, xi):
    """Return sorted states, their probabilities, and log Z, by the midpoint rule on each side."""
    states, widths = [], []
    for sign in (-1, 1):
        asymmetry = 1 + sign * xi / (1 + abs(xi))
        deviation = np.sqrt(asymmetry / gamma)
        mode = (delta + sign * x * asymmetry) / gamma
        radius = deviation * (9 if mode > -4 * deviation else -36 * deviation / mode)
        start, stop = max(mode - radius, 0), max(mode, 0) + radius
        edges, width = np.linspace(start, stop, 20_001, retstep=True)
        states.append(sign * (edges[:-1] + width / 2)[::sign])
        widths.append(np.full(20_000, width))
    states = np.concatenate(states)
    logs = x * states - compute_xrelu_energy(states, gamma, delta, xi) + np.log(np.hstack(widths))
    return states, special.softmax(logs), special.logsumexp(logs)


def describe_normal(ops, location, level):
    normal = truncate_normal(ops, location)
    return normal.factor, normal.mean, compute_quantile(ops, normal, level, 1.0 - level)


def test_the_truncated_normal_is_precise_in_float32(cpu):
    magnitudes = np.concatenate([np.geomspace(1e-6, 1e4, 200), np.linspace(0, 12, 200)])
    locations = np.concatenate([magnitudes, -magnitudes]).astype(np.float32).astype(float)
    factors, means, quantiles = evaluate_formula(
        cpu, describe_normal, 3, locations, LEVELS[:, None]
    )
    mills_ratios = np.sqrt(np.pi / 2) * special.erfcx(-locations / np.sqrt(2))
    bulk_factors = np.sqrt(2 * np.pi) * special.ndtr(locations)
    assert_allclose(factors[0], np.where(locations > 0, bulk_factors, mills_ratios), rtol=1e-6)
    expected_means = locations + 1 / mills_ratios
    assert_allclose(means[0], expected_means, rtol=2e-6)
    log_masses = special.log_ndtr(locations) + np.log1p(-LEVELS.astype(float))[:, None]
    expected_quantiles = locations - special.ndtri_exp(log_masses)
    errors = np.abs(quantiles - expected_quantiles) / (expected_means + expected_quantiles)
    assert errors.max() < 3e-4


def describe_unit(ops, x, level, *own):
    unit = XRelu()
    mean = unit.mean(ops, x, *own)
    return (
        unit.log_partition(ops, x, *own),
        mean,
        unit.variance(ops, x, mean, *own),
        unit.compute_quantile(ops, x, level, *own),
        *unit.expected_statistics(ops, x, *own),
    )


@pytest.fixture(scope="module")
def integrals():
    """The cases as rows of (x, γ, Δ, ξ), and `integrate_unit` of each."""
    cases = np.array([(x, *shape) for x, shape in itertools.product(INPUTS, SHAPES)], np.float32)
    return cases, [integrate_unit(*case) for case in cases.astype(float)]


@pytest.mark.slow
def test_the_formulas_match_quadrature(backend, integrals):
    cases, expected = integrals
    results = evaluate_formula(
        backend, describe_unit, 7, cases[:, 0], LEVELS[:, None], *cases.T[1:]
    )
    for index, (states, probabilities, log_z) in enumerate(expected):
        log_partition, mean, variance, quantiles, *_ = (result[:, index] for result in results)
        expected_mean = probabilities @ states
        expected_variance = probabilities @ np.square(states - expected_mean)
        assert log_partition[0] == pytest.approx(log_z, rel=2e-6, abs=2e-6)
        assert mean[0] == pytest.approx(expected_mean, rel=1e-5, abs=1e-6)
        assert variance[0] == pytest.approx(expected_variance, rel=1e-4)
        levels = np.interp(quantiles, states, probabilities.cumsum() - probabilities / 2)
        assert_allclose(levels, LEVELS, atol=1e-3)


def test_the_statistics_are_the_derivatives_of_the_log_partition(integrals):
    x, *shape = integrals[0].T.astype(float)

    def evaluate_unit(shape):
        return evaluate_formula(NumpyBackend(np.float64), describe_unit, 7, x, 0.5, *shape)

    for step, statistic in zip(1e-6 * np.eye(3)[..., None], evaluate_unit(shape)[4:], strict=True):
        difference = evaluate_unit(shape + step)[0] - evaluate_unit(shape - step)[0]
        assert_allclose(statistic, difference / 2e-6, rtol=1e-4, atol=1e-4)


def test_extreme_operands_give_finite_results():
    values = [-1e9, -50, 0, 50, 1e9], [0, 0.5, LEVELS[-1]], [1e-3, 1e3], [-1e3, 0, 1e3], [-1e6, 1e6]
    operands = np.array(list(itertools.product(*values))).T
    results = evaluate_formula(NumpyBackend(), describe_unit, 7, *operands)
    assert np.isfinite(results).all() and (results[2] >= 0).all()


def test_a_low_temperature_multiplies_the_free_energy(rng):
    rbm = random_rbm(NumpyBackend(), rng, 6, Block(XRelu(), 3))
    rows = random_rows(rbm, rng, 5)
    assert_allclose(at_temperature(rbm, 0.5).free_energy(rows), 2 * rbm.free_energy(rows), 1e-5)


def test_onnx_computes_the_same_features(rng):
    runtime = needs("onnxruntime", "test")
    rbm = random_rbm(NumpyBackend(), rng, 6, Block(XRelu(), 4), spread=3)
    model, rows = as_model(rbm), random_rows(rbm, rng, 20)
    rbmcli.export(model, "model.onnx")
    [features] = runtime.InferenceSession("model.onnx").run(None, {"rows": rows})
    assert_allclose(features, rbmcli.transform(model, rows), rtol=1e-5, atol=1e-6)


def test_an_autoencoder_starts_with_the_same_features(rng):
    rbm = random_rbm(NumpyBackend(), rng, 6, Block(XRelu(), 4))
    rows, (features, expected) = random_rows(rbm, rng, 5), np.zeros((2, 5, 4), np.float32)
    [layer] = unrolled([rbm], tuning_plan(task="reconstruct"), rbm.backend)
    layer.halves()[0].h_from_v(rows, features)
    rbm.h_from_v(rows, expected)
    assert_array_equal(features, expected)


@pytest.mark.slow
def test_shapes_are_learned_resumed_exported_and_fine_tuned(rng):
    labels = rng.random(80) < 0.3
    rows = (rng.random((80, 8)) < np.where(labels, 0.8, 0.1)[:, None]).astype(np.float32)
    options = {"hidden_units": "xrelu", "hidden": 2, "algorithm": "pt", "temperatures": 3}
    options |= {"epochs": 12, "chains": 8, "k": 1, "balance": False}
    with pytest.raises(rbmcli.Interrupted):
        rbmcli.train(rows, "m.h5", callback=lambda _: signal.raise_signal(signal.SIGINT), **options)
    model = rbmcli.train(rows, **options)
    rbmcli.export(model, "model.npz")
    for other in (rbmcli.train(rows, "m.h5", resume=True), rbmcli.import_model("model.npz")):
        assert_array_equal(other.layers[0].parameters.flat, model.layers[0].parameters.flat)
    [[gamma, delta, xi]] = shapes = model.layers[0].hidden.own
    assert (gamma == 1).all() and delta.all() and xi.all()
    classifier = rbmcli.finetune(model, rows, labels=labels, epochs=3)
    assert_array_equal(classifier.layers[0].hidden.own, shapes)
    with pytest.raises(rbmcli.OptionError, match="no layer can be added"):
        rbmcli.train(rows, init=model, hidden=(2, 2))


def test_gaussian_visible_units_are_rejected(rng):
    with pytest.raises(rbmcli.OptionError, match="no lower bound"):
        rbmcli.train(rng.normal(size=(30, 3)), hidden_units="xrelu", visible_units="gaussian")
