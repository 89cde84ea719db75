"""A model that lacks a required key or dataset is rejected, and the error names what is missing.

A key's name here is its dotted path in the JSON description, without list indices.
"""

import fnmatch
import json
import re
import shutil

import h5py
import numpy as np
import pytest

import rbmcli
from rbmcli.file_keys import MissingKeyError
from rbmcli.serialization import model_file, schema

from ..fixtures.make import HERE

FORMAT_1 = HERE / "format-1"
FORMAT_2 = HERE / "format-2"

every_format_2_file = pytest.mark.parametrize(
    "path", sorted(FORMAT_2.glob("*/*.h5")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)

OPTIONAL_KEYS = (
    # Nothing reads it.
    "written_by",
    # The metrics of an epoch depend on the run.
    "history.*",
    # Only the options that the caller gave are recorded.
    "trained_on.options.*",
    # These are absent from a model that was first saved in format 1.
    "trained_on.options",
    "trained_on.files",
    "trained_on.valid_fraction",
    "trained_on.checksum",
    "trained_on.valid_checksum",
    "settings.meets_gaps",
    # Only a fine-tuned model of patches has it.
    "settings.pooled",
    # A copy of the source model's settings. It is empty if that model was imported.
    "settings.pretraining.*",
)

# Every description has these keys, but these codecs do not read them.
IMAGE_KEYS = ("framing", "preparation")
COLUMN_KEYS = ("bins", "bounds", "interpolates")
ROW_KEYS = (
    "schema",
    "image_shape",
    "label",
    "label_type",
    "label_classes",
    "infer_missing",
    "other_scales",
)
UNUSED_KEYS_BY_CODEC = {
    "picture": (),
    "whitened": (),
    "patches": (),
    "array": IMAGE_KEYS,
    "table": IMAGE_KEYS,
    "sequence": (*IMAGE_KEYS, *COLUMN_KEYS),
    "ratings": (*IMAGE_KEYS, *COLUMN_KEYS, *ROW_KEYS),
}

# An array of zeros is omitted from a checkpoint.
OPTIONAL_DATASETS = ("checkpoint/*",)
# A fine-tuned model's upper layers have no moments if they came from an imported model.
OPTIONAL_FINETUNED_DATASETS = ("layers/[1-9]/data_moments",)


def read_arrays(path):
    """Return every dataset of an HDF5 file by name."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][:] for name in names if isinstance(file[name], h5py.Dataset)}


def parse_description(arrays):
    return json.loads(arrays["description"].tobytes())


def find_key_paths(value, parent_path=()):
    """Yield the keys and list indices that lead to each key of a JSON value, at any depth."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from find_key_paths(item, (*parent_path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*parent_path, key)
            yield from find_key_paths(item, (*parent_path, key))


def format_key_name(key_path):
    return ".".join(part for part in key_path if isinstance(part, str))


def remove_key(arrays, key_path):
    """Return a copy of `arrays` whose description lacks one key."""
    description = parse_description(arrays)
    parent = description
    for part in key_path[:-1]:
        parent = parent[part]
    del parent[key_path[-1]]
    return arrays | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}


def remove_dataset(arrays, removed_name):
    return {name: values for name, values in arrays.items() if name != removed_name}


def find_missing_key(arrays):
    """Return the key that `schema.from_arrays` reports as missing, or None if it succeeds."""
    try:
        schema.from_arrays(arrays)
    except MissingKeyError as error:
        return re.search(r"'(.+)'", str(error))[1]
    return None


