"""Prevents an output from replacing a file that a model was trained on."""

import hashlib
import itertools
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ..data.results import check_output_path
from ..data.sources import parse_data_path
from ..errors import OutputError
from ..formats.endings import PARQUET
from ..formats.targets import PathLike, ends_with
from .model import Model

_MAX_HASHED_PATHS = 1000
_DIGEST_LENGTH = 12


def hash_paths(files: Iterable[Path]) -> list[str]:
    """Return the sorted, distinct digests of the absolute paths of the first 1,000 files.

    A model stores digests, so that sharing it does not reveal its owner's directories.
    """
    digests = set()
    for file in itertools.islice(files, _MAX_HASHED_PATHS):
        digest = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()
        digests.add(digest[:_DIGEST_LENGTH])
    return sorted(digests)


def check_model_output(
    model: Model, output: PathLike | None, extensions: Collection[str], *inputs: Any
) -> Path | None:
    """Return `output` as a checked path, or None if there is no output.

    It must have one of `extensions`, if any are given, and must not replace any of the call's
    `inputs` or a file that `model` was trained on.
    """
    path = check_output_path(output, extensions, *inputs)
    if path and path.exists() and _is_training_file(model, path):
        raise OutputError(f"The model was trained on {path}. Write to another file.")
    return path


def _is_training_file(model: Model, path: Path) -> bool:
    """Match by the recorded digests, and by the recorded names in case the files have moved."""
    trained_on = model.provenance.trained_on
    names = trained_on.get("data"), trained_on.get("valid")
    named_files = [parse_data_path(name)[0] for name in names if isinstance(name, str)]
    training_digests = {*trained_on.get("files", ()), *hash_paths(named_files)}
    candidates = [path]
    if ends_with(path, PARQUET):  # it may be one part of a directory that was read as a table
        candidates += path.resolve().parents
    return not training_digests.isdisjoint(hash_paths(candidates))
