"""Reading and writing test files without the product."""

import csv
import gzip
import struct

import numpy as np

IMAGES, LABELS = np.arange(60, dtype=np.uint8).reshape(5, 3, 4), np.arange(5, dtype=np.uint8)


def cells(path, delimiter=",", encoding="utf-8"):
    with open(path, newline="", encoding=encoding) as file:
        return list(csv.reader(file, delimiter=delimiter))


def write(path, rows, delimiter=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def idx_bytes(values):
    code = {"|u1": 8, ">f8": 14}[values.dtype.str]
    return struct.pack(f">2xBB{values.ndim}I", code, values.ndim, *values.shape) + values.tobytes()


def write_folder(folder, pack=gzip.compress, ending=".gz"):
    folder.mkdir()
    for prefix, count in (("train", 5), ("t10k", 2)):
        (folder / f"{prefix}-images-idx3-ubyte{ending}").write_bytes(
            pack(idx_bytes(IMAGES[:count]))
        )
        (folder / f"{prefix}-labels-idx1-ubyte{ending}").write_bytes(
            pack(idx_bytes(LABELS[:count]))
        )
    return folder
