"""The calls that describe, export and import models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.options import parse_image_shape
from ..data.results import check_output_path
from ..formats.targets import PathLike
from ..modalities.model import Model
from ..modalities.outputs import check_model_output
from ..runs import config_file
from ..runs.output_lock import reject_existing_output
from ..serialization import exports, importers, model_file
from .jobs import ModelLike, open_model
from .keywords import public


@public
def export(model: ModelLike, output: PathLike) -> None:
    """Write the model's parameters and input scaling, in the format of `output`'s extension."""
    opened = open_model(model)
    path = check_model_output(opened, output, exports.EXTENSIONS, model)
    exports.export_model(opened, path or Path(output))


@public
def import_model(
    file: PathLike,
    output: PathLike | None = None,
    *,
    shape: str | Sequence[int] | None = None,
    alphabet: str | None = None,
    force: bool = False,
) -> Model:
    """Return the model in `file`, and save it to any `output`, which only `force` may overwrite.

    `file` is from `export`, scikit-learn, rbms, RestrictedBoltzmannMachines.jl, or Hinton and
    Salakhutdinov's programs. `shape` is the image shape, if the visible units are pixels. `alphabet`
    has a letter for each state of a Potts model, in order, or is "protein", "dna" or "rna".
    """
    path = check_output_path(output, (), file)
    if path:
        reject_existing_output(path, force)
    image_shape = parse_image_shape({"shape": shape})
    model = importers.import_file(Path(file).expanduser(), image_shape, alphabet)
    if path:
        model_file.save(model, path)
    return model


@public
def info(model: ModelLike) -> dict[str, Any]:
    """Return the model's structure, settings and training history, ready for JSON."""
    opened = open_model(model)
    opened.warn_if_samples_failed()
    return opened.get_metadata()


@public
def as_config(model: ModelLike) -> str:
    """Return the settings that the model was trained with, as TOML text for a `config` file."""
    return config_file.format_config(open_model(model))
