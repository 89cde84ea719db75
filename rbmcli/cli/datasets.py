"""The `prepare` and `split` commands."""

from pathlib import Path
from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_line
from .decorators import make_option, make_options


@click.group()
def prepare() -> None:
    """Convert raw images to a data set.

    \b
    Example:
      rbm prepare faces photos -o faces.npz
    """


@prepare.command()
@click.argument("directory", type=click.Path())
@options.make_output_option(None, "The file to write: .npz or .h5.")
@make_options(arguments.PREPARE_FACES)
@options.labels
@options.quiet
def faces(directory: str, output: str, sheet: str | None, **keywords: Any) -> None:
    """Detect, crop, resize and equalize the face in each image.

    A model trained on the result applies the same steps to any input photograph.

    \b
    Example:
      rbm prepare faces photos -o faces.npz
    """
    sheet = sheet or str(Path(output).parent / f"{Path(output).stem}-sheet.png")
    dataset, faceless_names = rbmcli.prepare_faces(directory, output, sheet=sheet, **keywords)
    print_line(f"Saved {len(dataset):,} faces to {output}, and drew them in {sheet}")
    for name in faceless_names:
        print_line(f"No face: {name}")


@click.command()
@options.data
@make_option("test", arguments.SPLIT["test"], required=True)
@click.option(
    "-o",
    "--output",
    metavar="TRAIN TEST",
    help="The two files to write.",
    nargs=2,
    type=click.Path(),
    required=True,
)
@options.seed
@options.labels
@options.shape
@options.columns
@options.table_or_ratings
@make_options(arguments.SPLIT, "by_time")
@options.parsing
@options.quiet
def split(data: str, test: float, output: tuple[str, str], **keywords: Any) -> None:
    """Split DATA into training and test files, stratified by class or by user.

    \b
    Example:
      rbm split faces.npz --test 0.3 --groups '^subject\\d+' -o train.npz test.npz
    """
    subsets = rbmcli.split(data, test, output, **keywords)
    for subset, path in zip(subsets, output, strict=True):
        print_line(f"Saved {len(subset):,} rows to {path}")