def matches_any(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def write_model_file(path, arrays):
    """Write `arrays` as a format-2 model file with a valid checksum."""
    with h5py.File(path, "w") as file:
        file.attrs["format"] = np.bytes_(b"rbmcli-model")
        file.attrs["format_version"] = 2
        file.attrs["sha256"] = np.bytes_(model_file.compute_checksum(arrays))
        file.update(arrays)


@pytest.mark.slow
@every_format_2_file
def test_each_key_is_required_unless_listed_as_optional(path):
    arrays = read_arrays(path)
    description = parse_description(arrays)
    optional_patterns = [*OPTIONAL_KEYS, *UNUSED_KEYS_BY_CODEC[description["codec"]]]
    if description["network"] != "classifier":
        optional_patterns.append("classes")
    # The items of a list are read alike, so each key is removed from only one of them.
    key_paths = {format_key_name(key_path): key_path for key_path in find_key_paths(description)}

    actual = {}
    expected = {}
    for name, key_path in key_paths.items():
        actual[name] = find_missing_key(remove_key(arrays, key_path))
        expected[name] = None if matches_any(name, optional_patterns) else key_path[-1]
    if "spectrum" in description:  # this null key says that the dataset is absent
        expected["spectrum"] = "codec/spectrum"
    assert actual == expected


@every_format_2_file
def test_each_dataset_is_required_unless_listed_as_optional(path):
    arrays = read_arrays(path)
    optional_patterns = list(OPTIONAL_DATASETS)
    if parse_description(arrays)["pretraining_epochs"] is not None:
        optional_patterns += OPTIONAL_FINETUNED_DATASETS

    actual = {name: find_missing_key(remove_dataset(arrays, name)) for name in arrays}
    expected = {name: None if matches_any(name, optional_patterns) else name for name in arrays}
    assert actual == expected


def test_mixture_is_optional_as_a_pair_of_datasets():
    arrays = read_arrays(FORMAT_2 / "models/array-pcd.h5")
    del arrays["layers/0/mixture_shares"]
    del arrays["layers/0/mixture_means"]
    assert schema.from_arrays(arrays).layers[0].mixture is None


@pytest.mark.parametrize(
    "key_path",
    [
        ("format_version",),
        ("bins", 0, "edges"),
        ("layers", 0, "visible", 0, "width"),
        ("settings", "scale"),
        ("trained_on", "rows"),
    ],
    ids=format_key_name,
)
def test_load_rejects_file_with_missing_key(key_path):
    arrays = read_arrays(FORMAT_2 / "models/table.h5")
    write_model_file("incomplete.h5", remove_key(arrays, key_path))
    with pytest.raises(rbmcli.ModelFileError, match=f"'{key_path[-1]}'"):
        rbmcli.load("incomplete.h5")


@pytest.mark.parametrize("name", ["description", "scaling/offset", "layers/0/data_moments"])
def test_load_rejects_file_with_missing_dataset(name):
    arrays = read_arrays(FORMAT_2 / "models/table.h5")
    write_model_file("incomplete.h5", remove_dataset(arrays, name))
    with pytest.raises(rbmcli.ModelFileError, match=f"'{name}'"):
        rbmcli.load("incomplete.h5")


@pytest.mark.parametrize("name", ["format_version", "sha256"])
def test_load_rejects_file_with_missing_attribute(name):
    shutil.copyfile(FORMAT_2 / "models/table.h5", "incomplete.h5")
    with h5py.File("incomplete.h5", "r+") as file:
        del file.attrs[name]
    with pytest.raises(rbmcli.ModelFileError, match=f"'{name}'"):
        rbmcli.load("incomplete.h5")


def test_import_rejects_export_with_missing_key():
    with np.load(FORMAT_2 / "exports/whitened.npz") as arrays:
        np.savez("incomplete.npz", **remove_key(dict(arrays), ("format_version",)))
    with pytest.raises(rbmcli.ModelFileError, match="'format_version'"):
        rbmcli.import_model("incomplete.npz")


@pytest.mark.parametrize(
    "path", sorted(FORMAT_1.rglob("*.h5")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_format_1_model_has_every_required_key_after_saving(path):
    model = rbmcli.load(path)
    rbmcli.save(model, "migrated.h5")
    assert json.dumps(rbmcli.info("migrated.h5")) == json.dumps(rbmcli.info(model))
