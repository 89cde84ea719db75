"""The `visualize` commands."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import alignments, options
from .console import print_line, print_result, work_display
from .decorators import Decorator, combine_decorators, make_options
from .spelling import translate_to_flags


def _make_plot_options(name: str) -> Decorator:
    """Return `--model`, and `--output` with the default `name`.png."""
    return combine_decorators(
        options.make_model_option(),
        options.make_output_option(f"{name}.png", "The image to write."),
    )


@click.group()
def visualize() -> None:
    """Plot a model.

    \b
    Example:
      rbm visualize weights
    """


@visualize.command()
@_make_plot_options("weights")
@make_options(arguments.DRAW_WEIGHTS)
@options.quiet
def weights(model: str, output: str, **keywords: Any) -> None:
    """Plot the hidden units' filters, or a heat map of the weights if the data is not images.

    \b
    Example:
      rbm visualize weights -n 400 -o filters.png
    """
    description = rbmcli.draw_weights(model, output, **keywords).info.get("description")
    details = f": {translate_to_flags(description)}" if description else ""
    print_line(f"Saved {output}{details}")


@visualize.command()
@_make_plot_options("curves")
@options.quiet
def curves(model: str, output: str) -> None:
    """Plot the training history.

    \b
    Example:
      rbm visualize curves -m digits.h5
    """
    rbmcli.draw_curves(model, output)
    print_line(f"Saved {output}")


@visualize.command()
@click.argument("data", type=click.Path(), required=False)
@_make_plot_options("activations")
@options.layer
@options.model_input
@options.compute
def activations(model: str, data: str | None, output: str, **keywords: Any) -> None:
    """Show how the hidden units respond to DATA, or to the training data.

    \b
    Example:
      rbm visualize activations mnist:test
    """
    rbmcli.draw_activations(model, data, output, **keywords)
    print_line(f"Saved {output}")


@visualize.command()
@click.argument("data", type=click.Path(), required=False)
@_make_plot_options("units")
@make_options(arguments.DRAW_UNITS)
@options.model_input
@options.compute
def units(model: str, data: str | None, output: str, **keywords: Any) -> None:
    """Plot the most important hidden units: their columns, and their activity over DATA.

    \b
    Example:
      rbm visualize units recording.mat -n 12
    """
    image = rbmcli.draw_units(model, data, output, **keywords)
    print_line(f"Saved {output}: {image.info['description']}")


@visualize.command()
@click.argument("data", type=click.Path(), required=False)
@_make_plot_options("codes")
@options.layer
@options.labels
@options.model_input
@options.compute
def codes(model: str, data: str | None, output: str, **keywords: Any) -> None:
    """Plot the rows of DATA in two dimensions, by their features, colored by label.

    \b
    Example:
      rbm visualize codes mnist:test -m autoencoder.h5
    """
    rbmcli.draw_codes(model, data, output, **keywords)
    print_line(f"Saved {output}")


@visualize.command()
@click.argument("data", type=click.Path(), required=False)
@_make_plot_options("correlations")
@make_options(arguments.DRAW_CORRELATIONS)
@options.as_json
@options.model_input
@options.compute
def correlations(model: str, data: str | None, output: str, as_json: bool, **keywords: Any) -> None:
    """Plot sampled pair correlations against those of DATA, or of the training data.

    \b
    Example:
      rbm visualize correlations family.fasta --samples new.fasta
    """
    with work_display("sampling") as show_progress:
        pearson = rbmcli.draw_correlations(model, data, output, report=show_progress, **keywords)[1]
    text = f"Saved {output}: Pearson's r {pearson:.3f}"
    print_result(as_json, {"output": output, "pearson": pearson}, text)


@visualize.command()
@_make_plot_options("logos")
@make_options(arguments.DRAW_LOGOS)
@options.compute
def logos(model: str, output: str, **keywords: Any) -> None:
    """Plot an alignment model's most important hidden units as sequence logos.

    \b
    Example:
      rbm visualize logos -n 12
    """
    rbmcli.draw_logos(model, output, **keywords)
    print_line(f"Saved {output}")


@visualize.command()
@_make_plot_options("contacts")
@make_options(arguments.DRAW_CONTACTS)
@alignments.separation_option
@options.compute
def contacts(model: str, output: str, **keywords: Any) -> None:
    """Plot an alignment model's contact map.

    \b
    Example:
      rbm visualize contacts --distances distances.csv
    """
    rbmcli.draw_contacts(model, output, **keywords)
    print_line(f"Saved {output}")
