"""The `reconstruct`, `transform`, `decode` and `predict` commands."""

import os
from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import print_line, print_result
from .decorators import make_options

_ARRAY_OUTPUT_HELP = "The file to write: .npy, .npz, .h5, .mat, .csv, .tsv or .parquet."


@click.group()
def reconstruct() -> None:
    """Encode images or data with a model, and decode them again.

    \b
    Example:
      rbm reconstruct image seven.png
    """


@reconstruct.command()
@click.argument("files", type=click.Path(), nargs=-1, required=True)
@options.make_model_option()
@options.make_output_option("reconstruction.png", "The image to write.")
@options.layer
@options.as_json
@options.compute
def image(files: tuple[str, ...], model: str, output: str, as_json: bool, **keywords: Any) -> None:
    """Plot images beside their reconstructions.

    Each image is first preprocessed as the training images were.

    \b
    Example:
      rbm reconstruct image seven.png four.jpg -o both.png
    """
    result = rbmcli.reconstruct_images(model, files, output, **keywords)
    errors = list(zip(result.names, result.errors.tolist(), strict=True))
    lines = [f"{name}: reconstruction error {error:.3f}" for name, error in errors]
    rows = [{"name": name, "reconstruction_error": error} for name, error in errors]
    mean = float(result.errors.mean())
    metrics = {"output": output, "reconstruction_error": mean, "images": rows}
    print_result(as_json, metrics, "\n".join([*lines, f"Saved {output}"]))


@reconstruct.command()
@options.data
@options.make_model_option()
@options.make_output_option(None, _ARRAY_OUTPUT_HELP)
@options.layer
@options.model_input
@options.as_json
@options.compute
def data(data: str, model: str, output: str, as_json: bool, **keywords: Any) -> None:
    """Reconstruct DATA, in its own units.

    \b
    Example:
      rbm reconstruct data mnist:test -o rebuilt.npy
    """
    errors = rbmcli.reconstruct(model, data, output, **keywords).errors
    error = float(errors.mean(dtype=float))
    metrics = {"output": output, "rows": len(errors), "reconstruction_error": error}
    print_result(as_json, metrics, f"Saved {output}: reconstruction error {error:.3f}")


@click.command()
@options.data
@options.make_model_option()
@options.make_output_option(None, _ARRAY_OUTPUT_HELP)
@options.layer
@options.model_input
@options.compute
def transform(data: str, model: str, output: str, **keywords: Any) -> None:
    """Write the hidden features of DATA.

    \b
    Example:
      rbm transform mnist:test -o features.npy
    """
    rbmcli.transform(model, data, output, **keywords)
    print_line(f"Saved {output}")


@click.command()
@click.argument("features", type=click.Path())
@options.make_model_option()
@options.make_output_option(None, "An array, a table, an image or FASTA, like the training data.")
@options.layer
@options.compute
def decode(features: str, model: str, output: str, **keywords: Any) -> None:
    """Decode FEATURES into rows: the inverse of transform.

    \b
    Example:
      rbm decode codes.npy -m autoencoder.h5 -o rows.npy
    """
    rbmcli.decode(model, features, output, **keywords)
    print_line(f"Saved {output}")


@click.command()
@options.data
@options.make_command_option(
    "-m --model",
    "FILE",
    "The model file. [default: classifier.h5; without one, or with --history, model.h5]",
)
@options.make_output_option(
    None, "A table to write: .csv, .tsv or .parquet. [default: CSV on stdout]", required=False
)
@make_options(arguments.PREDICT)
@options.rating_columns
@options.model_input
@options.compute
def predict(data: str, model: str | None, output: str | None, **keywords: Any) -> None:
    """Predict classes with their probabilities, regression targets, or ratings.

    \b
    Example:
      rbm predict photos -o classes.csv
    """
    prefers_classifier = os.path.exists("classifier.h5") or not os.path.exists("model.h5")
    model = model or (
        "classifier.h5" if prefers_classifier and not keywords["history"] else "model.h5"
    )
    prediction = rbmcli.predict(model, data, output, **keywords)
    if output:
        print_line(f"Saved {output}")
    else:
        print_line(prediction.to_csv().removesuffix("\n"))
