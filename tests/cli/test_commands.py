"""What the commands report and write."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rbmcli
from benchmarks.harness import ROOT

from ..draw.pixels import tiles
from ..files import write


@pytest.mark.slow
def test_train_logs_the_data_and_each_epoch_and_prints_json(rbm):
    result = rbm("train --hidden 16 --epochs 3 --valid 0.1 --json --filters filters")
    report = json.loads(result.stdout)
    assert report["device"] == "cpu"
    assert [record["epoch"] for record in report["history"]] == [1, 2, 3]
    assert {"layer", "seconds", "reconstruction_error", "valid_reconstruction_error"} < set(
        report["history"][0]
    )
    assert "Read mnist-5k: 4,500 rows of 28x28 pixels; values 0 to 255" in result.stderr
    assert "epoch 2/3" in result.stderr
    assert " left" in result.stderr
    assert sorted(path.name for path in Path("filters").iterdir())[-1] == "epoch-003.png"


def test_singa_preset_warns_of_too_few_rows_and_plots_the_tutorial_grid(rbm):
    assert "fewer than the 50,000" in rbm("train --preset singa --epochs 1 --filters f").stderr
    weights = rbmcli.load("model.h5").layers[0].weights[:, :100].T
    expected = (weights - weights.min(1, keepdims=True)) / np.ptp(weights, axis=1, keepdims=True)
    with Image.open("f/epoch-001.png") as image:
        assert image.size == (289, 289)
        assert_allclose(tiles(image, (28, 28), across=10).reshape(100, -1), expected, atol=1 / 255)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [1, 2, 101])
def test_any_row_count_trains(rbm, digits, row_count):
    np.save("few.npy", digits.values[:row_count])
    history = json.loads(rbm("train few.npy --epochs 2 --batch-size 100 --json").stdout)["history"]
    # After two updates, the model is near the one that reconstructs every row as the mean row.
    pixels = digits.values[:row_count] / 255
    is_standardized = "gaussian" in rbm("info").stdout
    variances = pixels.var(axis=0)
    expected = np.count_nonzero(variances) if is_standardized else variances.sum()
    assert history[-1]["reconstruction_error"] == pytest.approx(expected, rel=0.05, abs=0.1)


def test_features_are_the_same_in_every_format(rbm, saved):
    for extension in ("npy", "npz", "h5", "mat", "csv"):
        rbm(f"transform some.npy -o f.{extension}")
    with h5py.File("f.h5") as hdf5, np.load("f.npz") as npz:
        copies = [hdf5["features"][:], npz["features"], scipy.io.loadmat("f.mat")["features"]]
    for features in (*copies, np.loadtxt("f.csv", np.float32, delimiter=",", skiprows=1)):
        assert_array_equal(features, np.load("f.npy"))


def test_info_lists_the_layers_and_devices_lists_the_cpu(rbm, saved):
    assert "784 bernoulli -> 200 bernoulli" in rbm("info").stdout
    assert json.loads(rbm("devices --json").stdout)["devices"][0]["usable"]


def test_column_names_are_escaped_in_the_terminal_and_in_plots(rbm):
    write(
        "escapes.csv",
        [["$\\bad{$", "\x1b[31m[red]"], *([n % 7 + 0.5, n % 3 + 0.5] for n in range(20))],
    )
    assert "\x1b" not in rbm("train escapes.csv --epochs 1").stderr + rbm("info").stdout
    assert "\x1b" not in rbm("visualize weights").output
    assert "\x1b" not in rbm.fails("info", "\x1b[31m")


def test_help_does_not_import_numpy_or_logging():
    command = [sys.executable, "-X", "importtime", "-m", "rbmcli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert "rbmcli.options.training" in result.stderr
    assert "numpy" not in result.stderr
    assert "logging" not in result.stderr


def test_train_help_lists_options_under_their_groups(rbm):
    sections = {text.partition(":")[0]: text for text in rbm("train --help").stdout.split("\n\n")}
    assert "--learning-rate X" in sections["Optimization"]
    assert "--delimiter" in sections["File parsing"]
    assert "--threads N" in sections["Compute"]
