"""Reads and writes the HDF5 model file. `schema` defines its datasets. See docs/model-file.md."""

import hashlib
import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelFileError, RbmError
from ..formats.hdf5 import MODEL_TAG, open_file
from ..formats.targets import PathLike, replacing
from ..limits import require_memory
from ..modalities.model import Model
from . import schema

_FORMAT_NAME = MODEL_TAG.encode()
_MAX_CHUNK_BYTES = 2**22
"""The size limit of an HDF5 chunk, unless a single row is larger."""


def save(model: Model, path: PathLike) -> None:
    """Write `model` to `path`. An existing file is replaced only once the new one is complete."""
    arrays = schema.to_arrays(model)
    # The file is built in memory, because HDF5 cannot cleanly close a file on a full disk.
    contents = io.BytesIO()
    with h5py.File(contents, "w", libver=("v110", "v110")) as file:
        file.attrs["format"] = np.bytes_(_FORMAT_NAME)
        file.attrs["format_version"] = schema.FORMAT_VERSION
        file.attrs["sha256"] = np.bytes_(compute_checksum(arrays))
        for name, values in arrays.items():
            chunk_shape = _choose_chunk_shape(values)
            file.create_dataset(name, data=values, chunks=chunk_shape, fletcher32=True)
    with replacing(Path(path).expanduser()) as temporary_path:
        temporary_path.write_bytes(contents.getbuffer())


def load(path: PathLike) -> Model:
    """Return the model in the file at `path`, in host memory.

    Raises `ModelFileError` if the file is missing, damaged, incomplete or from a newer release.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise ModelFileError(
            f"There is no model file {path}. Run `rbmcli.train`, or name a model with `model`."
        )
    try:
        with open_file(path) as file:
            arrays = _read_verified_arrays(file, path)
        return schema.from_arrays(arrays)
    except (RbmError, MemoryError, PermissionError):
        raise
    except Exception as error:  # h5py and an invalid description raise many exception types
        cause = str(error).partition("\n")[0]
        raise ModelFileError(
            f"{path} is damaged, or is not a model file ({cause}). Restore it from a copy, or train"
            " the model again."
        ) from error


def compute_checksum(arrays: schema.Arrays) -> bytes:
    """Return the hexadecimal SHA-256 of each dataset's name and bytes, in order of name."""
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest().encode()


def _choose_chunk_shape(values: NDArray[Any]) -> tuple[int, ...]:
    max_row_count = _MAX_CHUNK_BYTES * len(values) // values.nbytes
    row_count = max(min(len(values), max_row_count), 1)
    return (row_count, *values.shape[1:])


def _read_verified_arrays(file: h5py.File, path: Path) -> schema.Arrays:
    """Return every dataset by name, after checking the file's format, size and checksum."""
    if "format" not in file.attrs or file.attrs["format"] != _FORMAT_NAME:
        raise ModelFileError(
            f"{path} is an HDF5 file, but not an rbm model. Name a model with `model`, or convert it"
            " with `rbmcli.import_model`."
        )
    schema.check_version(file.attrs["format_version"])
    datasets = _find_datasets(file, path)
    file_size = path.stat().st_size
    declared_size = sum(dataset.nbytes for dataset in datasets.values())
    # Nothing in a model is compressed, so a valid file cannot hold more than its own size.
    if declared_size > file_size:
        raise ValueError(f"it declares {declared_size:,} bytes of data, but has {file_size:,}")
    require_memory(2 * file_size, f"The model {path}", "Open it on a machine with more memory.")
    arrays = {name: np.asarray(dataset) for name, dataset in datasets.items()}
    if compute_checksum(arrays) != file.attrs["sha256"]:
        raise ValueError("its sha256 checksum does not match its contents")
    return arrays


def _find_datasets(file: h5py.File, path: Path) -> dict[str, h5py.Dataset]:
    """Return the unread datasets by name. Raise `ModelFileError` for any link to other data."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    datasets = {}
    for name, link in links.items():
        node = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(node, h5py.Dataset) and not (node.external or node.is_virtual):
            datasets[name] = node
        elif not isinstance(node, h5py.Group):
            raise ModelFileError(
                f"{path} links to other data at {name!r}, which a model file must not do. Use the"
                " original file."
            )
    return datasets
