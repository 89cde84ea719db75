"""A run that starts from a model validates only on rows that the model was not trained on."""

import numpy as np
import pytest

import rbmcli
from rbmcli.modalities.rows import holdout

from ...files import write

ROW_COUNT = 200
FAST_OPTIONS = {"epochs": 1, "algorithm": "cd", "k": 1, "balance": False}


@pytest.fixture
def held_out_rows(monkeypatch):
    """A list that gains the set of held-out row indices for each run that has any."""
    index_sets = []
    save_split = holdout.save_split

    def record_split(dataset, is_held_out):
        index_sets.append(set(np.flatnonzero(is_held_out)))
        return save_split(dataset, is_held_out)

    monkeypatch.setattr(holdout, "save_split", record_split)
    return index_sets


@pytest.fixture
def bits(rng):
    return (rng.random((ROW_COUNT, 20)) < 0.5).astype(np.uint8)


@pytest.fixture
def model(bits, held_out_rows):
    groups = np.arange(ROW_COUNT) // 4
    rbmcli.train(bits, "model.h5", valid=0.2, seed=7, groups=groups, hidden=4, **FAST_OPTIONS)
    return "model.h5"


@pytest.mark.parametrize("valid", [None, 0.2])
def test_finetuning_holds_out_same_rows(model, bits, held_out_rows, valid):
    tuned = rbmcli.finetune(model, bits, labels=bits[:, 0], epochs=1, valid=valid)
    assert held_out_rows[1] == held_out_rows[0]
    assert len(held_out_rows[1]) == 40
    assert "valid_error_rate" in tuned.history[-1]


def test_other_fractions_and_limits_keep_to_the_held_out_rows(model, bits, held_out_rows):
    for options in ({"valid": 0.1}, {"valid": 0.3}, {"limit": 120}):
        rbmcli.finetune(model, bits, labels=bits[:, 0], epochs=1, **options)
    original, smaller, larger, limited = held_out_rows
    assert smaller < original < larger
    assert (len(smaller), len(larger)) == (20, 60)
    assert limited <= {index for index in original if index < 120}
    assert len(limited) >= 16


def test_continued_training_holds_out_same_rows(model, bits, held_out_rows):
    rbmcli.train(bits, init=model, **FAST_OPTIONS)
    assert held_out_rows[1] == held_out_rows[0]


def test_split_is_not_inherited_where_it_does_not_apply(model, bits, held_out_rows):
    options = {"labels": bits[:, 0], "epochs": 1}
    rbmcli.finetune(model, bits, valid=0, **options)
    rbmcli.finetune(model, bits[::-1], **options)
    rbmcli.finetune(model, np.delete(bits, 150, 0), labels=bits[1:, 0], epochs=1)
    rbmcli.finetune(model, bits, groups=np.arange(ROW_COUNT) % 10, **options)
    assert len(held_out_rows) == 1


def test_resumed_finetuning_keeps_its_own_split(model, bits, held_out_rows):
    options = {"labels": bits[:, 0], "resume": True}
    rbmcli.finetune(model, bits, "all.h5", valid=0, epochs=1, **options)
    assert (
        "valid_loss" not in rbmcli.finetune(model, bits, "all.h5", epochs=2, **options).history[-1]
    )

    rbmcli.finetune(model, bits, "smaller.h5", valid=0.1, epochs=1, **options)
    rbmcli.finetune(model, bits, "smaller.h5", epochs=2, **options)
    assert held_out_rows[2] == held_out_rows[1]


def test_table_with_label_and_missing_cells_inherits_split(rbm, animals, held_out_rows):
    write("table.csv", animals)
    rbm("train table.csv --labels colour --valid 0.25 --seed 3 --epochs 1 --no-balance")
    rbm("finetune table.csv --labels colour --epochs 1")
    assert held_out_rows[1] == held_out_rows[0]
