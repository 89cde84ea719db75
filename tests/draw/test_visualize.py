"""The visualize commands plot the values of the saved model and of its training data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import rbmcli

from .pixels import assert_curves, assert_histogram, panels, sigmoid, tiles

HIDDEN_COUNT = 9


@pytest.fixture(params=["images", "bits"])
def inputs(request, rbm, rng, digits):
    """Train model.h5, and return its training rows scaled to the range 0 to 1."""
    is_image = request.param == "images"
    data = digits.values[:50] if is_image else rng.random((50, 7)) < 0.3
    np.save("data.npy", data)
    rbm(f"train data.npy --hidden {HIDDEN_COUNT} --epochs 3")
    assert json.loads(rbm("info --json").stdout)["image_shape"] == ([28, 28] if is_image else None)
    return data / data.max()


def run_visualize(rbm, plot_name):
    rbm(f"visualize {plot_name}")
    with Image.open(f"{plot_name}.png") as image:
        return image.convert("RGB")


@pytest.mark.slow
@pytest.mark.parametrize("inputs", ["images"], indirect=True)
def test_the_weights_of_an_image_model_are_plotted_as_filters(rbm, inputs):
    weights = rbmcli.load("model.h5").layers[0].weights
    expected = (weights - weights.min(0)) / np.ptp(weights, axis=0)
    plotted = tiles(run_visualize(rbm, "weights"), (28, 28), across=3)
    assert_allclose(plotted.reshape(HIDDEN_COUNT, -1), expected.T, atol=1 / 255)


@pytest.mark.parametrize("inputs", ["bits"], indirect=True)
def test_the_weights_of_an_array_model_are_plotted_as_a_heat_map(rbm, inputs):
    weights = rbmcli.load("model.h5").layers[0].weights
    expected = np.clip(weights / np.percentile(np.abs(weights), 99.5), -1, 1)
    [panel], [color_bar] = panels(run_visualize(rbm, "weights"))
    assert_allclose(2 * color_bar.levels(panel.cells(weights.shape)) - 1, expected, atol=0.04)


@pytest.mark.slow
def test_the_first_curve_is_the_reconstruction_error_by_epoch(rbm, inputs):
    errors = [record["reconstruction_error"] for record in rbmcli.load("model.h5").history]
    [error_panel, *_], _ = panels(run_visualize(rbm, "curves"))
    assert_curves(error_panel, {"C0": errors})


@pytest.mark.slow
def test_the_activations_are_the_hidden_means_of_the_training_data(rbm, inputs):
    layer = rbmcli.load("model.h5").layers[0]
    expected = sigmoid(inputs @ layer.weights + layer.hidden.bias)
    [heat_map, _, histogram], [color_bar] = panels(run_visualize(rbm, "activations"))
    plotted = color_bar.levels(heat_map.cells(expected.shape))
    assert_allclose(plotted, (expected - expected.min()) / np.ptp(expected), atol=0.03)
    assert_histogram(histogram, expected)
