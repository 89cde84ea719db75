"""The calls about pairs of binary or categorical columns: couplings and correlations."""

from typing import Any, Unpack

from PIL.Image import Image

from ..data.options import PARSING_OPTION_NAMES
from ..data.results import check_output_path
from ..data.sources import Data
from ..formats import endings, images
from ..formats.targets import PathLike, ends_with
from ..modalities.outputs import check_model_output
from ..modalities.rows.correlations import compute_data_and_sample_correlations, compute_pearson_r
from ..modalities.rows.couplings import deliver_coupling_matrix, deliver_coupling_table
from ..modalities.rows.job import start_job
from ..options.compute import Compute
from ..sampling.annealing import Report
from .jobs import ModelLike, Options, get_data_or_training_data, open_model
from .keywords import public

_SAMPLE_READING_OPTIONS = set(PARSING_OPTION_NAMES) - {"transpose"}
"""Samples are always rows, whatever the layout of the real data."""


@public
def compute_couplings(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    matrix: bool = False,
    seed: int = 0,
    **options: Unpack[Compute],
) -> Any:
    """Return the effective couplings between the model's binary, categorical and binned columns.

    Parameters
    ----------
    model : Model or path
        Of a stack, only the first layer is used.
    output : path, optional
        A file to write instead. One of an array format, such as .npy, gets the matrix.
    matrix : bool, default False
        Whether to give the matrix instead of the table.
    seed : int, default 0
        Seed of the samples from which the hidden units' variances are estimated.

    Returns
    -------
    pyarrow.Table or ndarray
        The table has a row for each pair, strongest first. `i` and `j` are the columns' names, or
        their numbers from 1. `coupling` is the signed J of two binary columns, `norm` is the
        Frobenius norm of J in the zero-sum gauge, and `score` is that less the average product.
        The matrix has a row and a column for each binary unit and for each state of the others.
    """
    opened_model = open_model(model, "compute_couplings")
    path = check_model_output(opened_model, output, endings.ARRAYS, model)
    is_matrix = matrix or ends_with(path, endings.CONTAINERS)
    deliver = deliver_coupling_matrix if is_matrix else deliver_coupling_table
    return deliver(opened_model, path, seed, options)


@public
def draw_correlations(
    model: ModelLike,
    data: Data = None,
    output: PathLike | None = None,
    *,
    samples: Data = None,
    count: int = 20_000,
    steps: int = 500,
    seed: int = 0,
    report: Report | None = None,
    **options: Unpack[Options],
) -> tuple[Image, float]:
    """Plot the connected pair correlations of samples against those of `data`.

    The result is the image and Pearson's r. Without `samples`, the model generates `count` of them,
    by `steps` Gibbs sweeps. Aligned sequences are reweighted as in training.
    """
    from ..draw import plots

    check_output_path(output, endings.PICTURES, model, samples)
    opened_model = open_model(model, "draw_correlations")
    data = get_data_or_training_data(data, model)
    job = start_job(opened_model, data, options, output, endings.PICTURES)
    sample_inputs = None
    if samples is not None:
        sample_options = {name: options.get(name) for name in _SAMPLE_READING_OPTIONS}
        sample_inputs = start_job(opened_model, samples, sample_options).inputs
    data_correlations, sample_correlations = compute_data_and_sample_correlations(
        job, sample_inputs, sample_count=count, sweep_count=steps, seed=seed, report=report
    )
    pearson_r = compute_pearson_r(data_correlations, sample_correlations)
    image = plots.correlations(data_correlations, sample_correlations, pearson_r)
    return images.save(image, job.output), pearson_r
