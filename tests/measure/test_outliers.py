"""Outlier scores, blame and the threshold, against enumeration and known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli.backends import NumpyBackend
from rbmcli.measure.blame import assign_blame
from rbmcli.measure.outliers import (
    BASE_WEIGHT,
    TAIL_PROBABILITY,
    compute_energy_scores,
    select_threshold,
)
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian
from rbmcli.model.units.base import units_of
from rbmcli.sampling.forward import Inputs

from ..enumeration import Truth
from ..support import build, every_kind, random_rbm, random_rows


def test_the_score_mixes_the_log_densities_of_the_rbm_and_of_independent_columns(rng):
    rbm = build(NumpyBackend(), rng, "mixed")
    rbm.data_moments = np.array([[0.2, 0.5, 0.3, 0.2, 0.7], np.ones(5)])
    rows = random_rows(rbm, rng, 20)
    independent = np.log(np.where(rows[:, 0], 0.2, 0.8) * (rows[:, 1:4] @ [0.5, 0.3, 0.2]))
    independent -= (rows[:, 4] - 0.7) ** 2 / 2
    expected = -(1 - BASE_WEIGHT) * Truth(rbm).log_f(rows) - BASE_WEIGHT * independent
    scores = compute_energy_scores(rbm, Inputs(rows))
    assert_allclose(scores - scores[0], expected - expected[0], atol=1e-4)


@every_kind
def test_the_expected_state_is_the_conditional_mean(rng, kind):
    rbm = build(NumpyBackend(), rng, kind)
    rows = random_rows(rbm, rng, 6)
    spans = [span for _, span in units_of(rbm.inputs)]
    unit_indices = np.arange(len(rows)) % len(spans)
    costs = np.where(np.eye(len(spans))[unit_indices], 0, -np.inf)
    blame = assign_blame(rbm, rows, costs)
    assert_array_equal(blame.unit_indices, unit_indices)
    truth = Truth(rbm)
    for row, index, actual in zip(rows.copy(), unit_indices, blame.expected, strict=True):
        row[spans[index]] = np.nan
        assert_allclose(actual, truth.conditional_mean(row), atol=1e-3)


def test_the_blamed_unit_has_the_highest_deviance(backend, rng):
    visible = [Block(Bernoulli(), 3), Block(Categorical(4), 8)]
    rbm = random_rbm(backend, rng, visible, [Block(Bernoulli(), 2), Block(Gaussian(), 1)], 0.6)
    rows = random_rows(rbm, rng, 15)
    truth = Truth(rbm)
    spans = [span for _, span in units_of(rbm.inputs)]
    deviances = np.zeros((len(rows), len(spans)))
    for row_index, unit_index in np.ndindex(deviances.shape):
        row = rows[row_index].copy()
        row[spans[unit_index]] = np.nan
        deviances[row_index, unit_index] = truth.log_f(truth.completions(row)[1]).max()
    blame = assign_blame(rbm, rows, np.zeros(deviances.shape))
    assert_allclose(deviances[np.arange(len(rows)), blame.unit_indices], deviances.max(1))


@pytest.mark.parametrize("dimension", [2, 10, 1000])
def test_the_default_threshold_flags_a_known_fraction_of_gaussian_rows(rng, dimension):
    scores = rng.chisquare(dimension, 100_000) / 2 - 17
    threshold = select_threshold(scores, None)
    assert np.mean(scores > threshold) == pytest.approx(TAIL_PROBABILITY, rel=0.2)

    contaminated = np.append(scores, np.full(3000, 1e6))
    assert np.mean(scores > select_threshold(contaminated, None)) > TAIL_PROBABILITY / 2


def test_the_threshold_is_above_scores_that_are_mostly_equal():
    assert select_threshold(np.append(np.zeros(90), np.ones(10)), None) > 1
