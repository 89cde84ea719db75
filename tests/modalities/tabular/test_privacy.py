"""The privacy limits count people, and no person's high-precision value is stored or sampled."""

import re
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.data import splits
from rbmcli.modalities.tabular import reading
from rbmcli.modalities.tabular.bins import fit_numeric_bins
from rbmcli.modalities.tabular.marginal import fit_marginal
from rbmcli.modalities.tabular.precision import find_precise_values

from ...conftest import needs
from ...files import write

PERSON_COUNT = 40
VISIT_COUNT = 6
PEOPLE = np.arange(PERSON_COUNT).repeat(VISIT_COUNT)
QUICK = {"hidden": 2, "epochs": 1, "linear": 0}


def read_saved_numbers(path):
    """Return every number in a model file's arrays, attributes and text."""
    numbers = []
    with h5py.File(path) as file:
        nodes = [file]
        file.visititems(lambda _, node: nodes.append(node))
        contents = [value for node in nodes for value in node.attrs.values()]
        contents += [node[()] for node in nodes if isinstance(node, h5py.Dataset)]
    for content in map(np.asarray, contents):
        if content.dtype.kind in "fi":
            numbers += content.ravel().tolist()
        else:
            numbers += map(float, re.findall(rb"-?\d+\.\d+(?:e[-+]?\d+)?", content.tobytes()))
    return np.array(numbers, float)


def assert_absent(secrets, numbers):
    assert not np.isclose(np.unique(numbers)[:, None], secrets, rtol=1e-11, atol=0).any()


def list_stored_numbers(bins):
    return np.array([*bins.edges, *bins.means, *bins.marginal.values])


def get_columns(dataset):
    return {column.name: column for column in dataset.schema.columns}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("id_name", "options"),
    [
        ("id", {}),
        ("id", {"scale": "standard"}),
        ("who", {"groups": "who"}),
        (None, {}),
        (None, {"scale": "standard"}),
    ],
)
def test_exact_values_reach_neither_the_model_file_nor_samples(rng, id_name, options):
    ages = rng.uniform(20, 90, PERSON_COUNT)
    dose, debt, marker = rng.uniform(100, 200, 3)
    columns = {
        "age": ages[PEOPLE],
        "bed": [f"b{person}" for person in PEOPLE],  # determines age
        "x": rng.normal(size=len(PEOPLE)).round(2),
        "dose": np.where(PEOPLE == 3, dose, 0),
        "debt": np.where(PEOPLE == 4, debt, 1000 * (PEOPLE % 2)),
        "marker": pa.array(np.full(len(PEOPLE), marker), mask=PEOPLE != 5),
    }
    if id_name:
        columns[id_name] = PEOPLE
    rbmcli.train(pa.table(columns), output="model.h5", **QUICK, **options)
    secrets = [*ages, dose, debt, marker]
    saved_numbers = read_saved_numbers("model.h5")
    assert 1000 in saved_numbers
    assert_absent(secrets, saved_numbers)
    samples = rbmcli.sample("model.h5", 200, steps=2)
    assert_absent(secrets, np.concatenate([samples[name] for name in ("age", "dose", "debt")]))
    assert samples["marker"].null_count == 200


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_each_bin_and_segment_has_five_people(rng, noise):
    people = np.arange(60).repeat(rng.integers(1, 30, 60))
    values = rng.choice(10**6, 60, replace=False)[people] + noise * rng.normal(size=len(people))
    bins = fit_numeric_bins(0, values, bin_width=0.1, people=people)
    assert len(bins.means) > 5
    for boundaries in (bins.edges, bins.marginal.values[1:-1]):
        indices = np.searchsorted(boundaries, values)
        pairs = np.unique([indices, people], axis=1)
        assert np.bincount(pairs[0]).min() >= 5
        assert pairs.shape[1] == 60  # no boundary lies within one person's values
    assert not len(bins.marginal.atoms)
    assert values.min() + 1 < bins.marginal.values[0] < bins.marginal.values[-1] < values.max() - 1


def test_a_value_is_an_atom_only_if_five_people_hold_it(rng):
    values = rng.integers(1000, 90000, PERSON_COUNT)
    values[:5] = 500
    values[5:9] = 700
    bins = fit_numeric_bins(0, values[PEOPLE], bin_width=0.3, people=PEOPLE)
    assert_array_equal(bins.marginal.atoms, [500])


