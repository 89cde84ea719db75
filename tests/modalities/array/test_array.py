"""Selection of units and scaling for arrays, and validation of later data against them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ...conftest import needs
from ...support import awkward_measurements


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"hidden_units": "nrelu"}, {"scale": "standard", "algorithm": "cd"}]
)
def test_ill_conditioned_columns_are_reconstructed(rng, options):
    data = awkward_measurements(rng)
    model = rbmcli.train(data, epochs=200, **options)
    reconstruction = rbmcli.reconstruct(model, data).values
    assert (((reconstruction - data)[:, :6] / data[:, :6].std(0)) ** 2).mean(0).max() < 0.3
    assert_allclose(reconstruction[:, 6:], data[:, 6:], atol=1.01)
    assert_allclose(
        rbmcli.transform(model, data[17]), rbmcli.transform(model, data)[17:18], atol=1e-5
    )
    with pytest.raises(rbmcli.RbmError, match="another scale"):
        rbmcli.transform(model, data * 1000)


@pytest.mark.slow
def test_automatic_units_distinguish_digits_photographs_and_measurements(
    rbm, rng, real_data, digits
):
    datasets = needs("sklearn.datasets", "test")
    np.save("cancer.npy", datasets.load_breast_cancer().data)
    np.save("small-digits.npy", datasets.load_digits().data)
    np.save("inverted.npy", 255 - digits.values[:200])
    np.save("spins.npy", rng.choice([-1, 1], (50, 9)))
    photographs = ("faces/orl", "faces/yale", "cifar/train_first2000.npz")
    cases = [
        (["small-digits.npy", "inverted.npy", "spins.npy"], "bernoulli", "digit-like"),
        ([real_data(name) for name in photographs], "gaussian", "photographs"),
        (["cancer.npy"], "ordered", "measurements"),
    ]
    for paths, units, reason in cases:
        for path in paths:
            log = rbm("train --epochs 1 --hidden 4 --force", path).stderr
            assert f"Chose {units} visible units, for {reason}" in log


@pytest.mark.slow
def test_data_on_another_scale_is_converted_or_rejected(digit_model, digits):
    subset = digits.values[:20]
    expected = rbmcli.reconstruct(digit_model, subset)
    for factor in (1 / 255, 257):
        converted = rbmcli.reconstruct(digit_model, subset * float(factor))
        assert_allclose(converted.values, expected.values * factor, rtol=1e-3, atol=1e-3 * factor)
        assert_allclose(converted.errors, expected.errors, rtol=1e-4)
    unit_interval_model = rbmcli.train(subset / 255, hidden=4, epochs=1)
    assert_allclose(
        rbmcli.transform(unit_interval_model, subset[0]),
        rbmcli.transform(unit_interval_model, subset[0] / 255),
        atol=1e-6,
    )
    for model, values in ((digit_model, subset - 128.0), (unit_interval_model, subset / 16)):
        with pytest.raises(rbmcli.RbmError, match="as_is"):
            rbmcli.transform(model, values)
        assert len(rbmcli.transform(model, values, as_is=True)) == 20


@pytest.mark.slow
def test_integer_codes_can_be_categorical(rng):
    codes = np.repeat(rng.integers(0, 3, (200, 1)), 4, 1)
    model = rbmcli.train(codes, visible_units="categorical", epochs=200)
    assert rbmcli.info(model)["layers"][0]["visible"] == "4 categorical (of 3)"
    assert_array_equal(rbmcli.impute(model, np.array([[2, np.nan, 2, 2]])), [[2, 2, 2, 2]])


@pytest.mark.slow
def test_scale_error_names_the_column(rng):
    data = rng.normal(50, 5, (100, 6))
    with pytest.raises(rbmcli.RbmError, match="row 1, column 3,"):
        rbmcli.transform(rbmcli.train(data, epochs=1), data * [1, 1, 0.001, 1, 1, 1])
