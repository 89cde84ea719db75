"""Builds the table of `rbmcli.detect_outliers`: each row's score, flag and cell to blame."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.results import by_row
from ...errors import DataError, UnsupportedOperationError
from ...measure.outliers import select_threshold
from ...model.network import Stack
from ..model import Model
from .codec import RowCodec
from .job import Job
from .models import remove_label
from .outlier_explanation import explain_rows
from .outlier_fitting import MIN_ROW_COUNT
from .outlier_scoring import OutlierScorer

_log = logging.getLogger(__name__)


class Calibration(NamedTuple):
    """The origin of the reported scores and their threshold, which come from reference rows."""

    median: float
    """Of the reference rows' raw scores. It is subtracted from every raw score."""
    threshold: float


def make_scoring_model(model: Model) -> Model:
    """Return the first layer of `model`, accepting missing values, and without any `joint` label.

    Raises `UnsupportedOperationError` if that layer defines no density over whole rows.
    """
    first_layer = model.get_stack("detect outliers").layers[0]
    codec = model.get_codec(RowCodec)
    if not (codec.has_likelihood and first_layer.hidden_unit.has_energy):
        raise UnsupportedOperationError(
            "Outlier scores need an energy for each row, which a model of patches or with NReLU"
            " hidden units lacks. Remove `model`, or train one with `hidden_units='bernoulli'`"
            " and no `patches`."
        )
    model = replace(model, codec=replace(codec, infer_missing=True), network=Stack([first_layer]))
    return remove_label(model) if codec.label_classes else model


def calibrate_scores(raw_scores: NDArray[Any], contamination: float | None) -> Calibration:
    """Return the calibration for reference rows that have these scores."""
    median = float(np.median(raw_scores))
    return Calibration(median, select_threshold(raw_scores - median, contamination))


def build_outlier_table(
    job: Job, reference_job: Job | None, contamination: float | None, explains_all: bool
) -> Any:
    """Return an Arrow table with a row for each of the job's. By default those are the reference."""
    reference = (reference_job or job).dataset
    if len(reference) < MIN_ROW_COUNT:
        raise DataError(
            f"{reference.source} has too few rows to set a threshold: {len(reference)}, and the"
            f" minimum is {MIN_ROW_COUNT}. Pass typical rows, such as the training data, as"
            " `reference`."
        )
    scorer = _make_scorer(job)
    raw_scores = scorer.compute_scores()
    reference_scores = _make_scorer(reference_job).compute_scores() if reference_job else raw_scores
    calibration = calibrate_scores(reference_scores, contamination)
    scores = raw_scores - calibration.median
    is_outlier = scores > calibration.threshold
    _log.info(
        f"Flagged {is_outlier.sum():,} of {len(scores):,} rows, with scores above"
        f" {calibration.threshold:.1f}"
    )
    column_names, expected_values = explain_rows(scorer, is_outlier | explains_all)
    columns = {
        "row": np.arange(1, len(scores) + 1),
        "score": scores.astype(np.float32),
        "is_outlier": is_outlier,
        "column": column_names,
        "expected": expected_values,
    }
    return by_row(job.dataset, columns, job.output)


def _make_scorer(job: Job) -> OutlierScorer:
    [rbm] = job.move_to_device(job.model.get_stack("detect outliers"), exact=True).layers
    return OutlierScorer(job.codec, rbm, job.dataset)
