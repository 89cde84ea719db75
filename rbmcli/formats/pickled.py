"""The tutorials' `mnist.pkl.gz`: (images, labels) for each of train, valid and test.

Nothing that the file names is imported or called. NumPy's names resolve to inert stand-ins, from
which arrays of numbers are then built.
"""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from .opening import read_all, reading

_ADMITTED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


class _Call:
    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module.replace("numpy._core", "numpy.core"), name) not in _ADMITTED:
            raise DataError(
                f"The pickle references {module}.{name}, but only NumPy arrays are allowed. Save"
                " the data as .npz."
            )
        return _Call


def read(path: Path, split_index: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the images and labels of the train (0), validation (1) or test (2) split."""
    content = read_all(path)
    with reading(path, "a pickle like mnist.pkl.gz"):
        train, validation, test = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        images, labels = map(_array, (train, validation, test)[split_index])
        return images, labels.reshape(len(images))


def _array(call: Any) -> NDArray[Any]:
    if call.state:
        _, shape, kind, is_fortran, content = call.state
    else:  # protocol 5
        content, kind, shape, order = call.arguments
        is_fortran = order == "F"
    content = content.arguments[0] if isinstance(content, _Call) else content
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    if dtype.kind not in "buif":
        raise ValueError(f"it has the unsupported dtype {dtype}")
    content = content.encode("latin1") if isinstance(content, str) else content
    values: NDArray[Any] = np.frombuffer(content, dtype)
    return values.reshape(shape, order="F" if is_fortran else "C")
