"""A resumed run gives the same model as an uninterrupted one, or is rejected."""

import functools
import itertools
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rbmcli
from benchmarks import kills
from rbmcli import rows
from rbmcli.learn import loop, order

from ..files import write

MAX_INTERRUPTIONS = 100


@pytest.fixture
def dataset(digits):
    return digits.select(slice(230))


@pytest.fixture
def progress_every_step(monkeypatch):
    """Make the training loop call the progress callback after every step."""
    monkeypatch.setattr(loop, "_SECONDS_PER_BURST", 0)


def make_interrupting_callback(call_count):
    """Return a progress callback that raises SIGINT when it has been called `call_count` times."""
    call_numbers = itertools.count(1)

    def callback(progress):
        if next(call_numbers) == call_count:
            signal.raise_signal(signal.SIGINT)

    return callback


def assert_models_equal(actual, expected):
    """Assert that the parameters and the histories are identical, except for durations."""
    for actual_layer, expected_layer in zip(actual.layers, expected.layers, strict=True):
        assert_array_equal(actual_layer.parameters.flat, expected_layer.parameters.flat)
    for actual_record, expected_record in zip(actual.history, expected.history, strict=True):
        assert actual_record | {"seconds": 0} == expected_record | {"seconds": 0}


def train_with_interruptions(train, step_interval):
    """Interrupt and resume `train` every `step_interval` steps, and return the finished model."""
    for interruption_count in range(MAX_INTERRUPTIONS):
        callback = make_interrupting_callback(step_interval)
        try:
            model = train(output="model.h5", resume=True, callback=callback)
        except rbmcli.Interrupted:
            assert os.listdir() == ["model.h5.partial"]
        else:
            assert interruption_count > 1
            Path("model.h5").unlink()
            return model
    pytest.fail(f"the run was unfinished after {MAX_INTERRUPTIONS} interruptions")


@pytest.mark.slow
@pytest.mark.usefixtures("progress_every_step")
@pytest.mark.parametrize(
    "options",
    [
        {"hidden": (12, 8, 5), "valid": 0.1},
        {
            "hidden": (12, 5),
            "algorithm": "pcd",
            "optimizer": "adam",
            "binarize": "sample",
            "chains": 7,
        },
        {"hidden": 9, "algorithm": "pt", "temperatures": 3, "chains": 5, "sparsity": 0.1},
        {"hidden": (9, 4), "visible_units": "gaussian"},
    ],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_interrupted_training_matches_uninterrupted(dataset, monkeypatch, options, is_streamed):
    data = dataset
    if is_streamed:
        monkeypatch.setattr(rows, "MOST_VALUES_HELD", 100)
        monkeypatch.setattr(order, "_VALUES_PER_WINDOW", 784 * 100)
        data = dataset.values.astype(float)
    train = functools.partial(rbmcli.train, data, epochs=2, batch_size=50, **options)

    expected = train()
    for step_interval in (3, 5):  # within epochs, and at their ends
        assert_models_equal(train_with_interruptions(train, step_interval), expected)


@pytest.mark.slow
@pytest.mark.usefixtures("progress_every_step")
@pytest.mark.parametrize(
    "options", [{"shift": 1}, {"valid": 0.3, "patience": 2, "learning_rate": 0.05}]
)
def test_interrupted_finetuning_matches_uninterrupted(dataset, digit_model, options):
    finetune = functools.partial(
        rbmcli.finetune, digit_model, dataset, epochs=12, batch_size=50, **options
    )
    expected = finetune()
    for step_interval in (3, 4):
        assert_models_equal(train_with_interruptions(finetune, step_interval), expected)


@pytest.mark.slow
def test_killed_runs_resume_to_identical_weights():
    assert kills.main(4) == 4


def test_resume_repeats_or_extends_run_and_rejects_other_changes(rbm, dataset):
    np.save("train.npy", dataset.values)
    np.save("other.npy", dataset.values[::-1])
    command = (
        "train train.npy --hidden 8 --schedule constant --learning-rate 0.05 --init-hidden-bias 0"
        " --algorithm cd --resume"
    )
    rbm(f"{command} --epochs 2")
    model_contents = Path("model.h5").read_bytes()

    assert "already finished" in rbm(f"{command} --epochs 2").stderr
    expected_messages = {
        "train train.npy --hidden 9 --resume": "--hidden is [9], but was [8]",
        f"{command} --epochs 1": "--epochs is 1, but was 2",
        "train other.npy --resume": "training data",
        "train train.npy --resume --valid other.npy": "--valid data",
        "train train.npy --resume --valid 0.2": "--valid differs",
    }
    for changed_command, expected_message in expected_messages.items():
        assert expected_message in rbm.fails(changed_command, error=rbmcli.ResumeError)
    assert Path("model.h5").read_bytes() == model_contents

    rbm(f"{command} --epochs 5")
    rbm(f"{command} --epochs 5 -o uninterrupted.h5")
    assert_models_equal(rbmcli.load("model.h5"), rbmcli.load("uninterrupted.h5"))


def test_resume_rejects_swapped_column_names(rbm, rng):
    table_rows = rng.integers(0, 2, (40, 3)).tolist()
    write("table.csv", [["a", "b", "c"], *table_rows])
    rbm("train table.csv --epochs 1 --algorithm cd")
    write("table.csv", [["b", "a", "c"], *table_rows])
    message = rbm.fails("train table.csv --epochs 2 --resume", error=rbmcli.ResumeError)
    assert "training data" in message


@pytest.mark.slow
def test_force_keeps_existing_model_until_new_run_finishes(dataset):
    rbmcli.train(dataset, "model.h5", hidden=4, epochs=1)
    model_contents = Path("model.h5").read_bytes()

    callback = make_interrupting_callback(1)
    with pytest.raises(rbmcli.Interrupted):
        rbmcli.train(dataset, "model.h5", hidden=6, epochs=3, force=True, callback=callback)
    with pytest.raises(rbmcli.DivergedError):
        rbmcli.train(dataset, "model.h5", visible_units="gaussian", learning_rate=9, force=True)

    assert Path("model.h5").read_bytes() == model_contents


def test_resume_repeats_reading_options_and_file_options(rbm, rng):
    np.save("transposed.npy", rng.random((12, 60)) < 0.3)
    np.save("weights.npy", rng.random(60))
    rbm("train transposed.npy --transpose --hidden 4 --epochs 1 --algorithm cd -o initial.h5")
    command = (
        "train transposed.npy --transpose --weights weights.npy --init initial.h5 --algorithm cd"
        " --schedule constant --learning-rate 0.05 --batch-size 20 --no-balance"
    )
    rbm(f"{command} --epochs 1 --keep snapshots")
    rbm("train transposed.npy --resume --epochs 3")

    rbm(f"{command} --epochs 3 -o uninterrupted.h5")
    assert_models_equal(rbmcli.load("model.h5"), rbmcli.load("uninterrupted.h5"))
    assert Path("snapshots/step-0000008.h5").exists()
    assert "snapshots" not in rbmcli.as_config("model.h5")


def test_resumed_finetuning_repeats_label_options(rbm, saved):
    Path("labels.txt").write_text("a\nb\nc\n" * 10)
    rbm("finetune some.npy --labels labels.txt --classes a,c --epochs 1")
    rbm("finetune some.npy --resume --epochs 2")
    classifier = rbmcli.load("classifier.h5")
    assert classifier.network.classes == ["a", "c"]
    assert len(classifier.stage_histories[1]) == 2
