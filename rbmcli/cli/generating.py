"""The `sample` and `impute` commands."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_line, work_display
from .decorators import make_options, make_pair_option


@click.command()
@options.make_model_option()
@options.make_output_option(
    None,
    "An image, an array, a table or FASTA. [default: samples.png, .csv or .fasta]",
    required=False,
)
@make_options(arguments.SAMPLE, "count")
@make_pair_option("given", arguments.SAMPLE["given"], "sex=female", str.split)
@make_options(
    arguments.SAMPLE, "start", "temperature", "steps", "means", "complete", "animation", "seed"
)
@options.compute
def sample(model: str, count: int | None, output: str | None, **keywords: Any) -> None:
    """Sample new rows from a model.

    \b
    Example:
      rbm sample -n 64 -o digits.png --animation chains.gif
      rbm sample --start wild-type.fasta -n 100 --steps 5 --temperature 0.7
    """
    if output is None:
        output = f"samples{rbmcli.load(model).codec.default_extension}"
    with work_display("sampling") as show_progress:
        rbmcli.sample(model, count, output, report=show_progress, **keywords)
    print_line(f"Saved {output}")


@click.command()
@options.data
@options.make_model_option()
@options.make_output_option(None, "An array, a table, an image or FASTA, like DATA.")
@make_options(arguments.IMPUTE)
@options.model_input
@options.compute
def impute(data: str, model: str, output: str, **keywords: Any) -> None:
    """Impute the missing values of DATA from the observed ones.

    \b
    Example:
      rbm impute table.csv -o filled.csv
    """
    with work_display("imputing") as show_progress:
        rbmcli.impute(model, data, output, report=show_progress, **keywords)
    print_line(f"Saved {output}")
