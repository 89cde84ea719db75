"""The training loop: capture a learner's step, and replay it epoch after epoch."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, NumpyBackend, Replay
from ..errors import DivergedError
from .feed import Feed
from .plan import Checkpoint, FineTuningPlan, Plan, Record, TrainingState

_SECONDS_PER_BURST = 0.4


class Learner(Protocol):
    feed: Feed
    rate: float
    work: float
    """Floating-point operations in a step."""
    sums: list[Array]
    """The gradients, and whatever else the ranks add up between `statistics` and `update`."""
    state: dict[str, Array]
    """What a checkpoint needs besides the parameters."""
    rank_state: dict[str, Array]
    """More of that, which differs between ranks."""

    def statistics(self, rows: int) -> None:
        """Take a batch from the feed, and fill the gradients."""

    def update(self) -> None: ...

    def running_sum(self) -> float:
        """This rank's sum, over the epoch so far, of the figure that training reports."""

    def finish_epoch(self, total: float) -> Record:
        """Reset the running sum, and return the epoch's metrics. `total` is that of all ranks."""


class Tick(NamedTuple):
    """Where a stage of training is."""

    layer: int
    layers: int
    epoch: int
    epochs: int
    done: float
    """The fraction of the stage's work that is complete, counting its last review."""
    step: int
    record: Record | None
    checkpoint: Callable[[], Checkpoint]
    precedes_last_step: bool = False
    """If so, the next tick follows the last review, which may be slow."""


def descend(
    learner: Learner,
    state: TrainingState,
    layer: int = 1,
    layers: int = 1,
    review: Callable[[Record], Record] = lambda record: {},
    is_over: Callable[[], bool] = lambda: False,
    doubling: bool = False,
    last_review_ratio: float = 0,
) -> Iterator[Tick]:
    """Train from the state's checkpoint if it has one, and leave it with the last checkpoint.

    `review` adds to each epoch's figures, or raises. `is_over` can then stop the run early.
    There is always a tick before the last step, and with `doubling` at steps 1, 2, 4 and so on.
    `last_review_ratio` is the expected work of the last review, over that of all the steps.
    """
    feed, backend = learner.feed, learner.feed.backend
    epochs = feed.steps // feed.steps_per_epoch
    burst = max(int(_SECONDS_PER_BURST * backend.speed / (learner.work + backend.overhead)), 1)
    replay_for: Callable[[int], Replay] = functools.cache(functools.partial(_capture, learner))
    step, seconds = _restore(learner, state.checkpoint) if state.checkpoint else (0, 0.0)

    def checkpoint(finished: bool = False) -> Checkpoint:
        return Checkpoint(step, seconds, finished, _state(learner))

    penultimate_step = feed.steps - 1
    replay_for(feed.batch_size)  # so that compiling is not timed as part of the first epoch
    started, last_look = time.perf_counter(), step
    for remaining, rows in feed.stretches(step):
        if is_over():
            break
        while remaining:
            next_tick = penultimate_step if step < penultimate_step else feed.steps
            if doubling:
                next_tick = min(next_tick, 1 << step.bit_length())
            count = min(remaining, burst, next_tick - step)
            replay_for(rows)(count)
            step, remaining = step + count, remaining - count
            if step % feed.steps_per_epoch and step < min(last_look + burst, next_tick):
                continue
            last_look = step
            epoch, record = -(-step // feed.steps_per_epoch), None
            total = sum(feed.team.gather(learner.running_sum()))
            if not math.isfinite(total):
                raise diverged(learner.rate, f"in epoch {epoch}")
            figures = None if step % feed.steps_per_epoch else learner.finish_epoch(total)
            seconds += time.perf_counter() - started
            if figures:
                record = {"layer": layer, "epoch": epoch, "seconds": seconds, **figures}
                record |= review(record)
                state.history.append(record)
                seconds = 0.0
            yield Tick(
                layer=layer,
                layers=layers,
                epoch=epoch,
                epochs=epochs,
                done=1.0 if step == feed.steps else step / feed.steps / (1 + last_review_ratio),
                step=step,
                record=record,
                checkpoint=checkpoint,
                precedes_last_step=step == penultimate_step,
            )
            started = time.perf_counter()
    state.checkpoint = checkpoint(finished=True)


def total_work(plan: Plan | FineTuningPlan, rows: int, weights: int) -> float:
    """For choosing a backend, so it counts something for what a step costs NumPy however small."""
    return plan.updates(rows) * (plan.work_per_step(weights) + NumpyBackend.overhead / 10)


def diverged(rate: float, evidence: str) -> DivergedError:
    return DivergedError(
        f"Training diverged {evidence}, so no model was saved. The learning rate was {rate:g}: "
        f"try `learning_rate={rate / 10:g}`, or leave it to its default."
    )


def _capture(learner: Learner, rows: int) -> Replay:
    """A step is statistics, reduce, update."""
    feed, backend = learner.feed, learner.feed.backend

    def update() -> None:
        learner.update()
        feed.advance(rows)

    def step() -> None:
        learner.statistics(rows)
        update()

    if feed.team.size == 1:
        return backend.capture(step)
    before, after = backend.capture(lambda: learner.statistics(rows)), backend.capture(update)

    def replay(times: int) -> None:
        for _ in range(times):
            before(1)
            for array in learner.sums:
                feed.team.reduce(backend, array)
            after(1)

    return replay


def _state(learner: Learner) -> dict[str, NDArray[Any]]:
    """An array that is all zeros is left out."""
    backend, team = learner.feed.backend, learner.feed.team
    arrays = {name: backend.to_numpy(array) for name, array in learner.state.items()}
    for name, array in learner.rank_state.items():
        first, *others = team.gather(backend.to_numpy(array))
        arrays[name] = np.concatenate([first, *others]) if others else first
    return {name: values for name, values in arrays.items() if values.any()}


def _restore(learner: Learner, checkpoint: Checkpoint) -> tuple[int, float]:
    backend, team = learner.feed.backend, learner.feed.team
    for name, array in (learner.state | learner.rank_state).items():
        start = sum(team.gather(len(array))[: team.rank]) if name in learner.rank_state else 0
        saved = checkpoint.arrays.get(name)
        values = np.zeros(array.shape) if saved is None else saved[start : start + len(array)]
        backend.write(array, values)
    return checkpoint.step, checkpoint.seconds
