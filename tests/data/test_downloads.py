"""Named data sets are fetched once and checked."""

import functools
import gc
import hashlib
import http.server
import threading
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli.data import named

from ..files import IMAGES, write_folder


@pytest.fixture
def served(tmp_path, monkeypatch):
    """MNIST's name, pointed at a loopback server whose first mirror has nothing."""
    folder = write_folder(tmp_path / "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirrors = tuple(
            f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("no", "served")
        )
        sums = {
            name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
            for name in named.DOWNLOADS["mnist"].checksums
        }
        monkeypatch.setitem(named.DOWNLOADS, "mnist", named.Download(mirrors, sums))
        monkeypatch.setenv("RBM_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()
        gc.collect()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # pooch leaves a 404 response open
def test_a_download_happens_once(served):
    assert_array_equal(rbmcli.read("mnist:test").values, IMAGES[:2].reshape(2, -1))
    for file in served.iterdir():
        file.unlink()
    assert_array_equal(rbmcli.read("mnist:test").values, IMAGES[:2].reshape(2, -1))
    with pytest.raises(rbmcli.DataError, match=r"train-images-idx3-ubyte\.gz.*HTTPError.*mnist-5k"):
        rbmcli.read("mnist")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_download_with_the_wrong_checksum_is_not_kept(served):
    (served / "train-images-idx3-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(rbmcli.DataError, match=r"train-images-idx3-ubyte\.gz.*checksum"):
        rbmcli.read("mnist")
    assert not list(Path("cache/mnist").iterdir())


def test_the_pinned_checksums_and_the_shipped_digits_are_mnists(real_data, digits):
    for name, expected in named.DOWNLOADS["mnist"].checksums.items():
        assert hashlib.sha256((real_data("mnist") / name).read_bytes()).hexdigest() == expected
    assert_array_equal(rbmcli.read(real_data("mnist")).values[:5000], digits.values)
