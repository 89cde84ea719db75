"""Column moments, against NumPy's in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rbmcli.measure.moments import column_moments


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_are_over_the_known_cells(rng, missing, is_weighted):
    rows = np.ma.masked_where(rng.random((50, 4)) < missing, rng.normal(3, 2, (50, 4)))
    weights = rng.random(50) if is_weighted else None
    batches = np.array_split(rows.filled(np.nan).astype(np.float32), 3)
    means = np.ma.average(rows, 0, weights)
    exact = [means, np.ma.average((rows - means) ** 2, 0, weights)]
    assert_allclose(column_moments(batches, weights), exact, rtol=1e-5)
