"""Formats the metrics of `rbmcli.evaluate` as lines of text."""

from collections.abc import Iterator
from typing import Any

from .console import escape_control_characters

_MAX_CONFUSION_COLUMNS = 12
"""With more classes, the confusion matrix is too wide, so only the errors are listed."""


def format_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    """Return the lines of the table that suits the keys of `metrics`."""
    if "ndcg" in metrics:
        return _format_recommendation_metrics(metrics)
    if "rmse" in metrics:
        return _format_regression_metrics(metrics)
    if "error_rate" in metrics:
        return _format_classification_metrics(metrics)
    return _format_density_metrics(metrics)


def _format_optional(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def _format_recommendation_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    yield f"{metrics['rows']:,} rows, of {metrics['users']:,} users"
    yield f"{'':16}{'this model':>11}{'baseline':>11}"
    if "rmse" in metrics:
        baseline = metrics["rmse_of_biases"]
        yield f"{'RMSE':16}{metrics['rmse']:11.4f}{baseline:11.4f}  user and item biases"
    for key, name in (("precision", "precision"), ("recall", "recall"), ("ndcg", "nDCG")):
        baseline = metrics[f"{key}_of_popularity"]
        yield f"{name + ' at 10':16}{metrics[key]:11.4f}{baseline:11.4f}  popularity"
    for key, description in (
        ("unknown_user_rows", "a user who is not in the history"),
        ("unknown_item_rows", "an item that the model lacks"),
    ):
        if metrics[key]:
            yield f"Rows with {description}: {metrics[key]:,}"


def _format_regression_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    for target in metrics["targets"]:
        yield f"{target['target']}, {target['rows']:,} rows"
        yield f"{'':19}{'RMSE':>12}{'MAE':>12}{'R²':>10}"
        for name, key_suffix in (("this model", ""), ("the training mean", "_of_mean")):
            rmse = target["rmse" + key_suffix]
            mae = target["mae" + key_suffix]
            r2 = _format_optional(target["r2" + key_suffix], ".4f")
            yield f"  {name:17}{rmse:12.5g}{mae:12.5g}{r2:>10}"


def _format_classification_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    from rich.cells import cell_len, set_cell_size  # a CJK character is two cells wide

    errors = f"{metrics['errors']:,} of {metrics['rows']:,}"
    auc = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.4f}"
    yield f"error rate {metrics['error_rate']:.2%} ({errors}), loss {metrics['loss']:.3f}{auc}\n"
    classes = metrics["classes"]
    names = [escape_control_characters(entry["class"]) for entry in classes]
    width = max(map(cell_len, ["class", *names]))
    shows_matrix = len(classes) <= _MAX_CONFUSION_COLUMNS
    confusion_header = "predicted as each class, in order" if shows_matrix else "taken for"
    yield f"{'class':{width}}   rows  precision   recall  {confusion_header}"
    for name, entry, counts in zip(names, classes, metrics["confusion"], strict=True):
        precision = _format_optional(entry["precision"], ".1%")
        recall = _format_optional(entry["recall"], ".1%")
        if shows_matrix:
            confusion = "".join(f"{count:6}" for count in counts)
        else:
            confusion = ", ".join(
                f"{predicted['class']} ({count})"
                for predicted, count in zip(classes, counts, strict=True)
                if count and predicted is not entry
            )
        padded_name = set_cell_size(name, width)
        line = f"{padded_name}{entry['rows']:7}{precision:>11}{recall:>9}  {confusion}"
        yield line.rstrip()


def _format_density_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    method = "exact"
    if "reliable" in metrics:
        method = "AIS" if metrics["reliable"] else "AIS, unreliable"
    if metrics.get("reliable") and (interval := metrics.get("log_likelihood_interval")):
        method += f", 95% interval {interval[0]:.3f} to {interval[1]:.3f}"
    yield f"{'rows':22}{metrics['rows']:10,}"
    for key, name, unit in (
        ("reconstruction_error", "reconstruction error", ""),
        ("free_energy", "free energy", "nats per row"),
        ("pseudo_log_likelihood", "pseudo-log-likelihood", "nats per row"),
        ("log_likelihood", "log-likelihood", f"nats per row ({method})"),
        ("reverse_log_likelihood", "log-likelihood", "nats per row (reverse AIS, pessimistic)"),
        ("log_likelihood_bound", "likelihood bound", f"nats per row (from below; log Z {method})"),
        ("reverse_log_likelihood_bound", "likelihood bound", "nats per row (reverse AIS)"),
        ("independent_log_likelihood", "independent columns", "nats per row (the baseline)"),
        ("log_z", "log Z", f"nats ({method.split(',')[0]})"),
    ):
        if key in metrics:
            yield f"{name:22}{metrics[key]:10.3f}  {unit}".rstrip()
    if "label_error_rate" in metrics:
        yield f"{'wrong labels':22}{metrics['label_error_rate']:10.2%}"
    yield from metrics["notes"]
