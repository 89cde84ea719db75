"""A model file loads exactly as it was saved, or is rejected."""

import errno
import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rbmcli

CORRUPTION_TRIALS = 400
ZEROED_BYTE_COUNT = 200


@pytest.fixture
def model(rng):
    """A model with 6 visible and 4 hidden units, which is also saved as model.h5."""
    return rbmcli.train(rng.random((20, 6)) < 0.5, "model.h5", hidden=4, epochs=2)


def corrupt_contents(contents, trial, rng):
    """Return `contents` truncated, with a range zeroed, or with a bit flipped, as `trial` selects."""
    corrupted = bytearray(contents)
    offset = rng.integers(len(contents))
    if trial % 4 == 0:
        del corrupted[offset:]
    elif trial % 4 == 1:
        end = min(offset + ZEROED_BYTE_COUNT, len(contents))
        corrupted[offset:end] = bytes(int(end - offset))
    else:
        corrupted[offset] ^= 1 << rng.integers(8)
    return corrupted


def test_model_round_trips_without_loss(digit_model):
    rbmcli.save(digit_model, "model.h5")
    loaded = rbmcli.load("model.h5")
    assert_array_equal(loaded.layers[0].parameters.flat, digit_model.layers[0].parameters.flat)
    assert json.dumps(rbmcli.info(loaded)) == json.dumps(rbmcli.info(digit_model))
    assert loaded.codec.framing == digit_model.codec.framing


def test_h5py_reads_model_file(model):
    with h5py.File("model.h5") as file:
        assert_array_equal(file["layers/0/weights"], model.layers[0].weights)
        assert json.loads(file["description"][:].tobytes())["history"] == model.history


@pytest.mark.slow
def test_corrupted_file_loads_correctly_or_is_rejected(model, rng):
    contents = Path("model.h5").read_bytes()
    rejection_count = 0
    for trial in range(CORRUPTION_TRIALS):
        Path("corrupted.h5").write_bytes(corrupt_contents(contents, trial, rng))
        try:
            loaded = rbmcli.load("corrupted.h5")
        except rbmcli.ModelFileError:
            rejection_count += 1
        else:  # only unused bytes were changed
            assert_array_equal(loaded.layers[0].parameters.flat, model.layers[0].parameters.flat)
            assert loaded.history == model.history
    assert rejection_count > CORRUPTION_TRIALS / 2


# For each case: a change to the open file, and what the error message must contain.
INVALID_CHANGES = {
    "newer format": (lambda file: file.attrs.modify("format_version", 99), "version 99"),
    "no format attribute": (lambda file: file.attrs.pop("format"), "rbmcli.import_model"),
    "external link": (
        lambda file: file.update(extra=h5py.ExternalLink("other.h5", "/")),
        "'extra'",
    ),
    "soft link": (lambda file: file.update(extra=h5py.SoftLink("/layers")), "'extra'"),
    "external storage": (
        lambda file: file.create_dataset("extra", (4,), "u1", external="other"),
        "'extra'",
    ),
    "virtual dataset": (
        lambda file: file.create_virtual_dataset("extra", h5py.VirtualLayout((4,), "u1")),
        "'extra'",
    ),
    "oversized dataset": (
        lambda file: file.create_dataset("extra", (10**12,), "f4", chunks=True),
        "4,000,000,0",
    ),
    "changed weights": (
        lambda file: file["layers/0/weights"].write_direct(np.ones((6, 4))),
        "sha256",
    ),
}


@pytest.mark.slow
@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("case", INVALID_CHANGES)
def test_invalid_file_is_rejected(case):
    change_file, expected_message = INVALID_CHANGES[case]
    with h5py.File("model.h5", "r+") as file:
        change_file(file)
    with pytest.raises(rbmcli.ModelFileError, match=expected_message):
        rbmcli.load("model.h5")


@pytest.mark.usefixtures("model")
def test_save_to_full_disk_keeps_existing_file_and_removes_temporary_file(digit_model, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "")

    original_contents = Path("model.h5").read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(rbmcli.RbmError, match="No space left"):
        rbmcli.save(digit_model, "model.h5")
    assert os.listdir() == ["model.h5"]
    assert Path("model.h5").read_bytes() == original_contents


@pytest.mark.usefixtures("model")
def test_save_succeeds_while_reader_has_file_open(digit_model):
    with h5py.File("model.h5"):
        rbmcli.save(digit_model, "model.h5")
        assert rbmcli.load("model.h5").network.widths == [784, 200]
