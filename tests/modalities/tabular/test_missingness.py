"""Samples are empty where real rows would be, and imputation leaves structural cells alone."""

import logging

import numpy as np
import pytest

import rbmcli

from ...conftest import needs

ROW_COUNT = 1000


@pytest.fixture(scope="module")
def frame():
    """`repaid_amount` is structural, `income` is empty more often for the young, and two go together."""
    rng = np.random.default_rng(0)
    columns = {
        name: rng.normal(50, 10, ROW_COUNT).round(1)
        for name in ("age", "income", "repaid_amount", "systolic", "diastolic")
    }
    frame = needs("pandas", "test").DataFrame(columns)
    frame["status"] = rng.choice(["open", "late", "repaid"], ROW_COUNT)
    frame.loc[(frame.status != "repaid") | (rng.random(ROW_COUNT) < 0.1), "repaid_amount"] = np.nan
    frame.loc[rng.random(ROW_COUNT) < np.where(frame.age < 50, 0.5, 0.05), "income"] = np.nan
    frame.loc[rng.random(ROW_COUNT) < 0.3, ["systolic", "diastolic"]] = np.nan
    return frame


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("missingness") / "model.h5"
    rbmcli.train(frame, path, hidden=4, epochs=1, balance=False)
    return path


def test_samples_have_the_real_patterns_of_empty_cells(model):
    samples = rbmcli.sample(model, 4000, steps=5)
    is_repaid = samples.status == "repaid"
    assert samples.repaid_amount[~is_repaid].isna().all()
    assert samples.repaid_amount[is_repaid].isna().mean() == pytest.approx(0.1, abs=0.04)
    assert samples.income[samples.age < 48].isna().mean() == pytest.approx(0.5, abs=0.06)
    assert samples.income[samples.age > 52].isna().mean() == pytest.approx(0.05, abs=0.04)
    assert samples.systolic.isna().equals(samples.diastolic.isna())
    assert samples.systolic.isna().mean() == pytest.approx(0.3, abs=0.04)
    assert samples[["age", "status"]].notna().all(axis=None)
    assert rbmcli.sample(model, 100, steps=5, complete=True).notna().all(axis=None)


def test_only_cells_that_a_value_explains_are_structural(model):
    expected = ["repaid_amount: empty where status is late or status is open"]
    assert rbmcli.info(model)["constraints"] == expected


def test_given_cell_is_kept_and_excludes_rows_to_which_it_does_not_apply(model):
    samples = rbmcli.sample(model, 200, steps=5, given={"repaid_amount": 50, "income": 40})
    assert set(zip(samples.status, samples.repaid_amount, samples.income, strict=True)) == {
        ("repaid", 50, 40)
    }


@pytest.mark.parametrize("draw", [False, True])
def test_imputation_leaves_and_counts_structural_cells(model, frame, caplog, draw):
    is_structural = frame.status != "repaid"
    with caplog.at_level(logging.INFO, "rbmcli"):
        imputed = rbmcli.impute(model, frame, steps=4, draw=draw)
    assert imputed.repaid_amount.isna().equals(is_structural)
    assert imputed.drop(columns="repaid_amount").notna().all(axis=None)
    assert f"Left {is_structural.sum()} cells empty" in caplog.text
    assert rbmcli.impute(model, frame, steps=4, complete=True).notna().all(axis=None)

    imputed = rbmcli.impute(model, frame.assign(status=None), steps=4, draw=draw)
    assert set(imputed.status[frame.repaid_amount.notna()]) == {"repaid"}
    assert imputed.repaid_amount.notna().equals(imputed.status == "repaid")


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_cells_missing_at_random_are_never_structural(rng, rate):
    frame = needs("pandas", "test").DataFrame(rng.integers(0, 12, (300, 10))).add_prefix("x")
    frame["word"] = rng.choice(list("abcdefgh"), 300)
    frame = frame.mask(rng.random(frame.shape) < np.repeat([rate, 0], [5, 6]))
    model = rbmcli.train(frame, hidden=4, epochs=1, balance=False)
    assert rbmcli.impute(model, frame, steps=2).notna().all(axis=None)
