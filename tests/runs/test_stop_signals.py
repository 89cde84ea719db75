"""A stop signal saves a checkpoint if there is progress to save, and leaves no other file."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rbmcli
from benchmarks.harness import ROOT
from rbmcli.learn import loop, pretrain

from .test_resume import assert_models_equal

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


def test_sighup_saves_checkpoint_although_printing_fails(digits):
    rows = digits.values[:200]

    def raise_sighup(progress):
        signal.raise_signal(signal.SIGHUP)

    def simulate_closed_terminal(progress):
        raise_sighup(progress)
        raise OSError("Input/output error")

    original_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(rbmcli.Interrupted) as interruption:
            rbmcli.train(rows, "model.h5", hidden=4, epochs=3, callback=simulate_closed_terminal)
        assert interruption.value.signal == signal.SIGHUP
        assert os.listdir() == ["model.h5.partial"]

        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
        model = rbmcli.train(rows, "model.h5", resume=True, callback=raise_sighup)
        assert model.is_finished
    finally:
        signal.signal(signal.SIGHUP, original_handler)


def test_sigint_before_first_step_stops_immediately(digits, monkeypatch):
    def interrupt_compilation(*_):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("SIGINT was deferred")

    monkeypatch.setattr(loop, "_capture", interrupt_compilation)
    with pytest.raises(rbmcli.Interrupted, match="before the first step") as interruption:
        rbmcli.train(digits.values[:200], "model.h5", hidden=4, epochs=1)
    assert interruption.value.signal == signal.SIGINT
    assert os.listdir() == []


@pytest.mark.slow
def test_sigterm_saves_checkpoint_and_names_resume_option(rbm, monkeypatch):
    def raise_sigterm(*_, **__):
        signal.raise_signal(signal.SIGTERM)

    # --filters calls this after each epoch.
    monkeypatch.setattr(rbmcli, "draw_weights", raise_sigterm, raising=False)
    result = rbm.run(["train --hidden 8 --epochs 3 --filters filters"])
    assert result.exit_code == SIGTERM_EXIT_STATUS
    assert "--resume" in result.stderr

    checkpoint_contents = Path("model.h5.partial").read_bytes()
    message = rbm.fails("train --hidden 8 --epochs 3", error=rbmcli.OutputError)
    assert "model.h5.partial" in message
    assert Path("model.h5.partial").read_bytes() == checkpoint_contents

    report = json.loads(rbm("train --resume --json").stdout)
    assert len(report["history"]) == 3


def test_sigterm_during_write_removes_temporary_file():
    program = """
import pathlib, signal
from rbmcli.formats.targets import replacing
with replacing(pathlib.Path("out.csv")):
    signal.raise_signal(signal.SIGTERM)
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run([sys.executable, "-c", program], env=environment)
    assert process.returncode == SIGTERM_EXIT_STATUS
    assert os.listdir() == []


def test_sigint_during_balancing_stops_at_once_and_resumes_to_same_model(digits, monkeypatch):
    def interrupt_balancing(*_):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("SIGINT was deferred")

    rows = digits.values[:100, 300:330]
    options = {"hidden": 4, "epochs": 3, "binarize": "threshold"}
    with monkeypatch.context() as patches:
        patches.setattr(pretrain, "finish_layer", interrupt_balancing)
        with pytest.raises(rbmcli.Interrupted, match="epoch 3, and saved"):
            rbmcli.train(rows, "model.h5", **options)
    assert os.listdir() == ["model.h5.partial"]

    resumed = rbmcli.train(rows, "model.h5", resume=True)
    assert_models_equal(resumed, rbmcli.train(rows, **options))


def test_handler_installed_from_c_is_left_in_place(digits, monkeypatch):
    get_handler = signal.getsignal
    replaced_signals = set()
    monkeypatch.setattr(
        signal,
        "getsignal",
        lambda number: None if number == signal.SIGTERM else get_handler(number),
    )
    monkeypatch.setattr(signal, "signal", lambda number, _: replaced_signals.add(number))
    rbmcli.train(digits.values[:50], "model.h5", hidden=4, epochs=1, algorithm="cd")
    assert signal.SIGINT in replaced_signals
    assert signal.SIGTERM not in replaced_signals
