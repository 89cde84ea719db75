"""The Apache SINGA tutorial on the GPU, through the command line, and a killed run's resumption."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import rbmcli

from ..digits import PUBLISHED
from ..harness import ROOT, find_data, require, table
from .cli import run_command, start_command

MAX_RELATIVE_ERROR = 0.02  # the tutorial divides pixels by 256, and rbm by 255

# Saves a checkpoint at every epoch, and kills the process after the second.
SELF_KILLING_PROGRAM = """
import os, signal
from rbmcli.cli import main
from rbmcli.serialization import model_file
from rbmcli.runs import run

save = model_file.save

def save_then_kill(model, path):
    save(model, path)
    if len(model.history) >= 2:
        os.kill(os.getpid(), signal.SIGKILL)

model_file.save = save_then_kill
run.MIN_CHECKPOINT_INTERVAL_SECONDS = 0
run.MAX_CHECKPOINT_OVERHEAD = float("inf")
main()
"""


def check_published_table(directory, training_arguments, is_full_size):
    result = run_command(training_arguments, directory)
    print(f"{result.stderr.splitlines()[-1]}\nThe whole command took {result.seconds:.1f} s.\n")
    history = rbmcli.load(directory / "model.h5").history
    errors = [record["reconstruction_error"] for record in history]
    rows = [
        (record["epoch"], published, f"{error:.3f}", f"{1000 * record['seconds']:.1f}")
        for record, published, error in zip(history, PUBLISHED, errors, strict=False)
    ]
    table(("Epoch", "Published", "GPU", "Milliseconds"), rows)
    require(errors[-1] < errors[0], "the reconstruction error did not fall")
    if is_full_size:
        largest = np.abs(np.divide(errors, PUBLISHED) - 1).max()
        print(f"The largest difference from the published table is {largest:.2%}.")
        require(largest < MAX_RELATIVE_ERROR, "the errors differ from the published table")


def check_model_commands(directory):
    run_command(["visualize", "weights", "-o", "weights.png"], directory)
    with Image.open(directory / "weights.png") as image:
        print(f"visualize weights: {image.width} x {image.height} pixels")

    digit_path = ROOT / "docs/pictures/seven.png"
    arguments = ["reconstruct", "image", digit_path, "--device", "gpu", "-o", "seven.png"]
    print("reconstruct image:", run_command(arguments, directory).stdout.strip())

    run_command(["export", "-o", "model.npz"], directory)
    weights = rbmcli.load(directory / "model.h5").layers[0].weights
    with np.load(directory / "model.npz") as arrays:
        is_exported = any(np.array_equal(values, weights) for values in arrays.values())
    require(is_exported, "the export lacks the model's weights")
    print("export: the weights are identical")


def check_resumption(directory, training_arguments):
    arguments = [*training_arguments, "-o", "resumed.h5"]
    with start_command(arguments, directory, ("-c", SELF_KILLING_PROGRAM)) as process:
        _, stderr = process.communicate()
    require((directory / "resumed.h5.partial").exists(), f"there is no checkpoint:\n{stderr}")
    result = run_command([*arguments, "--resume"], directory)
    require("Resuming from step" in result.stderr, "the run started again")
    expected, resumed = (
        rbmcli.load(directory / name).layers[0].parameters.flat
        for name in ("model.h5", "resumed.h5")
    )
    require(np.array_equal(resumed, expected), "the resumed run has different parameters")
    print("A killed run resumed to the same bits.")


def main(is_toy):
    mnist_directory = None if is_toy else find_data("mnist")
    data = f"{mnist_directory}:train" if mnist_directory else "mnist-5k"
    arguments = ["train", data, "--preset", "singa", "--device", "gpu"]
    if is_toy:
        arguments += ["--limit", 200, "--hidden", 16, "--epochs", 3]
    with tempfile.TemporaryDirectory() as name:
        check_published_table(Path(name), arguments, is_full_size=bool(mnist_directory))
        check_model_commands(Path(name))
        check_resumption(Path(name), arguments)
    require(is_toy or mnist_directory, "the published table needs mnist/ in RBM_DATA_DIR")


if __name__ == "__main__":
    main("--toy" in sys.argv)
