"""Prints the library's log messages. It is imported late, because `--help` does not need logging."""

import logging
import sys
import time
from collections.abc import Callable

logger = logging.getLogger("rbmcli")


class StderrHandler(logging.Handler):
    """Prints each record's message, converted by `format_message`. A warning starts with "Note"."""

    def __init__(self, format_message: Callable[[str], str]) -> None:
        super().__init__()
        self.format_message = format_message
        self.last_write_time = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` to the current stderr, which the status display may have replaced."""
        prefix = "Note: " if record.levelno >= logging.WARNING else ""
        print(prefix + self.format_message(record.getMessage()), file=sys.stderr, flush=True)
        self.last_write_time = time.monotonic()
