"""Ten times the rows, streamed from disk and sorted by class; checkpoints; and two MPI ranks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rbmcli

from .harness import mnist, race, rbm, table

LOOPBACK = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}
MPIEXEC = [
    str(Path(sys.executable).with_name("mpiexec")),
    "-launcher",
    "fork",
    "-hosts",
    "127.0.0.1",
    "-iface",
    "lo",
]


def streaming(folder):
    train, test = rbmcli.read(mnist()), rbmcli.read(mnist("test"))
    by_class, shuffled = (
        np.argsort(train.labels, kind="stable"),
        np.random.default_rng(0).permutation(60_000),
    )
    orders = {
        "60,000, sorted": by_class,
        "600,000, sorted": np.repeat(by_class.reshape(-1, 1000), 10, 0),
        "600,000, shuffled": np.tile(shuffled, 10),
    }
    rows = []
    for name, order in orders.items():
        with open(folder / "rows.npy", "wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (order.size, 784)}
            )
            for part in order.reshape(-1, 1000):
                file.write(train.values[part] / np.float32(255))
            os.fsync(file.fileno())
        seconds, memory, _ = rbm(
            "train", "rows.npy", "--epochs", 2, "--algorithm", "cd", "--force", folder=folder
        )
        error = rbmcli.reconstruct(folder / "model.h5", test).errors.mean()
        rows.append((name, f"{seconds:.1f}", f"{memory:.0f}", f"{error:.2f}"))
    table(("float32 rows", "Seconds", "Peak MB", "Test reconstruction error"), rows)


def checkpoints(folder):
    def save(progress):
        start = time.perf_counter()
        rbmcli.save(progress.snapshot(), folder / "checkpoint.h5")
        seconds.append(time.perf_counter() - start)

    seconds = []
    rbmcli.train(hidden=(500, 500, 2000), epochs=2, callback=save)
    print(
        f"A checkpoint of 784-500-500-2000 takes {seconds[-1]:.3f} s: {seconds[-1] / 30:.2%} of"
        " 30 s\n"
    )


def ranks(folder):
    def epoch_seconds(count):
        command = [
            sys.executable,
            "-m",
            "rbmcli",
            "train",
            mnist(),
            "--preset",
            "singa",
            "--batch-size",
            "1000",
        ]
        command += ["--epochs", "3", "--threads", "1", "--force", "--json"]
        done = subprocess.run(
            [*MPIEXEC, "-n", str(count), *command],
            cwd=folder,
            env=os.environ | LOOPBACK,
            capture_output=True,
            check=True,
        )
        seconds[count].extend(record["seconds"] for record in json.loads(done.stdout)["history"])

    seconds = {1: [], 2: []}
    race({count: lambda count=count: epoch_seconds(count) for count in seconds}, rounds=1)
    one, two = map(np.median, seconds.values())
    print(
        f"A singa epoch at batch 1000: one rank {one:.2f} s, two ranks {two:.2f} s"
        f" ({one / two:.2f}x)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or ("streaming", "checkpoints", "ranks"):
            globals()[part](Path(name))
