"""The `train` and `finetune` commands."""

from pathlib import Path
from typing import Any

import click

import rbmcli

from ..options import arguments
from ..options.training import FineTuning, Settings
from . import options
from .console import format_epoch_metrics, print_result, progress_display
from .decorators import GroupedCommand, combine_decorators, make_option, make_options


def _parse_data_or_fraction(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> str | float | None:
    try:
        return text and float(text)
    except ValueError:
        return text


_run_options = combine_decorators(
    make_option("valid", arguments.RUN["valid"], callback=_parse_data_or_fraction),
    make_options(arguments.RUN, "config", "resume", "force"),
    options.as_json,
    options.compute,
)


@click.command(cls=GroupedCommand)
@click.argument("data", type=click.Path(), default="mnist-5k")
@options.make_output_option("model.h5", "The model file to write.")
@options.make_settings_options(Settings)
@make_options(arguments.TRAIN)
@options.weights
@options.shape
@options.columns
@options.alphabet
@options.labels
@options.table_or_ratings
@options.parsing
@options.make_command_option(
    "--filters", "DIRECTORY", "Plot the filters in this directory after each epoch."
)
@_run_options
def train(data: str, output: str, filters: Path | None, as_json: bool, **keywords: Any) -> None:
    """Train an RBM, or a stack of RBMs, on DATA.

    DATA is a file, a directory, or one of mnist-5k (the default), mnist and fashion-mnist.

    \b
    Example:
      rbm train mnist --hidden 1000 --valid mnist:test
    """
    if filters:
        filters.mkdir(parents=True, exist_ok=True)
    with progress_display() as show_progress:

        def handle_progress(progress: rbmcli.Progress) -> None:
            show_progress(progress)
            if filters and progress.record:
                name = f"epoch-{progress.epoch:03}.png"
                if progress.layers > 1:
                    name = f"layer-{progress.layer}-{name}"
                rbmcli.draw_weights(progress.model, filters / name, layer=progress.layer, zoom=1)

        model = rbmcli.train(data, output, callback=handle_progress, **_drop_defaults(keywords))
    _print_result(output, model, model.history, model.history[-1], as_json)


@click.command(cls=GroupedCommand)
@options.data
@options.make_model_option()
@options.make_output_option(
    None,
    "The model file to write. [default: classifier.h5; with --task reconstruct, autoencoder.h5]",
    required=False,
)
@options.make_settings_options(FineTuning)
@options.labels
@options.model_input
@_run_options
def finetune(data: str, model: str, output: str | None, as_json: bool, **keywords: Any) -> None:
    """Fine-tune a model on DATA as a classifier, a regressor or an autoencoder.

    With --valid, the epoch with the best validation result is saved.

    \b
    Example:
      rbm finetune mnist --valid 0.1
    """
    output = output or ("autoencoder.h5" if keywords["task"] == "reconstruct" else "classifier.h5")
    with progress_display() as show_progress:
        tuned = rbmcli.finetune(
            model, data, output, callback=show_progress, **_drop_defaults(keywords)
        )
    history = tuned.stage_histories[1]
    metric = "valid_error_rate" if "valid_error_rate" in history[-1] else "valid_loss"
    best_record = min(reversed(history), key=lambda record: record.get(metric, 0))
    _print_result(output, tuned, history, best_record, as_json)


def _drop_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return only the options that the user gave, so that a config file can set the others."""
    context = click.get_current_context()
    return {
        name: value
        for name, value in keywords.items()
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
    }


def _print_result(
    output: str,
    model: "rbmcli.Model",
    history: list[Any],
    saved_record: dict[str, Any],
    as_json: bool,
) -> None:
    """Print the run's result, on the root rank only. `saved_record` is the saved epoch's metrics."""
    from ..backends import launched

    rank = launched()[0]
    if rank == 0:
        device = model.provenance.trained_on["device"]
        result = {"model": output, "device": device, "history": history}
        summary = (
            f"Saved {output}: epoch {saved_record['epoch']}  {format_epoch_metrics(saved_record)}"
        )
        print_result(as_json, result, summary)
