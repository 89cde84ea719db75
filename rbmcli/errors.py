"""The exceptions that rbmcli raises."""

import contextlib
from collections.abc import Iterator


class RbmError(ValueError):
    """A mistake in the data, the options or a file. The message gives the cause and the remedy.

    Messages and log records name an option or a call as Python does, in backticks: `scale='auto'`,
    `rbmcli.train`. The command line translates those to its own syntax.
    """


class DataError(RbmError):
    """The data cannot be read, or holds values that cannot be used."""


class DataMismatchError(DataError):
    """The data differs from the model's training data in kind, columns, shape or scale."""


class OptionError(RbmError):
    """An option has an invalid value, or conflicts with another option or with the data."""


class InapplicableOptionError(OptionError):
    """An option was given that would have no effect. `option` is its name."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class UnsupportedOperationError(RbmError):
    """The model's kind of data or type of network does not support the call."""


class ModelFileError(RbmError):
    """A model file is missing, damaged, incomplete or from a newer release."""


class OutputError(RbmError):
    """An output cannot be written, or would replace a file that must be kept."""


class ResumeError(RbmError):
    """A run cannot be resumed, because its options or data differ from the checkpoint's."""


class ResourceError(RbmError):
    """The job needs more memory than the process may use, or exceeds a size limit."""


class DivergedError(RbmError):
    """Training diverged, and produced no model."""


class MissingExtraError(RbmError, ImportError):
    """An optional dependency is not installed."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training. If any step had been made, a checkpoint was saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


@contextlib.contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Turn an ImportError in the block into advice to install the package's `extra`."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from the {extra} extra. In rbmcli's directory, run: pip install"
            f" '.[{extra}]'"
        ) from error
