"""The commands for models of aligned sequences."""

from typing import Any

import click

import rbmcli

from . import options
from .console import print_line
from .options import make_command_option

separation_option = options.make_count_option(
    "--separation", 5, "Exclude pairs that are fewer than N sites apart."
)


@click.command()
@options.make_model_option()
@options.make_output_option("contacts.csv", "The table to write.")
@separation_option
@options.seed
@options.compute
def contacts(model: str, output: str, **api_options: Any) -> None:
    """Rank an alignment's pairs of sites by how likely they are to be in contact.

    \b
    Example:
      rbm contacts -o contacts.csv
    """
    rbmcli.contacts(model, output, **api_options)
    print_line(f"Saved {output}")


@click.command()
@click.argument("sequences", type=click.Path())
@options.make_model_option()
@options.make_output_option("mutations.csv", "The table to write.")
@make_command_option(
    "--mutants",
    "FILE",
    "The mutants to score, one per line, as H24C or H24C:E26K. [default: every substitution]",
)
@make_command_option("--picture", "FILE", "Also plot the single substitutions as a heat map.")
@options.encoding
@options.compute
def mutations(
    sequences: str, model: str, output: str, picture: str | None, **api_options: Any
) -> None:
    """Score mutants of the first of SEQUENCES, which is the wild type.

    A score is log p(mutant) - log p(wild type), so a negative one predicts lower fitness.

    \b
    Example:
      rbm mutations family.a2m -o scan.csv --picture scan.png
    """
    rbmcli.mutations(model, sequences, output, picture=picture, **api_options)
    saved_paths = [path for path in (output, picture) if path]
    print_line(f"Saved {' and '.join(saved_paths)}")
