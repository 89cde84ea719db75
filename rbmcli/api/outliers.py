"""The call that finds the anomalous rows of a data set."""

from typing import Any, Unpack

from ..data.results import check_output_path, deliver_table
from ..data.sources import Data
from ..formats import endings
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.base import ReadRequest
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.job import Job, start_job
from ..modalities.rows.outlier_fitting import TrimmedFitRequest, fit_trimmed_model
from ..modalities.rows.outliers import build_outlier_table, make_scoring_model
from ..options.training import Settings
from ..sampling.annealing import Report
from ..settings import apply_defaults, parse_settings
from .jobs import ModelLike, Options, log, open_model
from .keywords import public


class _FitOptions(Settings, Options, total=False): ...


@public
def detect_outliers(
    data: Data,
    output: PathLike | None = None,
    *,
    model: ModelLike | None = None,
    reference: Data = None,
    contamination: float | None = None,
    explain_all: bool = False,
    seed: int = 0,
    report: Report | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return a table with each row's outlier score and flag, or write it to `output`.

    Its columns are any ids, "row", "score", "is_outlier", "column" and "expected". The score is in
    nats above that of the median reference row. In a flagged row, "column" is the least probable cell
    and "expected" is that cell's value given the others. `explain_all` gives those two for every row.
    A data frame gives a data frame.

    `reference` holds typical rows, and is `data` by default. The threshold is derived from their
    scores, or flags the fraction `contamination` of them. With no `model`, one is trained on them, and
    trained again without the most anomalous.
    """
    path = check_output_path(output, endings.TABLES, model, data, reference)
    reference_job = None
    if model is None:
        training_data = data if reference is None else reference
        job = start_trained_job(training_data, contamination, output, report, seed=seed, **options)
        if reference is not None:
            reference_job = job
            job = _start_scoring_job(job.model, data, options, output)
    else:
        scoring_model = make_scoring_model(open_model(model, "detect_outliers"))
        job = _start_scoring_job(scoring_model, data, options, output)
        if reference is not None:
            reference_job = _start_scoring_job(scoring_model, reference, options, output)

    table = build_outlier_table(job, reference_job, contamination, explain_all)
    if path:
        return deliver_table(table, job.dataset.dialect, path)
    from ..formats import frames  # imports Arrow, which is slow

    return frames.like(table, data)


@public
def start_trained_job(
    data: Data,
    contamination: float | None,
    output: PathLike | None = None,
    report: Report | None = None,
    **options: Unpack[_FitOptions],
) -> Job:
    """Read `data`, and return it with a model of its rows that are not the most anomalous."""
    compute = get_compute_options(options)
    settings = apply_defaults(Settings, parse_settings(Settings, None, options))
    settings["preset"] = None
    read_request = ReadRequest(data, options, settings["visible_units"], includes_label=True)
    dataset = registry.read_new_data(read_request)
    path = check_output_path(output, endings.TABLES, dataset)
    log.info("Read %s", dataset.describe())
    request = TrimmedFitRequest(registry.fit_codec, settings, contamination, compute, report)
    model = make_scoring_model(fit_trimmed_model(dataset, request))
    return Job(model, model.get_codec(RowCodec), dataset, path, compute)


def _start_scoring_job(model: Model, data: Data, options: Any, output: PathLike | None) -> Job:
    return start_job(model, data, options, output, endings.TABLES, purpose="score")
