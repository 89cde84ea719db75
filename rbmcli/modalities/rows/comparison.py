"""Compares samples with real rows: reads or generates the samples, and assembles the metrics."""

import contextlib
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...applicability import reject_inapplicable_options
from ...backends import Backend, select_backend
from ...data.dataset import Dataset
from ...data.options import PARSING_OPTION_NAMES
from ...data.results import check_output_path
from ...data.sources import Data
from ...errors import OptionError, RbmError
from ...formats import images
from ...measure import comparison
from ...measure.binary_statistics import compute_binary_statistics
from ...measure.clusters import with_mixture
from ...measure.matched_rows import FEWEST_SAMPLES, compute_digests, match_rows
from ...options.compute import Compute
from ...options.requirements import Requirement
from ...options.training import DEFAULT_IDENTITY_THRESHOLD, Settings
from ...sampling.annealing import Report, part_of
from ...sampling.forward import Inputs
from ...settings import apply_defaults
from .codec import CodecFitter, RowCodec
from .column_checks import ColumnChecker, ColumnReport
from .column_names import list_column_names
from .generation import SamplingRequest, sample_rows
from .job import Job
from .next_steps import suggest_next_step
from .reading import read_for_codec

_METRICS_FLOP_COUNT = 1e11
"""The approximate cost of the metrics, for choosing a device."""
_SAMPLING_FRACTION = 0.8
"""The part of the reported progress that generating the samples takes."""
_MAX_WORST_COUNT = 3
"""The number of worst columns, and of worst pairs, in the result."""


class ComparisonRequest(NamedTuple):
    """The arguments of `rbmcli.compare`, besides the model and the real data."""

    samples: Data
    """None to generate them from the model."""
    plot_path: Path | None
    max_sample_count: int
    steps: int | None
    seed: int
    report: Report | None
    options: Any
    compute: Compute


class Reference(NamedTuple):
    """The real rows, and the codecs that bring them and the samples to the same units."""

    dataset: Dataset
    data_codec: RowCodec
    """Encodes the real rows. It has been adapted to their scale."""
    sample_codec: RowCodec
    """Reads the samples, which need not be on the scale of the real rows."""
    reweight: float
    """The `reweight` setting with which the real rows are weighted."""
    job: Job | None
    """The model with the real rows, if there is a model."""


class _EncodedRows(NamedTuple):
    """The real rows and the samples, in the same units."""

    real: Inputs
    samples: Inputs
    masked_samples: Inputs
    """See `ColumnReport.masked_samples`."""


def check_comparison_request(request: ComparisonRequest, has_model: bool) -> None:
    """Raise `OptionError` if the arguments conflict. This reads no data."""
    generates_samples = request.samples is None
    reject_inapplicable_options(
        {"steps": request.steps}, {Requirement.GENERATED_SAMPLES: generates_samples}
    )
    if has_model and request.options.get("columns"):
        raise OptionError(
            "`columns` conflicts with `model`, which determines the column types. Remove one of them."
        )
    if request.max_sample_count < FEWEST_SAMPLES:
        raise OptionError(
            f"`count` must be at least {FEWEST_SAMPLES}, not {request.max_sample_count}."
        )
    if generates_samples and not has_model:
        raise OptionError("There are no samples to compare. Give `model` or `samples`.")


def make_data_reference(dataset: Dataset, fit_codec: CodecFitter) -> Reference:
    """Return the reference for a comparison without a model, with a codec fitted to `dataset`."""
    codec = fit_codec(dataset, apply_defaults(Settings, {"whiten": 0}))
    return Reference(dataset, data_codec=codec, sample_codec=codec, reweight=0.0, job=None)


def make_model_reference(job: Job) -> Reference:
    """Return the reference for comparing samples with the job's data, in its model's columns."""
    return Reference(
        job.dataset,
        data_codec=job.codec.in_data_units(),
        sample_codec=job.model.get_codec(RowCodec).in_data_units().with_layout_of(job.dataset),
        reweight=job.model.settings.get("reweight", DEFAULT_IDENTITY_THRESHOLD),
        job=job,
    )


