"""The signals that ask a process to stop. Only the main thread can handle them."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator

FATAL = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
"""By default these end Python at once, with no cleaning up."""


@contextlib.contextmanager
def handled(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler` for these signals during the block, where their handlers can be replaced."""
    previous_handlers = {
        number: signal.signal(number, lambda received, _: handler(received))
        for number in numbers
        if _can_replace_handler(number)
    }
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, previous)


def _can_replace_handler(number: int) -> bool:
    current_handler = signal.getsignal(number)
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_installed_from_c = current_handler is None  # Python could not restore it
    is_ignored = number in FATAL and current_handler == signal.SIG_IGN  # as under nohup
    return is_main_thread and not is_installed_from_c and not is_ignored


def unwinding() -> contextlib.AbstractContextManager[None]:
    """A fatal signal exits through each `finally`, so that no temporary file stays behind."""

    def leave(number: int) -> None:
        raise SystemExit(128 + number)

    return handled((x for x in FATAL if signal.getsignal(x) == signal.SIG_DFL), leave)
