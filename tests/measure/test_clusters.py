"""The mixture finds small clusters, and gives no row away."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.synthetic import Prototypes
from rbmcli.measure.clusters import fit_mixture
from rbmcli.numerics.svd import estimate_leading_axes


def test_every_cluster_is_found_with_its_share(backend):
    truth = Prototypes((0.6, 0.3, 0.08, 0.02))
    rows = truth.draw(1000, 0).astype(np.float32)
    shares, means = fit_mixture(backend, rows, rows.mean(0))
    assert_allclose(np.bincount(truth.flips(means > 0.5).argmin(1), shares), truth.shares_of(rows))


@pytest.mark.parametrize("weight", [1, 1e6])
def test_an_outlier_is_never_a_cluster_of_its_own(cpu, rng, weight):
    rows, weights = rng.standard_normal((200, 4), np.float32), np.ones(200)
    rows[7], weights[7] = 50, weight
    assert fit_mixture(cpu, rows, np.zeros(4), weights).means.max() < 50 / 10 + 2


def test_leading_axes_match_the_full_decomposition(backend, rng):
    matrix = rng.standard_normal((60, 40)) * 0.8 ** np.arange(40)
    values, axes = estimate_leading_axes(backend, backend.array(matrix), 3)
    _, exact, right = np.linalg.svd(matrix)
    assert_allclose(values, exact[:3], rtol=1e-3)
    assert_allclose(np.abs(axes @ right[:3].T), np.eye(3), atol=1e-2)
    assert estimate_leading_axes(backend, backend.zeros((3, 2)), 5)[0] == pytest.approx(
        [0, 0], abs=1e-9
    )
