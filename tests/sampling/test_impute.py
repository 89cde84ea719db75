"""Imputation fills the missing or masked cells, and only those."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import NumpyBackend

from ..enumeration import Truth
from ..files import cells, write
from ..support import as_model, build, every_kind, random_rows


@pytest.mark.slow
@every_kind
def test_imputation_is_the_exact_conditional(rng, kind):
    rbm = build(NumpyBackend(), rng, kind)
    rows, truth = random_rows(rbm, rng, 8, missing=0.5), Truth(rbm)
    exact = np.array([truth.conditional_mean(row) for row in rows])
    filled = rbmcli.impute(as_model(rbm), rows, steps=40_000, device="cpu")
    assert_allclose(filled, exact, atol=0.03)
    assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])
    draws = rbmcli.impute(
        as_model(rbm), np.tile(rows, (3000, 1)), draw=True, steps=200, device="cpu"
    )
    assert_allclose(draws.reshape(3000, *rows.shape).mean(0), exact, atol=0.1)


@pytest.mark.slow
def test_a_mask_goes_by_name_or_by_position_and_touches_nothing_else(rbm, animals):
    write("few.csv", [animals[0], *animals[5:9]])
    rbm("train animals.csv --epochs 5")
    by_position = [[n == 1 and name == "weight" for name in animals[0]] for n in range(4)]
    for mask in (by_position, [animals[0][::-1], *(row[::-1] for row in by_position)]):
        write("mask.csv", mask)
        rbm("impute few.csv --mask mask.csv -o filled.csv")
        changed = np.array(cells("filled.csv"))[1:, 2:] != np.array(animals[5:9])[:, 2:]
        assert np.argwhere(changed).tolist() == [[1, 0]]


def test_a_few_rows_with_gaps_get_the_features_that_they_get_alone(digits):
    rows = digits.values[:60].astype(float)
    model = rbmcli.train(rows, hidden=8, epochs=1, algorithm="cd", infer_missing=True)
    rows[[3, 40], 300:500] = np.nan
    whole = rbmcli.transform(model, rows)
    for some in ([3, 40], [0, 1, 59]):
        assert_allclose(whole[some], rbmcli.transform(model, rows[some]), atol=1e-6)
