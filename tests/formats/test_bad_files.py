"""A damaged, oversized or unsafe file gives a clear error."""

import gzip
import io
import os
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import rbmcli
from benchmarks.harness import ROOT

from ..files import idx_bytes


def test_a_pickle_runs_nothing():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("mnist.pkl").write_bytes(pickle.dumps(Trap()))
    np.savez("objects.npz", data=np.array([[Trap()] * 2] * 2))
    Path("objects.pkl").write_bytes(pickle.dumps([(np.array([[1, None]]), np.ones(1))] * 3))
    for name, cause in (
        ("mnist.pkl", r"\.mkdir\b"),
        ("objects.npz", r"objects\.npz.*dtype object"),
        ("objects.pkl", r"objects\.pkl.*dtype object"),
    ):
        with pytest.raises(rbmcli.DataError, match=cause):
            rbmcli.read(name)
    assert not Path("sprung").exists()


@pytest.mark.slow
def test_cut_and_corrupted_inputs_are_read_or_refused(rng):
    values = rng.integers(0, 256, (6, 4, 4), np.uint8)
    buffers = {name: io.BytesIO() for name in ("a.npy", "a.npz", "a.png")}
    np.save(buffers["a.npy"], values)
    np.savez_compressed(buffers["a.npz"], images=values, labels=np.arange(6))
    Image.fromarray(values[0]).save(buffers["a.png"], "PNG")
    files = {name: buffer.getvalue() for name, buffer in buffers.items()} | {
        "idx": idx_bytes(values),
        "idx.gz": gzip.compress(idx_bytes(values)),
        "a.pkl": pickle.dumps([(values.reshape(6, -1), np.arange(6))] * 3, 2),
        "a.csv": b'id;size;kind;Label\n1;2,5;"a";x\n2;3,5;b;y\n3;NA;a;x\n4;1;b;y\n',
        "a.fasta": b">one\nAC-DE\nFG\n>two\nacxdefg\n>three\nWWWWWWW\n",
    }
    checksummed = ("a.npz", "idx.gz")
    for name, whole in files.items():
        refusals = 0
        for trial in range(150):
            damaged, at = bytearray(whole), rng.integers(len(whole))
            if trial % 2:
                del damaged[at:]
            else:
                damaged[at] = rng.integers(256)
            Path(name).write_bytes(damaged)
            try:
                dataset = rbmcli.read(name)
            except rbmcli.RbmError:
                refusals += 1
                continue
            assert dataset.values[:].shape == (len(dataset), dataset.width)
            is_truncated = len(damaged) < len(whole)
            if name in ("a.npy", "idx", "a.pkl") and len(damaged) >= 4:  # shorter IDX may be text
                assert not is_truncated, name
                if dataset.values.shape == (6, 16):
                    assert np.count_nonzero(dataset.values != values.reshape(6, -1)) <= 1, name
            if name in checksummed:
                assert_array_equal(dataset.values, values.reshape(6, -1))
        assert refusals > 20, name


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_files_past_the_limits_are_refused_under_a_cap_on_memory_and_time():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 1000)}
    )
    Path("huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIB4x", 90_000, 90_000, 8))
        + chunk(b"IDAT", b"")
    )
    Path("huge.csv.gz").write_bytes(gzip.compress(b"0," * 2**23) * 1000)
    Path("huge.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("images", (10**12, 1000), "f4", chunks=True)
    code = """
import os, resource, rbmcli
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for name in sorted(os.listdir()):
    try:
        rbmcli.read(name)
    except rbmcli.RbmError as error:
        print(type(error).__name__, error)
"""
    env = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    expected_errors = {
        "huge.csv.gz": "ResourceError",
        "huge.h5": "ResourceError",
        "huge.npy": "DataError",  # it is memory-mapped, so its truncation is detected first
        "huge.npz": "ResourceError",
        "huge.png": "ResourceError",
    }
    for line, (file_name, error_name) in zip(lines, expected_errors.items(), strict=True):
        assert line.startswith(f"{error_name} ")
        assert file_name in line
