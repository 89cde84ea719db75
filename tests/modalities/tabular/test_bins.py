"""Binning of numeric columns: the values that bins decode to, and the values that they store."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

import rbmcli
from rbmcli.modalities.tabular.binning import Binning
from rbmcli.modalities.tabular.bins import fit_numeric_bins

from ...conftest import needs

DISTRIBUTIONS = {
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "zero-inflated": lambda rng, n: (rng.random(n) < 0.1) * rng.integers(1000, 9000, n),
    "counts": lambda rng, n: rng.poisson(1.5, n),
    "quarters": lambda rng, n: rng.integers(-400, 400, n) / 4,
    "weeks": lambda rng, n: 3 + 7 * rng.integers(0, 500, n),
    "point mass": lambda rng, n: np.where(rng.random(n) < 0.4, 40, rng.normal(40, 12, n).round()),
    "large offset": lambda rng, n: 1e10 + rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 2.5),
}
GRID_STEPS = {"quarters": 0.25, "weeks": 7, "zero-inflated": 1, "counts": 1, "point mass": 1}


def resample_within_bins(values, rng):
    """Return bins fitted to `values`, and a sample from the bin of each value."""
    bins = fit_numeric_bins(0, values, bin_width=0.3)
    binning = Binning([bins], column_count=1)
    visible = binning.encode_rows(values[:, None], np.float32)[:]
    return bins, binning.decode_rows(visible, rng)[:, 0]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_decoded_values_match_the_column_distribution_and_grid(rng, name):
    values = DISTRIBUTIONS[name](rng, 4000).astype(float)
    bins, samples = resample_within_bins(values, rng)
    assert ks_2samp(samples, values).statistic < 0.02
    assert values.min() <= samples.min() <= samples.max() <= values.max()
    assert abs(samples.mean() - values.mean()) <= 0.03 * values.std()
    probabilities = rng.dirichlet(np.ones(len(bins.means)), 50).astype(np.float32)
    estimates = bins.estimate_values(probabilities)
    assert values.min() <= estimates.min() <= estimates.max() <= values.max()
    if name in GRID_STEPS:
        assert_array_equal((np.append(samples, estimates) - values[0]) % GRID_STEPS[name], 0)


@pytest.mark.parametrize("row_count", [6, 30, 500])
def test_bins_store_no_individual_measurement(rng, row_count):
    values = rng.lognormal(size=row_count)
    bins = fit_numeric_bins(0, values, bin_width=0.1)
    assert not np.isin(values, [*bins.edges, *bins.means, *bins.marginal.values]).any()
    assert np.bincount(np.searchsorted(bins.edges, values)).min() >= 5


def test_no_sample_falls_in_a_wide_empty_interval(rng):
    days = 365.0 * rng.integers(0, 3, 200) + rng.uniform(0, 40, 200)
    _, samples = resample_within_bins(days, rng)
    assert (samples % 365 < 40).all()


@pytest.mark.parametrize(("unique_values", "expected"), [([3, 6, 17], 3), ([1, 2, 3], 2)])
def test_estimate_is_the_mode_of_sparse_codes_and_the_mean_of_ratings(unique_values, expected):
    bins = fit_numeric_bins(0, np.repeat(unique_values, 50), bin_width=0.3)
    assert_array_equal(bins.estimate_values(np.array([[0.55, 0, 0.45]])), [expected])


def test_density_of_integers_sums_to_one_in_each_bin(rng):
    bins = fit_numeric_bins(0, rng.normal(0, 300, 500).round(), bin_width=0.3)
    grid = np.arange(bins.marginal.values[0], bins.marginal.values[-1] + 1)
    log_densities = bins.compute_log_density(grid)
    totals = np.bincount(np.searchsorted(bins.edges, grid), np.exp(log_densities))
    assert_allclose(totals, 1, atol=0.05)
    assert bins.compute_log_density(np.array([9000.0])) < log_densities.min() - 10


@pytest.mark.slow
def test_samples_of_genotypes_preserve_value_frequencies_and_a_constant_column(rng):
    genotypes = rng.binomial(2, rng.uniform(0.1, 0.5, 12), (400, 12))
    genotypes[:, 5] = 1
    samples = rbmcli.sample(rbmcli.train(genotypes, hidden=8, epochs=30), 2000, steps=50)
    for value in range(3):
        assert_allclose((samples == value).mean(0), (genotypes == value).mean(0), atol=0.05)
    assert np.isin(samples, range(3)).all()


def test_gaussian_units_preserve_a_constant_column(rng):
    data = np.column_stack([rng.normal(size=(60, 2)), np.full(60, 7.5)])
    model = rbmcli.train(data, visible_units="gaussian", hidden=4, epochs=2)
    assert_array_equal(rbmcli.sample(model, 20, steps=10)[:, 2], 7.5)


def test_onnx_export_bins_its_input_and_matches_transform(rng):
    onnxruntime = needs("onnxruntime", "test")
    data = (rng.normal(size=(200, 1)) + rng.normal(0, 0.1, (200, 3))).astype(np.float32)
    model = rbmcli.train(data, hidden=8, epochs=2)
    assert rbmcli.info(model)["layers"][0]["hidden"] == "6 bernoulli + 2 gaussian"
    rbmcli.export(model, "model.onnx")
    [features] = onnxruntime.InferenceSession("model.onnx").run(None, {"rows": data})
    assert_allclose(features, rbmcli.transform(model, data), atol=1e-4)
