"""The same data gives the same model from any file."""

import gzip
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pyarrow import parquet

import rbmcli
from rbmcli import rows
from rbmcli.data import disk
from rbmcli.learn import order

from ..files import idx_bytes


def as_lines(flat, labels, delimiter=",", number=str, header=True):
    names = ["Label", *(f"pixel{n}" for n in range(flat.shape[1]))]
    body = [
        [str(label), *map(number, row)] for label, row in zip(labels, flat.tolist(), strict=True)
    ]
    return [delimiter.join(row) for row in [names] * header + body]


def save_every_form(pictures, labels):
    """Returns the names of the forms."""
    flat = pictures.reshape(len(pictures), -1)
    plain = as_lines(flat, labels)
    texts = {
        "plain.csv": "\n".join(plain).encode(),
        "tabs.tsv": "\n".join(as_lines(flat, labels, "\t")).encode(),
        "packed.csv.gz": gzip.compress("\n".join(plain).encode()),
        "german.csv": (
            "\r\n".join(["Größen;;", "", *as_lines(flat, labels, ";", lambda x: f"{x},0")]).encode(
                "utf-8"
            )
        ),
        "bom.csv": "\r\n".join([*plain[:9], "," * 784, *plain[9:], "", ""]).encode("utf-8-sig"),
        "unicode.txt": "\r\n".join(as_lines(flat, labels, "\t")).encode("utf-16"),
        "indexed.csv": (
            "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(plain)).encode()
        ),
        "images-idx3-ubyte": idx_bytes(pictures),
        "doubles-idx3.gz": gzip.compress(idx_bytes(pictures.astype(">f8"))),
        "mnist.pkl.gz": gzip.compress(pickle.dumps([(flat / np.float32(255), labels)] * 3, 2)),
        "new.pkl": pickle.dumps([(np.asfortranarray(flat), labels)] * 3, 5),
    }
    for name, content in texts.items():
        Path(name).write_bytes(content)
    np.savetxt("bare.csv", flat, "%d", ",")
    np.savetxt("spaces.txt", flat)
    np.save("bytes.npy", pictures)
    np.save("fortran.npy", np.asfortranarray(flat.astype(">f8")))
    np.save("unit.npy", pictures[:, None] / np.float32(255))
    np.savez_compressed(
        "keras.npz", x_train=pictures, y_train=labels, x_test=pictures[:2], y_test=labels[:2]
    )
    scipy.io.savemat("old.mat", {"X": flat.astype(float), "y": labels})
    scipy.io.savemat("stacked.mat", {"pictures": pictures.transpose(1, 2, 0)})
    scipy.io.savemat("sparse.mat", {"X": scipy.sparse.csc_matrix(flat.astype(float))})
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["X"] = flat.T.astype(float)
    with h5py.File("plain.h5", "w") as file:
        file["train/images"], file["train/labels"] = pictures, labels
    with h5py.File("packed.hdf5", "w") as file:
        file.create_dataset("anything", data=flat.astype(np.int64), compression="gzip")
    parquet.write_table(
        pa.table({"class": labels} | {f"p{n}": column for n, column in enumerate(flat.T)}),
        "table.parquet",
        25,
    )
    for folder, convert in {"eight": np.uint8, "sixteen": lambda x: x * np.uint16(257)}.items():
        Path(folder).mkdir()
        for number, picture in enumerate(pictures):
            Image.fromarray(convert(picture)).save(f"{folder}/{number}.png")
    first, *rest = map(Image.fromarray, pictures)
    first.save("frames.tif", save_all=True, append_images=rest)
    return sorted(os.listdir())


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_the_same_digits_give_the_same_weights_from_every_form(digits, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(rows, "MOST_VALUES_HELD", 1000)
        monkeypatch.setattr(order, "_VALUES_PER_WINDOW", 784 * 20)
    pictures, labels = digits.values[:64].reshape(-1, 28, 28), digits.labels[:64]
    options = {"hidden": (8, 4), "epochs": 2, "batch_size": 10, "limit": 63, "algorithm": "cd"}
    expected = rbmcli.train(pictures, **options)
    for name in save_every_form(pictures, labels):
        model = rbmcli.train(name, **options)
        assert model.codec.image_shape == (28, 28), name
        for ours, theirs in zip(model.layers, expected.layers, strict=True):
            assert_array_equal(ours.parameters.flat, theirs.parameters.flat, name)
        assert_allclose(
            rbmcli.transform(expected, name),
            rbmcli.transform(expected, pictures),
            atol=1e-5,
            err_msg=name,
        )
    for name in (
        "plain.csv",
        "german.csv",
        "mnist.pkl.gz",
        "keras.npz",
        "old.mat",
        "plain.h5",
        "table.parquet",
    ):
        assert_array_equal(rbmcli.read(name).labels.astype(int), labels, name)
    for name in ("bytes.npy", "fortran.npy", "plain.h5", "packed.hdf5", "new.mat", "table.parquet"):
        assert isinstance(rbmcli.read(name).values, disk.DiskRows) == streamed
