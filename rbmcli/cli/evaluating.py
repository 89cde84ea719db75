"""The `evaluate` command."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_result, work_display
from .decorators import make_options
from .metric_tables import format_metrics
from .spelling import translate_to_flags


@click.command()
@options.data
@options.make_model_option()
@make_options(arguments.EVALUATE)
@options.labels
@options.rating_columns
@options.model_input
@options.as_json
@options.compute
def evaluate(data: str, model: str, as_json: bool, **keywords: Any) -> None:
    """Evaluate a model on DATA: its likelihood, or a fine-tuned model's errors.

    \b
    Example:
      rbm evaluate mnist:test --reverse --scores scores.csv
    """
    with work_display("computing the likelihood") as show_progress:
        metrics = rbmcli.evaluate(model, data, report=show_progress, **keywords)
    if "notes" in metrics:
        metrics["notes"] = list(map(translate_to_flags, metrics["notes"]))
    print_result(as_json, metrics, "\n".join(format_metrics(metrics)))
