"""The calls that plot a model. Each returns a Pillow image, and saves it if `output` is given."""

from typing import Unpack

import numpy as np
from PIL.Image import Image

from ..data import targets
from ..data.sources import Data
from ..errors import UnsupportedOperationError
from ..formats import endings, images
from ..formats.targets import PathLike
from ..measure.moments import components
from ..measure.unit_importance import compute_importances
from ..modalities.outputs import check_model_output
from ..modalities.rows.column_names import list_column_names
from ..rows import spread_sample
from ..sampling.forward import ForwardPass
from .jobs import ModelLike, Options, get_data_or_training_data, open_model, start_feature_job
from .keywords import public

_MAX_ACTIVATION_ROWS = 2000
_MAX_CODE_ROWS = 5000


@public
def draw_weights(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    layer: int = 1,
    count: int = 100,
    zoom: int | None = None,
) -> Image:
    """Plot the weights of the first `count` hidden units: as tiles for images, or else as maps.

    The weights of an upper `layer` are projected to the input through the weights below it. If some
    units are not plotted, the image's `info["description"]` says which are.
    """
    opened = open_model(model)
    path = check_model_output(opened, output, endings.PICTURES, model)
    weights = opened.network.projected_weights(layer)[: opened.codec.unit_count]
    plot = opened.codec.plot_weights(weights, count, zoom)
    unit_count = weights.shape[1]
    if count < unit_count:
        description = (
            f"the first {count:,} of {unit_count:,} hidden units; `count={unit_count}` plots all"
        )
        plot.info.setdefault("description", description)
    return images.save(plot, path)


@public
def draw_curves(model: ModelLike, output: PathLike | None = None) -> Image:
    """Plot the model's metrics over the epochs of its training."""
    from ..draw import plots

    opened = open_model(model)
    path = check_model_output(opened, output, endings.PICTURES, model)
    if not opened.history:
        raise UnsupportedOperationError(
            "This model has no training history to plot. Plot its weights with `rbmcli.draw_weights`."
        )
    pretraining_history, finetuning_history = opened.stage_histories
    return images.save(plots.curves(pretraining_history, finetuning_history), path)


@public
def draw_activations(
    model: ModelLike,
    data: Data = None,
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Options],
) -> Image:
    """Plot the activations of a hidden `layer` on `data`, by default the model's training data."""
    from ..draw import plots

    data = get_data_or_training_data(data, model)
    job = start_feature_job(model, data, options, output, endings.PICTURES)
    inputs = job.inputs
    inputs = inputs._replace(rows=spread_sample(inputs.rows, _MAX_ACTIVATION_ROWS))
    pass_count = 2 * len(inputs.rows) / len(job.dataset)
    network = job.move_to_device(job.model.network, pass_count)
    layers = network.up_to(layer)
    activations = ForwardPass(network.backend, inputs, layers).activations()
    hidden = layers[-1].hidden
    blocks = [plots.UnitBlock(unit.name, unit.is_binary, span) for unit, span, _ in hidden.spans()]
    if activations.shape[1] != hidden.width:  # pooling gives several features for each unit
        blocks = [blocks[0]._replace(span=slice(0, activations.shape[1]))]
    return images.save(plots.activations(activations, blocks), job.output)


@public
def draw_units(
    model: ModelLike,
    data: Data = None,
    output: PathLike | None = None,
    *,
    count: int = 8,
    **options: Unpack[Options],
) -> Image:
    """Plot the first layer's `count` most important hidden units on `data`, by default the training data.

    Each has its weights, and its activation in every row: by trial and time bin for a recording. A
    unit's importance is the covariance of its input and its activation. The image's
    `info["description"]` names the plotted units in order.
    """
    from ..draw import hidden_units

    data = get_data_or_training_data(data, model)
    job = start_feature_job(model, data, options, output, endings.PICTURES)
    inputs = job.inputs
    if inputs.pooling:
        raise UnsupportedOperationError(
            "A unit of a model of patches has no single activation for a row. Plot its filters with"
            " `rbmcli.draw_weights`."
        )
    [layer] = job.move_to_device(job.model.network).up_to(1)
    importances = compute_importances(layer, inputs)
    unit_indices = np.argsort(-importances, kind="stable")[:count]
    batches = map(layer.backend.on_host, ForwardPass(layer.backend, inputs, [layer]).batches())
    activations = np.concatenate([batch[:, unit_indices] for batch in batches])
    layout = job.dataset.layout
    activations = activations[layout.get_row_indices()] if layout else activations[None]
    weights, visible_indices = job.codec.summarize_weights(layer.backend.on_host(layer.weights))
    units = [
        hidden_units.UnitSummary(index, weights[:, index], activations[..., rank])
        for rank, index in enumerate(unit_indices.tolist())
    ]
    column_names = np.take(list_column_names(job.codec), visible_indices).tolist()
    plot = hidden_units.plot_units(units, importances, column_names, "bin" if layout else "row")
    return images.save(plot, job.output)


@public
def draw_codes(
    model: ModelLike,
    data: Data = None,
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Options],
) -> Image:
    """Plot the rows of `data`, by default the training data, by their features in a hidden `layer`.

    More than two features are reduced to their first two principal components. Color shows the label.
    """
    from ..draw import plots

    data = get_data_or_training_data(data, model)
    job = start_feature_job(model, data, options, output, endings.PICTURES)
    row_indices = spread_sample(np.arange(len(job.dataset)), _MAX_CODE_ROWS)
    job = job._replace(dataset=job.dataset.select(row_indices))
    network = job.move_to_device(job.model.network)
    codes = ForwardPass(network.backend, job.inputs, network.up_to(layer)).activations()
    is_projected = codes.shape[1] > 2
    points = components(codes, 2) if is_projected else codes
    axis_name = "component" if is_projected else "code"
    color_values, classes, label_name = targets.for_colours(job.dataset)
    plot = plots.codes(points, axis_name, color_values, classes, label_name)
    return images.save(plot, job.output)
