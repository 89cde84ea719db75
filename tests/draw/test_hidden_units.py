"""Hidden units are ranked by importance, and plotted with their own weights and activations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, rel_entr

import rbmcli
from rbmcli.draw import hidden_units
from rbmcli.measure.unit_importance import compute_importances
from rbmcli.sampling.forward import Inputs


def test_importance_is_the_mean_divergence_between_the_conditionals_of_two_rows(rng):
    weights, bias = rng.normal(size=(6, 4)), rng.normal(size=4)
    rows = rng.integers(2, size=(30, 6), dtype=np.uint8)
    [layer] = rbmcli.build_model(weights, np.zeros(6), bias).layers
    on = expit(rows @ weights + bias)
    divergences = rel_entr(on[:, None], on) + rel_entr(1 - on[:, None], 1 - on)
    assert_allclose(compute_importances(layer, Inputs(rows)), divergences.mean((0, 1)), rtol=1e-4)


@pytest.mark.parametrize("unit_type", ["bernoulli", "nrelu", "xrelu"])
def test_each_plotted_unit_has_its_weights_and_its_activity_by_trial(rng, monkeypatch, unit_type):
    weights = np.eye(6)[:, :3] * [0.5, 3, 1.5]
    model = rbmcli.build_model(weights, np.zeros(6), np.zeros(3), hidden_units=unit_type)
    spikes = rng.integers(2, size=(6, 20, 5))  # cells x bins x trials
    monkeypatch.setattr(hidden_units, "plot_units", lambda units, *_: units)
    units = rbmcli.draw_units(model, spikes, count=2, column_axis=0, trial_axis=2)
    assert [unit.unit_index for unit in units] == [1, 2]
    features = rbmcli.transform(model, spikes, column_axis=0)
    for unit in units:
        assert_allclose(unit.weights, weights[:, unit.unit_index])
        assert_allclose(unit.activations, features[unit.unit_index].T, rtol=1e-5)


def test_a_column_of_counts_has_one_weight(rng, monkeypatch):
    counts = rng.poisson(2, (200, 3))
    model = rbmcli.train(counts, hidden=2, epochs=1, algorithm="cd")
    monkeypatch.setattr(hidden_units, "plot_units", lambda *arguments: arguments)
    units, _, column_names, _ = rbmcli.draw_units(model, counts)
    assert column_names == ["1", "2", "3"]
    assert units[0].weights.shape == (3,)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "scale"), [((4, 6, 10), 1), ((10, 600), 0)])
def test_the_command_names_the_units_in_order(rbm, rng, shape, scale):
    weights = scale * np.eye(shape[1])[:, :2] * [1, -2]
    rbmcli.save(rbmcli.build_model(weights, np.zeros(shape[1]), np.zeros(2)), "model.h5")
    np.save("spikes.npy", rng.integers(2, size=shape))
    report = rbm("visualize units spikes.npy --column-axis 1").stdout
    assert report.endswith("of 2 units: h1, h0\n" if scale else "of 2 units: h0, h1\n")


def test_a_unit_that_weights_every_column_does_not_break_up_a_group():
    silence = -np.ones(8)
    first = [1, 0, 0.8, 0, 0.7, 0, 0, 0]
    second = [0, 0.7, 0, 1, 0, 0.8, 0, 0]
    order = hidden_units.sort_main_columns(np.array([silence, first, second]))
    assert order.tolist() == [6, 7, 0, 2, 4, 3, 5, 1]