def compare_samples(
    reference: Reference, request: ComparisonRequest, fit_codec: CodecFitter
) -> dict[str, Any]:
    """Return the metrics and the verdict, ready for JSON, and save any plot."""
    dataset = reference.dataset
    check_output_path(request.plot_path, (), dataset)
    # Binning would discard a value's position within its bin, so both sets are standardized instead.
    continuous_codec = None
    if reference.data_codec.is_quantized:
        continuous_codec = fit_codec(dataset, apply_defaults(Settings, {"scale": "standard"}))
    backend = select_backend(work=_METRICS_FLOP_COUNT, **request.compute | {"precision": "float32"})

    sample_codec = reference.sample_codec
    checker = _make_checker(reference)
    if request.samples is None:
        samples, report = _generate_samples(reference, request, checker)
        request = request._replace(report=part_of(request.report, _SAMPLING_FRACTION, 1))
    else:
        options = _get_parsing_options(request)
        samples, report = _read_samples(request.samples, options, sample_codec, checker, request)
        with contextlib.suppress(RbmError):  # out-of-range values must show in the metrics
            sample_codec = sample_codec.match_scale(samples)
    data_codec = continuous_codec or reference.data_codec
    weights = data_codec.compute_row_weights(backend, dataset, reference.reweight)
    encode_samples = (continuous_codec or sample_codec).make_inputs
    groups = dataset.layout.group_rows() if dataset.layout else None
    rows = _EncodedRows(
        real=data_codec.make_inputs(dataset)._replace(weights=weights, groups=groups),
        samples=encode_samples(samples),
        masked_samples=encode_samples(report.masked_samples if report else samples),
    )
    return _compute_metrics(backend, data_codec, rows, report, request)


def _make_checker(reference: Reference) -> ColumnChecker | None:
    model_settings = reference.job.model.settings if reference.job else None
    return reference.sample_codec.make_column_checker(reference.dataset, model_settings)


