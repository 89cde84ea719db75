"""The calls that sample new rows and impute missing values."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from ..data.results import check_output_path
from ..data.sources import Data
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.rows.generation import SamplingRequest, sample_rows
from ..modalities.rows.imputation import ImputationRequest, impute_dataset
from ..modalities.rows.job import start_job
from ..options.compute import Compute
from ..sampling.annealing import Report
from .jobs import ModelLike, Options, open_model
from .keywords import public

_DEFAULT_SAMPLE_COUNT = 100


@public
def sample(
    model: ModelLike,
    count: int | None = None,
    output: PathLike | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    start: Data = None,
    temperature: float = 1,
    steps: int | None = None,
    seed: int = 0,
    means: bool | None = None,
    complete: bool = False,
    animation: PathLike | None = None,
    report: Report | None = None,
    **options: Unpack[Compute],
) -> Any:
    """Sample `count` rows, by default 100, from chains of `steps` Gibbs sweeps.

    Past 2,000 rows, a chain gives several if its measured autocorrelation allows.
    The rows are returned in the training data's form, or written to `output`.
    `given` clamps columns to values: by name, or for an array by number from 1. It can clamp a hidden
    unit too, named as its feature is: h0. A `temperature` of 1/n samples from p(v)ⁿ, and
    other positive values lie between those. With `start`, chain i starts at row i of that data, which
    repeats if it is short, and `count` is by default its number of rows.
    `means` gives the visible units' means instead of a final sample, and is the default if `output` is
    an image. `animation` is a GIF file in which to show the chains as they run. A table's cells
    are empty where real ones would be, unless `complete` is set.
    """
    compute = get_compute_options(options)
    opened = open_model(model, "sample")
    start_rows = None
    if start is not None:
        start_rows = start_job(opened, start, {})
        for path in (output, animation):
            check_output_path(path, (), start, start_rows.dataset)
        count = count or len(start_rows.dataset)
    request = SamplingRequest(
        sample_count=count or _DEFAULT_SAMPLE_COUNT,
        output=output,
        steps=steps,
        seed=seed,
        report=report,
        compute=compute,
        given=given,
        start=start_rows,
        temperature=temperature,
        means=means,
        complete=complete,
        animation=animation,
        model_path=None if isinstance(model, Model) else model,
    )
    return sample_rows(opened, request)


@public
def impute(
    model: ModelLike,
    data: Data,
    output: PathLike | None = None,
    *,
    mask: Data = None,
    only: str | Sequence[str | int] | None = None,
    draw: bool = False,
    draws: int | None = None,
    complete: bool = False,
    steps: int | None = None,
    seed: int = 0,
    report: Report | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return `data` with each missing cell at its conditional mean given its row, or write it to `output`.

    A cell is missing if it is NaN or empty, or if `mask` is non-zero there. A category gets its most
    probable value. With `draw`, missing cells are sampled instead. `only` names the columns to impute.
    `draws` gives a list of that many sampled copies; in a file they are consecutive, and a table
    numbers them in a column "draw". A stack uses its first layer. An image file as `output` holds one
    image at the model's size, or a grid of several. A table's cell that does not apply to its row stays
    empty, unless `complete` is set.
    """
    check_output_path(output, (), model, mask)
    read_mask = None if mask is None else functools.partial(registry.read_mask, mask)
    opened = open_model(model, "impute")
    job = start_job(opened, data, options, output, purpose="impute", read_mask=read_mask)
    request = ImputationRequest(
        data=data,
        only=only,
        draw=draw,
        draws=draws,
        complete=complete,
        steps=steps,
        seed=seed,
        report=report,
    )
    return impute_dataset(job, request)
