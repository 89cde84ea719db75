"""The number of active units and the third-order correlations, against their definitions."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

import rbmcli
from rbmcli.measure import binary_statistics
from rbmcli.measure.comparison import Comparison


def sample_parity_rows(rng, row_count):
    """Return three bits with an even sum, which are independent in pairs, and two random bits."""
    bits = rng.integers(2, size=(row_count, 5), dtype=np.uint8)
    bits[:, 2] = bits[:, 0] ^ bits[:, 1]
    return bits


@pytest.mark.parametrize("width", [1, 2, 3, 7])
def test_moments_equal_the_means_of_products(backend, rng, width):
    bits = (rng.random((60, width)) < rng.random((60, 1))).astype(np.uint8)
    bits[:, 1:2] = 0
    pairs, triples = binary_statistics.compute_moments(backend, bits)
    for actual, columns, order in ((pairs, bits.T, 2), (triples, (bits - bits.mean(0)).T, 3)):
        expected = [np.prod(subset, 0).mean() for subset in itertools.combinations(columns, order)]
        assert_allclose(actual, expected, atol=1e-12)


def test_the_metrics_find_a_dependence_that_pairs_do_not_show(rng):
    samples = rng.integers(2, size=(2000, 5))
    metrics = rbmcli.compare(sample_parity_rows(rng, 4000), samples=samples)
    active_units = metrics["active_units"]
    expected = np.convolve([0.25, 0, 0.75], binom.pmf(range(3), 2, 0.5))
    assert active_units["probabilities"]["real"] == pytest.approx([*expected, 0], abs=0.02)
    assert active_units["probabilities"]["samples"] == list(np.bincount(samples.sum(1)) / 2000)
    assert active_units["mean"]["samples"] == pytest.approx(samples.sum(1).mean())
    triples = metrics["triple_correlations"]
    assert triples["triples"] == 10
    assert triples["error"] == pytest.approx({"samples": 1, "real": 0}, abs=0.15)
    assert triples["pearson"]["real"] > 0.99


def test_the_most_correlated_columns_form_the_triples(cpu, rng, monkeypatch):
    monkeypatch.setattr(binary_statistics, "_MAX_TRIPLE_COLUMNS", 3)
    bits = rng.integers(2, size=(900, 8), dtype=np.uint8)
    bits[:, [1, 4, 6]] = rng.random((900, 1)) < 0.2
    statistics = binary_statistics.compute_binary_statistics(
        Comparison(cpu, bits[:600], bits[600:], 0)
    )
    rate = bits[600:, 1].mean()
    assert_allclose(statistics.triple_correlations.samples, [rate * (1 - rate) * (1 - 2 * rate)])


def test_other_data_has_no_binary_metrics(rng):
    assert "active_units" not in rbmcli.compare(rng.random((80, 4)), samples=rng.random((40, 4)))


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 5])
def test_the_command_reports_and_plots_silent_samples(rbm, rng, width):
    np.save("real.npy", sample_parity_rows(rng, 80)[:, :width])
    np.save("silent.npy", np.zeros((40, width)))
    report = rbm("compare real.npy --samples silent.npy").stdout
    assert "P(0)                  1.000" in report
    assert ("Third-order" in report) == (width > 2)
    json.dumps(rbmcli.compare("real.npy", samples="silent.npy"), allow_nan=False)
