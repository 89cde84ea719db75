"""Models, checkpoints and exports written by earlier releases remain compatible.

These tests use only the public API and h5py, so that they do not depend on internal names.
"""

import contextlib
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rbmcli

from ..fixtures.make import (
    EXPORTS,
    HERE,
    MODELS,
    compute_outputs,
    outputs,
    read_description,
    train_model,
)

FORMAT_1 = HERE / "format-1"
FORMAT_2 = HERE / "format-2"
FORMAT_2_FILES = sorted(FORMAT_2.glob("*/*.h5"))
FORMAT_DOCUMENT = HERE.parents[1] / "docs/model-file.md"

# These allow for float32 rounding, which differs between processors and BLAS builds.
OUTPUT_TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}
PARAMETER_TOLERANCE = {"rtol": 1e-4, "atol": 2e-5}

# 0.2.0 ranked items of equal popularity in an order that depended on the processor.
PROCESSOR_DEPENDENT_OUTPUTS = frozenset(
    f"evaluate_ratings.{metric}_of_popularity" for metric in ("precision", "recall", "ndcg")
)
# Exports use the zero-sum gauge, which adds one constant to every categorical model's energies.
GAUGE_DEPENDENT_OUTPUTS = frozenset({"evaluate.free_energy", "evaluate.log_z"})

# For each run in format-1/runs: the model that it fine-tunes, if any, and its data.
FORMAT_1_RUNS = {
    "stack": (None, "colour.npz"),
    "tempered": (None, "digits.npz"),
    "rescaled": (None, "digits.npz"),
    "table": (None, "table.csv"),
    "family": (None, "family.fasta"),
    "classifier": ("colour.h5", "colour.npz"),
    "imported": ("runs/foreign.h5", "gaps.csv"),
}


