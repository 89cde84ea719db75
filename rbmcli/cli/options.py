"""Decorators for the options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..options import arguments
from ..options.compute import Compute
from ..options.reading import RatingReading, TableOrRatings, WeightedReading
from ..options.spec import Group, OptionSpec, get_option_specs
from ..settings import PRESETS
from .console import report_to_stderr
from .decorators import (
    Decorator,
    combine_decorators,
    make_option,
    make_options,
    make_pair_option,
    make_setting_option,
)


def make_command_option(flags: str, metavar: str | None, help_text: str) -> Decorator:
    """Return an option that one command declares, with `flags` separated by spaces.

    It is a boolean flag if `metavar` is None, and otherwise a path.
    """
    if metavar is None:
        spec = OptionSpec(help_text, bool, default=False, flags=flags)
    else:
        spec = OptionSpec(help_text, Path, metavar=metavar, flags=flags)
    return make_option(_get_keyword(flags), spec)


def make_count_option(flags: str, default: int | None, help_text: str) -> Decorator:
    """Return a positive integer option that one command declares."""
    spec = OptionSpec(help_text, int, default, minimum=1, flags=flags)
    return make_option(_get_keyword(flags), spec)


def make_output_option(default: str | None, help_text: str, required: bool = True) -> Decorator:
    """Return the `--output` option. `required` applies only if there is no default."""
    spec = OptionSpec(help_text, Path, default, flags="-o --output")
    return make_option("output", spec, required=required and default is None)


def make_model_option() -> Decorator:
    """Return the `--model` option."""
    return make_option("model", OptionSpec("The model file.", Path, "model.h5", flags="-m --model"))


def make_settings_options(settings_type: type) -> Decorator:
    """Return `--preset`, and an option for each field of `Settings` or `FineTuning`."""
    preset_names = click.Choice(list(PRESETS[settings_type]))
    specs = get_option_specs(settings_type)
    return combine_decorators(
        make_option("preset", arguments.RUN["preset"], type=preset_names),
        *(make_setting_option(name, spec) for name, spec in specs.items()),
    )


def _get_keyword(flags: str) -> str:
    return flags.split()[-1].removeprefix("--").replace("-", "_")


def _add_reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Make `command` take the keyword `quiet`, and show its log messages and status."""

    @functools.wraps(command)
    def run_with_reporting(*, quiet: bool, **keywords: Any) -> None:
        with report_to_stderr(quiet):
            command(**keywords)

    return run_with_reporting


_READING = get_option_specs(WeightedReading)

data = click.argument("data", type=click.Path())
as_json = make_option(
    "as_json", OptionSpec("Print the result as one JSON object.", bool, False, flags="--json")
)
quiet = combine_decorators(
    make_option(
        "quiet", OptionSpec("Show no progress or log messages.", bool, False, flags="-q --quiet")
    ),
    _add_reporting,
)
compute = combine_decorators(make_options(get_option_specs(Compute)), quiet)
seed = make_option("seed", arguments.SEED)
layer = make_options(arguments.TRANSFORM, "layer")

shape = make_options(_READING, "shape")
columns = make_pair_option("columns", _READING["columns"], "year=categorical", str.rsplit)
weights = make_options(_READING, "weights")
alphabet = make_options(_READING, "alphabet")
encoding = make_options(_READING, "encoding")
labels = make_options(get_option_specs(WeightedReading, Group.LABELS))
parsing = make_options(get_option_specs(WeightedReading, Group.PARSING))
model_input = combine_decorators(parsing, make_options(_READING, "as_is"))
"""The options of a command that reads data for an existing model."""
rating_columns = make_options(get_option_specs(RatingReading))
table_or_ratings = make_options(get_option_specs(TableOrRatings))
