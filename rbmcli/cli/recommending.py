"""The `recommend` command."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_line
from .decorators import make_options


@click.command()
@click.argument("ratings", type=click.Path())
@options.make_model_option()
@options.make_output_option(
    None, "The table to write, with the columns user, item, rank and score."
)
@make_options(arguments.RECOMMEND)
@options.rating_columns
@options.parsing
@options.compute
def recommend(ratings: str, model: str, output: str, **keywords: Any) -> None:
    """List the items that each user in RATINGS is most likely to choose and like.

    The users need not have been in training. With --rating none, their ratings are ignored.

    \b
    Example:
      rbm recommend ratings.csv -n 5 -o best.csv
    """
    rbmcli.recommend(model, ratings, output, **keywords)
    print_line(f"Saved {output}")
