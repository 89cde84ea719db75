"""Defers the signals that stop a run until a training step has ended and can be saved."""

import contextlib
import logging
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import signals
from ..errors import Interrupted

_log = logging.getLogger(__name__)


@dataclass
class StopSignalHandler:
    """Records the signals that ask a run to stop, for the training loop to poll."""

    received_signals: list[int] = field(default_factory=list)
    is_deferring: bool = False
    """While it is False, a signal raises `Interrupted` at once, as it does before the first step."""

    def stop_deferring(self) -> None:
        """Make later signals raise at once, and raise now if one is pending."""
        self.is_deferring = False
        if self.received_signals:
            raise _make_interruption(self.received_signals[0])

    def handle_signal(self, signal_number: int) -> None:
        """Record a signal, and raise `Interrupted` if it is not being deferred.

        A second SIGINT always raises `KeyboardInterrupt`.
        """
        if signal_number == signal.SIGINT and signal_number in self.received_signals:
            raise KeyboardInterrupt
        # It is recorded even when raising, because a kernel compiler may suppress the exception.
        self.received_signals.append(signal_number)
        if not self.is_deferring:
            raise _make_interruption(signal_number)
        if signal_number == signal.SIGINT:
            # Logging fails if the signal arrived during another write to the same stream.
            with contextlib.suppress(RuntimeError, OSError):
                _log.warning(
                    "Stopping at the next checkpoint. Press Ctrl-C again to stop now, without saving."
                )


def _make_interruption(signal_number: int) -> Interrupted:
    message = "Stopped before the first step, so there was nothing to save."
    return Interrupted(message, signal_number)


@contextlib.contextmanager
def handle_stop_signals(enabled: bool) -> Iterator[StopSignalHandler]:
    """Send SIGINT, SIGTERM and SIGHUP to a new handler during the block, if `enabled`."""
    handler = StopSignalHandler()
    signal_numbers = (signal.SIGINT, *signals.FATAL) if enabled else ()
    with signals.handled(signal_numbers, handler.handle_signal):
        yield handler
