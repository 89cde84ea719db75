"""`compare` passes held-out rows of a table, and fails each kind of impossible row by its check."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ks_2samp

import rbmcli
from rbmcli.measure.matched_rows import match_rows
from rbmcli.model.units import Block, Gaussian
from rbmcli.sampling.forward import Inputs

from ..files import write

DAY = np.timedelta64(1, "D")
MISSINGNESS_CHECKS = {"missing_patterns", "structural_cells"}
TABLE_CHECKS = MISSINGNESS_CHECKS | {
    "constraints",
    "leaked_values",
    "invalid_dates",
    "date_formats",
}


def make_loans(row_count, seed, is_complete=False):
    """Return the text columns of a table to which every check applies."""
    generator = np.random.default_rng(seed)
    opened = np.datetime64("2020-01-01") + generator.integers(700, size=row_count) * DAY
    repaid = opened + generator.integers(1, 300, row_count) * DAY
    born = np.datetime64("1960-01-01") + generator.integers(12_000, size=row_count) * DAY
    is_open = generator.random(row_count) < 0.4
    is_unrated = generator.random(row_count) < 0.4
    columns = {
        "opened": opened,
        "status": np.where(is_open, "open", "repaid"),
        "repaid": np.where(is_open & (not is_complete), "", repaid.astype(str)),
        "born": np.char.replace(born.astype(str), "-", ""),
        "logged": [f"{day} 10:{index % 60:02}:00+02:00" for index, day in enumerate(born[::-1])],
        "risk": generator.normal(50, 10, row_count).round(12),
    }
    for name in ("income", "rent"):
        amounts = generator.integers(100, 900, row_count).astype(str)
        columns[name] = np.where(is_unrated & (not is_complete), "", amounts)
    return {name: np.asarray(cells).astype(str).astype(object) for name, cells in columns.items()}


def write_columns(path, columns):
    write(path, [list(columns), *zip(*columns.values(), strict=True)])
    return path


def compare_tables(real, samples, model=None):
    real_path = write_columns("real.csv", real)
    return rbmcli.compare(model, real_path, samples=write_columns("samples.csv", samples))


def list_failures(metrics):
    """Return the subjects of each failed check, by its name."""
    return {
        name: [failure["subject"] for failure in check.get("failures", ())]
        for name, check in metrics["checks"].items()
        if not check["passes"]
    }


@pytest.fixture
def without_sklearn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)


@pytest.fixture
def real():
    return make_loans(240, 0)


@pytest.fixture
def samples(without_sklearn):
    return make_loans(120, 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_held_out_rows_pass_every_check(seed):
    metrics = compare_tables(make_loans(100 * (seed + 1), seed), make_loans(100, 10 + seed))
    assert set(metrics["checks"]) >= TABLE_CHECKS | {"detection"}
    assert metrics["passes"]


def test_each_column_has_its_type_distance_and_empty_rates(real, samples):
    samples["status"][:30] = "unknown"
    metrics = compare_tables(real, samples)
    assert "detection" not in metrics["checks"]
    columns = {column["column"]: column for column in metrics["columns"]}
    assert list(columns) == list(real)
    types = [columns[name]["type"] for name in ("born", "status", "risk")]
    assert types == ["date", "binary", "number"]
    expected = ks_2samp(real["risk"].astype(float), samples["risk"].astype(float)).statistic
    assert columns["risk"]["distance"] == pytest.approx(expected)
    assert columns["rent"]["empty_rate"] == {
        "real": np.mean(real["rent"] == ""),
        "samples": np.mean(samples["rent"] == ""),
    }
    assert columns["status"]["empty_rate"]["samples"] == 0


def test_complete_samples_fail_only_the_missingness_checks(real, without_sklearn):
    metrics = compare_tables(real, make_loans(120, 1, is_complete=True))
    failures = list_failures(metrics)
    assert set(failures) == MISSINGNESS_CHECKS
    assert set(failures["missing_patterns"]) == {"repaid", "income", "rent"}
    assert failures["structural_cells"] == ["repaid: empty where status is open"]
    assert all("`complete=True`" in metrics["checks"][name]["next_step"] for name in failures)


def test_columns_that_are_not_empty_together_fail(real, samples):
    is_empty = samples["income"] == ""
    samples["rent"][:] = "500"
    samples["rent"][np.flatnonzero(~is_empty)[: is_empty.sum()]] = ""
    assert list_failures(compare_tables(real, samples))["missing_patterns"] == ["income with rent"]


def test_dates_out_of_order_fail(real, samples, rng):
    samples["opened"] = rng.permutation(samples["opened"])
    assert list_failures(compare_tables(real, samples))["constraints"] == ["opened <= repaid"]


@pytest.mark.parametrize(("rows_per_person", "is_leak"), [(10, True), (1, False)])
def test_a_leak_is_a_value_of_under_five_people(real, samples, rows_per_person, is_leak):
    real["risk"] = real["risk"][:24].repeat(10)
    real["patient_id"] = np.arange(240) // rows_per_person
    samples["risk"] = real["risk"][::2]
    metrics = compare_tables(real, samples)
    assert list_failures(metrics).get("leaked_values") == (["risk"] if is_leak else None)
    assert not any(value in json.dumps(metrics) for value in real["risk"])


@pytest.mark.parametrize(
    ("name", "cell", "row_count"), [("born", "19850231", 1), ("opened", "2021-13-01", 120)]
)
def test_an_invalid_date_fails_and_is_not_an_empty_cell(real, samples, name, cell, row_count):
    samples[name][:row_count] = cell
    metrics = compare_tables(real, samples)
    assert list_failures(metrics) == {"invalid_dates": [name]}
    assert metrics["checks"]["invalid_dates"]["samples"] == row_count / 120


def test_another_utc_offset_fails(real, samples):
    cells = samples["logged"]
    samples["logged"] = [cell.replace(" 10:", " 08:").replace("+02", "+00") for cell in cells]
    assert list_failures(compare_tables(real, samples)) == {"date_formats": ["logged"]}


def test_incomplete_rows_count_as_copies(real, without_sklearn):
    copies = {name: cells[:120] for name, cells in real.items()}
    for columns in (real, copies):
        columns["rent"] = np.where(columns["status"] == "open", "500", "")
    assert compare_tables(real, copies)["checks"]["copied_rows"]["samples"] == 1


@pytest.mark.slow
def test_detection_finds_a_dependence_that_has_no_correlation(rng):
    first, second = rng.uniform(-1, 1, (2, 600)).round(3)
    real = {"first": first, "second": (first**2 + 0.05 * second).round(3)}
    samples = {name: rng.permutation(cells) for name, cells in real.items()}
    failures = list_failures(compare_tables(real, samples))
    assert "detection" in failures
    assert "marginals" not in failures


@pytest.mark.slow
def test_a_model_without_structure_is_checked_by_the_real_rows(real, without_sklearn):
    model = rbmcli.train(write_columns("real.csv", real), hidden=4, epochs=1, linear=0)
    generated = rbmcli.compare(model, "real.csv", steps=10)
    assert not TABLE_CHECKS & set(list_failures(generated))
    model = replace(model, codec=replace(model.codec, constraints=(), missingness=()))
    failures = list_failures(rbmcli.compare(model, "real.csv", steps=10))
    assert set(failures) >= MISSINGNESS_CHECKS | {"constraints"}


@pytest.mark.slow
def test_the_report_names_the_failed_columns(rbm, real, without_sklearn):
    samples = make_loans(120, 1, is_complete=True)
    samples["born"][0] = "19850231"
    paths = write_columns("real.csv", real), write_columns("samples.csv", samples)
    result = rbm.run([f"compare {paths[0]} --samples {paths[1]} --check"])
    assert result.exit_code == 1
    assert "Failed on invalid dates:\n  samples 0.008, real 0.000  born\n" in result.stdout
    assert f"0.0%{np.mean(real['rent'] == ''):8.1%}  rent\n" in result.stdout
    assert "Samples made with --complete" in result.stdout
    assert "19850231" not in result.stdout
    assert Path("comparison.png").exists()


def test_equally_incomplete_sets_lose_no_more_cells(cpu, rng):
    real, samples = (rng.standard_normal((count, 1)).astype(np.float32) for count in (400, 200))
    real[::2] = samples[::2] = np.nan
    inputs = (Inputs(rows, has_missing=True) for rows in (real, samples))
    real_rows, sampled_rows, _ = match_rows(cpu, [Block(Gaussian(), 1)], *inputs, 200, 0)
    # Every missing cell becomes the same mean.
    assert [len(np.unique(rows)) for rows in (real_rows, sampled_rows)] == [201, 101]
