"""`start` and `temperature` give the distributions that the manual states."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.model.derived import at_temperature
from rbmcli.model.units import Bernoulli, Block, Gaussian, XRelu

from ..clustered import Clustered
from ..enumeration import Truth
from ..support import as_model, random_rbm


def compute_log_joint(rbm):
    """Return -E for every visible and hidden state of a binary RBM, and the visible states."""
    truth = Truth(rbm)
    return (truth.v @ truth.w + truth.b) @ truth.h.T + (truth.v @ truth.a)[:, None], truth.v


def compute_frequencies(rows, states):
    return (rows[:, None] == states).all(2).mean(0)


@pytest.mark.parametrize(
    ("temperature", "power", "fraction"),
    [(0.25, 4, 0), (0.33, 3, 0), (0.4, 2, 0.5), (0.8, 1, 0.25), (4, 0, 0.25)],
)
def test_samples_follow_the_stated_product(rng, temperature, power, fraction):
    rbm = random_rbm(NumpyBackend(), rng, 3, 2)
    log_joint, states = compute_log_joint(rbm)
    expected = softmax(power * logsumexp(log_joint, 1) + logsumexp(fraction * log_joint, 1))
    assert_allclose(softmax(-at_temperature(rbm, temperature).free_energy(states)), expected, 1e-4)
    rows = rbmcli.sample(as_model(rbm), 2000, temperature=temperature, steps=20)
    assert_allclose(compute_frequencies(rows, states), expected, atol=0.04)


def test_a_fractional_copy_of_linear_units_is_an_exact_power(rng):
    binary = random_rbm(NumpyBackend(), rng, 3, 2)
    rbm = random_rbm(NumpyBackend(), rng, 3, [Block(Bernoulli(), 2), Block(Gaussian(), 1)])
    binary.weights[...] = rbm.weights[:, :2]
    binary.hidden.bias[...] = rbm.hidden.bias[:2]
    log_joint, states = compute_log_joint(binary)
    linear_inputs = states @ rbm.weights[:, 2] + rbm.hidden.bias[2]
    log_joint += (linear_inputs**2 / 2 + states @ (rbm.visible.bias - binary.visible.bias))[:, None]
    expected = softmax(logsumexp(log_joint, 1) + logsumexp(0.25 * log_joint, 1))
    assert_allclose(softmax(-at_temperature(rbm, 0.8).free_energy(states)), expected, 1e-4)


def test_a_high_temperature_scales_the_energy_of_xrelu_units(rng):
    rbm = random_rbm(NumpyBackend(), rng, 2, Block(XRelu(), 1))
    states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
    hidden = np.linspace(-25, 25, 20_001, dtype=np.float32)[:, None]
    log_joint = states @ rbm.weights @ hidden.T - rbm.hidden.energy(hidden)
    log_joint += (states @ rbm.visible.bias)[:, None]
    expected = softmax(logsumexp(log_joint / 2.5, 1))
    assert_allclose(softmax(-at_temperature(rbm, 2.5).free_energy(states)), expected, 1e-3)


@pytest.mark.parametrize("temperature", [0, -1, float("nan"), float("inf"), 1e-300])
def test_an_unusable_temperature_is_rejected(rng, temperature):
    model = as_model(random_rbm(NumpyBackend(), rng, 3, 2))
    with pytest.raises(rbmcli.RbmError, match="`temperature"):
        rbmcli.sample(model, temperature=temperature)


@pytest.mark.parametrize("steps", [1, 2])
def test_chains_from_a_row_follow_the_transition_matrix(rng, steps):
    rbm = random_rbm(NumpyBackend(), rng, 3, 2, spread=2)
    log_joint, states = compute_log_joint(rbm)
    transitions = softmax(log_joint, 1) @ softmax(log_joint, 0).T
    expected = np.linalg.matrix_power(transitions, steps)
    rows = rbmcli.sample(as_model(rbm), 20_000, start=states[[1, 6]], steps=steps)
    assert_allclose(compute_frequencies(rows[::2], states), expected[1], atol=0.02)
    assert_allclose(compute_frequencies(rows[1::2], states), expected[6], atol=0.02)


def test_a_stack_passes_its_starting_rows_up(rng):
    truth = Clustered(NumpyBackend(), "binary")
    copying_layer = random_rbm(NumpyBackend(), rng, 40, 40)
    copying_layer.weights[...] = 30 * np.eye(40)
    copying_layer.visible.bias[...] = copying_layer.hidden.bias[...] = -15
    rows = rbmcli.sample(as_model(copying_layer, truth.rbm), start=truth.data[:50], steps=5)
    assert (rows == truth.data[:50]).mean() > 0.95


def test_the_command_gives_a_row_for_each_start_and_protects_the_file(rbm):
    truth = Clustered(NumpyBackend(), "binary")
    rbmcli.save(as_model(truth.rbm), "model.h5")
    np.save("start.npy", truth.data[:30])
    np.save("narrow.npy", truth.data[:30, :5])
    rbm("sample --start start.npy --steps 5 --temperature 0.7 -o samples.npy")
    assert (np.load("samples.npy") == truth.data[:30]).mean() > 0.95
    rbm.fails("sample --start start.npy -o start.npy", error=rbmcli.OutputError)
    assert_array_equal(np.load("start.npy"), truth.data[:30])
    assert "narrow.npy" in rbm.fails("sample --start narrow.npy -o other.npy")
    assert "--given" in rbm.fails("sample --start start.npy --given 1=0 -o other.npy")
    assert not Path("other.npy").exists()


@pytest.mark.slow
def test_a_table_with_missing_cells_can_start_chains(rng):
    table = pd.DataFrame({"color": rng.choice(["red", "blue"], 60), "size": rng.normal(size=60)})
    table.loc[:5, "size"] = np.nan
    model = rbmcli.train(table, hidden=4, epochs=1, balance=False)
    rows = rbmcli.sample(model, start=table[:9], steps=2, complete=True)
    assert list(rows) == ["color", "size"]
    assert rows.notna().sum().tolist() == [9, 9]


@pytest.mark.parametrize("given", [None, {"label": 1}])
def test_starting_rows_need_no_label_for_a_joint_model(rng, given):
    rows = rng.random((60, 5)) < 0.5
    options = {"hidden": 4, "epochs": 1, "algorithm": "cd"}
    model = rbmcli.train(rows, labels=np.arange(60) % 2, joint=True, **options)
    samples = rbmcli.sample(model, start=rows[:9], steps=2, given=given)
    assert samples.shape == (9, 5)
    assert set(np.unique(samples)) == {0, 1}
