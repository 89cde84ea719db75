"""Records which data a run is trained on: the `trained_on` entry of the model file."""

import os
import zlib
from typing import Any

from numpy.typing import NDArray

from ..data import labels
from ..data.sources import Data
from ..modalities.base import TrainingJob
from ..modalities.model import Model
from ..modalities.outputs import hash_paths


def describe_training_data(
    data: Data, job: TrainingJob, initial_model: Model | None, with_checksums: bool
) -> dict[str, Any]:
    """Return the provenance of the job's data and of its initial model, ready for JSON.

    `data` is the argument as the caller gave it. The data's checksums are None unless
    `with_checksums` is set: they read every row, and only a run that can be resumed needs them.
    """

    def compute_data_checksum(dataset: Any) -> str | None:
        if not (dataset and with_checksums):
            return None
        label_checksum = ""
        if job.uses_labels:
            label_checksum = _compute_crc32(labels.as_names(labels.require(dataset)))
        return f"{dataset.checksum()}{label_checksum}"

    validation_files = job.validation_data.files if job.validation_data else ()
    path_digests = set(hash_paths((*validation_files, *job.training_data.files)))
    initial_model_checksum = None
    if initial_model:
        path_digests.update(initial_model.provenance.trained_on.get("files", ()))
        weights = initial_model.network.backend.to_numpy(initial_model.layers[0].weights)
        initial_model_checksum = _compute_crc32(weights)
    return {
        "files": sorted(path_digests),
        "data": _describe_argument(data),
        "source": job.training_data.source,
        "rows": job.row_count,
        "label": job.training_data.label_column,
        "valid": _describe_argument(job.valid),
        "valid_fraction": job.valid if isinstance(job.valid, float) else None,
        "valid_rows": job.saved_split,
        "from": initial_model_checksum,
        "checksum": compute_data_checksum(job.training_data),
        "valid_checksum": compute_data_checksum(job.validation_data),
    }


def _compute_crc32(array: NDArray[Any]) -> str:
    return f"{zlib.crc32(array.tobytes()):08x}"


def _describe_argument(argument: object) -> str | float | None:
    """Return a path as a string, a fraction as it is, and None for data in memory."""
    if isinstance(argument, str | os.PathLike):
        return str(argument)
    return argument if isinstance(argument, float) else None
