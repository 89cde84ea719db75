"""Shows a command's current stage on stderr, from a background thread, so no command looks hung."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..progress import Stage
from .log_handler import StderrHandler, logger

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

_REFRESH_SECONDS = 0.2
_MAX_BAR_WIDTH = 30
_MIN_STAGE_SECONDS = 0.5
"""A stage is shown only from this age, so that brief ones do not flicker."""

# Without a terminal, a line follows a silence that is a fraction of the elapsed time, within bounds.
_LINE_INTERVAL_FRACTION = 0.1
_MIN_LINE_INTERVAL_SECONDS = 2.5
_MAX_LINE_INTERVAL_SECONDS = 60


class Status(NamedTuple):
    """What is shown of the active stages."""

    name: str
    fraction: float | None
    details: str
    """Any percentage, the elapsed time, and any remaining time."""


def format_duration(seconds: float) -> str:
    """Return `seconds` as M:SS or H:MM:SS."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def summarize_stages(stages: Sequence[Stage], now: float) -> Status | None:
    """Return the innermost named stage, with its own progress or else that of a loop inside it."""
    visible_stages = [stage for stage in stages if now - stage.start_time >= _MIN_STAGE_SECONDS]
    named_indices = [index for index, stage in enumerate(visible_stages) if stage.name]
    if not named_indices:
        return None
    named_stage = visible_stages[named_indices[-1]]
    details = f"{format_duration(now - named_stage.start_time)} elapsed"
    for stage in visible_stages[named_indices[-1] :]:
        if stage.fraction is not None:
            details = f"{int(100 * stage.fraction)}%  {details}"
            if (remaining_seconds := stage.remaining_seconds) is not None:
                details += f"  {format_duration(remaining_seconds)} left"
            return Status(named_stage.name, stage.fraction, details)
    return Status(named_stage.name, None, details)


class StatusDisplay:
    """Shows `stages` as one live line on a terminal, and elsewhere as a log message after a silence.

    `handler` is the one that prints log messages. Its lock orders all writes to stderr.
    """

    def __init__(self, stages: list[Stage], handler: StderrHandler) -> None:
        self._stages = stages
        self._handler = handler
        self._start_time = time.monotonic()
        self._may_be_interactive = sys.stderr.isatty()
        self._live: Live | None = None

    def refresh(self, now: float) -> None:
        """Update the line, or log one if it is due at the monotonic time `now`."""
        status = summarize_stages(list(self._stages), now)
        # The level is higher on all ranks but the root.
        if status is None or not logger.isEnabledFor(logging.INFO):
            self.erase()
            return
        if self._may_be_interactive and self._live is None:
            self._start_live_display()
        if self._live:
            name = self._handler.format_message(status.name)
            line = _render_status(status._replace(name=name), self._live.console.width)
            self._live.update(line, refresh=True)
            return
        interval = _LINE_INTERVAL_FRACTION * (now - self._start_time)
        interval = min(max(interval, _MIN_LINE_INTERVAL_SECONDS), _MAX_LINE_INTERVAL_SECONDS)
        if now - self._handler.last_write_time >= interval:
            logger.info("%s  %s", status.name, status.details)

    def erase(self) -> None:
        """Remove the live line, if there is one."""
        if self._live:
            with self._handler.lock or contextlib.nullcontext():
                self._live.stop()
            self._live = None

    def _start_live_display(self) -> None:
        from rich.console import Console  # imported late, since a short command needs none
        from rich.live import Live

        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._may_be_interactive = console.is_interactive  # False if TERM is dumb
        if console.is_interactive:
            self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            with self._handler.lock or contextlib.nullcontext():
                self._live.start()


def _render_status(status: Status, terminal_width: int) -> "Table":
    """The bar shrinks, so that the times are never cut off to make room for it."""
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    cells: list[Text | ProgressBar] = [Text(status.name), Text(status.details, no_wrap=True)]
    bar_width = min(terminal_width - len(status.name) - len(status.details) - 4, _MAX_BAR_WIDTH)
    if status.fraction is not None and bar_width > 0:
        cells.insert(1, ProgressBar(total=1, completed=status.fraction, width=bar_width))
    row = Table.grid(padding=(0, 2))
    row.add_row(*cells)
    return row


@contextlib.contextmanager
def refresh_in_background(display: StatusDisplay) -> Iterator[Callable[[], None]]:
    """Refresh `display` during the block. Yields a function that stops and erases it earlier."""
    stop_event = threading.Event()

    def refresh_until_stopped() -> None:
        with contextlib.suppress(OSError):  # a closed stderr ends only the display
            while not stop_event.wait(_REFRESH_SECONDS):
                display.refresh(time.monotonic())
            display.erase()

    def stop_display() -> None:
        stop_event.set()
        thread.join()

    thread = threading.Thread(target=refresh_until_stopped, name="status", daemon=True)
    thread.start()
    try:
        yield stop_display
    finally:
        stop_display()
