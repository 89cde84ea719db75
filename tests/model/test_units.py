"""Unit types: their draws, and adding one."""

import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from benchmarks.harness import ROOT
from rbmcli.backends import Draws
from rbmcli.model.units import Input, NoisyRelu

from ..support import awkward_measurements


@pytest.mark.slow
def test_nrelu_draws_have_their_exact_mean_and_variance(backend):
    x, count = np.array([-3, -1, 0, 0.5, 2, 10]), 100_000
    mean, sample = backend.zeros((count, 6)), backend.zeros((count, 6))
    NoisyRelu().activate(
        backend, Input(backend.zeros((count, 6)), backend.array(x)), mean, sample, Draws.of(0)
    )
    sigma = np.sqrt(1 / (1 + np.exp(-x)))
    below = np.array([(1 + math.erf(z / math.sqrt(2))) / 2 for z in x / sigma])
    density = np.exp(-0.5 * (x / sigma) ** 2) / math.sqrt(2 * math.pi)
    first = x * below + sigma * density
    second = (x**2 + sigma**2) * below + x * sigma * density
    drawn = backend.to_numpy(sample).astype(float)
    assert_allclose(drawn.mean(0), first, atol=0.012)
    assert_allclose(drawn.var(0), second - first**2, atol=0.015)
    assert_array_equal(backend.to_numpy(mean)[0], np.maximum(x, 0))


SPIN = """
import numpy as np

from .base import Unit


class Spin(Unit):
    name, is_discrete = "spin", True

    def mean(self, ops, x):
        return 2.0 * ops.sigmoid(2.0 * x) - 1.0

    def sample(self, ops, x, mean, draws):
        return 2.0 * ops.gt(mean, ops.uniform(draws, -1.0, 1.0)) - 1.0

    def log_partition(self, ops, x):
        return ops.softplus(2.0 * x) - x

    def states(self, lowest, highest):
        return np.array([[-1.0], [1.0]])
"""


@pytest.mark.slow
def test_a_new_unit_type_is_one_file(rng):
    shutil.copytree(ROOT / "rbmcli", "rbmcli")
    Path("rbmcli/model/units/spin.py").write_text(SPIN)
    np.save("pairs.npy", np.repeat(rng.random((200, 2)) < 0.5, 3, axis=1))
    for line in (
        "train --hidden-units spin --hidden 6 --epochs 30 pairs.npy",
        "evaluate pairs.npy",
    ):
        command = [sys.executable, "-m", "rbmcli", *line.split(), "--json"]
        figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert figures["independent_log_likelihood"] + 1 < figures["log_likelihood"] < -1.3


@pytest.mark.slow
def test_variances_are_learned_and_kept(rbm, rng):
    """The tests that enumerate states run on this unit too, as the kind "learned variance"."""
    deviations = np.array([0.5, 1, 2])
    np.save("rows.npy", rows := rng.normal(1, deviations, (2000, 3)))
    rbm(
        "train rows.npy --visible-units learned-variance --scale none --hidden 2 --weight-decay 0.1"
    )
    with h5py.File("model.h5") as file:
        learned = np.exp(file["layers/0/block_0_log_variance"][:] / 2)
    assert_allclose(learned, deviations, rtol=0.1)
    rbm("export -o model.mat")
    rbm("import model.mat -o back.h5")
    rbm("sample -m back.h5 -n 4000 --steps 20 -o new.npy")
    assert_allclose(np.load("new.npy").std(0), deviations, rtol=0.1)
    truth = scipy.stats.norm(1, deviations).logpdf(rows).sum(1).mean()
    assert json.loads(rbm("evaluate rows.npy --json").stdout)["log_likelihood"] == pytest.approx(
        truth, abs=0.03
    )


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["cd", "pcd", "pt"])
def test_variances_stay_positive_on_constant_and_two_valued_columns(rng, algorithm):
    rows = np.column_stack([awkward_measurements(rng), rng.integers(0, 2, 300)])
    options = {"visible_units": "learned-variance", "hidden": 8, "k": 2, "epochs": 100}
    model = rbmcli.train(rows, algorithm=algorithm, **options)
    [[logs]] = model.layers[0].visible.own
    assert np.exp(logs.min()) == pytest.approx(0.01, rel=1e-3) and logs.max() < 2
    figures = rbmcli.evaluate(model, rows)
    assert figures["log_likelihood"] > figures["independent_log_likelihood"] + 3


def test_tempering_with_variances_resumes_exactly(rng):
    rows = rng.normal(2, 0.5, (60, 3))
    options = {"visible_units": "learned-variance", "scale": "none", "algorithm": "pt", "hidden": 3}
    options |= {"epochs": 30, "chains": 5, "temperatures": 3}
    with pytest.raises(rbmcli.Interrupted):
        rbmcli.train(rows, "m.h5", callback=lambda _: signal.raise_signal(signal.SIGINT), **options)
    resumed, straight = rbmcli.train(rows, "m.h5", resume=True), rbmcli.train(rows, **options)
    assert_array_equal(resumed.layers[0].parameters.flat, straight.layers[0].parameters.flat)
