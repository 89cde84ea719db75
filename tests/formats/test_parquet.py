"""Parquet files that are too large to hold, or are in parts."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import rbmcli
from rbmcli import rows
from rbmcli.data import disk

from ..conftest import needs


def test_a_streamed_table_has_the_columns_that_it_has_in_memory(monkeypatch, rng):
    count = 30_000

    def rare(usual, **at):
        values = np.resize(np.array(usual, object), count)
        values[[int(row[1:]) for row in at]] = list(at.values())
        return values.tolist()

    columns = {
        "colour": rare(["red", "blue", "green"], r20_003="mauve"),
        "coded": pa.array(rare(["a", "b"], r7="c")).dictionary_encode(),
        "flag": rare([0], r11=1),
        "dose": rare([0.0, 1.0, 1.0, 0.0, 0.0], r29_999=0.5, r13=None),
        "floor": rare([1, 2, 3, 4, 5], r1001=9),
        "size": rng.random(count),
        "counter": np.arange(count),
        "price": rare([1.0, 2.0, 7.0], r17_001=2.25),
        "wait": pa.array(np.arange(count), pa.duration("ns")),
        "until": pa.array(np.full(count, 2**31 - 1, np.int32), pa.date32()),
    }
    parquet.write_table(pa.table(columns), "rare.parquet", row_group_size=9000)
    whole = rbmcli.read("rare.parquet", columns={"floor": "categorical"})
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", 1000)
    streamed = rbmcli.read("rare.parquet", columns={"floor": "categorical"})
    assert isinstance(streamed.values, disk.DiskRows)
    assert (streamed.schema, streamed.form) == (whole.schema, whole.form)
    assert "counter" not in streamed.schema.header
    assert_array_equal(streamed.values[:], whole.values)


@pytest.mark.slow
def test_a_streamed_table_is_filled_like_a_whole_one(monkeypatch, rng):
    table = {"kind": ["a", "b"] * 200, "x": [None, *rng.random(399).round(2)]}
    model = rbmcli.train(pa.table(table), epochs=1)
    table["kind"][5], table["x"][6] = "new", 0.123456
    parquet.write_table(pa.table(table), "a.parquet")
    whole = rbmcli.impute(model, "a.parquet", steps=5)
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", 100)
    assert rbmcli.impute(model, "a.parquet", steps=5) == whole
    assert whole["x"][6].as_py() == 0.123456


@pytest.mark.parametrize("most_held", [10, 10**6])
def test_a_folder_of_parts_is_one_table(monkeypatch, most_held):
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", most_held)
    for name, part in {
        "site=01/part-2": {"x": [1, 2, 4], "kind": pa.array(["p", "q", "p"], pa.string_view())},
        "site=01/part-10": {"x": [7.5], "kind": pa.array(["q"], pa.string_view())},
        "site=02/part-0": {"x": [-1.0, 3.0]},
    }.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table(part), f"data/{name}.parquet")
    Path("data/_temporary").mkdir()
    parquet.write_table(pa.table({"x": [9]}), "data/_temporary/part.parquet")
    for name in ("_SUCCESS", "README.md"):
        Path("data", name).touch()
    dataset = rbmcli.read("data", missing=-1)
    assert dataset.schema.labels() == ["kind=q", "site=02", "x"]
    nan = np.nan
    expected = [[0, 1, 0, 1, nan, nan], [0, 0, 0, 0, 1, 1], [1, 2, 4, 7.5, nan, 3]]
    assert_array_equal(dataset.values[:].T, expected)
    with pytest.raises(rbmcli.RbmError, match=r"part-0\.parquet"):
        rbmcli.sample(rbmcli.train("data", epochs=1), 1, "data/site=02/part-0.parquet")


@pytest.mark.parametrize("max_values_held", [10, 10**6])
@pytest.mark.parametrize("index_names", [[None], ["label"], ["site", None]])
def test_a_saved_frame_reads_as_it_does_in_memory(monkeypatch, rng, index_names, max_values_held):
    pandas = needs("pandas", "test")
    grades = rng.choice([1, 2, 10], 30)
    frame = pandas.DataFrame(
        {
            "x": rng.normal(size=30),
            "region": pandas.Categorical(grades),
            "grade": pandas.Categorical(grades, ordered=True),
            "month": pandas.period_range("2020-01", periods=30, freq="M"),
            "dose": [".", "NA", *(f"{dose:.2f}" for dose in rng.random(28))],
        }
    )
    frame = frame.set_index([rng.permutation(90)[:30] for _ in index_names]).rename_axis(
        index_names
    )
    frame.to_parquet("a.parquet")
    expected = rbmcli.read(frame)
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", max_values_held)
    actual = rbmcli.read("a.parquet")
    assert actual.schema == expected.schema
    assert actual.schema.header == ("x", "region", "grade", "dose")
    assert actual.labels is None
    assert_array_equal(actual.values[:], expected.values[:])
    assert np.isnan(actual.values[:]).sum() == 2


@pytest.mark.slow
def test_a_saved_index_survives_imputation_and_is_not_sampled(rng):
    pandas = needs("pandas", "test")
    frame = pandas.DataFrame(
        {"x": [None, *rng.normal(size=29)], "dose": [*(f"{n}.50" for n in range(29)), "."]},
        index=pandas.Index(rng.permutation(90)[:30], name="patient"),
    )
    frame.to_parquet("a.parquet")
    model = rbmcli.train("a.parquet", epochs=1, hidden=2)
    rbmcli.impute(model, "a.parquet", "b.parquet", steps=2)
    imputed = pandas.read_parquet("b.parquet")
    pandas.testing.assert_frame_equal(imputed, rbmcli.impute(model, frame, steps=2))
    assert imputed["dose"].iloc[:29].equals(frame["dose"].iloc[:29])
    assert 0.5 <= float(imputed["dose"].iloc[29]) <= 28.5
    assert rbmcli.sample(model, 2, steps=2).column_names == ["x", "dose"]
    assert "patient" in rbmcli.read("a.parquet", columns={"patient": "ordered"}).schema.header
