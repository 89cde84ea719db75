"""Python calls take and return the objects that a caller would expect."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rbmcli

from ..conftest import needs


@pytest.fixture
def bits(rng):
    return (rng.random((120, 6)) < 0.4).astype(int)


@pytest.fixture
def model(bits):
    return rbmcli.train(bits, hidden=3, epochs=1, algorithm="cd")


def test_assigned_parameters_are_used_and_saved(model, bits, rng):
    weights = rng.standard_normal((6, 3))
    model.layers[0].weights = weights
    model.layers[0].weights *= 2
    model.layers[0].parameters["hidden_bias"] = [1, 2, 3]
    rbmcli.save(model, "model.h5")

    expected = 1 / (1 + np.exp(-(2 * bits @ weights + [1, 2, 3])))
    for copy in (model, "model.h5", pickle.loads(pickle.dumps(model))):
        assert rbmcli.transform(copy, bits) == pytest.approx(expected, abs=1e-5)


def test_assigned_parameter_must_keep_its_shape(model):
    with pytest.raises(rbmcli.OptionError, match=r"shape \(6, 3\), not \(3,\)"):
        model.layers[0].weights = np.ones(3)


def test_compare_needs_no_model_when_samples_are_given(model, bits):
    samples = bits[::-1, ::-1]
    assert rbmcli.compare(bits, samples=samples) == rbmcli.compare(None, bits, samples=samples)
    with pytest.raises(rbmcli.OptionError, match="no real rows"):
        rbmcli.compare(model, samples=samples)


def test_results_for_a_frame_keep_its_index(rng):
    pandas = needs("pandas", "test")
    columns = {"size": rng.random(40), "kind": rng.choice(["a", "b"], 40)}
    frame = pandas.DataFrame(columns, index=rng.permutation(40) + 100)
    model = rbmcli.train(frame, hidden=3, epochs=1, algorithm="cd")

    features = rbmcli.transform(model, frame)

    assert list(features.columns) == ["h0", "h1", "h2"]
    rbmcli.transform(model, frame, "features.npy")
    assert_array_equal(features, np.load("features.npy"))
    for result in (
        features,
        rbmcli.decode(model, features),
        rbmcli.reconstruct(model, frame).values,
    ):
        assert result.index.equals(frame.index)


def test_features_of_a_polars_frame_are_a_polars_frame(model, bits):
    polars = needs("polars", "test")
    features = rbmcli.transform(model, polars.DataFrame(bits))
    assert isinstance(features, polars.DataFrame)
    assert_array_equal(features.to_numpy(), rbmcli.transform(model, bits))


@pytest.mark.parametrize("scale", [2.0**130, 2.0**1020, 2.0**-1060])
def test_scale_of_row_weights_has_no_effect(bits, scale):
    weights = np.tile([1.0, 0.25], len(bits) // 2)
    options = {"hidden": 3, "epochs": 2, "algorithm": "cd", "k": 1}
    expected = rbmcli.train(bits, weights=weights, **options)
    actual = rbmcli.train(bits, weights=scale * weights, **options)
    assert_array_equal(actual.layers[0].parameters.flat, expected.layers[0].parameters.flat)
