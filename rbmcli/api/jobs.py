"""The first steps of every call: opening the model, reading the data and checking the output path."""

import logging
from collections.abc import Collection
from typing import Any

from ..data.results import check_output_path
from ..data.sources import Data
from ..errors import OptionError
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.model import Model
from ..modalities.rows.job import Job, start_job
from ..modalities.rows.models import make_feature_model
from ..options.compute import Compute
from ..options.reading import Reading
from ..serialization import model_file

log = logging.getLogger("rbmcli")

ModelLike = Model | PathLike


class Options(Reading, Compute, total=False):
    """The options of a call that reads data and computes with it."""


def open_model(model: ModelLike, operation: str | None = None) -> Model:
    """Load `model` if it is a path, and check that it supports the public call `operation`."""
    if isinstance(model, Model):
        opened = model
    else:
        opened = model_file.load(model)
        if not opened.is_finished:
            log.warning("%s is a checkpoint of an unfinished run", model)
    if operation:
        opened.codec.require_operation(operation, f"`rbmcli.{operation}`", _get_remedy(operation))
    return opened


def _get_remedy(operation: str) -> str:
    """Return a sentence that lists the kinds of model that support `operation`."""
    codec_types = registry.get_codec_types().values()
    names = {codec.data_name for codec in codec_types if operation in codec.operations}
    return f"It needs a model of: {', '.join(sorted(names))}."


def start_feature_job(
    model: ModelLike, data: Data, options: Any, output: PathLike | None, extensions: Collection[str]
) -> Job:
    """Like `start_job`, for the model that computes features without any label."""
    check_output_path(output, extensions, model)
    opened = open_model(model)
    opened.codec.require_operation("transform", "Computing features", _get_remedy("transform"))
    return start_job(make_feature_model(opened), data, options, output, extensions)


def get_data_or_training_data(data: Data, model: ModelLike) -> Data:
    """Return `data`, or if it is None, the name of the data that `model` was trained on."""
    if data is not None:
        return data
    training_data: Data = open_model(model).provenance.trained_on.get("data")
    if training_data is None:
        raise OptionError(
            "This model does not record the path of its training data. Give the data."
        )
    return training_data
