"""An array of trials, cells and time bins is split by trial or by time, and outputs keep its axes."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.learn import search
from rbmcli.modalities.rows.saved_split import restore_split

AXIS_ORDERS = list(itertools.permutations(range(3)))
TRAINING_OPTIONS = {"hidden": 3, "epochs": 1, "algorithm": "cd"}


def make_indexed_recording(trial_count, bin_count):
    """Return trials x 2 cells x bins, in which the cells hold the trial index and the bin index."""
    return np.indices((trial_count, bin_count)).transpose(1, 0, 2)


def get_axis_options(order):
    """Return the options for trials x cells x bins, transposed by `order`."""
    return {"trial_axis": order.index(0), "column_axis": order.index(1)}


@pytest.fixture
def spikes(rng):
    return (rng.random((10, 6, 12)) < 0.3).astype(np.uint8)


@pytest.mark.parametrize("order", AXIS_ORDERS)
@pytest.mark.parametrize("extension", [".npy", ".mat", ".h5"])
def test_a_split_holds_out_whole_trials_and_keeps_the_axes(order, extension):
    recording = make_indexed_recording(10, 7)
    paths = f"train{extension}", f"test{extension}"
    options = get_axis_options(order)
    rbmcli.split(recording.transpose(order), 0.3, paths, **options)
    parts = [rbmcli.read(path, **options) for path in paths]
    trials = [np.unique(part.values[:, 0]).astype(int) for part in parts]
    assert [len(indices) for indices in trials] == [7, 3]
    assert sorted(np.concatenate(trials)) == list(range(10))
    for part, indices in zip(parts, trials, strict=True):
        assert_array_equal(
            part.layout.restore_array(part.values), recording[indices].transpose(order)
        )


@pytest.mark.parametrize("trial_count", [None, 1, 2])
def test_too_few_trials_are_split_into_blocks_of_time(trial_count):
    recording = make_indexed_recording(trial_count or 1, 500)
    data, axis = (recording, 1) if trial_count else (recording[0], 0)
    rbmcli.split(data, 0.2, ("train.npy", "test.npy"), column_axis=axis)
    bins = np.load("test.npy")[..., 1, :].reshape(-1, 100).astype(int)
    assert_array_equal(np.load("test.npy"), data[..., bins[0]])
    assert set(np.bincount(bins[0] // 10)) == {0, 10}


def test_labels_for_each_trial_stratify_the_split():
    recording = make_indexed_recording(20, 4)
    conditions = np.arange(20) // 5
    np.savez("recording.npz", data=recording, labels=conditions)
    np.savetxt("labels.txt", conditions, "%d", header="0", comments="")  # as pandas writes it
    for data, labels in ("recording.npz", None), (recording, conditions), (recording, "labels.txt"):
        rbmcli.split(data, 0.2, ("train.npz", "test.npz"), column_axis=1, labels=labels)
        test = rbmcli.read("test.npz", column_axis=1)
        assert_array_equal(test.labels.astype(int), test.values[:, 0] // 5)
        assert_array_equal(np.bincount(test.labels.astype(int)), [4] * 4)


def test_groups_take_precedence_and_give_one_trial():
    groups = np.arange(40) % 3
    rbmcli.split(
        make_indexed_recording(10, 4), 0.3, ("a.npy", "b.npy"), column_axis=1, groups=groups
    )
    [(trials, bins)] = np.load("b.npy")
    assert np.ptp((4 * trials + bins) % 3) == 0
    assert len(trials) >= 13


def test_validation_rows_are_whole_trials(spikes):
    model = rbmcli.train(spikes, column_axis=1, valid=0.2, **TRAINING_OPTIONS)
    saved_split = model.provenance.trained_on["valid_rows"]
    is_held_out = restore_split(saved_split, rbmcli.read(spikes, column_axis=1))
    assert sorted(is_held_out.reshape(10, 12).sum(1)) == [0] * 8 + [12] * 2


def test_repeated_sparse_patterns_are_not_a_leak_but_repeated_trials_are(rng, caplog):
    rates = rng.choice([0.002, 0.2], (20, 1, 50))
    recording = rng.random((20, 60, 50)) < rates
    rbmcli.split(recording, 0.3, column_axis=1)
    rbmcli.split(rbmcli.read(recording, column_axis=1).values, 0.3)
    assert "nearly identical" not in caplog.text
    rbmcli.split(recording[:4].repeat(5, 0), 0.3, column_axis=1)
    assert "nearly identical" in caplog.text


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (0, 2, 1)])
def test_a_model_reads_later_arrays_by_its_axes_and_outputs_keep_them(spikes, order):
    data = spikes.transpose(order)
    options = get_axis_options(order)
    rbmcli.train(data, "model.h5", **options, **TRAINING_OPTIONS)
    model = rbmcli.load("model.h5")
    rows = spikes.transpose(0, 2, 1).reshape(-1, 6)

    def restore_axes(values):
        return values.reshape(10, 12, -1).transpose(0, 2, 1).transpose(order)

    features = rbmcli.transform(model, data)
    assert_allclose(features, restore_axes(rbmcli.transform(model, rows)), rtol=1e-5)
    rbmcli.transform(model, data, "features.npy")
    assert_array_equal(np.load("features.npy"), features)
    expected = restore_axes(rbmcli.reconstruct(model, rows).values)
    assert_allclose(rbmcli.reconstruct(model, data).values, expected, rtol=1e-5)
    assert_allclose(rbmcli.decode(model, "features.npy"), expected, rtol=1e-5)

    mask = np.zeros(data.shape)
    mask[1, 2, 3] = 1
    assert_array_equal(rbmcli.impute(model, data, mask=mask, steps=5) != data, mask)
    assert rbmcli.compare(data, samples=data, **options)["samples"] == 60

    outliers = rbmcli.detect_outliers(data, model=model)
    scores = np.asarray(rbmcli.detect_outliers(rows, model=model)["score"]).reshape(10, 12)
    trials, bins = (np.asarray(outliers[name]) - 1 for name in ("trial", "bin"))
    assert_allclose(outliers["score"], scores[trials, bins], atol=1e-5)


@pytest.mark.parametrize("order", [(1, 2, 0), (0, 2, 1)])
def test_an_array_with_other_axes_asks_for_its_column_axis(spikes, order):
    model = rbmcli.train(spikes, column_axis=1, **TRAINING_OPTIONS)
    with pytest.raises(rbmcli.DataError, match="Pass `column_axis`"):
        rbmcli.transform(model, spikes.transpose(order))


def test_a_model_of_cells_by_time_reads_its_samples_as_rows(spikes):
    np.save("recording.npy", spikes[0])
    Path("config.toml").write_text("column_axis = 0")
    model = rbmcli.train("recording.npy", config="config.toml", **TRAINING_OPTIONS)
    assert rbmcli.transform(model, spikes[1]).shape == (3, 12)
    assert rbmcli.transform(model, rbmcli.sample(model, 20, steps=2)).shape == (20, 3)
    with pytest.raises(rbmcli.DataError, match="ambiguous"):
        rbmcli.transform(model, spikes[0, :, :6])


@pytest.mark.parametrize(
    ("shape", "column_axis", "trial_axis"),
    [((2, 3, 4), 1, 1), ((2, 3, 4), 1, 3), ((2, 3), 1, 0), ((2, 3), None, 0)],
)
def test_an_invalid_trial_axis_is_rejected(shape, column_axis, trial_axis):
    with pytest.raises(rbmcli.OptionError, match="trial_axis"):
        rbmcli.read(np.ones(shape), column_axis=column_axis, trial_axis=trial_axis)


@pytest.mark.parametrize("trial_count", [1, 10])
def test_the_pilot_run_holds_out_whole_trials_or_blocks(rng, monkeypatch, trial_count):
    """Each group of 10 rows repeats one pattern, so a split by row would leak all of them."""
    group_count = 50 if trial_count == 1 else trial_count
    patterns = (rng.random((group_count, 30)) < 0.3).astype(np.uint8)
    recording = patterns.repeat(10, 0).reshape(trial_count, -1, 30)
    split_indices = search._split_indices

    def check_split(*arguments):
        held_out, training = split_indices(*arguments)
        assert len(held_out) == 2 * group_count
        assert not set(held_out // 10) & set(training // 10)
        raise InterruptedError  # the training itself is not needed

    monkeypatch.setattr(search, "_split_indices", check_split)
    with pytest.raises(InterruptedError):
        rbmcli.train(recording, column_axis=2)
