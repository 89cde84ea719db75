"""Splitting data into training and test rows."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import rbmcli

from ..files import cells


def test_splits_are_stratified_seeded_and_keep_groups_together(rng):
    labels, data = np.repeat([0, 1, 2], [50, 30, 20]), np.arange(100)[:, None]
    for seed in range(20):
        train, test = rbmcli.split(data, 0.3, seed=seed, labels=labels)
        assert np.bincount(test.labels).tolist() == [15, 9, 6]
        assert sorted([*train.values.ravel(), *test.values.ravel()]) == list(range(100))
        train, test = rbmcli.split(data, 0.3, seed=seed, labels=labels, groups=np.arange(100) % 10)
        assert (len(test), set(train.groups) & set(test.groups)) == (30, set())
    first, again, other = (rbmcli.split(data, 0.3, seed=seed)[1].values for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "mat", "parquet"])
def test_an_array_splits_into_any_format_with_its_labels(digits, ending):
    _, test = rbmcli.split(digits.select(slice(40)), 0.5, (f"a.{ending}", f"b.{ending}"))
    again = rbmcli.read(f"b.{ending}")
    assert_array_equal(again.values, test.values)
    assert_array_equal(again.labels.astype(int), test.labels)


def test_splitting_a_table_keeps_its_cells(rbm, animals):
    rbm("split animals.csv --test 0.25 --labels tame -o train.csv test.csv")
    train, test = cells("train.csv"), cells("test.csv")
    assert (len(test), train[0]) == (31, animals[0])
    assert sorted(row[2] for row in train[1:] + test[1:]) == sorted(row[2] for row in animals[1:])


@pytest.mark.slow
def test_near_copies_on_both_sides_are_reported_and_chance_is_not(digits, rng, caplog, real_data):
    for data in (
        digits.values[:1500],
        rng.integers(0, 2, (500, 4)),
        real_data("tables/penguins.csv"),
    ):
        rbmcli.split(data, 0.3)
    assert "`groups`" not in caplog.text
    copies = digits.values[:300].repeat(3, 0) + rng.normal(0, 3, (900, 784))
    original_indices = np.arange(900) // 3
    rbmcli.split(copies, 0.3, groups=original_indices)
    assert "`groups`" not in caplog.text
    train, test = rbmcli.split(copies, 0.3)
    [reported_percent] = re.findall(r"(\d+)%.*`groups`", caplog.text)
    # Copies are about 3 * sqrt(2 * 784) = 119 apart, and different digits several times that.
    has_copy = cdist(test.values, train.values).min(1) < 200
    assert int(reported_percent) == pytest.approx(100 * has_copy.mean(), abs=1)
