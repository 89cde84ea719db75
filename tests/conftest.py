import importlib
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import rbmcli
from benchmarks.harness import find_data
from rbmcli import cli
from rbmcli.backends import NumpyBackend, select_backend
from rbmcli.cli import main

from . import cuda_on_host
from .files import write


def unavailable(reason):
    """Skip a test for lack of data or an extra; but CI has them all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def needs(module, extra):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        unavailable(f"needs {module}, from the {extra} extra")


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="Use the real GPU in place of its stand-in."
    )


def pytest_configure():
    """Workers that share cores spend their time waiting for each other's threads."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: count] or cores)


@pytest.fixture(scope="session")
def has_gpu(pytestconfig):
    return pytestconfig.getoption("gpu")


@pytest.fixture
def gpu(has_gpu, monkeypatch):
    if not has_gpu:
        needs("cuda.bindings.nvrtc", "cuda-check")
        if not shutil.which("g++"):
            unavailable("needs g++")
        cuda_on_host.install(monkeypatch.setitem, monkeypatch.setattr)
    return select_backend("gpu", precision="float32")


@pytest.fixture(params=["numpy", "cpu", "gpu"])
def backend(request):
    if request.param == "gpu":
        return request.getfixturevalue("gpu")
    return NumpyBackend() if request.param == "numpy" else select_backend("cpu", threads=3)


@pytest.fixture
def default_backend(backend):
    """Like `backend`, but a GPU has its default precision."""
    return backend if backend.device == "cpu" else select_backend("gpu")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        if path := find_data(name):
            return path
        unavailable(f"needs {name} under RBM_DATA_DIR or ../shared/data")

    return find


@pytest.fixture(scope="session")
def digits():
    return rbmcli.read("mnist-5k")


@pytest.fixture(scope="session")
def digit_model(digits):
    return rbmcli.train(digits, hidden=200, epochs=9, device="cpu")


@pytest.fixture
def cpu():
    return select_backend("cpu")


@pytest.fixture
def saved(digit_model, digits):
    rbmcli.save(digit_model, "model.h5")
    np.save("some.npy", digits.values[:30].reshape(-1, 28, 28))


@pytest.fixture
def animals(rng):
    """Weight and colour follow from the kind."""
    rows = [["id", "kind", "weight", "tame", "seen", "site", "colour", "notes"]]
    for n in range(120):
        kind, weight, colour = [("élan", 300, "brown"), ("cat", 4, "black"), ("=dog", 90, "black")][
            n % 3
        ]
        note = f"walked {n} miles, by the river" if n % 5 == 0 else ""
        rows.append(
            [
                f"{n:03}",
                kind,
                f"{weight + rng.normal(0, 3):.2f}",
                "no" if n % 3 == 0 else "yes",
                f"2020-01-{n % 28 + 1:02}",
                "A",
                colour,
                note,
            ]
        )
    rows[1][2], rows[2][1], rows[3][3], rows[4][6] = "NA", "", "NaN", "NA"
    write("animals.csv", rows)
    return rows


@pytest.fixture
def family(rng):
    """The first and last sites go together."""
    drawn = [
        "".join([pair[0], *rng.choice(list("DEKLM-"), 6), pair[1]])
        for pair in rng.choice(["CW", "FY"], 300)
    ]
    Path("family.fasta").write_text(
        "".join(f">seq{n} of a family\n{text}\n" for n, text in enumerate(drawn))
    )
    return drawn


@pytest.fixture
def colours(rng):
    """Folders of reddish and bluish pictures in mixed sizes, one with no extension, and a README."""
    for name, colour in (("=red", (200, 60, 60)), ("blue", (60, 60, 200))):
        Path("photos", name).mkdir(parents=True)
        for number in range(15):
            shape = (12, 16, 3) if number else (40, 30, 3)
            pixels = (colour + rng.normal(0, 25, shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(f"photos/{name}/{number}{'.png' * (number != 3)}", "PNG")
    Path("photos/README").write_text("Not a picture")


class Command:
    """Runs `rbm` in this process."""

    def __call__(self, *arguments):
        result = self.run(arguments)
        assert result.exit_code == 0, result.output
        return result

    def fails(self, *arguments, error=None):
        """Return the message of a command that must fail, with an exception of type `error` if given."""
        raised = []
        exit_with_message = cli._fail

        def record_exception(*arguments, **keywords):
            raised.append(sys.exception())
            exit_with_message(*arguments, **keywords)

        with mock.patch.object(cli, "_fail", record_exception):
            result = self.run(arguments)
        assert result.exit_code != 0, result.output
        assert result.stdout == ""
        if error:
            assert raised and isinstance(raised[0], error), (raised, result.stderr)
        return result.stderr.split("Error: ")[-1]

    def run(self, arguments):
        words = [*arguments[0].split(), *map(str, arguments[1:])]
        return CliRunner().invoke(main, words, prog_name="rbm", catch_exceptions=False)


@pytest.fixture
def rbm():
    return Command()