def test_a_column_of_one_person_stores_two_digits():
    values = np.array([84213.0, 84377.0, 84501.0] * 4)
    bins = fit_numeric_bins(0, values, bin_width=0.3, people=np.zeros(12, int))
    assert set(list_stored_numbers(bins)) == {84000}


def test_a_rare_value_between_atoms_is_not_the_mean_of_a_bin():
    values = np.repeat([0, 1000, 84213], [100, 100, 1])
    assert 84213 not in list_stored_numbers(fit_numeric_bins(0, values, bin_width=0.1))


def test_an_edge_beside_an_atom_does_not_determine_the_next_value(rng):
    secrets = rng.uniform(5, 9, 50)
    bins = fit_numeric_bins(0, np.append(np.zeros(200), secrets), bin_width=0.3)
    assert 0 < bins.edges[0] < secrets.min()
    assert_absent(secrets, 2 * np.array(bins.edges))


@pytest.mark.parametrize("repeat_count", [2, 4, 50])
def test_repeated_precise_values_are_rounded_without_an_id(rng, repeat_count):
    secrets = np.sort(rng.uniform(20, 90, 30))
    marginal = fit_marginal(secrets, np.full(30, repeat_count))
    assert_absent(secrets, marginal.values)
    assert_allclose(marginal.values[0], secrets[0], atol=0.06)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(7) / 3,
        np.log([1, 2, 3, 5, 8]),
        (np.arange(5) - 2.1234567) / 1.37,
        [0.5, 12999.99],
        [0.600000023841858, 23.6000003814697],
    ],
)
def test_rescaled_grids_and_short_decimals_stay_exact(values):
    bins = fit_numeric_bins(0, np.repeat(values, 20), bin_width=0.3)
    assert_array_equal(bins.marginal.atoms, values)


@pytest.mark.parametrize("source", ["id", "ignored id", "column", "array"])
def test_categories_and_constants_count_people(source):
    diagnoses = np.where(PEOPLE % 2, "flu", "cold").astype(object)
    diagnoses[PEOPLE == 0] = "rare hereditary disorder"
    columns = {"diagnosis": diagnoses, "surname": [f"Name{person}" for person in PEOPLE]}
    columns["x"] = np.arange(len(PEOPLE)) % 7
    groups = np.where(PEOPLE < 25, 0, PEOPLE)
    columns["employer"] = pa.array(["Acme"] * len(PEOPLE), mask=groups > 0)
    id_columns, options = {
        "id": ({"id": groups}, {}),
        "ignored id": ({"id": groups}, {"columns": {"id": "ignore"}}),
        "column": ({"who": groups}, {"groups": "who"}),
        "array": ({}, {"groups": groups}),
    }[source]
    dataset = rbmcli.read(pa.table(columns | id_columns), **options)
    assert get_columns(dataset)["diagnosis"].categories == ("flu", "cold")
    assert "surname" not in get_columns(dataset)
    assert dataset.form.constants == ()
    assert rbmcli.read(pa.table(columns)).form.constants == (("employer", "Acme"),)


