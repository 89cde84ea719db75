"""Readers beside their libraries' bare calls; pictures and exports; and whole commands."""

import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.csv
import scipy.io
from Bio import AlignIO
from PIL import Image
from pyarrow import parquet

import rbmcli
from rbmcli.data.sources import open_source

from ..harness import mnist, need_data, rbm
from .cell import Cell, Race
from .using import digit_model


def reader(threads, name):
    """Both sides end with rows in a NumPy array."""
    rows = rbmcli.read(mnist(), limit=20_000).values
    floats, columns = (
        rows / np.float32(255),
        pa.table({f"p{n}": column for n, column in enumerate(rows.T)}),
    )

    def stacked(table):
        return np.column_stack([column.to_numpy() for column in table.columns])

    def hdf5(mode):
        with h5py.File(name, mode) as file:
            return file.create_dataset("x", data=floats) if mode == "w" else file["x"][:]

    header = np.array([0x803, len(rows), 28, 28], ">u4").tobytes()
    write, bare = {
        "a.npy": (lambda: np.save(name, floats), lambda: np.load(name)),
        "a.npz": (lambda: np.savez_compressed(name, x=rows), lambda: np.load(name)["x"]),
        "a.h5": (lambda: hdf5("w"), lambda: hdf5("r")),
        "a.mat": (
            lambda: scipy.io.savemat(name, {"x": floats}),
            lambda: np.ascontiguousarray(scipy.io.loadmat(name)["x"]),
        ),
        "a.csv": (lambda: pa.csv.write_csv(columns, name), lambda: stacked(pa.csv.read_csv(name))),
        "a.parquet": (
            lambda: parquet.write_table(columns, name),
            lambda: stacked(parquet.read_table(name)),
        ),
        "a-idx3.gz": (
            lambda: Path(name).write_bytes(gzip.compress(header + rows.tobytes(), 1)),
            lambda: np.frombuffer(gzip.decompress(Path(name).read_bytes()), np.uint8, offset=16),
        ),
        "a.pkl.gz": (
            lambda: Path(name).write_bytes(
                gzip.compress(pickle.dumps([(floats[:5000], rows[:5000, 0])] * 3, 2), 1)
            ),
            lambda: pickle.loads(gzip.decompress(Path(name).read_bytes()))[0][0],
        ),
    }[name]
    write()
    return Race(
        {"rbm": lambda: rbmcli.read(name).values, "bare reader": bare},
        rounds=11,
        figure=lambda values: values.sum(dtype=float),
    )


def other_reader(threads, name):
    """The file's cells, before any column is given a type of unit."""
    frame = pandas.read_csv(need_data("tables/adult_train.csv.gz"))
    if name == "mixed.csv":
        pandas.concat([frame] * 8).to_csv(name, index=False)
        contenders = {
            "rbm": lambda: open_source(name, {}).values["age"],
            "bare reader": lambda: pa.csv.read_csv(name)["age"],
        }
    elif name == "a.xlsx":
        frame[:10_000].to_excel(name, index=False)
        contenders = {
            "rbm": lambda: open_source(name, {}).values["age"],
            "bare reader": lambda: pandas.read_excel(name, engine="calamine")["age"],
        }
    else:
        Path(name).write_bytes(
            gzip.decompress(need_data("proteins/PF00014_mgap6.fasta.gz").read_bytes())
        )
        contenders = {
            "rbm": lambda: rbmcli.read(name).values.residues,
            "bare reader": lambda: np.frombuffer(
                b"".join(bytes(one.seq) for one in AlignIO.read(name, "fasta")), np.uint8
            ),
        }
    return Race(
        contenders, rounds=11, figure=lambda values: np.sum(np.asarray(values), dtype=float)
    )


def folder(threads):
    path = need_data("faces/orl")

    def bare():
        return np.stack([np.asarray(Image.open(file)) for file in sorted(path.glob("*/*"))])

    return Race(
        {"rbm": lambda: rbmcli.read(path).values, "bare reader": bare},
        rounds=11,
        figure=lambda values: values.sum(dtype=float),
    )


def alone(threads, call):
    model = digit_model()
    return Race({"rbm": lambda: call(model)}, figure=lambda result: None)


_SCRIPTS = {
    "train": (
        "import joblib, numpy, sklearn.neural_network as n; joblib.dump(n.BernoulliRBM({0},"
        " batch_size=100, n_iter=2).fit(numpy.load('rows.npy')), 'peer.joblib')"
    ),
    "transform": (
        "import joblib, numpy; numpy.save('f.npy',"
        " joblib.load('peer.joblib').transform(numpy.load('rows.npy')))"
    ),
}


def command(threads, verb, rows, hidden):
    """Whole processes: ours, and the shortest scikit-learn script for the job."""
    np.save("rows.npy", rbmcli.read(mnist(), limit=rows).values / np.float32(255))
    words = {
        "train": (
            "--hidden",
            hidden,
            "--epochs",
            2,
            "--algorithm",
            "cd",
            "--batch-size",
            100,
            "--force",
        ),
        "transform": ("-o", "f.npy"),
    }

    def ours(verb=verb):
        rbm(verb, "rows.npy", *words[verb])

    def peer(verb=verb):
        subprocess.run([sys.executable, "-c", _SCRIPTS[verb].format(hidden)], check=True)

    if verb != "train":
        ours("train")
        peer("train")
    return Race({"rbm": ours, "scikit-learn": peer}, rounds=1)


CELLS = [
    *(
        Cell(f"read {name[1:]}", reader, (name,))
        for name in (
            "a.npy",
            "a.npz",
            "a.h5",
            "a.mat",
            "a.csv",
            "a.parquet",
            "a-idx3.gz",
            "a.pkl.gz",
        )
    ),
    Cell("read a folder of 400 pictures", folder),
    Cell("read a mixed .csv, 260,000 rows", other_reader, ("mixed.csv",)),
    Cell("read .xlsx, 10,000 rows", other_reader, ("a.xlsx",)),
    Cell("read FASTA, 13,600 sequences", other_reader, ("a.fasta",)),
    Cell("draw weights", alone, (lambda model: rbmcli.draw_weights(model, "w.png"),), short=True),
    Cell("draw curves", alone, (lambda model: rbmcli.draw_curves(model, "c.png"),)),
    Cell("export .npz", alone, (lambda model: rbmcli.export(model, "m.npz"),), short=True),
    Cell("export .onnx", alone, (lambda model: rbmcli.export(model, "m.onnx"),)),
    Cell("command: train, 200 rows", command, ("train", 200, 16)),
    Cell("command: train, 20,000 rows", command, ("train", 20_000, 500)),
    Cell("command: transform, 20,000 rows", command, ("transform", 20_000, 500)),
]
