"""`detect_outliers` and `rbm outliers`, on data with planted outliers."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.api.outliers import start_trained_job
from rbmcli.learn import pretrain

from ...conftest import needs
from ...support import smooth_pictures

OUTPUT_COLUMNS = ["row", "score", "is_outlier", "column", "expected"]


def make_measurements(row_count=200, seed=0):
    """Return three closely correlated columns, near 50, 100 and 20."""
    generator = np.random.default_rng(seed)
    factor = generator.normal(size=(row_count, 1))
    noise = 0.2 * generator.normal(size=(row_count, 3))
    return ([50, 100, 20] + [5, 10, 2] * (factor + noise)).round(2)


def make_table(row_count=200, seed=0):
    """Return a table in which the kind determines the weight and the sound."""
    generator = np.random.default_rng(seed)
    kinds = np.arange(row_count) % 3
    weights = np.array([4, 30, 500])[kinds] * generator.normal(1, 0.05, row_count)
    return {
        "kind": np.array(["cat", "dog", "cow"])[kinds].tolist(),
        "weight": weights.round(1).tolist(),
        "sound": np.array(["meow", "bark", "moo"])[kinds].tolist(),
        "age": generator.integers(1, 12, row_count).tolist(),
    }


def get_top_rows(result, count):
    """Return the indices of the `count` highest scores."""
    return set(np.argsort(-result["score"].to_numpy())[:count].tolist())


@pytest.fixture(scope="module")
def array_model():
    return start_trained_job(make_measurements(), None, hidden=16).model


@pytest.fixture(scope="module")
def table_model():
    return start_trained_job(pa.table(make_table()), None, hidden=16).model


@pytest.mark.slow
def test_typos_among_the_training_rows_are_flagged_blamed_and_corrected():
    correct = make_measurements()
    values = correct.copy()
    values[:8, 1] *= 10  # enough to fill a bin of their own
    values[8] = 42, 84, 23.5  # each within its column's range
    result = rbmcli.detect_outliers(values)
    assert result.column_names == OUTPUT_COLUMNS
    assert result["row"].to_pylist() == list(range(1, 201))
    is_outlier = result["is_outlier"].to_numpy()
    assert is_outlier[:9].all()
    assert is_outlier[9:].mean() < 0.08
    assert result["column"].to_pylist()[:9] == ["2"] * 8 + ["3"]
    assert_allclose(result["expected"][:9].to_numpy(), [*correct[:8, 1], 16.8], rtol=0.08)
    assert_array_equal(result["column"].is_valid(), is_outlier)


@pytest.mark.slow
def test_the_command_writes_ids_and_expected_values_in_the_format_of_the_file(rbm, rng):
    lines = ["id;day;price;tax;total"]
    for index in range(150):
        price, tax = rng.uniform([10, 1], [90, 9]).round(2)
        total = price + tax + (0.5 if index == 1 else 0)
        if index == 1:
            correct = {"price": total - tax, "tax": total - price, "total": price + tax}
        day = f"{rng.integers(13, 29)}/03/{2042 if index == 0 else 2024}"
        lines.append(f"order-{index};{day};{price:.2f};{tax:.2f};{total:.2f}".replace(".", ","))
    Path("orders.csv").write_text("\n".join(lines) + "\n")
    rbm("outliers orders.csv -o result.csv")
    with open("result.csv", newline="") as file:
        wrong_year, wrong_total, *others = csv.DictReader(file, delimiter=";")
    assert list(wrong_year) == ["id", *OUTPUT_COLUMNS]
    assert (wrong_year["id"], wrong_year["column"]) == ("order-0", "day")
    assert wrong_year["expected"].endswith("/03/2024")
    assert wrong_total["is_outlier"] == "true"
    expected = correct[wrong_total["column"]]
    assert wrong_total["expected"] == f"{round(expected, 2):g}".replace(".", ",")
    assert sum(row["is_outlier"] == "true" for row in others) < 8


def test_unseen_categories_and_missing_cells_in_new_rows(table_model):
    new_rows = {
        "kind": ["cat", "yak", "dog", None, None],
        "weight": [None, 500.0, 300_000.0, 30.0, None],
        "sound": ["meow", "moo", "bark", "bark", None],
        "age": [5, 5, None, 5, None],
    }
    result = rbmcli.detect_outliers(
        pa.table(new_rows), model=table_model, reference=pa.table(make_table()), explain_all=True
    ).to_pydict()
    assert result["is_outlier"][:4] == [False, True, True, False]
    assert result["column"][1:3] == ["kind", "weight"]
    assert result["expected"][1] == "cow"
    assert 20 < float(result["expected"][2]) < 100
    assert result["column"][0] != "weight"
    assert result["column"][4] is None


@pytest.mark.slow
def test_scores_do_not_depend_on_the_unit_of_measurement():
    values = make_measurements(60).round()
    values[::5, 0] = np.nan
    scores = [rbmcli.detect_outliers(values * scale)["score"] for scale in (100, 100_000)]
    assert_allclose(*scores, atol=0.05)


def test_a_value_scores_higher_the_further_it_is_beyond_the_range(array_model):
    values = np.array([[50, value, 20] for value in (100, 140, 200, 1000, 1e30)])
    result = rbmcli.detect_outliers(values, model=array_model, reference=make_measurements())
    scores = result["score"].to_numpy()
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()
    assert result["is_outlier"].to_pylist() == [False, True, True, True, True]


def test_contamination_flags_that_fraction_of_a_frame(array_model):
    pandas = needs("pandas", "test")
    frame = pandas.DataFrame(make_measurements(100, seed=1), index=range(500, 600))
    result = rbmcli.detect_outliers(frame, model=array_model, contamination=0.2)
    assert result.index.equals(frame.index)
    assert result["is_outlier"].sum() == 20
    assert result["score"].median() == pytest.approx(0, abs=1e-5)


@pytest.mark.slow
def test_a_reference_trains_the_model_so_that_every_new_row_may_be_flagged():
    shifted = make_measurements(30, seed=1) + np.array([0, 60, 0])
    result = rbmcli.detect_outliers(shifted, reference=make_measurements())
    assert result["is_outlier"].to_numpy().all()


@pytest.mark.slow
def test_digits_of_another_class_rank_first(digits):
    labels = digits.labels.astype(int)
    indices = [*np.flatnonzero(labels == 0)[:5], *np.flatnonzero(labels == 1)[:200]]
    images = digits.values[:][indices].reshape(-1, 28, 28).astype(np.float32)
    images[10, :3] = np.nan
    result = rbmcli.detect_outliers(images)
    assert get_top_rows(result, 7) >= set(range(5))
    pixel_index = int(result["column"][0].as_py()) - 1
    assert abs(images[0].flat[pixel_index] - result["expected"][0].as_py()) > 128


@pytest.mark.slow
def test_a_defective_pixel_of_a_photograph_is_blamed(rng):
    images = smooth_pictures(rng, 120, (12, 12))
    images[7, 3, 4] = images.min() if images[7, 3, 4] > images.mean() else images.max()
    result = rbmcli.detect_outliers(images, explain_all=True)
    assert 7 in get_top_rows(result, 3)
    assert result["column"][7].as_py() == str(3 * 12 + 4 + 1)


def test_a_value_outside_the_range_of_binary_units_is_blamed(rng):
    bits = (rng.random((60, 5)) < 0.8).astype(float)
    model = start_trained_job(bits, None, epochs=5).model
    bits[3, 2] = 10
    result = rbmcli.detect_outliers(bits, model=model, as_is=True)
    assert get_top_rows(result, 1) == {3}
    assert result["column"][3].as_py() == "3"


def test_training_falls_back_to_no_linear_units_if_they_diverge(array_model, monkeypatch):
    assert array_model.settings["linear"] > 0
    monkeypatch.setattr(pretrain, "_RUNAWAY_WEIGHT", 3)  # below the copula's largest weight
    model = start_trained_job(make_measurements(), None, hidden=16, epochs=2).model
    assert model.settings["linear"] == 0
    with pytest.raises(rbmcli.DivergedError):
        start_trained_job(make_measurements(), None, hidden=16, epochs=2, linear=2)


def test_the_command_scores_with_a_saved_model(rbm, array_model):
    rbmcli.save(array_model, "trained.h5")
    values = make_measurements(40, seed=2)
    values[6, 0] *= 10
    np.save("new.npy", values)
    rbm("outliers new.npy -m trained.h5")
    assert Path("outliers.csv").read_text().splitlines()[7].split(",")[2:4] == ["true", "1"]


def test_invalid_requests_are_rejected(rbm, array_model):
    values = make_measurements(20)
    np.savetxt("data.csv", values, delimiter=",")
    np.savetxt("reference.csv", values, delimiter=",")
    for arguments in ("-o data.csv", "-o reference.csv --reference reference.csv"):
        assert "input" in rbm.fails(f"outliers data.csv {arguments}", error=rbmcli.OutputError)
    assert "below 0.5" in rbm.fails("outliers data.csv --contamination 0.7")
    with pytest.raises(rbmcli.DataError, match="too few rows to train on: 3"):
        rbmcli.detect_outliers(values[:3])
    with pytest.raises(rbmcli.DataError, match="`reference`"):
        rbmcli.detect_outliers(values[:3], model=array_model)
    relu_model = rbmcli.train(values, hidden=2, hidden_units="nrelu", epochs=1)
    with pytest.raises(rbmcli.UnsupportedOperationError, match="NReLU"):
        rbmcli.detect_outliers(values, model=relu_model)


@pytest.mark.slow
def test_minority_of_a_zero_inflated_column_ranks_below_an_extreme_row(rng):
    rows = rng.normal(size=(500, 4)).round(2)
    rows[:, 3] = np.where(rng.random(500) < 0.08, rng.uniform(10, 20, 500).round(2), 0)
    rows[0] = 12, 0, 0, 0
    assert np.argmax(rbmcli.detect_outliers(rows)["score"]) == 0
