"""Weights outside a `weight_mask` stay exactly zero, or the options are rejected."""

import signal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli.errors import DataError, OptionError, ResumeError

from ..support import smooth_pictures

MASK = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1], [1, 0, 1], [1, 0, 0], [1, 1, 1]])
SHORT_RUN = {"epochs": 2, "balance": False}


@pytest.fixture
def rows(rng):
    return (rng.random((40, 6)) < rng.random((40, 1))).astype(np.float32)


def assert_masked(weights, mask=MASK):
    assert_array_equal(weights != 0, mask)


@pytest.mark.parametrize(
    "options",
    [
        {"balance": True},
        {"hidden_units": "xrelu", "weight_decay": 0.01, "optimizer": "adam"},
        {"algorithm": "cd", "k": 1, "l1_decay": 0.01, "momentum": 0, "center": False},
        {"algorithm": "pt", "hidden": (3, 2), "k": 1, "temperatures": 2, "standardize": True},
    ],
)
def test_training_keeps_masked_weights_at_zero(rows, options):
    model = rbmcli.train(rows, weight_mask=MASK, **SHORT_RUN | options)
    assert_masked(model.layers[0].weights)


@pytest.mark.slow
def test_the_command_reads_a_mask_and_the_model_keeps_it(rbm, rows):
    np.save("rows.npy", rows)
    np.savetxt("mask.csv", MASK, "%d", ",")
    rbm("train rows.npy --weight-mask mask.csv --epochs 2 --no-balance")
    assert 'weight_mask = "mask.csv"' in rbm("info --toml").stdout
    rbm("export -o model.mat")
    rbm("import model.mat -o imported.h5")
    assert_masked(rbmcli.train(rows, init="imported.h5", **SHORT_RUN).layers[0].weights)
    assert "input" in rbm.fails("train rows.npy --weight-mask mask.csv -o mask.csv --force")


def test_a_mask_prunes_an_initial_model(rows):
    dense = rbmcli.train(rows, hidden=3, **SHORT_RUN)
    assert_masked(rbmcli.train(rows, init=dense, weight_mask=MASK, **SHORT_RUN).layers[0].weights)
    assert dense.layers[0].weights.all()


def test_a_resumed_run_keeps_its_mask(rows):
    options = SHORT_RUN | {"weight_mask": MASK, "standardize": True}
    with pytest.raises(rbmcli.Interrupted):
        rbmcli.train(rows, "m.h5", callback=lambda _: signal.raise_signal(signal.SIGINT), **options)
    with pytest.raises(ResumeError, match="weight_mask"):
        rbmcli.train(rows, "m.h5", resume=True, weight_mask=1 - MASK)
    resumed = rbmcli.train(rows, "m.h5", resume=True)
    assert_array_equal(resumed.layers[0].weights, rbmcli.train(rows, **options).layers[0].weights)


@pytest.mark.parametrize("from_random", [False, True])
def test_fine_tuning_keeps_masked_weights_at_zero(rows, from_random):
    model = rbmcli.train(rows, weight_mask=MASK, **SHORT_RUN)
    options = {"epochs": 2, "from_random": from_random}
    classifier = rbmcli.finetune(model, rows, labels=rows.sum(1) > 3, **options)
    assert_masked(classifier.layers[0].weights)
    [layer] = rbmcli.finetune(model, rows, task="reconstruct", **options).layers
    assert_masked(layer.weights)
    assert_masked(layer.parameters["down_weights"].T)


def test_binned_columns_are_masked_whole_and_stay_so_in_the_zero_sum_gauge(rng):
    measurements = rng.normal(size=(60, 6)) + rng.normal(size=(60, 1))
    model = rbmcli.train(measurements, weight_mask=MASK, visible_units="ordered", **SHORT_RUN)
    column_mask = model.layers[0].weight_mask.copy()
    assert len(column_mask) > len(MASK)
    rbmcli.export(model, "model.npz")
    assert_masked(np.load("model.npz")["weights_0"], column_mask)
    with pytest.raises(OptionError, match="cannot keep"):
        rbmcli.finetune(model, measurements, task="reconstruct")
    column_mask[0, 0] = False
    with pytest.raises(DataError, match="all the categories"):
        rbmcli.train(measurements, weight_mask=column_mask, visible_units="ordered")


@pytest.mark.parametrize("labels", [None, "color"])
def test_the_rows_of_a_mask_follow_the_columns_of_a_table(rng, labels):
    columns = {
        "height": rng.normal(size=60),
        "color": rng.choice(["red", "green", "blue"], 60),
        "smoker": rng.integers(2, size=60),
    }
    model = rbmcli.train(pa.table(columns), weight_mask=np.eye(3), labels=labels, **SHORT_RUN)
    names = [name.partition("=")[0] for name in model.codec.get_unit_names()]
    assert list(dict.fromkeys(names)) != list(columns)
    assert_masked(model.layers[0].weights, np.equal.outer(names, list(columns)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_mask": MASK.T}, "needs 6 rows"),
        ({"weight_mask": 0.5 * MASK}, "only 0"),
        ({"weight_mask": MASK, "hidden": 4}, "has 3 columns"),
        ({"weight_mask": MASK, "linear": 1}, "dense"),
    ],
)
def test_an_unusable_mask_is_rejected(rows, options, message):
    with pytest.raises(rbmcli.RbmError, match=message):
        rbmcli.train(rows, **options)


def test_whitened_images_are_rejected(rng):
    with pytest.raises(OptionError, match="whiten=0"):
        rbmcli.train(smooth_pictures(rng, 30, (6, 6)), whiten=6, weight_mask=MASK)
