"""`sample`, `impute` and `evaluate` on realistic tables, with ids, dates, totals and free text."""

import csv
import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ...conftest import needs
from ...files import write

ROW_COUNT = 600


def read_records(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_records(path, rows):
    write(path, [list(rows[0]), *(list(row.values()) for row in rows)])


def make_orders():
    """Return rows in which zip determines county, and net + tax = total."""
    rng = np.random.default_rng(1)
    rows = []
    for index in range(ROW_COUNT):
        town = int(rng.geometric(0.04))
        sex = ("male", "female")[index % 2]
        net = rng.integers(1000, 9000)
        tax = rng.integers(100, 900)
        row = {
            "order_id": 500 + index,
            "sex": sex,
            "zip": 10000 + 7 * town,
            "county": "NESW"[town % 4],
        }
        row |= {"net": f"{net / 100:.2f}", "tax": f"{tax / 100:.2f}"}
        row["total"] = f"{(net + tax) / 100:.2f}"
        row["day"] = f"{date(2021, 1, 4) + timedelta(7 * int(rng.integers(200))):%d.%m.%Y}"
        row |= {"shop": "Main", "remark": f"ring Secret{index} before the van leaves"}
        row["rating"] = ("low", "medium", "high")[int(net > 4000) + int(net > 7000)]
        row["class"] = ("lost", "paid")[int(rng.random() < (0.2, 0.8)[index % 2])]
        rows.append({name: str(cell) for name, cell in row.items()})
    return rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("orders")
    write_records(directory / "orders.csv", make_orders())
    rbmcli.train(directory / "orders.csv", directory / "model.h5", hidden=48)
    return directory / "model.h5"


def is_consistent(row):
    has_correct_total = abs(float(row["net"]) + float(row["tax"]) - float(row["total"])) < 0.005
    return has_correct_total and row["county"] == "NESW"[(int(row["zip"]) - 10000) // 7 % 4]


def compute_paid_fraction(rows, sex):
    return np.mean([row["class"] == "paid" for row in rows if row["sex"] == sex])


@pytest.mark.slow
def test_samples_have_the_output_schema_and_satisfy_dependencies_and_constraints(rbm, model):
    log = rbm("sample -n 1000 -m", model).stderr
    originals = make_orders()
    samples = read_records("samples.csv")
    assert list(samples[0]) == list(originals[0])
    assert "left empty: remark" in log
    assert {(row["shop"], row["remark"]) for row in samples} == {("Main", "")}
    assert len({row["order_id"] for row in originals + samples}) == ROW_COUNT + 1000
    assert {row["zip"] for row in samples} <= {row["zip"] for row in originals}
    assert np.mean(list(map(is_consistent, samples))) > 0.99
    assert {date(*map(int, row["day"].split(".")[::-1])).weekday() for row in samples} == {0}
    for sex in ("male", "female"):
        assert compute_paid_fraction(samples, sex) == pytest.approx(
            compute_paid_fraction(originals, sex), abs=0.08
        )
    assert b"Secret" not in Path(model).read_bytes()


def test_ordinal_scales_and_postal_codes_are_detected(model):
    columns = {column.name: column for column in rbmcli.load(model).codec.schema.columns}
    assert columns["rating"].categories == ("low", "medium", "high")
    assert (columns["zip"].unit, columns["zip"].is_open) == ("categorical", True)


@pytest.mark.slow
def test_given_clamps_columns_and_conditions_the_others(rbm, model):
    rbm("sample -n 500 --steps 100 --given sex=female --given net=12.34 -m", model)
    samples = read_records("samples.csv")
    assert {(row["sex"], row["net"]) for row in samples} == {("female", "12.34")}
    assert compute_paid_fraction(samples, "female") > 0.65
    assert np.mean([row["rating"] == "low" for row in samples]) > 0.9
    cases = [("sex=other", "female, male"), ("net=1e6", "1e6"), ("age=3", "'age'")]
    for given, expected in cases:
        assert expected in rbm.fails(f"sample --given {given} -m", model, error=rbmcli.RbmError)


def test_imputation_is_consistent_and_limited_to_requested_columns(rbm, model):
    originals = make_orders()[:60]
    rows = make_orders()[:60]
    names = "zip", "county", "tax", "class", "day", "shop"
    for index, row in enumerate(rows):
        row[names[index % 6]] = ""
    write_records("missing.csv", rows)
    rbm("impute missing.csv -o imputed.csv -m", model)
    imputed = read_records("imputed.csv")
    assert all(all(row.values()) and is_consistent(row) for row in imputed)
    assert [row["tax"] for row in imputed] == [row["tax"] for row in originals]
    assert all(re.fullmatch(r"\d\d\.\d\d\.20\d\d", row["day"]) for row in imputed)
    rbm("impute missing.csv -o partial.csv --only tax,class -m", model)
    empty_columns = {name for row in read_records("partial.csv") for name in row if not row[name]}
    assert empty_columns == {"zip", "county", "day", "shop"}

    rbm("impute missing.csv -o draws.csv --draws 5 -m", model)
    draws = read_records("draws.csv")
    assert [row["draw"] for row in draws] == [str(index // 60 + 1) for index in range(300)]
    for imputed_row, original_row in zip(draws, rows * 5, strict=True):
        assert all(imputed_row[name] == cell for name, cell in original_row.items() if cell)
    assert len({row["day"] for row in draws[4::60]}) > 3


def test_unseen_category_is_an_outlier_and_is_preserved(rbm, model):
    rows = make_orders()[:100]
    rows[7]["sex"] = "other"
    rows[7]["class"] = ""
    rows[9]["total"] = "5000.00"
    write_records("new.csv", rows)
    assert "1 in sex" in rbm("impute new.csv -o imputed.csv -m", model).stderr
    assert read_records("imputed.csv")[7]["sex"] == "other"
    metrics = rbmcli.evaluate(model, "new.csv", scores=True, chains=50, steps=50)
    assert metrics["unseen_rows"] == 1
    assert set(np.argsort(metrics["scores"]["log_likelihood"])[:2]) == {7, 9}


def test_label_is_optional_and_does_not_affect_features(model):
    rows = make_orders()[:50]
    write_records("a.csv", rows)
    write_records("b.csv", [{**row, "class": "paid"} for row in rows])
    write_records(
        "c.csv", [{name: cell for name, cell in row.items() if name != "class"} for row in rows]
    )
    write_records("d.csv", [{**row, "class": "lost"} for row in rows])
    for name in "bc":
        assert_array_equal(rbmcli.transform(model, f"{name}.csv"), rbmcli.transform(model, "a.csv"))
    options = {"scores": True, "chains": 20, "steps": 20}
    paid, absent, lost = (
        np.array(rbmcli.evaluate(model, f"{name}.csv", **options)["scores"]["log_likelihood"])
        for name in "bcd"
    )
    assert_allclose(absent, np.logaddexp(paid, lost), atol=0.05)
    classifier = rbmcli.finetune(model, "a.csv", epochs=2)
    expected = rbmcli.predict(classifier, "a.csv").probabilities
    assert_array_equal(rbmcli.predict(classifier, "c.csv").probabilities, expected)


@pytest.fixture
def frame(rng):
    pandas = needs("pandas", "test")
    x = rng.normal(size=80)
    columns = {
        "x": x.astype(np.float32),
        "flag": x > 0,
        "count": pandas.array(rng.poisson(3, 80), "Int16"),
        "grade": pandas.Categorical(
            np.take([30, 10, 20], np.digitize(x, [-0.4, 0.4])), [30, 20, 10, 5]
        ),
        "band": pandas.cut(x, [-9, -0.5, 0.5, 9]),
        "word": rng.choice(["a", "b", "c"], 80),
        "when": pandas.Timestamp("2020-01-01", tz="Asia/Tokyo")
        + pandas.to_timedelta(range(80), "h"),
        "nothing": np.nan,
        "target": (x > 0.3).astype(int),
    }
    return pandas.DataFrame(columns, index=range(900, 980))


def test_pandas_dtypes_are_preserved(frame):
    incomplete = frame.copy()
    for index, name in enumerate(("x", "count", "grade", "band", "word", "when")):
        incomplete.loc[900 + index, name] = None
    model = rbmcli.train(incomplete, hidden=8, epochs=20)
    imputed = rbmcli.impute(model, incomplete, steps=8)
    assert imputed.dtypes.equals(frame.dtypes)
    assert imputed[6:].equals(frame[6:])
    assert imputed.isna().sum().sum() == len(frame)
    samples = rbmcli.sample(model, 30, steps=10)
    assert samples.dtypes.drop("band").equals(frame.dtypes.drop("band"))
    assert list(samples.band.cat.categories) == list(map(str, frame.band.cat.categories))
    draws = rbmcli.impute(model, frame.assign(word=np.nan, grade=None), draws=2, steps=8)
    assert len(draws) == 2
    for draw in draws:
        assert set(draw.word) <= set("abc")
        assert set(draw.grade) <= {10, 20, 30}
    scores = rbmcli.evaluate(model, frame, scores=True, method="none")["scores"]
    assert scores.index.equals(frame.index)


@pytest.mark.slow
def test_polars_dtypes_are_preserved(rng):
    polars = needs("polars", "test")
    words = [None, *rng.choice(["a", "b", "c"], 59).tolist()]
    columns = {"enum": words, "category": words[::-1], "text": [*words[30:], *words[:30]]}
    columns |= {"n": [*range(0, 177, 3), None], "flag": [None, *(rng.random(59) < 0.5).tolist()]}
    columns["day"] = [
        None,
        *(date(2020, 1, 1) + timedelta(int(index)) for index in rng.integers(0, 99, 59)),
    ]
    types = {
        "enum": polars.Enum(["c", "b", "a"]),
        "category": polars.Categorical,
        "n": polars.UInt8,
    }
    frame = polars.DataFrame(columns, schema_overrides=types)
    model = rbmcli.train(frame, hidden=8, epochs=5)
    imputed = rbmcli.impute(model, frame, steps=8)
    assert imputed.schema == frame.schema == rbmcli.sample(model, 9, steps=10).schema
    assert imputed.drop_nulls().height == 60
    assert imputed[1:29].equals(frame[1:29])


@pytest.mark.parametrize("label", ["target", "flag", "grade"])
def test_predicted_labels_have_the_training_label_type(frame, label):
    frame = frame[["x", "word", label]]
    model = rbmcli.train(frame, labels=label, hidden=8, epochs=2)
    rbmcli.finetune(model, frame, "classifier.h5", epochs=40, learning_rate=0.03)
    prediction = rbmcli.predict("classifier.h5", frame)
    assert prediction.classes == sorted(set(frame[label]))
    assert (prediction.labels == frame[label]).mean() > 0.8


def train_and_sample(frame, count=200):
    model = rbmcli.train(frame, "model.h5", hidden=4, epochs=2, balance=False, force=True)
    return rbmcli.sample(model, count, steps=5, complete=True)


def test_personal_data_is_absent_from_samples_and_the_model_file(rng):
    pandas = needs("pandas", "test")
    people = {
        "name": [f"Ann{index} Lee" for index in range(60)],
        "who": [f"Bo {index}" for index in range(60)],
    }
    people["salary"] = rng.uniform(1e4, 9e4, 60).round(2)
    frame = pandas.concat([pandas.DataFrame(people)] * 2, ignore_index=True)
    frame["feedback"] = ["Jane Roe left", "Jane Roe left", "bob@x.org", *["none"] * 117]
    frame["why"] = ["sent home with pills", "ok", *[None] * 118]
    frame["bonus"] = [81234.56, 45678.12, 99321.77, *[None] * 117]
    samples = train_and_sample(frame)
    assert samples[["name", "why"]].isna().all().all()
    assert set(samples.feedback) == {"none"}
    assert not (samples.salary.isin(frame.salary) | samples.bonus.isin(frame.bonus)).any()
    assert not re.search(b"Jane|bob@|pills|Ann", Path("model.h5").read_bytes())


def test_months_time_zones_two_digit_years_and_codes_are_preserved(rng):
    pandas = needs("pandas", "test")
    days = rng.integers(0, 9000, 150)
    dates = pandas.Timestamp("1990-01-01") + pandas.to_timedelta(days, "D")
    columns = {"month": dates.to_period("M").to_timestamp(), "period": dates.to_period("M")}
    columns |= {"local": dates.tz_localize("America/New_York"), "store_id": days % 4}
    columns["born"] = (dates - pandas.DateOffset(years=35)).strftime("%d/%m/%y")
    columns |= {"zip5": 10000 + 37 * (days % 40), "gain": np.append([800, 5000, 9000], [0] * 147)}
    frame = pandas.DataFrame(columns)
    samples = train_and_sample(frame, 500)
    assert set(samples.month.dt.day) == {1}
    assert set(samples.local.dt.hour) == {0}
    assert samples.zip5.isin(frame.zip5).all()
    assert set(samples.store_id) == set(range(4))
    assert 0 < (samples.gain > 0).mean() < 0.06
    imputed = rbmcli.impute("model.h5", frame.assign(born=None), steps=8)
    assert imputed.born.str[-2:].astype(int).between(55, 80).all()


def test_booleans_and_zero_one_values_are_equivalent(rng):
    frame = needs("pandas", "test").DataFrame(
        {"x": rng.normal(size=50), "on": rng.random(50) < 0.5}
    )
    model = rbmcli.train(frame, hidden=4, epochs=1)
    bits = frame.astype(float)
    assert_array_equal(rbmcli.transform(model, bits), rbmcli.transform(model, frame))
    bits.loc[0, "on"] = np.nan
    assert set(rbmcli.impute(model, bits, steps=8).on) == {0, 1}