def read_datasets(path, prefix=""):
    """Return the HDF5 datasets whose names start with `prefix`, except `description`."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {
            name: file[name][:]
            for name in names
            if name.startswith(prefix)
            and name != "description"
            and isinstance(file[name], h5py.Dataset)
        }


def load_format_1_model(path):
    """Return the model at `path` and the path of its training data."""
    return rbmcli.load(path), path.with_name(read_description(path)["trained_on"]["data"])


def assert_arrays_close(actual, expected, **tolerance):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].shape == values.shape, name
        if values.dtype.kind == "f":
            assert_allclose(actual[name], values, err_msg=name, **tolerance)
        else:
            assert_array_equal(actual[name], values, err_msg=name)


def assert_runs_match(actual_path, expected_path, is_balanced=False, **tolerance):
    """Compare the parameters and histories of two model files.

    Balancing moves the visible biases after the last update, by a Monte Carlo estimate whose size is
    not stored. If the runs are balanced, those match only within its noise.
    """
    # Saving migrates the expected model to the current format.
    expected = rbmcli.load(expected_path)
    rbmcli.save(expected, "expected.h5")
    actual_arrays = read_datasets(actual_path, "layers/")
    expected_arrays = read_datasets("expected.h5", "layers/")
    for name in list(expected_arrays):
        if is_balanced and name.endswith("visible_bias"):
            assert_allclose(actual_arrays.pop(name), expected_arrays.pop(name), atol=0.15)
    assert_arrays_close(actual_arrays, expected_arrays, **tolerance)
    ignored = {"seconds": 0, "swap_rates": 0, "singular_values": 0}
    history = rbmcli.load(actual_path).history
    for record, expected_record in zip(history, expected.history, strict=True):
        follows_balancing = is_balanced and record is history[-1]
        rtol = 0.01 if follows_balancing else 1e-4
        assert record | ignored == pytest.approx(expected_record | ignored, rel=rtol)


def assert_reproduces_stored_outputs(name, model, ignored=frozenset()):
    actual = compute_outputs(name, model)
    with np.load(FORMAT_2 / f"outputs/{name}.npz") as arrays:
        expected = dict(arrays)
    assert actual.keys() == expected.keys()
    for key in sorted(expected.keys() - PROCESSOR_DEPENDENT_OUTPUTS - ignored):
        tolerance = dict(OUTPUT_TOLERANCE)
        if expected[key].dtype.kind == "f":
            # Rounding error is proportional to the array's range, which is 255 for pixels.
            tolerance["atol"] *= np.nanmax(np.abs(expected[key]), initial=1)
        assert_arrays_close({key: actual[key]}, {key: expected[key]}, **tolerance)


def find_populated_keys(value, prefix=""):
    """Yield the dotted path of each JSON key whose value is not null, false, zero or empty."""
    if isinstance(value, list):
        for item in value:
            yield from find_populated_keys(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            if item:
                yield prefix + key
                yield from find_populated_keys(item, f"{prefix}{key}.")


def read_documented_names(column_header):
    """Return the code spans in the first column of one table in docs/model-file.md."""
    text = FORMAT_DOCUMENT.read_text(encoding="utf-8")
    table = text.split(f"| {column_header} |")[1].split("\n\n")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return set(re.findall(r"`(.+?)`", " ".join(cells)))


@pytest.fixture
def format_2_copy():
    """Copy format-2 into the working directory, because models record relative data paths."""
    shutil.copytree(FORMAT_2, ".", dirs_exist_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.h5")), ids=lambda path: path.stem)
def test_format_1_model_reproduces_stored_outputs(path):
    with np.load(path.with_name(f"{path.stem}-outputs.npz")) as expected:
        for name, values in outputs(*load_format_1_model(path)).items():
            assert_allclose(values, expected[name], rtol=1e-5, atol=1e-6)


def test_format_1_pcd_checkpoint_resumes():
    with contextlib.chdir(shutil.copytree(FORMAT_1, "copy")):
        Path("checkpoint.h5").rename("resumed.h5.partial")
        resumed = rbmcli.train("digits.npz", "resumed.h5", resume=True)
        expected = rbmcli.load("digits.h5")
    assert_allclose(resumed.layers[0].weights, expected.layers[0].weights, atol=1e-3)


@pytest.mark.parametrize("name", FORMAT_1_RUNS)
def test_format_1_checkpoint_resumes_to_stored_model(name):
    pretrained, data = FORMAT_1_RUNS[name]
    with contextlib.chdir(shutil.copytree(FORMAT_1, "copy")):
        Path(f"runs/{name}-stopped.h5").rename("resumed.h5.partial")
        if pretrained:
            rbmcli.finetune(pretrained, data, "resumed.h5", resume=True)
        else:
            rbmcli.train(data, "resumed.h5", resume=True)
        assert_runs_match("resumed.h5", f"runs/{name}.h5", atol=2e-6)


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("runs/export-*")), ids=lambda path: path.name)
def test_format_1_export_imports(path):
    model, data = load_format_1_model(FORMAT_1 / f"{path.stem.removeprefix('export-')}.h5")
    imported = rbmcli.import_model(path)
    assert_arrays_close(outputs(imported, data), outputs(model, data), rtol=1e-4, atol=1e-6)


def test_format_1_classifier_of_imported_model_imputes_from_visible_biases():
    path = FORMAT_1 / "runs/imported.h5"
    datasets = read_datasets(path)
    Path("row.csv").write_text("a,b,c,d,e,f\n1,0,NA,NA,NA,NA\n1,0,1,0,1,0\n")
    visible = [1, 0, *expit(datasets["layers/0/visible_bias"][2:])]
    expected = expit(visible @ datasets["layers/0/weights"] + datasets["layers/0/hidden_bias"])
    assert_allclose(rbmcli.transform(path, "row.csv")[0], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("format_2_copy")
@pytest.mark.parametrize("name", MODELS)
def test_format_2_model_reproduces_stored_outputs(name):
    assert_reproduces_stored_outputs(name, rbmcli.load(f"models/{name}.h5"))


def convert_to_format_2(description):
    """Return a migrated description without what format 3 adds, which must have neutral values."""
    assert description["format_version"] == 3
    assert description.pop("missingness", []) == []
    assert not any(description.pop("minima", []))
    assert description.pop("layout", None) is None
    settings = description["settings"]
    assert settings.get("pretraining", settings).pop("constraints", None) is None
    assert not settings.get("pretraining", settings).pop("standardize", False)
    if "constraints" in description:
        description |= {"links": [], "sums": []}
        for constraint in description.pop("constraints"):
            if constraint.pop("kind") == "lookup":
                description["links"].append(constraint)
            else:
                description["sums"].append(
                    {key: constraint[key] for key in ("columns", "factors", "total")}
                )
    return description | {"format_version": 2}


@pytest.mark.parametrize("path", FORMAT_2_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_format_2_file_round_trips_without_loss(path):
    rbmcli.save(rbmcli.load(path), "saved.h5")

    actual = read_datasets("saved.h5")
    expected = read_datasets(path)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(actual[name], values, err_msg=name, strict=True)

    # JSON text distinguishes 1 from 1.0 and from true, and makes NaN equal to itself.
    actual_json, expected_json = (
        json.dumps(description | {"written_by": None}, sort_keys=True, indent=1)
        for description in (
            convert_to_format_2(read_description("saved.h5")),
            read_description(path),
        )
    )
    assert actual_json.splitlines() == expected_json.splitlines()


@pytest.mark.slow
@pytest.mark.usefixtures("format_2_copy")
@pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if spec.has_checkpoint])
def test_format_2_checkpoint_resumes_to_stored_model(name, monkeypatch):
    # The stored models were balanced whether or not their chains mixed.
    monkeypatch.setattr("rbmcli.learn.finish.are_chains_mixing", lambda *arguments: False)
    checkpoint = Path(f"checkpoints/{name}.h5").rename("resumed.h5.partial")
    completed_epochs = rbmcli.load(checkpoint).history

    resumed = train_model(name, "resumed.h5", resume=True)

    # A restarted run would reach the same weights, but would record other durations.
    assert 0 < len(completed_epochs) < len(resumed.history)
    assert resumed.history[: len(completed_epochs)] == completed_epochs
    assert rbmcli.load("resumed.h5").settings == rbmcli.load(f"models/{name}.h5").settings
    is_balanced = resumed.settings.get("balance", False)
    assert_runs_match("resumed.h5", f"models/{name}.h5", is_balanced, **PARAMETER_TOLERANCE)


@pytest.mark.usefixtures("format_2_copy")
@pytest.mark.parametrize("filename", EXPORTS)
def test_format_2_export_imports_and_reproduces_stored_outputs(filename):
    model = rbmcli.import_model(f"exports/{filename}")
    assert_reproduces_stored_outputs(Path(filename).stem, model, GAUGE_DEPENDENT_OUTPUTS)


def test_format_2_fixtures_were_written_by_release_0_2_0():
    versions = {read_description(path)["written_by"] for path in FORMAT_2_FILES}
    assert versions == {"rbmcli 0.2.0"}


def test_format_2_fixtures_cover_every_codec_and_network():
    descriptions = [read_description(path) for path in FORMAT_2_FILES]
    codecs = {description["codec"] for description in descriptions}
    networks = {description["network"] for description in descriptions}
    assert codecs == {"array", "picture", "whitened", "patches", "table", "sequence", "ratings"}
    assert networks == {"stack", "classifier", "regressor", "autoencoder", "recommender"}


def test_format_2_fixtures_populate_every_documented_key():
    top_level_keys = read_documented_names("Key in `description`")
    assert {"format_version", "bins", "written_by"} <= top_level_keys
    nested_keys = {
        "layers.more_hidden",
        "layers.origin",
        "layers.visible.categories",
        "layers.visible.places",
        "schema.columns.categories",
        "schema.columns.style",
        "schema.columns.kept",
        "schema.header",
        "schema.label",
        "schema.alphabet",
        "bins.edges",
        "bins.means",
        "bins.marginal",
        "dialect.names",
        "dialect.spellings",
        "trained_on.files",
        "checkpoint.step",
        "checkpoint.finished",
    }
    populated = set(find_populated_keys([read_description(path) for path in FORMAT_2_FILES]))
    format_3_keys = {"constraints", "missingness", "minima", "layout"}
    assert (top_level_keys | nested_keys) - populated == format_3_keys


def test_format_2_fixtures_contain_every_documented_dataset():
    format_3_names = {"layers/0/weight_mask", "layers/N/hidden_block_B_NAME"}
    documented = read_documented_names("Name") - {"description"} - format_3_names
    assert {"scaling/offset", "checkpoint/..."} <= documented
    stored = {name for path in FORMAT_2_FILES for name in read_datasets(path)}
    for name in documented:
        pattern = re.sub(r"NAME|\.\.\.|N|B", ".+", name)
        assert any(re.fullmatch(pattern, dataset) for dataset in stored), name
