"""Checks that a resumed run has the same settings and data as its checkpoint."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import ResumeError
from ..modalities.model import Provenance

_COMPARED_PROVENANCE_KEYS = {
    "valid_fraction": "`valid`",
    "checksum": "the training data, or an option for reading it,",
    "valid_checksum": "the `valid` data",
    "from": "the initial model",
}
"""For each key of `trained_on` that must match, how an error message refers to it."""


def merge_settings(
    requested_settings: Mapping[str, Any], saved: Provenance, output_path: Path | None
) -> dict[str, Any]:
    """Return the saved settings, with the requested number of epochs if that is greater.

    Raises `ResumeError` if any other requested setting differs from the saved one.
    """
    # The saved settings came from JSON, so tuples must become lists to compare equal.
    requested = json.loads(json.dumps(requested_settings))
    if "batch_size" in requested:
        requested["batch_size"] = min(requested["batch_size"], saved.trained_on["rows"])
    for name, value in requested.items():
        saved_value = saved.settings[name]
        extends_run = name == "epochs" and value > saved_value
        is_auto_task = name == "task" and value == "auto"
        if value != saved_value and not (extends_run or is_auto_task):
            raise _make_resume_error(
                output_path, f"`{name}` is {value}, but was {saved_value} in the saved run"
            )
    return saved.settings | {"epochs": requested.get("epochs", saved.settings["epochs"])}


def check_data_provenance(
    current: Mapping[str, Any], saved: Mapping[str, Any], output_path: Path | None
) -> None:
    """Raise `ResumeError` if two `trained_on` records differ in their data or initial model."""
    for key, subject in _COMPARED_PROVENANCE_KEYS.items():
        # A model that was first saved in format 1 may lack a key.
        if key in saved and saved[key] != current[key]:
            raise _make_resume_error(
                output_path, f"{subject} differs from the saved run, which read {saved['source']}"
            )


def _make_resume_error(output_path: Path | None, difference: str) -> ResumeError:
    return ResumeError(
        f"Cannot resume {output_path}: {difference}. Undo the change, or restart training with"
        " `force=True` instead of `resume`."
    )
