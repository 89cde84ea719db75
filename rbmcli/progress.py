"""Records which stages of a call are active, for an observer such as the CLI's status line.

Library code wraps slow work in `track_stage`, and a long loop in `track_items`. Neither prints, and
both are cheap, so a stage may be brief or nested. With no observer they have no effect.
"""

import contextlib
import contextvars
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

_active_stages: contextvars.ContextVar[list["Stage"]] = contextvars.ContextVar("active_stages")


@dataclass(eq=False)
class Stage:
    """One part of a call. Times are those of `time.monotonic`."""

    name: str
    """Such as "Reading table.csv". If it is empty, the progress belongs to the enclosing stage."""
    start_time: float = field(default_factory=time.monotonic)
    fraction: float | None = None
    """How much of the work is complete, from 0 to 1, or None if that is unknown."""
    remaining_seconds: float | None = None
    _first_report: tuple[float, float] = (0.0, 0.0)

    def report_fraction(self, fraction: float) -> None:
        """Record the progress, and estimate `remaining_seconds`. A decrease restarts the estimate."""
        now = time.monotonic()
        if self.fraction is None or fraction < self.fraction:
            self._first_report = now, fraction
        first_time, first_fraction = self._first_report
        self.fraction = fraction
        if first_fraction < fraction < 1:
            seconds_per_fraction = (now - first_time) / (fraction - first_fraction)
            self.remaining_seconds = (1 - fraction) * seconds_per_fraction
        else:
            self.remaining_seconds = None


@contextlib.contextmanager
def observe_stages() -> Iterator[list[Stage]]:
    """Yield a list that holds this thread's active stages during the block, outermost first."""
    stages: list[Stage] = []
    token = _active_stages.set(stages)
    try:
        yield stages
    finally:
        _active_stages.reset(token)


@contextlib.contextmanager
def track_stage(name: str) -> Iterator[Stage]:
    """Make a stage active during the block, or during each call of a decorated function.

    The stage's `report_fraction` suits any `report` parameter.
    """
    stages = _active_stages.get([])
    stage = Stage(name)
    stages.append(stage)
    try:
        yield stage
    finally:
        stages.remove(stage)  # a generator's stage need not be the last


def track_items[Item](items: Collection[Item], name: str = "") -> Iterator[Item]:
    """Yield `items` within a stage whose fraction is that of the items already processed."""
    with track_stage(name) as stage:
        for index, item in enumerate(items):
            stage.report_fraction(index / len(items))
            yield item