def _generate_samples(
    reference: Reference, request: ComparisonRequest, checker: ColumnChecker | None
) -> tuple[Dataset, ColumnReport | None]:
    """Sample from the model, and return the result of `_read_samples`.

    Samples that are not an array go through a temporary file, so that they are evaluated as a user
    receives them: rounded and formatted.
    """
    job = reference.job
    assert job is not None
    job.codec.require_operation("sample", "Generating samples", "Pass `samples`.")
    stack = with_mixture(job.move_to_device(job.model.get_stack("sample")), job.inputs)
    is_array = checker is None and ".npy" in job.codec.row_extensions
    with tempfile.TemporaryDirectory() as directory:
        path = None if is_array else Path(directory, f"samples{job.codec.default_extension}")
        sampling_request = SamplingRequest(
            sample_count=min(request.max_sample_count, len(reference.dataset) // 2 + 1),
            output=path,
            steps=request.steps,
            seed=request.seed,
            report=part_of(request.report, 0, _SAMPLING_FRACTION),
            compute=job.compute,
        )
        array = sample_rows(replace(job.model, network=stack), sampling_request)
        options = {"transpose": False}
        return _read_samples(path or array, options, reference.sample_codec, checker, request)


def _get_parsing_options(request: ComparisonRequest) -> Any:
    """Return the request's options that apply to reading its samples."""
    return {name: request.options.get(name) for name in PARSING_OPTION_NAMES if name != "transpose"}


def _read_samples(
    data: Data,
    options: Any,
    codec: RowCodec,
    checker: ColumnChecker | None,
    request: ComparisonRequest,
) -> tuple[Dataset, ColumnReport | None]:
    """Return the samples in `data`, and the report of any `checker`."""
    report = None
    if checker:
        report = checker.check_samples(data, options, request.max_sample_count, request.seed)
    samples = report.samples if report else read_for_codec(data, options, codec)
    check_output_path(request.plot_path, (), samples)
    return samples, report


def _compute_metrics(
    backend: Backend,
    codec: RowCodec,
    rows: _EncodedRows,
    report: ColumnReport | None,
    request: ComparisonRequest,
) -> dict[str, Any]:
    """Return the result of `compare_samples`."""
    progress = request.report
    novelty_metrics = codec.compute_novelty(backend, rows.samples.rows, rows.real.rows)
    includes_incomplete = bool(report and report.has_real_missingness)
    copy_check = comparison.check_copied_rows(
        compute_digests(backend, rows.real, includes_incomplete, part_of(progress, 0, 0.15)),
        compute_digests(backend, rows.samples, includes_incomplete, part_of(progress, 0.15, 0.2)),
    )
    real_rows, sampled_rows, real_indices = match_rows(
        backend,
        codec.blocks,
        rows.real,
        rows.masked_samples,
        request.max_sample_count,
        request.seed,
    )
    statistics = comparison.Comparison(backend, real_rows, sampled_rows, request.seed)
    checks = statistics.compute_checks(part_of(progress, 0.3, 0.7))
    if rows.real.groups is not None:
        groups = rows.real.groups[real_indices]
        checks = statistics.retest_by_groups(checks, groups, part_of(progress, 0.7, 0.9))
    metrics = _summarize_checks(checks | {"copied_rows": copy_check}, report, request)
    binary_statistics = None
    if real_rows.dtype == np.uint8 and all(block.unit.is_binary for block in codec.blocks):
        binary_statistics = compute_binary_statistics(statistics)
        metrics |= binary_statistics.summarize()
    if request.plot_path:
        from ...draw import comparisons

        plot_data = statistics.compute_plot_data()
        columns = metrics.get("columns", ())
        image = comparisons.plot_overview(plot_data, metrics["verdict"], columns, binary_statistics)
        images.save(image, request.plot_path)
    if progress:
        progress(1)
    unit_gaps = statistics.compute_column_distances()
    column_names = list_column_names(codec)
    display_names = _list_pixel_names(codec) or column_names
    fractions = statistics.cluster_fractions
    return {
        "rows": len(real_rows),
        "samples": len(sampled_rows),
        "worst_column": column_names[unit_gaps.argmax()],
        "worst_columns": _list_worst_columns(unit_gaps, display_names),
        "worst_pairs": _list_worst_pairs(statistics, display_names),
        "shares": {"real": fractions.real.tolist(), "samples": fractions.samples.tolist()},
        **metrics,
        **novelty_metrics,
    }


def _summarize_checks(
    checks: dict[str, comparison.Check], report: ColumnReport | None, request: ComparisonRequest
) -> dict[str, Any]:
    """Return the verdict and the results of `checks` and of `report`, with their next steps."""
    findings = report.findings if report else {}
    checks = checks | {name: tests[0].check for name, tests in findings.items()}
    metrics = comparison.summarize_checks(checks)
    for name, check in checks.items():
        metrics["checks"][name]["next_step"] = suggest_next_step(
            name, check, is_generated=request.samples is None, steps=request.steps
        )
    for name, tests in findings.items():
        failed_tests = [test for test in tests if not test.check.passes]
        metrics["checks"][name]["failures"] = [
            {"subject": subject, "samples": check.samples, "real": check.real}
            for subject, check in failed_tests
        ]
    if report:
        metrics["columns"] = report.columns
    return metrics


def _list_pixel_names(codec: RowCodec) -> list[str]:
    """Return each visible unit's position in the image, counted from 1. Other data has none."""
    shape = codec.image_shape
    if not shape or math.prod(shape) != codec.visible_width:
        return []
    names = []
    for position in np.ndindex(shape):
        axes = zip(("row", "column", "channel"), position, strict=False)
        coordinates = ", ".join(f"{axis} {index + 1}" for axis, index in axes)
        names.append(f"pixel ({coordinates})")
    return names


def _list_worst_columns(unit_gaps: NDArray[np.float64], names: list[str]) -> list[dict[str, Any]]:
    """Return the columns with the largest nonzero gaps. The bins of a column share its name."""
    column_gaps: dict[str, float] = {}
    for index in np.argsort(-unit_gaps, kind="stable")[: np.count_nonzero(unit_gaps)]:
        column_gaps.setdefault(names[index], float(unit_gaps[index]))
        if len(column_gaps) == _MAX_WORST_COUNT:
            break
    return [{"column": name, "gap": gap} for name, gap in column_gaps.items()]


def _list_worst_pairs(statistics: comparison.Comparison, names: list[str]) -> list[dict[str, Any]]:
    """Return the pairs of distinct columns whose covariances differ most."""
    pairs: dict[tuple[str, ...], dict[str, Any]] = {}
    for pair in statistics.rank_pairs():
        columns = tuple(names[index] for index in pair.indices)
        if columns[0] == columns[1] or columns in pairs:
            continue
        pairs[columns] = {
            "columns": list(columns),
            "gap": abs(pair.samples - pair.real),
            "samples": pair.samples,
            "real": pair.real,
        }
        if len(pairs) == _MAX_WORST_COUNT:
            break
    return list(pairs.values())
