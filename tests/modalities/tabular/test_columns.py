"""A table's columns: type inference, matching to a model, and output."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import rbmcli
from rbmcli.formats import text
from rbmcli.modalities.tabular import cell_encoding

from ...conftest import needs
from ...files import cells, write


@pytest.mark.slow
def test_columns_of_new_files_are_matched_by_name(rbm, animals):
    model = rbmcli.train("animals.csv", "model.h5", epochs=3)
    write("reordered.csv", [[row[n] for n in (6, 4, 3, 2, 1)] for row in animals])
    write("single.csv", [animals[0], animals[2]])
    expected = rbmcli.transform(model, "animals.csv")
    assert_array_equal(rbmcli.transform(model, "reordered.csv"), expected)
    assert_allclose(rbmcli.transform(model, "single.csv"), expected[1:2], atol=1e-5)
    write("short.csv", [row[:3] + row[4:] for row in animals])
    assert "tame" in rbm.fails("transform short.csv -o f.npy", error=rbmcli.DataMismatchError)


@pytest.mark.slow
def test_options_override_column_types_and_select_the_label(rbm, animals):
    log = rbm(
        "train animals.csv --epochs 30 --column tame=categorical --column weight=ignore --labels"
        " colour --classes brown,black"
    ).stderr
    assert "tame: categorical" in log
    assert "weight: left out (as asked)" in log
    assert "colour: the label" in log
    rbm("finetune animals.csv --classes brown,black")
    result = rbm("evaluate animals.csv -m classifier.h5 --classes brown,black --json")
    assert json.loads(result.stdout)["error_rate"] == 0
    command = "train animals.csv --force --column height=ignore"
    assert "'height'" in rbm.fails(command, error=rbmcli.OptionError)


@pytest.mark.slow
def test_codes_booleans_and_case_variants_are_equivalent_across_formats(rbm):
    rows = [
        [
            f"{n:05}",
            ("01234", "09999", "50000")[n % 3],
            ("TRUE", "FALSE")[n % 2],
            ("Yes", "no", "yes", "Yes")[n % 4],
            n / 7,
        ]
        for n in range(40)
    ]
    rows[0][2] = ""
    write("a.csv", [["id", "zip", "flag", "answer", "x"], *rows])
    rbm("train a.csv --epochs 2")
    categories = {
        column.name: column.categories for column in rbmcli.load("model.h5").codec.schema.columns
    }
    assert (categories["zip"][0], categories["answer"]) == ("01234", ("Yes", "no"))
    rbm("impute a.csv -o imputed.csv")
    assert cells("imputed.csv")[1][2] in ("TRUE", "FALSE")
    rbm("impute a.csv -o imputed.parquet")
    assert parquet.read_table("imputed.parquet")["id"][4].as_py() == "00004"
    expected = rbmcli.transform("model.h5", "imputed.csv")
    assert_array_equal(rbmcli.transform("model.h5", "imputed.parquet"), expected)


@pytest.mark.slow
def test_table_of_numeric_codes_is_imputed_to_an_array_file(rbm):
    write("a.csv", [["month", "x"], *([f"0{n % 3 + 1}", n / 7 if n else "NA"] for n in range(30))])
    rbm("train a.csv --epochs 2")
    rbm("impute a.csv -o imputed.npy --steps 8")
    assert_array_equal(np.load("imputed.npy")[1:4], [[2, 1 / 7], [3, 2 / 7], [1, 3 / 7]])


@pytest.mark.slow
def test_impute_returns_a_data_frame_for_a_data_frame(animals):
    frame = needs("pandas", "test").read_csv("animals.csv").set_axis(range(500, 620))
    frame["kind"] = frame["kind"].astype("category")
    imputed = rbmcli.impute(rbmcli.train(frame), frame)
    assert imputed.loc[501, "kind"] == "cat"
    assert imputed["weight"][1:].equals(frame["weight"][1:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"columns": {"weight": "ignore", "tame": "categorical"}},
        {"labels": "colour"},
        {"groups": "kind", "labels": "tame", "valid": 0.3},
        {"visible_units": "categorical", "columns": {"weight": "gaussian"}},
    ],
)
def test_options_have_the_same_effect_on_a_dataset_and_its_file(animals, options):
    actual = rbmcli.train(rbmcli.read("animals.csv"), epochs=2, **options)
    expected = rbmcli.train("animals.csv", epochs=2, **options)
    assert (actual.codec.schema, actual.codec.label) == (
        expected.codec.schema,
        expected.codec.label,
    )
    assert_array_equal(actual.layers[0].weights, expected.layers[0].weights)


def test_dataset_retains_its_reading_options(animals):
    first = rbmcli.read("animals.csv", labels="colour", columns={"tame": "categorical"})
    second = rbmcli.read(first, columns={"weight": "ignore"})
    assert [column[:2] for column in second.schema.columns] == [
        ("tame", "categorical"),
        ("kind", "categorical"),
        ("seen", "number"),
    ]
    assert (second.label_column, second.labels.tolist()) == ("colour", first.labels.tolist())


def test_binary_dataset_accepts_categorical_units(rng):
    np.savetxt("bits.csv", rng.integers(0, 2, (30, 4)), "%d", ",")
    model = rbmcli.train(rbmcli.read("bits.csv"), visible_units="categorical", epochs=1)
    assert rbmcli.info(model)["layers"][0]["visible"] == "4 categorical (of 2)"


def test_training_reads_its_file_once(animals, monkeypatch):
    read_paths = []
    read_all = text.read_all
    monkeypatch.setattr(text, "read_all", lambda path: read_paths.append(path) or read_all(path))
    rbmcli.train("animals.csv", visible_units="categorical", epochs=1, hidden=2)
    assert len(read_paths) == 1


def test_column_types_of_a_dataset_override_visible_units():
    write("a.csv", [["kind", "x"], *(["abc"[n % 3], n / 7] for n in range(30))])
    dataset = rbmcli.read("a.csv", columns={"kind": "categorical"})
    model = rbmcli.train(dataset, visible_units="gaussian", epochs=1)
    assert rbmcli.info(model)["layers"][0]["visible"] == "1 categorical (of 3) + 1 gaussian"


def test_reading_a_dataset_with_the_same_options_is_idempotent(animals, rng):
    options = {"labels": "colour", "groups": "site", "columns": {"tame": "categorical"}}
    dataset = rbmcli.read("animals.csv", **options)
    assert rbmcli.read(dataset.select(slice(1, 3)), **options).schema == dataset.schema
    write("px.csv", [["label", *map(str, "abcdef")], *rng.integers(0, 9, (20, 7)).tolist()])
    images = rbmcli.read("px.csv", shape="2x3")
    assert rbmcli.read(images, labels="label").image_shape == (2, 3)


def test_table_model_rejects_sequences(family, rng):
    np.savetxt("a.csv", rng.normal(size=(20, 6)), delimiter=",")
    model = rbmcli.train("a.csv", epochs=1)
    for data in ("family.fasta", rbmcli.read("family.fasta")):
        with pytest.raises(rbmcli.DataMismatchError, match="aligned sequences"):
            rbmcli.transform(model, data)


@pytest.mark.slow
def test_lazy_one_hot_expansion_gives_identical_results(animals, monkeypatch):
    def train_and_impute():
        model = rbmcli.train("animals.csv", epochs=2, valid=0.2)
        return model.layers[0].weights, rbmcli.impute(model, "animals.csv", steps=5)

    expected_weights, expected_table = train_and_impute()
    monkeypatch.setattr(cell_encoding, "_MAX_EXPANDED_VALUES", 0)
    assert not isinstance(rbmcli.read("animals.csv").values, np.ndarray)
    weights, table = train_and_impute()
    assert_array_equal(weights, expected_weights)
    assert table == expected_table