ROWS = np.arange(240)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"id": ROWS}, None),
        ({"id": ROWS // 30}, "id"),
        ({"store_id": ROWS % 4}, None),
        ({"id": ROWS, "visit_id": ROWS // 2, "family_id": ROWS // 8}, "family_id"),
        ({"id": ROWS // 2, "school_id": ROWS // 8}, "id"),
        ({"hospital_id": ROWS // 8, "PatientID": [f"P{row // 2}" for row in ROWS]}, "PatientID"),
        ({"hospital_id": ROWS // 8, "patient_id": ROWS}, None),
        ({"parent_id": ROWS * (ROWS % 4 == 0)}, None),
        ({"date_key": 20240101 + ROWS % 28}, None),
    ],
)
def test_the_id_column_that_identifies_people_is_selected(columns, expected, caplog):
    with caplog.at_level("INFO", "rbmcli"):
        dataset = rbmcli.read(pa.table({**columns, "x": ROWS % 7 * 1.5}))
    assert dataset.id_column == expected
    assert (dataset.groups is None) == (expected is None)
    assert (f"{expected} identifies" in caplog.text) == bool(expected)


def test_groups_override_the_id_and_rows_without_an_id_are_separate_people():
    table = pa.table({"id": pa.array(ROWS // 4, mask=ROWS < 8), "x": ROWS % 7 * 1.5})
    dataset = rbmcli.read(table)
    assert len(set(dataset.groups)) == 8 + 58
    regrouped = rbmcli.read(dataset, groups=ROWS % 9)
    assert_array_equal(regrouped.groups, ROWS % 9)
    assert regrouped.id_column is None


def write_visits(rng):
    write("visits.csv", [["id", "x"], *zip(PEOPLE, rng.normal(size=len(PEOPLE)), strict=True)])


def test_split_keeps_a_person_on_one_side(rng):
    write_visits(rng)
    train, test = rbmcli.split("visits.csv", test=0.25)
    assert len(set(test.groups)) == PERSON_COUNT / 4
    assert set(train.groups).isdisjoint(test.groups)


def test_validation_keeps_a_person_on_one_side(rng):
    write_visits(rng)
    with mock.patch.object(splits, "partition_rows", wraps=splits.partition_rows) as partition:
        rbmcli.train("visits.csv", valid=0.25, **QUICK)
    _, is_held_out = partition.call_args.args
    assert is_held_out.mean() == 0.25
    assert set(PEOPLE[is_held_out]).isdisjoint(PEOPLE[~is_held_out])


@pytest.mark.slow
def test_a_checkpoint_that_was_split_by_row_resumes_with_that_split(rng):
    """Release 0.2.0 detected no people, and recorded no split."""
    write_visits(rng)
    with mock.patch.object(reading, "find_person_column", return_value=None):
        model = rbmcli.train("visits.csv", "first.h5", valid=0.25, **QUICK)
    expected = model.provenance.trained_on.pop("valid_rows")
    rbmcli.save(model, "model.h5")
    for epoch_count in (2, 3):
        resumed = rbmcli.train("visits.csv", "model.h5", epochs=epoch_count, resume=True)
        assert resumed.provenance.trained_on["valid_rows"] == expected


def test_each_cluster_of_the_mixture_has_five_people(rng):
    people = np.arange(12).repeat(20)
    values = 100 * rng.normal(size=(12, 2))[people] + rng.normal(size=(240, 2))
    table = pa.table({"id": people, "x": values[:, 0], "y": values[:, 1]})
    model = rbmcli.train(table, scale="standard", **QUICK)
    assert model.layers[0].mixture.shares.min() >= 5 / 12 - 1e-6


def test_groups_for_a_dataset_apply_to_its_categories():
    diagnoses = np.where(PEOPLE % 2, "flu", "cold").astype(object)
    diagnoses[PEOPLE == 0] = "rare hereditary disorder"
    dataset = rbmcli.read(pa.table({"diagnosis": diagnoses}))
    regrouped = rbmcli.read(dataset, groups=PEOPLE)
    assert get_columns(regrouped)["diagnosis"].categories == ("flu", "cold")


@pytest.mark.parametrize("name", ["patient_id", "PatientNo", "subject"])
def test_named_index_of_a_frame_identifies_people(rng, name):
    people = np.arange(40).repeat(8)
    salaries = rng.uniform(2e4, 2e5, 40).round(2)
    columns = {name: people, "salary": salaries[people], "x": rng.normal(size=len(people))}
    frame = needs("pandas", "test").DataFrame(columns).set_index(name)
    assert (
        len(set(rbmcli.read(frame).groups))
        == len(set(rbmcli.read(frame, groups=name).groups))
        == 40
    )
    model = rbmcli.train(frame, hidden=4, epochs=1, balance=False)
    assert not rbmcli.sample(model, 200, steps=2).salary.isin(salaries).any()


def test_id_of_a_product_does_not_identify_people(rng):
    columns = {"product_id": rng.integers(100, 130, 300), "x": rng.normal(size=300)}
    assert rbmcli.read(needs("pandas", "test").DataFrame(columns)).groups is None


def test_three_arbitrary_values_are_not_taken_for_a_grid(rng):
    triples = np.sort(rng.uniform(0, 10, (200, 3)))
    assert np.mean([find_precise_values(triple).all() for triple in triples]) > 0.97
    assert not find_precise_values(np.array([1, 2, 4]) / 3).any()


def test_rare_value_among_frequent_dates_is_not_sampled_far_from_them(rng):
    weeks = 1_646_092_800 + 604_800 * rng.integers(0, 12, 300)
    weeks[0] += 86_400
    marginal = fit_marginal(*np.unique(weeks.astype(float), return_counts=True))
    assert weeks.min() <= marginal.values[0] <= marginal.values[-1] <= weeks.max()
