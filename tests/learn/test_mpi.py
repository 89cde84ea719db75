"""Real ranks, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from benchmarks.harness import ROOT
from benchmarks.kills import EAGER
from benchmarks.scale import LOOPBACK, MPIEXEC

from ..conftest import unavailable
from ..files import write
from ..support import ratings_rows


@pytest.fixture(autouse=True)
def some(digits):
    np.savez("some.npz", images=digits.values[:101], labels=digits.labels[:101])


def launch(ranks, arguments, code="from rbmcli.cli import main; main()"):
    if not Path(MPIEXEC[0]).exists():
        unavailable("needs the mpi-check extra")
    command = [*MPIEXEC, "-n", str(ranks), sys.executable, "-c", code, *arguments.split()]
    env = os.environ | LOOPBACK | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    with process:
        try:
            return *process.communicate(timeout=120), process.returncode
        finally:
            process.kill()


def assert_close(first, second):
    for ours, theirs in zip(rbmcli.load(first).layers, rbmcli.load(second).layers, strict=True):
        assert_allclose(ours.parameters.flat, theirs.parameters.flat, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (2, "--hidden 12,6 --valid 0.1"),
        (
            3,
            "--hidden 8 --hidden-units xrelu --optimizer sgd --algorithm pt --chains 5"
            " --temperatures 3 --binarize sample",
        ),
    ],
)
def test_ranks_give_the_one_process_result(rbm, ranks, options):
    # The last batch has one row, so some ranks get none.
    for command in (
        f"train some.npz --epochs 2 --batch-size 25 {options}",
        "finetune some.npz --epochs 2 --batch-size 25 --optimizer sgd --shift 1",
    ):
        output = "model.h5" if command.startswith("train") else "classifier.h5"
        alone = json.loads(rbm(f"{command} -o alone.h5 --force --json").stdout)["history"][-1]
        stdout, stderr, status = finish(launch(ranks, f"{command} --json"))
        assert (status, stderr.count("Read some.npz")) == (0, 1), stderr
        together = json.loads(stdout)["history"][-1]
        assert together.keys() == alone.keys()
        for name in alone.keys() - {"seconds", "swap_rates"}:
            assert together[name] == pytest.approx(alone[name], rel=1e-3)
        assert_close(output, "alone.h5")


@pytest.mark.slow
def test_ranks_agree_on_labels_in_the_model_regression_and_autoencoders(rbm):
    common = "some.npz --epochs 2 --batch-size 25 --optimizer sgd --force"
    for command, output in (
        (f"train {common} --joint --hidden 8 --algorithm cd", "model.h5"),
        (f"finetune {common} --task regress", "classifier.h5"),
        (f"finetune {common} --task reconstruct", "autoencoder.h5"),
    ):
        rbm(f"{command} -o alone.h5")
        _, stderr, status = finish(launch(2, command))
        assert status == 0, stderr
        assert_close(output, "alone.h5")


@pytest.mark.slow
def test_a_mistake_is_reported_once():
    _, stderr, status = finish(launch(2, "train absent.npy"))
    assert (status != 0, stderr.count("no file or directory")) == (True, 1)


@pytest.mark.slow
def test_a_failure_in_one_rank_ends_them_all():
    code = (
        "import os; from rbmcli.learn import step; from rbmcli.cli import main\n"
        "if os.environ['PMI_RANK'] == '1': step.RbmLearner.finish_epoch = None\n"
        "main()"
    )
    _, stderr, status = finish(launch(2, "train some.npz --epochs 2", code))
    assert status != 0
    assert "Rank 1 failed" in stderr


@pytest.mark.slow
def test_a_killed_rank_ends_them_all_and_the_checkpoint_resumes():
    command = "train some.npz --hidden 8 --epochs 150 --algorithm pcd --resume -q"
    assert finish(launch(2, f"{command} -o straight.h5"))[2] == 0
    process = launch(2, command, EAGER)
    while process.poll() is None and not Path("model.h5.partial").exists():
        time.sleep(0.005)
    psutil.Process(process.pid).children(recursive=True)[-1].send_signal(signal.SIGKILL)
    assert finish(process)[2] != 0
    assert finish(launch(2, command))[2] == 0
    assert_array_equal(
        rbmcli.load("model.h5").layers[0].weights, rbmcli.load("straight.h5").layers[0].weights
    )


def test_under_a_launcher_without_mpi4py_it_refuses(rbm, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "mpi extra" in rbm.fails("train some.npz")


@pytest.mark.slow
def test_a_sweep_of_separate_jobs_is_not_taken_for_one():
    code = (
        "import os, sys; from rbmcli.cli import main; main([*sys.argv[1:], os.environ['PMI_RANK']])"
    )
    _, errors, status = finish(launch(2, "train some.npz --epochs 1 -o", code))
    assert (status != 0, "RBM_MPI=0" in errors) == (True, True)


@pytest.mark.slow
def test_ranks_share_the_users_of_ratings(rbm):
    write("ratings.csv", ratings_rows(users=91))
    command = "train ratings.csv --no-sample-visible --optimizer sgd --valid 0.1"
    rbm(f"{command} -o alone.h5")
    _, stderr, status = finish(launch(2, command))
    assert status == 0, stderr
    assert_close("model.h5", "alone.h5")
