"""Whole runs: seeds, validation, stacks, divergence and the published figures."""

import json
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from benchmarks.digits import PUBLISHED

from ..support import awkward_measurements


@pytest.mark.slow
def test_a_seed_repeats_a_run_and_another_seed_does_not(digits):
    first, again, other = (
        rbmcli.train(digits, hidden=20, epochs=1, seed=seed) for seed in (3, 3, 4)
    )
    assert_array_equal(first.layers[0].weights, again.layers[0].weights)
    assert not np.allclose(first.layers[0].weights, other.layers[0].weights)


@pytest.mark.slow
def test_the_tutorials_table_is_reproduced_and_two_epochs_of_cd_match_it(real_data):
    train, test = (rbmcli.read(f"{real_data('mnist')}:{split}") for split in ("train", "test"))
    tutorial = rbmcli.train(train, preset="singa", seed=11)
    assert_allclose([r["reconstruction_error"] for r in tutorial.history], PUBLISHED, rtol=0.02)
    quick = rbmcli.train(train, limit=50_000, hidden=1000, epochs=2, algorithm="cd")
    assert (
        rbmcli.reconstruct(quick, test).errors.mean()
        < rbmcli.reconstruct(tutorial, test).errors.mean()
    )


@pytest.mark.parametrize("precision", ["bfloat16", "tf32", "float32"])
def test_the_gpu_reproduces_the_tutorials_table(has_gpu, real_data, precision):
    if not has_gpu:
        pytest.skip("needs a GPU")
    model = rbmcli.train(real_data("mnist"), preset="singa", device="gpu", precision=precision)
    assert_allclose(
        [record["reconstruction_error"] for record in model.history], PUBLISHED, rtol=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["--visible-units gaussian --learning-rate 5", "--learning-rate 1000"]
)
def test_a_run_that_diverges_stops_early_and_saves_nothing(rbm, options):
    assert "try --learning-rate" in rbm.fails(f"train --hidden 50 --epochs 10000 {options}")
    assert os.listdir() == []


@pytest.mark.slow
@pytest.mark.parametrize("units", ["gaussian", "ordered"])
def test_no_validation_row_reaches_the_scaling_or_the_training(rng, units):
    data = awkward_measurements(rng)
    kept = rbmcli.split(data, 0.2, seed=3)[0]
    with_valid, without = (
        rbmcli.train(data, valid=0.2, seed=3, epochs=2, hidden=(5, 4), visible_units=units),
        rbmcli.train(kept, seed=3, epochs=2, hidden=(5, 4), visible_units=units),
    )
    assert_array_equal(with_valid.scaling.offset, without.scaling.offset)
    assert with_valid.codec.bins == without.codec.bins
    if units == "gaussian":
        assert_allclose(without.scaling.offset, kept.values.mean(0), rtol=1e-9)
    for ours, theirs in zip(with_valid.layers, without.layers, strict=True):
        assert_array_equal(ours.parameters.flat, theirs.parameters.flat)


def test_a_stack_is_greedy_and_takes_layer(rbm, digits):
    np.save("some.npy", digits.values[:300])
    history = json.loads(
        rbm("train some.npy --hidden 30,20,10 --hidden-units gaussian --epochs 2 --json").stdout
    )["history"]
    assert [record["layer"] for record in history] == [1, 1, 2, 2, 3, 3]
    assert [rbm.hidden_unit.name for rbm in rbmcli.load("model.h5").layers] == [
        "bernoulli",
        "bernoulli",
        "gaussian",
    ]
    first = rbmcli.train("some.npy", hidden=30, epochs=2, algorithm="cd")
    rbm("transform some.npy --layer 1 -o first.npy")
    assert_allclose(np.load("first.npy"), rbmcli.transform(first, "some.npy"), atol=1e-5)
    assert rbmcli.transform("model.h5", "some.npy").shape == (300, 10)
    assert_allclose(
        rbmcli.reconstruct("model.h5", "some.npy", layer=1).errors,
        rbmcli.reconstruct(first, "some.npy").errors,
        rtol=1e-4,
    )
    assert rbmcli.draw_weights("model.h5", layer=3, zoom=1).size == (4 * 29 - 1, 3 * 29 - 1)
    assert "give none to grey values" in rbm("evaluate some.npy").stdout
