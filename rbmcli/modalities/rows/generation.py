"""Samples new rows from a model, with or without clamped units."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...applicability import reject_inapplicable_options
from ...backends import Draws
from ...data.dataset import Dataset
from ...errors import InapplicableOptionError, OptionError
from ...formats import endings, images
from ...formats.targets import PathLike, ends_with
from ...limits import require_memory
from ...model import derived
from ...model.network import Stack
from ...options.compute import Compute
from ...options.requirements import Requirement
from ...sampling import generate
from ...sampling.annealing import Report
from ...sampling.forward import ForwardPass, Inputs
from ...sampling.population import generator
from ..compute import move_to_device
from ..model import Model
from ..outputs import check_model_output
from .codec import RowCodec
from .conditioning import make_clamped_rows, split_hidden_states
from .imputation import RowImputer, warn_if_no_clusters
from .job import Job
from .models import select_class

_log = logging.getLogger(__name__)

_ANIMATION_FRAME_COUNT = 60
_DEFAULT_CONDITIONAL_STEPS = 1000
_BYTES_PER_CELL = 16.0
"""An estimate for one column of one sample in one frame, including its decoded copies."""
_SWEEP_FLOPS_PER_WEIGHT = 4.0
"""A Gibbs sweep of one chain is two matmuls, with a multiply and an add for each weight."""
_SWEEP_OVERHEAD_FLOPS = 1e7
"""The fixed cost of a Gibbs sweep, for choosing a device."""


class SamplingRequest(NamedTuple):
    """The arguments of `rbmcli.sample`."""

    sample_count: int
    output: PathLike | None
    steps: int | None
    seed: int
    report: Report | None
    compute: Compute
    given: Mapping[str, Any] | None = None
    temperature: float = 1
    means: bool | None = None
    complete: bool = False
    animation: PathLike | None = None
    model_path: PathLike | None = None
    """The file that the model was loaded from, which no output may replace."""
    start: Job | None = None
    """The rows at which the chains start."""

    @property
    def frame_count(self) -> int:
        """The number of times at which the chains' states are recorded."""
        return _ANIMATION_FRAME_COUNT if self.animation else 1


def sample_rows(model: Model, request: SamplingRequest) -> Any:
    """Sample rows, and write them to `request.output` or return them in the training data's form."""
    model.warn_if_samples_failed()
    # The data's cluster weights say nothing about a distribution that is derived from the model's.
    is_derived = bool(request.given) or request.temperature != 1
    cluster_weights = "model" if is_derived else model.cluster_weights
    model, given = _clamp_given_label(model, request.given or {})
    codec = model.get_codec(RowCodec)
    stack = model.get_stack("sample")
    path, animation_path = _check_outputs(model, request)
    _check_memory(max(stack.widths[0], codec.column_count), request)
    hidden_states, column_values = split_hidden_states(codec, stack.layers[0], given)
    stack = _derive_stack(stack, hidden_states, request.temperature)
    if column_values and request.start:
        raise OptionError(
            "`start` cannot be combined with `given` columns. Remove one of them, or call"
            " `Model.run_gibbs` with a clamp mask."
        )
    if column_values:
        clamped_rows = make_clamped_rows(codec, column_values, request.sample_count)
        values = _sample_conditional(codec, stack, clamped_rows, request)
        is_given = ~np.isnan(clamped_rows.values[:1][0])
        return _deliver_samples(codec, _add_empty_cells(codec, values, is_given, request), path)

    steps = generate.steps_for(stack, request.steps, request.sample_count)
    if not request.start:
        _log_sampling_advice(stack, model.settings)
    as_means = ends_with(path, endings.PICTURES) if request.means is None else request.means
    frames = _sample_unconditional(codec, stack, steps, as_means, cluster_weights, request)
    if animation_path:
        images.save_animation([codec.plot_rows(frame) for frame in frames], animation_path)
    values = _add_empty_cells(codec, frames[-1], np.zeros(codec.column_count, bool), request)
    return _deliver_samples(codec, values, path)


def _add_empty_cells(
    codec: RowCodec, values: NDArray[Any], is_given: NDArray[np.bool_], request: SamplingRequest
) -> NDArray[Any]:
    if request.complete:
        return values
    return codec.add_empty_cells(values, generator(Draws.of(request.seed, "empty")), is_given)


