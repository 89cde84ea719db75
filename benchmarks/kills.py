"""Kills runs at random moments, and checks that each resumes to the uninterrupted run's weights."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rbmcli

from .harness import ROOT, require

# Runs `rbm` with checkpoints as often as possible, so that many kills interrupt writing one.
EAGER = """
from rbmcli.cli import main
from rbmcli.learn import loop
from rbmcli.runs import run

run.MIN_CHECKPOINT_INTERVAL_SECONDS = 0
run.MAX_CHECKPOINT_OVERHEAD = 1
loop._SECONDS_PER_BURST = 0.02
main()
"""
COMMAND = [
    *(
        sys.executable,
        "-c",
        EAGER,
        "train",
        "--resume",
        "--quiet",
        "--threads",
        "1",
        "--device",
        "cpu",
    ),
    *("--hidden", "64,32", "--algorithm", "pcd", "--k", "2", "--epochs", "6", "--valid", "0.05"),
]


def start(folder):
    return subprocess.Popen(
        COMMAND, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, stdout=subprocess.DEVNULL
    )


def wait_for_checkpoint(process, folder):
    while process.poll() is None and not Path(folder, "model.h5.partial").exists():
        time.sleep(0.002)


def run(delay=None):
    """The final weights, the seconds from the first checkpoint on, and whether one was resumed.

    The kill comes `delay` after the first checkpoint, or if that is negative, during start-up.
    """
    with tempfile.TemporaryDirectory() as folder:
        if delay is not None:
            with start(folder) as process:
                if delay >= 0:
                    wait_for_checkpoint(process, folder)
                time.sleep(abs(delay))
                process.send_signal(signal.SIGKILL)
        resumed, process = Path(folder, "model.h5.partial").exists(), start(folder)
        wait_for_checkpoint(process, folder)
        began = time.perf_counter()
        require(process.wait() == 0, "a run failed")
        seconds = time.perf_counter() - began
        require(os.listdir(folder) == ["model.h5"], f"litter was left: {os.listdir(folder)}")
        layers = rbmcli.load(Path(folder, "model.h5")).layers
        return b"".join(rbm.parameters.flat.tobytes() for rbm in layers), seconds, resumed


def main(count):
    run()  # compiles
    expected, seconds, _ = run()
    generator = random.Random(0)
    delays = [generator.uniform(0, seconds) * (1 if n % 10 else -1) for n in range(count)]
    with ThreadPoolExecutor(2) as pool:
        weights, _, resumed = zip(*pool.map(run, delays), strict=True)
    same = weights.count(expected)
    print(
        f"{same} of {count} killed runs ended with identical weights; {sum(resumed)} had a checkpoint"
    )
    require(same == count, "a resumed run differs")
    return same


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
