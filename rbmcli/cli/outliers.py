"""The `outliers` command."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_line, work_display
from .decorators import make_options


@click.command()
@options.data
@options.make_command_option(
    "-m --model", "FILE", "Score with this model. [default: train one, without the outliers]"
)
@options.make_output_option("outliers.csv", "The table to write.")
@make_options(arguments.DETECT_OUTLIERS)
@options.shape
@options.columns
@options.labels
@options.model_input
@options.compute
def outliers(data: str, output: str, **keywords: Any) -> None:
    """Score and flag the anomalous rows of DATA, and name the column to blame in each.

    \b
    Example:
      rbm outliers table.csv -o outliers.csv
    """
    with work_display("training") as show_progress:
        rbmcli.detect_outliers(data, output, report=show_progress, **keywords)
    print_line(f"Saved {output}")
