"""Training checks its samples, repairs what it can, and reports what it cannot."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.learn import copula
from rbmcli.learn.balance import are_chains_mixing
from rbmcli.learn.sample_check import check_and_repair
from rbmcli.model.network import Stack
from rbmcli.sampling.forward import Inputs

from ..clustered import Clustered, every_clustered_kind
from ..support import as_model

DATA_SHARES = 0.3, 0.5, 0.2


def run_check(truth, rows, unbalanced_bias=None):
    bias = truth.rbm.visible.bias.copy() if unbalanced_bias is None else unbalanced_bias
    return check_and_repair(Stack([truth.rbm]), Inputs(rows), bias, 0, 6e5)


def make_model_with_check(truth, check):
    model = as_model(truth.rbm)
    model.history.append({"layer": 1, "epoch": 1, "seconds": 1, "sample_check": check})
    return model


@pytest.mark.slow
@every_clustered_kind
def test_the_true_model_passes(cpu, kind):
    truth = Clustered(cpu, kind, DATA_SHARES, DATA_SHARES)
    check = run_check(truth, truth.data)
    assert (check["failed"], check["cluster_weights"]) == ([], "model")


@pytest.mark.slow
def test_wrong_cluster_weights_are_replaced_by_the_datas(cpu):
    truth = Clustered(cpu, "binary", (0.98, 0.01, 0.01), DATA_SHARES)
    check = run_check(truth, truth.data)
    assert (check["failed"], check["cluster_weights"]) == ([], "data")
    samples = rbmcli.sample(make_model_with_check(truth, check), 2000)
    assert_allclose(truth.shares_of(samples), truth.shares_of(truth.data), atol=0.03)


@pytest.mark.slow
def test_a_balancing_that_spoils_the_marginals_is_undone(cpu):
    truth = Clustered(cpu, "binary", DATA_SHARES, DATA_SHARES)
    true_bias = truth.rbm.visible.bias.copy()
    truth.rbm.visible.bias[0] += 7
    assert run_check(truth, truth.data, true_bias)["failed"] == []
    assert_array_equal(truth.rbm.visible.bias, true_bias)


@pytest.mark.slow
def test_a_failure_is_saved_and_reported_by_info_and_sample(cpu, rbm):
    truth = Clustered(cpu, "binary", DATA_SHARES, DATA_SHARES)
    truth.rbm.visible.bias[0] += 7
    check = run_check(truth, truth.data)
    expected_gap = 1 - truth.data[:, 0].mean()
    assert check["metrics"]["marginals"]["value"] == pytest.approx(expected_gap, abs=0.12)
    rbmcli.save(make_model_with_check(truth, check), "model.h5")
    assert json.loads(rbm("info --json").stdout)["sample_check"] == check
    for command in ("info", "sample -n 5 --steps 5"):
        stderr = rbm(command).stderr
        assert "marginals" in stderr
        assert "--epochs" in stderr


def test_only_chains_that_change_cluster_count_as_mixing():
    truth = Clustered(NumpyBackend(), "binary")
    assert not are_chains_mixing(truth.rbm, truth.data, Draws.of(0))
    truth.rbm.weights[...] *= 0.02
    assert are_chains_mixing(truth.rbm, truth.data, Draws.of(0))


@pytest.fixture
def correlated_rows(rng):
    return rng.normal(size=(300, 1)) + rng.normal(0, 0.2, (300, 3))


@pytest.fixture
def broken_copula(monkeypatch):
    """Makes the copula put nearly all its mass in the last bins."""
    fit_copula = copula.solved

    def fit_shifted_copula(rbm, rows):
        parameters = fit_copula(rbm, rows)
        parameters["weights"][:, -1] *= 4
        return parameters

    monkeypatch.setattr(copula, "solved", fit_shifted_copula)


# This run is too short for a pilot, and long enough for the sample check.
SHORT_RUN = {"hidden": 8, "epochs": 200}


@pytest.mark.slow
@pytest.mark.usefixtures("broken_copula")
def test_default_linear_units_that_fail_are_dropped_even_after_resuming(correlated_rows):
    model = rbmcli.train(correlated_rows, **SHORT_RUN)
    assert model.settings["linear"] == 0
    assert len(model.history) == SHORT_RUN["epochs"]

    for has_linear_units in (True, False):

        def interrupt(progress, expected=has_linear_units):
            if progress.epoch == 5 and bool(progress.model.settings["linear"]) == expected:
                rbmcli.save(progress.snapshot(), "model.h5.partial")
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            rbmcli.train(correlated_rows, "model.h5", force=True, callback=interrupt, **SHORT_RUN)
        resumed = rbmcli.train(correlated_rows, "model.h5", resume=True)
        assert_array_equal(resumed.layers[0].parameters.flat, model.layers[0].parameters.flat)


@pytest.mark.slow
@pytest.mark.usefixtures("broken_copula")
def test_given_linear_units_are_never_dropped(correlated_rows):
    with pytest.raises(rbmcli.DivergedError):
        rbmcli.train(correlated_rows, linear=2, **SHORT_RUN)


@pytest.mark.slow
def test_an_empty_column_is_named_and_the_others_are_imputed(correlated_rows, caplog):
    rows = np.column_stack([correlated_rows, np.full(len(correlated_rows), np.nan)])
    rows[:30, 0] = np.nan
    model = rbmcli.train(rows, infer_missing=True, hidden=8, epochs=50)
    assert "numbered from 1: 4" in caplog.text
    imputed = rbmcli.impute(model, rows)
    assert np.abs(imputed[:30, 0] - correlated_rows[:30, 0]).mean() < 0.35  # the mean gives 0.8


@pytest.mark.slow
def test_constant_and_integer_gaussian_columns_pass(rng):
    rows = rng.normal(size=(200, 3))
    rows[:, 1] = rows[:, 1].round()
    rows[:, 2] = 5
    model = rbmcli.train(rows, visible_units="gaussian", epochs=60, hidden=32)
    assert model.sample_check["failed"] == []
