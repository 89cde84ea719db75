"""All printing: results to stdout, and notices and progress to stderr."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from .spelling import translate_to_flags

if TYPE_CHECKING:
    from rbmcli import Progress

    from ..progress import Stage

_NOT_FIGURES = "layer", "epoch", "seconds", "singular_values", "sample_check"
_MOST_EPOCH_LINES = 100
_STOP_DISPLAY_KEY = "rbmcli.stop_display"
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
"""Matches C0 and C1 controls but tab and newline, bidirectional overrides, and undecodable bytes."""


def escape_control_characters(text: str) -> str:
    r"""Return `text` with escapes such as \x1b for the characters that could control a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(text: str) -> None:
    _print_to_stdout(escape_control_characters(text))


def print_result(as_json: bool, result: dict[str, Any], text: str) -> None:
    import json  # imported late, to keep `--help` fast

    _print_to_stdout(json.dumps(result) if as_json else escape_control_characters(text))


def _print_to_stdout(text: str) -> None:
    """Print `text` after ending the status display, which may share its terminal."""
    context = click.get_current_context(silent=True)
    if context and _STOP_DISPLAY_KEY in context.meta:
        context.meta[_STOP_DISPLAY_KEY]()
    click.echo(text)


@contextlib.contextmanager
def report_to_stderr(quiet: bool) -> Iterator[None]:
    """Show the current command's log messages and status in the block; with `quiet`, only warnings."""
    import logging

    from ..progress import observe_stages, track_stage
    from .log_handler import StderrHandler, logger
    from .status import StatusDisplay, refresh_in_background

    context = click.get_current_context()
    handler = StderrHandler(lambda message: escape_control_characters(translate_to_flags(message)))
    with contextlib.ExitStack() as exit_stack:
        exit_stack.callback(logger.removeHandler, handler)
        exit_stack.callback(logger.setLevel, logger.level)
        logger.addHandler(handler)
        logger.setLevel(logging.WARNING if quiet else logging.INFO)
        if not quiet:
            display = StatusDisplay(exit_stack.enter_context(observe_stages()), handler)
            exit_stack.enter_context(track_stage(f"Running {context.command_path}"))
            stop_display = exit_stack.enter_context(refresh_in_background(display))
            context.meta[_STOP_DISPLAY_KEY] = stop_display
        yield


def format_setting(value: Any) -> str:
    """A setting as a user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(format_setting, value))
    if isinstance(value, dict):
        return ",".join(f"{name}={format_setting(x)}" for name, x in value.items())
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)


def format_epoch_metrics(record: dict[str, Any]) -> str:
    names = (name for name in record if name not in _NOT_FIGURES)
    return "  ".join(f"{name.replace('_', ' ')} {_figure(name, record[name])}" for name in names)


def _figure(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{min(value):.0%} to {max(value):.0%}"
    return f"{value:.2%}" if name.endswith("_rate") else f"{value:.3f}"


@contextlib.contextmanager
def _track_reports() -> Iterator[Callable[[str, float], Stage]]:
    """Yield a function that takes a stage's name and fraction. The stage ends at the fraction 1."""
    from ..progress import track_stage

    with contextlib.ExitStack() as exit_stack:
        active_stage = None

        def update_stage(name: str, fraction: float) -> Stage:
            nonlocal active_stage
            stage = active_stage = active_stage or exit_stack.enter_context(track_stage(name))
            stage.name = name
            stage.report_fraction(fraction)
            if fraction >= 1:
                exit_stack.close()
                active_stage = None
            return stage

        yield update_stage


@contextlib.contextmanager
def work_display(name: str) -> Iterator[Callable[[float], object]]:
    """Yield a `report` function that shows the fraction complete under `name`."""
    with _track_reports() as update_stage:
        yield lambda fraction: update_stage(name.capitalize(), fraction)


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yield a training callback that shows the progress, and logs up to 100 epochs of each layer."""
    from .log_handler import logger
    from .status import format_duration

    def show_progress(progress: Progress) -> None:
        name = f"layer {progress.layer}/{progress.layers}  " if progress.layers > 1 else ""
        name += f"epoch {progress.epoch:{len(str(progress.epochs))}}/{progress.epochs}"
        stage = update_stage(name, progress.done)
        record = progress.record
        epoch_interval = math.ceil(progress.epochs / _MOST_EPOCH_LINES)
        if record and (progress.epoch % epoch_interval == 0 or progress.done == 1):
            line = f"{name}  {format_epoch_metrics(record)}  {record['seconds']:.2f} s"
            if stage.remaining_seconds is not None:
                line += f"  {format_duration(stage.remaining_seconds)} left"
            logger.info(line)

    with _track_reports() as update_stage:
        yield show_progress
