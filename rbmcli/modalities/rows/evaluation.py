"""Predictions and metrics of a model of rows."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...applicability import reject_inapplicable_options
from ...data import labels, targets
from ...data.results import by_row, check_output_path, deliver_table
from ...data.sources import Data
from ...formats import endings, images
from ...learn.plan import Plan
from ...measure import classification, density, partition, regression
from ...model.network import Classifier, Regressor, Stack
from ...options.requirements import Requirement
from ...progress import track_stage
from ...rows import Mapped
from ..base import EvaluationRequest
from ..model import Model
from ..outputs import check_model_output
from ..prediction import Prediction
from .codec import RowCodec
from .job import Job, start_job
from .models import remove_label

_log = logging.getLogger(__name__)


@track_stage("Predicting")
def predict_rows(model: Model, data: Data, options: Any) -> Prediction:
    """Return each row's class probabilities, or a regressor's numbers."""
    job = start_job(remove_label(model), data, options)
    network = model.network
    if isinstance(network, Regressor):
        values = regression.predictions(job.move_to_device(network), job.inputs)
        values = values if len(network.targets) > 1 else values[:, 0]
        return Prediction(values, None, network.targets, job.dataset)
    names, probabilities = _compute_class_probabilities(model, job)
    classes = labels.typed(names, job.codec.label_type)
    return Prediction(
        classes[probabilities.argmax(1)], probabilities, classes.tolist(), job.dataset
    )


def evaluate_rows(model: Model, request: EvaluationRequest) -> dict[str, Any]:
    """Return the metrics that suit the model's network, and write any scores and confusion plot."""
    network = model.network
    has_likelihood = isinstance(network, Stack) and model.get_codec(RowCodec).has_likelihood
    reject_inapplicable_options(request.options, {Requirement.LIKELIHOOD: has_likelihood})
    plot_path = check_output_path(request.confusion, endings.PICTURES, request.data)
    output = None if isinstance(request.scores, bool) else request.scores
    job = start_job(model, request.data, request.options, output, endings.TABLES, purpose="score")
    check_model_output(model, request.confusion, (), job.dataset)
    score_writer = _ScoreWriter(job)
    if plot_path or isinstance(network, Classifier):
        metrics, row_metrics = _evaluate_classifier(job, plot_path)
    elif isinstance(network, Regressor):
        expected = targets.known(job.dataset, network.targets)
        metrics, row_metrics = regression.evaluate(
            job.move_to_device(network), job.inputs, expected
        )
    elif isinstance(network, Stack) and has_likelihood:
        flop_budget = max(estimate_training_flop_count(model), partition.MIN_FLOP_BUDGET)
        flop_count = request.method.estimate_flop_count(network.layers[-1], flop_budget)
        stack = job.move_to_device(network, network.widths[0] / 10, flop_count, exact=True)
        evaluation = density.Evaluation(
            stack, job.inputs, request.method, request.seed, flop_budget
        )
        metrics, row_metrics = evaluation.compute_metrics(score_writer.write_scores)
        metrics |= _evaluate_label_unit(job)
    else:
        batches = job.codec.reconstruct_batches(job.move_to_device(network).layers, job.dataset)
        metrics, row_metrics = density.of_errors(np.concatenate([errors for _, errors in batches]))

    if request.scores is True:
        from ...formats import frames

        metrics["scores"] = frames.like(by_row(job.dataset, row_metrics, None), request.data)
    score_writer.write_scores(row_metrics)
    return {"rows": len(job.dataset), **metrics}


def estimate_training_flop_count(model: Model) -> float:
    """Return the cost of a stack's gradient updates, or 0 if the model records no training."""
    settings = model.provenance.settings
    row_count = model.provenance.trained_on.get("rows")
    if not settings or not row_count:
        return 0
    plan = Plan.of(settings)
    return plan.updates(row_count) * plan.work_per_step(model.network.weight_count)


class _ScoreWriter:
    """Writes per-row metrics to a job's output, if it has one."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._written_names: list[str] = []

    def write_scores(self, row_metrics: dict[str, Any]) -> None:
        """Replace the file atomically, unless it already has these metrics."""
        job = self._job
        if job.output is None or list(row_metrics) == self._written_names:
            return
        deliver_table(by_row(job.dataset, row_metrics, job.output), job.dataset.dialect, job.output)
        self._written_names = list(row_metrics)
        _log.info("Saved %s, with %s", job.output, ", ".join(row_metrics))


def _compute_class_probabilities(model: Model, job: Job) -> tuple[list[str], NDArray[Any]]:
    """Return the class names and each row's probabilities. `job` is of the model without its label."""
    if classes := list(model.codec.modeled_classes):
        [rbm] = job.move_to_device(Stack(model.layers[:1]), exact=True).layers
        return classes, classification.label_probabilities(rbm, job.inputs)
    classifier = job.move_to_device(model.get_classifier())
    return classifier.classes, classification.probabilities(classifier, job.inputs)


def _evaluate_classifier(job: Job, plot_path: Path | None) -> tuple[dict[str, Any], dict[str, Any]]:
    classifier = job.model.get_classifier("`confusion` needs a classifier")
    expected = labels.numbered(job.dataset, classifier.classes)
    classes, probabilities = _compute_class_probabilities(job.model, job)
    metrics, row_metrics = classification.evaluate(classes, probabilities, expected)
    if job.dataset.unseen is not None:
        metrics["unseen_rows"] = int(job.dataset.unseen.any(1).sum())
    if plot_path:
        from ...draw import plots

        images.save(plots.confusion(metrics["confusion"], classifier.classes), plot_path)
    return metrics, row_metrics


def _evaluate_label_unit(job: Job) -> dict[str, Any]:
    """Return the error rate of a model's label unit on the labeled rows, if it has one."""
    dataset = job.dataset
    classes = job.codec.modeled_classes
    if not classes or (dataset.unseen is not None and dataset.unseen[:, -1].any()):
        return {}
    expected = labels.numbered(dataset, classes, may_lack=True)
    if (expected < 0).all():
        return {}
    codec = job.codec.without_label()
    width = codec.column_count
    rows = Mapped(dataset.values, lambda batch: batch[:, :width], width, dataset.values.dtype)
    job = job._replace(codec=codec, dataset=replace(dataset, values=rows))
    _, probabilities = _compute_class_probabilities(job.model, job)
    return {"label_error_rate": float((probabilities.argmax(1) != expected)[expected >= 0].mean())}
