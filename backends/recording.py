"""What the compiled backends share: a primitive is a list of launches, run now or kept for replay."""

import contextlib
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .base import Array, Backend, Replay


class _Recording(threading.local):
    launches: list[Any] | None = None


class LaunchingBackend[Launch](Backend):
    def __init__(self) -> None:
        self._recording = _Recording()
        self._known_bounds: dict[tuple[int, ...], Array] = {}

    @abstractmethod
    def _run(self, launches: list[Launch]) -> None: ...

    @abstractmethod
    def _replay_of(self, launches: list[Launch]) -> Replay: ...

    def capture(self, step: Callable[[], None]) -> Replay:
        launches = self._recording.launches = []
        try:
            step()
        finally:
            self._recording.launches = None
        return self._replay_of(launches)

    def scratch(self, shape: tuple[int, int]) -> Array:
        # Allocated once, now, for every replay. The launches that use the array keep it alive.
        with self._outside_capture():
            return self.zeros(shape)

    def _bounds(self, sizes: tuple[int, ...]) -> Array:
        """The first column of each group, and then the end of the last."""
        if (bounds := self._known_bounds.get(sizes)) is None:
            with self._outside_capture():
                bounds = self._known_bounds[sizes] = self.array(np.cumsum([0, *sizes]), np.uint32)
        return bounds

    @contextlib.contextmanager
    def _outside_capture(self) -> Iterator[None]:
        launches, self._recording.launches = self._recording.launches, None
        try:
            yield
        finally:
            self._recording.launches = launches

    def _submit(self, *launches: Launch) -> None:
        if self._recording.launches is None:
            self._run(list(launches))
        else:
            self._recording.launches += launches

    def _forbid_in_capture(self, action: str) -> None:
        """A replay would skip the action, and so compute something else than the step does."""
        if self._recording.launches is not None:
            raise RuntimeError(f"a captured step may not {action}")