def _clamp_given_label(model: Model, given: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """Return the model of the class that `given` selects, if any, and the rest of `given`."""
    codec = model.get_codec(RowCodec)
    remaining = dict(given)
    if codec.label_classes:
        for name in {"label", codec.label or "label"} & remaining.keys():
            model = select_class(model, remaining.pop(name))
    return model, remaining


def _check_outputs(model: Model, request: SamplingRequest) -> tuple[Path | None, Path | None]:
    """Return the checked paths of the samples and of the animation."""
    codec = model.get_codec(RowCodec)
    extensions = codec.row_extensions + codec.plot_extensions
    path = check_model_output(model, request.output, extensions, request.model_path)
    animation_path = check_model_output(model, request.animation, (".gif",), request.model_path)
    if animation_path and not codec.plot_extensions:
        raise InapplicableOptionError(
            "`animation` applies only to a model of images. Remove it.", "animation"
        )
    return path, animation_path


def _check_memory(row_width: int, request: SamplingRequest) -> None:
    byte_count = _BYTES_PER_CELL * request.sample_count * row_width * request.frame_count
    require_memory(byte_count, f"Generating {request.sample_count:,} samples", "Reduce `count`.")


def _derive_stack(stack: Stack, hidden_states: Mapping[int, float], temperature: float) -> Stack:
    """Return the stack whose distribution has these hidden units clamped, at this temperature."""
    if not hidden_states and temperature == 1:
        return stack
    if len(stack.layers) > 1:
        raise OptionError(
            "`temperature` and `given` hidden units need a model of one layer, and this model has"
            f" {len(stack.layers)}. Remove them, or name another model with `model`."
        )
    rbm = derived.with_hidden_held(stack.layers[0], hidden_states)
    if temperature != 1:
        rbm = derived.at_temperature(rbm, temperature)
    return Stack([rbm])


def _sample_conditional(
    codec: RowCodec, stack: Stack, clamped_rows: Dataset, request: SamplingRequest
) -> NDArray[Any]:
    """Return `clamped_rows`, with each NaN sampled by the first layer."""
    reject_inapplicable_options(
        {"means": request.means, "animation": request.animation},
        {Requirement.UNCONDITIONAL_SAMPLING: False},
    )
    steps = request.steps or _DEFAULT_CONDITIONAL_STEPS
    flop_count = _SWEEP_FLOPS_PER_WEIGHT * steps * request.sample_count * stack.weight_count
    [rbm] = move_to_device(Stack(stack.layers[:1]), flop_count, request.compute).layers
    imputer = RowImputer(codec, rbm, steps, as_means=False)
    batches = imputer.impute_batches(clamped_rows, Draws.of(request.seed, "sample"), request.report)
    return np.concatenate(list(batches))


def _sample_unconditional(
    codec: RowCodec,
    stack: Stack,
    steps: int,
    as_means: bool,
    cluster_weights: str,
    request: SamplingRequest,
) -> list[NDArray[Any]]:
    """Return the chains' states as rows of the data, for each frame. The last holds the samples."""
    weight_count = stack.layers[-1].weights.size
    sweep_flop_count = _SWEEP_FLOPS_PER_WEIGHT * request.sample_count * weight_count
    flop_count = steps * (sweep_flop_count + _SWEEP_OVERHEAD_FLOPS)
    stack = move_to_device(stack, flop_count, request.compute)
    visible_frames = generate.samples(
        stack,
        request.sample_count,
        steps,
        request.seed,
        as_means,
        request.frame_count,
        request.report,
        cluster_weights,
        start=_compute_start_states(stack, request),
    )
    dtype = np.float32 if codec.scaling.value_range else float
    host_generator = None if as_means else generator(Draws.of(request.seed, "within"))
    return [codec.decode_units(visible, dtype, host_generator) for visible in visible_frames]


def _compute_start_states(stack: Stack, request: SamplingRequest) -> NDArray[Any] | None:
    """Return the top layer's visible states for the rows of `request.start` that are needed.

    A missing cell or label starts at its mean.
    """
    if not request.start:
        return None
    inputs = request.start.inputs
    inputs = inputs._replace(rows=inputs.rows[: request.sample_count])
    first_layer = stack.layers[0]
    visible = ForwardPass(stack.backend, inputs).activations()
    visible = visible[:, : first_layer.visible.width]  # a `given` label has no unit
    if np.isnan(visible).any():
        visible = np.where(np.isnan(visible), first_layer.input_means(), visible)
    return ForwardPass(stack.backend, Inputs(visible), stack.layers[:-1]).activations()


def _log_sampling_advice(stack: Stack, settings: Mapping[str, Any]) -> None:
    if stack.layers[-1].hidden_unit.has_energy and settings.get("sample_visible") is False:
        _log.info("This model was trained by CD, which samples poorly. Try `algorithm='pcd'`.")
    else:
        warn_if_no_clusters(stack)


def _deliver_samples(codec: RowCodec, values: NDArray[Any], path: Path | None) -> Any:
    if ends_with(path, endings.PICTURES):
        images.save(codec.plot_rows(values), path)
        return None
    return codec.deliver_rows("sample", [values], len(values), None, path)
