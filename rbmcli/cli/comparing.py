"""The `compare` command."""

import itertools
from collections.abc import Iterator
from typing import Any

import click

import rbmcli

from ..options import arguments
from ..options.spec import OptionSpec
from . import options
from .console import print_result, work_display
from .decorators import make_option, make_options
from .options import make_command_option
from .spelling import translate_to_flags

_CHECK_DESCRIPTIONS = {
    "marginals": "maximum Kolmogorov-Smirnov distance",
    "pair_correlations": "relative error of the covariances",
    "lost_covariance": "1 minus the slope against the real covariances",
    "cluster_shares": "total variation over k-means clusters",
    "adversarial_accuracy": "nearest-neighbor two-sample accuracy",
    "copied_rows": "fraction equal to a real row",
    "missing_patterns": "empty rate of the worst column or pair",
    "structural_cells": "fraction of inapplicable cells with a value",
    "constraints": "violation rate of the worst constraint",
    "leaked_values": "fraction with a rare high-precision real value",
    "invalid_dates": "fraction that is not a date or time",
    "date_formats": "fraction in another format or UTC offset",
    "detection": "AUC of a classifier of samples and real rows",
}
_MAX_LISTED_FAILURE_COUNT = 5
_TAIL_PROBABILITY = 0.05
_CHECK_OPTION = OptionSpec("Exit with status 1 if any check fails.", bool, default=False)


@click.command()
@options.data
@make_command_option(
    "-m --model", "FILE", "The model file. [default: model.h5; with --samples, none]"
)
@options.make_output_option("comparison.png", "The image to write.")
@make_options(arguments.COMPARE)
@make_option("check", _CHECK_OPTION)
@options.weights
@options.shape
@options.columns
@options.labels
@options.model_input
@options.as_json
@options.compute
def compare(
    data: str, model: str | None, output: str, check: bool, as_json: bool, **keywords: Any
) -> None:
    """Test whether samples are distinguishable from the real rows of DATA.

    Copied rows can be detected only if DATA is the training data.

    \b
    Example:
      rbm compare table.csv --samples samples.csv
    """
    model = model or (None if keywords["samples"] else "model.h5")
    with work_display("comparing") as show_progress:
        metrics = rbmcli.compare(model, data, output, report=show_progress, **keywords)
    for result in metrics["checks"].values():
        if result["next_step"]:
            result["next_step"] = translate_to_flags(result["next_step"])
    lines = [
        *_format_checks(metrics),
        *_format_binary_metrics(metrics),
        *_format_failures(metrics),
        *_format_columns(metrics),
        *_format_worst_columns(metrics),
        *_format_identities(metrics),
        *_format_next_steps(metrics),
        f"Saved {output}",
        metrics["verdict"],
    ]
    print_result(as_json, metrics | {"output": output}, "\n".join(lines))
    if check and not metrics["passes"]:
        raise click.exceptions.Exit(1)


def _format_checks(metrics: dict[str, Any]) -> Iterator[str]:
    yield f"{metrics['samples']:,} samples against {metrics['rows']:,} real rows"
    yield f"{'':22}{'samples':>7}{'real':>8}{'threshold':>16}"
    for name, result in metrics["checks"].items():
        threshold = f"{result['threshold']:.3f}"
        if result["lower_threshold"] is not None:
            threshold = f"{result['lower_threshold']:.3f} to {threshold}"
        values = f"{result['samples']:7.3f}{result['real']:8.3f}{threshold:>16}"
        outcome = "pass" if result["passes"] else "FAIL"
        yield f"{name.replace('_', ' '):22}{values}  {outcome}  {_CHECK_DESCRIPTIONS[name]}"


def _format_binary_metrics(metrics: dict[str, Any]) -> Iterator[str]:
    if "active_units" not in metrics:
        return
    active_units = metrics["active_units"]
    probabilities = active_units["probabilities"]
    tail_start = _find_tail_start(probabilities["real"])
    rows = {
        "mean": active_units["mean"],
        "P(0)": {name: values[0] for name, values in probabilities.items()},
        f"P({tail_start:,} or more)": {
            name: sum(values[tail_start:]) for name, values in probabilities.items()
        },
        "KS distance": active_units["distance"],
    }
    yield from _format_metric_rows("Number of active units in a row:", rows)
    if triples := metrics.get("triple_correlations"):
        rows = {"relative error": triples["error"], "Pearson's r": triples["pearson"]}
        title = f"Third-order correlations of {triples['triples']:,} triples:"
        yield from _format_metric_rows(title, rows)


def _find_tail_start(probabilities: list[float]) -> int:
    """Return the largest count that at least `_TAIL_PROBABILITY` of the rows reach."""
    tails = itertools.accumulate(reversed(probabilities))
    return sum(tail >= _TAIL_PROBABILITY for tail in tails) - 1


def _format_metric_rows(title: str, rows: dict[str, dict[str, float]]) -> Iterator[str]:
    yield title
    for name, values in rows.items():
        decimals = 3 if max(values.values()) < 100 else 1
        yield f"  {name:20}{values['samples']:7.{decimals}f}{values['real']:8.{decimals}f}"


def _format_failures(metrics: dict[str, Any]) -> Iterator[str]:
    for name, result in metrics["checks"].items():
        failures = result.get("failures", [])
        if failures:
            yield f"Failed on {name.replace('_', ' ')}:"
        for failure in failures[:_MAX_LISTED_FAILURE_COUNT]:
            values = f"samples {failure['samples']:.3f}, real {failure['real']:.3f}"
            yield f"  {values}  {failure['subject']}"
        if len(failures) > _MAX_LISTED_FAILURE_COUNT:
            yield f"  and {len(failures) - _MAX_LISTED_FAILURE_COUNT:,} more, which --json lists"


def _format_columns(metrics: dict[str, Any]) -> Iterator[str]:
    if "columns" in metrics:
        yield "Columns:"
        yield f"  {'type':10}{'distance':>8}{'empty: samples':>16}{'real':>8}  name"
    for column in metrics.get("columns", ()):
        distance = "-" if column["distance"] is None else f"{column['distance']:.3f}"
        rates = f"{column['empty_rate']['samples']:16.1%}{column['empty_rate']['real']:8.1%}"
        yield f"  {column['type']:10}{distance:>8}{rates}  {column['column']}"


def _format_worst_columns(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics["worst_columns"]:
        yield "Worst columns, by Kolmogorov-Smirnov distance:"
    for column in metrics["worst_columns"]:
        yield f"  {column['gap']:.3f}  {column['column']}"
    if metrics["worst_pairs"]:
        yield "Worst pairs, by covariance error:"
    for pair in metrics["worst_pairs"]:
        names = " and ".join(pair["columns"])
        yield f"  {pair['gap']:.3f}  {names}: samples {pair['samples']:.3f}, real {pair['real']:.3f}"


def _format_next_steps(metrics: dict[str, Any]) -> Iterator[str]:
    if not metrics["passes"]:
        yield "Next steps:"
    for name, result in metrics["checks"].items():
        if result["next_step"]:
            yield f"  {name.replace('_', ' ')}: {result['next_step']}"


def _format_identities(metrics: dict[str, Any]) -> Iterator[str]:
    if identities := sorted(metrics.get("nearest_identity", ())):
        median = identities[len(identities) // 2]
        yield (
            f"A sample is {median:.0%} identical to its nearest natural sequence at the median,"
            f" and from {identities[0]:.0%} to {identities[-1]:.0%}."
        )
