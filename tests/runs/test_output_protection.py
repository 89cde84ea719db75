"""An output never replaces training data, and only one run at a time writes it."""

import os
from pathlib import Path

import pytest

import rbmcli

from ..files import write


@pytest.mark.slow
def test_output_cannot_replace_training_or_validation_data(rbm, animals, monkeypatch):
    write("valid.csv", animals[:20])
    write("later.csv", animals[:5])
    rbm("train animals.csv --epochs 1 --valid valid.csv --labels colour")
    rbm("finetune later.csv --epochs 1 --classes brown,black")
    training_directory = Path.cwd()
    original_contents = {path: path.read_bytes() for path in training_directory.glob("*.csv")}

    assert "trained on valid.csv" in rbm.fails("impute later.csv -o valid.csv")
    assert "trained on animals.csv" in rbm.fails("predict later.csv -o animals.csv")
    Path("subdirectory").mkdir()
    monkeypatch.chdir("subdirectory")
    assert "trained on ../animals.csv" in rbm.fails("sample -m ../model.h5 -o ../animals.csv")

    assert {path: path.read_bytes() for path in original_contents} == original_contents
    # The model identifies those files without revealing their absolute paths.
    assert str(training_directory) not in repr(rbmcli.info(training_directory / "model.h5"))


@pytest.mark.slow
def test_concurrent_run_with_same_output_is_rejected(digits):
    dataset = digits.select(slice(230))
    messages = []

    def start_second_run(progress):
        with pytest.raises(rbmcli.OutputError) as error:
            rbmcli.train(dataset, "model.h5", force=True)
        messages.append(str(error.value))

    rbmcli.train(dataset, "model.h5", hidden=4, epochs=1, callback=start_second_run)

    assert messages
    assert all("model.h5" in message and "`output`" in message for message in messages)
    assert os.listdir() == ["model.h5"]
    assert rbmcli.load("model.h5").network.widths == [784, 4]


@pytest.mark.parametrize("command", ["train", "finetune"])
def test_output_cannot_replace_config_file(rbm, saved, command):
    Path("options.toml").write_text("epochs = 1\n")
    arguments = f"{command} some.npy --config options.toml -o options.toml --force"
    assert "is an input" in rbm.fails(arguments, error=rbmcli.OutputError)
    assert Path("options.toml").read_text() == "epochs = 1\n"


@pytest.mark.parametrize("option", ["--weights", "--labels", "--groups"])
def test_output_cannot_replace_file_of_row_values(rbm, saved, option):
    Path("values.txt").write_text("1\n2\n" * 15)
    arguments = f"train some.npy {option} values.txt -o values.txt --force"
    assert "is an input" in rbm.fails(arguments, error=rbmcli.OutputError)
