"""The `rbm` command. Each subcommand parses its options, calls the library, and prints."""

import sys
from typing import Any

import click

import rbmcli

from ..errors import Interrupted, RbmError
from . import (
    alignments,
    comparing,
    datasets,
    evaluating,
    generating,
    models,
    outliers,
    passes,
    plotting,
    recommending,
    training,
)
from .console import escape_control_characters
from .spelling import translate_to_flags


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            vars(error)["message"] = escape_control_characters(error.message)
            raise
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Interrupted as stop:
            _fail(str(stop), 128 + stop.signal, prefix="")
        except MemoryError:
            _fail("Out of memory. Use fewer rows (--limit), fewer units or a smaller batch.", 1)
        except OSError as error:
            _fail(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.", 1)
        except (RbmError, rbmcli.DeviceError) as error:
            _fail(str(error), 1)


def _fail(message: str, status: int, prefix: str = "Error: ") -> None:
    from ..backends import launched

    # Ranks that have joined up get here together, and one speaks for them.
    if launched()[0] == 0 or "rbmcli.backends.mpi" not in sys.modules:
        click.echo(prefix + escape_control_characters(translate_to_flags(message)), err=True)
    raise click.exceptions.Exit(status)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(rbmcli.__version__, prog_name="rbm")
def main() -> None:
    """Train and use restricted Boltzmann machines and deep belief nets.

    \b
    Example:
      rbm train && rbm visualize weights
    """


_LEARNING = training.train, passes.reconstruct, passes.transform, passes.decode, plotting.visualize
_PREDICTING = training.finetune, passes.predict, evaluating.evaluate, outliers.outliers
_DATA = generating.sample, generating.impute, comparing.compare, datasets.prepare, datasets.split
_SPECIAL = alignments.contacts, alignments.mutations, recommending.recommend
_MODELS = models.couplings, models.import_, models.export, models.info, models.devices
for _command in (*_LEARNING, *_PREDICTING, *_DATA, *_SPECIAL, *_MODELS):
    main.add_command(_command)
