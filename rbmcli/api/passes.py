"""The calls that encode rows as features and decode features as rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ..data.results import carried, check_output_path, deliver_array
from ..data.sources import Data
from ..formats import endings, images
from ..formats.arrays import Batches, numbered
from ..formats.targets import PathLike, ends_with
from ..measure.reconstruction import decoded
from ..modalities.array.features import read_features
from ..modalities.compute import get_compute_options, move_to_device
from ..modalities.outputs import check_model_output
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.job import Job, start_job
from ..modalities.rows.models import remove_label
from ..options.compute import Compute
from ..sampling.forward import ForwardPass
from .jobs import ModelLike, Options, open_model, start_feature_job
from .keywords import public


class Reconstruction(NamedTuple):
    """The result of `rbmcli.reconstruct`."""

    values: Any
    """The reconstructed rows in the data's units and form, or None if they were written to a file."""
    errors: NDArray[Any]
    """Each row's sum of squared differences, of shape (rows,)."""


@public
def transform(
    model: ModelLike,
    data: Data,
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return the activations of a hidden `layer`, by default the top one, of shape (rows, units).

    A pandas or Polars frame gives a frame, with any index. With `output`, the activations are
    streamed to that file, and None is returned. An array that is read by `column_axis` keeps its
    axes, with the hidden units along that one.
    """
    job = start_feature_job(model, data, options, output, endings.ARRAYS)
    network = job.move_to_device(job.model.network)
    forward = ForwardPass(network.backend, job.inputs, network.up_to(layer))
    column_names = numbered("h", forward.width)
    if job.output is None and _is_frame(data):
        from ..formats import frames, table  # these import Arrow, which is slow

        columns = dict(zip(column_names, forward.activations().T, strict=True))
        return frames.like(table.joined(None, columns), data)
    layout = job.dataset.layout
    if job.output is None:
        return layout.restore_array(forward.activations()) if layout else forward.activations()
    shape = len(job.dataset), forward.width
    batches = map(network.backend.to_numpy, forward.batches())
    id_columns = carried(job.dataset, job.output)
    features = Batches(
        "features",
        shape,
        np.dtype(np.float32),
        batches,
        column_names,
        id_columns,
        job.dataset.dialect,
    )
    return deliver_array(features, job.output, layout)


@public
def decode(
    model: ModelLike,
    features: Data,
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Compute],
) -> Any:
    """Decode `features` of a hidden `layer`, by default the top one: the inverse of `transform`.

    The rows are returned in the training data's form, or written to `output`.
    """
    compute = get_compute_options(options)
    opened = remove_label(open_model(model, "decode"))
    codec = opened.get_codec(RowCodec)
    network = opened.get_decodable_network("decode", layer)
    extensions = codec.row_extensions + codec.plot_extensions
    path = check_model_output(opened, output, extensions, model, features)
    dataset = read_features(features, network.up_to(layer)[-1].hidden.width, codec.layout)
    flop_count = 2.0 * len(dataset) * network.weight_count
    network = move_to_device(network, flop_count, compute)
    dtype = np.float32 if codec.scaling.value_range else float
    visible_batches = decoded(network.up_to(layer), dataset.values)
    batches = (codec.decode_units(visible, dtype) for visible in visible_batches)
    if ends_with(path, endings.PICTURES):
        images.save(codec.plot_rows(np.concatenate(list(batches))), path)
        return None
    template = (
        replace(dataset, image_shape=codec.image_shape) if dataset.table or dataset.layout else None
    )
    rows = codec.deliver_rows("decoded", batches, len(dataset), template, path)
    return _copy_index(rows, features)


@public
def reconstruct(
    model: ModelLike,
    data: Data,
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Options],
) -> Reconstruction:
    """Encode each row to a hidden `layer`, by default the top one, and decode it again.

    With `output`, the reconstructed rows are written to that file, and only their errors are returned.
    """
    check_output_path(output, (), model)
    opened = open_model(model, "reconstruct")
    job = start_job(opened, data, options, output, purpose="reconstruct")
    values, errors = reconstruct_job(job, layer)
    return Reconstruction(_copy_index(values, data), errors)


def reconstruct_job(job: Job, layer: int | None) -> Reconstruction:
    """Reconstruct the job's rows through `layer`, and write them to `job.output` if there is one."""
    network = job.move_to_device(job.model.get_decodable_network("reconstruct", layer))
    dataset = job.dataset
    batch_errors: list[NDArray[Any]] = []

    def iterate_batches() -> Iterator[NDArray[Any]]:
        for batch, errors in job.codec.reconstruct_batches(network.up_to(layer), dataset):
            batch_errors.append(errors)
            yield batch

    batches = iterate_batches()
    values = job.codec.deliver_rows("reconstruction", batches, len(dataset), dataset, job.output)
    return Reconstruction(values, np.concatenate(batch_errors))


def _is_frame(data: Any) -> bool:
    """Return whether `data` is a pandas or Polars frame."""
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def _copy_index(result: Any, data: Any) -> Any:
    """Return `result`, with the index of `data` if both are pandas frames of the same rows."""
    are_pandas = all(_is_frame(frame) and hasattr(frame, "index") for frame in (result, data))
    return result.set_axis(data.index) if are_pandas and len(result) == len(data) else result
