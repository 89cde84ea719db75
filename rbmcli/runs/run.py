"""Executes a training job: saves checkpoints while it runs, and the model when it ends.

Both are written to OUTPUT.partial, which is renamed to OUTPUT once training has finished. With
several ranks, every rank makes the same calls, and only the root rank accesses the files.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..backends import ALONE, NumpyBackend, Team, join_team, select_backend, share_of_machine
from ..data.results import check_output_path
from ..data.sources import Data
from ..errors import DivergedError, Interrupted, OptionError, OutputError, ResumeError
from ..formats.targets import PathLike, remove_drafts
from ..learn.loop import Tick
from ..learn.plan import Record
from ..modalities.base import TrainingJob
from ..modalities.model import Model
from ..modalities.outputs import check_model_output
from ..serialization import model_file
from ..settings import apply_defaults, get_setting_specs, parse_settings
from . import resuming
from .output_lock import lock_output, reject_existing_output
from .provenance import describe_training_data
from .stop_signals import StopSignalHandler, handle_stop_signals

_log = logging.getLogger("rbmcli")

MIN_CHECKPOINT_INTERVAL_SECONDS = 30.0
MAX_CHECKPOINT_OVERHEAD = 0.015
"""The fraction of the run's time that saving may take. Slow saves lengthen the interval."""


class Progress(NamedTuple):
    """The state of a run. A callback gets one several times a second, and after each epoch."""

    layer: int
    """The layer that is being trained, counted from 1."""
    layers: int
    """The number of layers that the run trains in turn."""
    epoch: int
    """The current epoch of this layer, counted from 1."""
    epochs: int
    """The number of epochs for this layer."""
    done: float
    """The fraction of this layer's work that is complete, counting any balancing and sample check."""
    record: Record | None
    """The metrics of the epoch that has just ended, or None within an epoch."""
    model: Model
    """The model that is being trained. It continues to change after the callback returns."""
    snapshot: Callable[[], Model]
    """Returns a copy in host memory, from which training can resume. Every rank must call it."""
    step: int
    """The number of updates that this layer has had."""


Callback = Callable[[Progress], object]


@dataclass
class Run:
    """A call of `rbmcli.train` or `rbmcli.finetune`, with its output locked. See `open_run`."""

    team: Team
    output_path: Path | None
    """The file for the finished model. If it is None, the run saves nothing."""
    resumed_model: Model | None = None
    """The checkpoint or the finished model that is being resumed."""

    def resolve_settings(
        self, settings_type: type, preset: str | None, options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return "preset" and every field of `settings_type`, which is `Settings` or `FineTuning`.

        A new run takes each from `options`, or else the preset, or else its default. A resumed run
        takes the saved values, and raises `ResumeError` if the requested ones conflict with them.
        """
        requested_settings = parse_settings(settings_type, preset, options)
        resumed_model = self.resumed_model
        if not resumed_model:
            return {"preset": preset, **apply_defaults(settings_type, requested_settings)}
        has_all_settings = get_setting_specs(settings_type).keys() <= resumed_model.settings.keys()
        if not (resumed_model.training.checkpoint and has_all_settings):
            raise ResumeError(
                f"Cannot resume {self.output_path}: it has no checkpoint from this command. Name"
                " another file with `output`."
            )
        merged_settings = resuming.merge_settings(
            requested_settings, resumed_model.provenance, self.output_path
        )
        validated_settings = parse_settings(settings_type, None, merged_settings)
        return {
            "preset": resumed_model.settings["preset"],
            **apply_defaults(settings_type, validated_settings),
        }

    def resolve_valid_option(self, valid: Any) -> Any:
        """Return the `valid` option to use: the caller's, or if it is None, the resumed run's."""
        if valid is None and self.resumed_model:
            return self.resumed_model.provenance.trained_on["valid"]
        return valid

    def resolve_data_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return `options`, with those that a resumed run recorded in place of any that are None."""
        trained_on = self.resumed_model.provenance.trained_on if self.resumed_model else {}
        given_options = {name: value for name, value in options.items() if value is not None}
        return {**options, **trained_on.get("options", {}), **given_options}

    def execute_job(
        self,
        job: TrainingJob,
        data: Data,
        initial_model: Model | None,
        recorded_options: dict[str, Any],
        compute_options: Mapping[str, Any],
        make_callback: Callable[[], Callback | None],
    ) -> Model:
        """Run `job` to its end on a suitable device, and return the model in host memory.

        `data` is the argument as the caller gave it. It goes in the model's provenance, as do
        `recorded_options`. `make_callback` is called only if there is training left to do.
        """
        trained_on = self._describe_and_check_inputs(job, data, initial_model)
        if self.resumed_model and self.resumed_model.is_finished:
            if job.epoch_count == self.resumed_model.settings["epochs"]:
                self._promote_checkpoint()
                _log.info("%s is already finished", self.output_path)
                return self.resumed_model
            _log.info(
                "Extending the last stage of %s to %d epochs", self.output_path, job.epoch_count
            )
        backend_options = share_of_machine(self.team, **compute_options)
        backend = select_backend(work=job.flop_count, **backend_options)
        model, events = job.start(backend)
        trained_on |= {"options": recorded_options, "device": backend.device}
        model.provenance = model.provenance._replace(trained_on=trained_on)
        return self._train_with_checkpoints(model, events, make_callback())

    def _describe_and_check_inputs(
        self, job: TrainingJob, data: Data, initial_model: Model | None
    ) -> dict[str, Any]:
        """Return the provenance of the data.

        Raises an error if the output would replace a file of training data, or if a resumed run
        was trained on other data.
        """
        path = self.output_path
        self.team.from_leader(
            lambda: check_output_path(path, (), job.training_data, job.validation_data)
        )
        trained_on = self.team.from_leader(
            lambda: describe_training_data(data, job, initial_model, with_checksums=bool(path))
        )
        if initial_model and path:
            self.team.from_leader(lambda: check_model_output(initial_model, path, ()))
        if self.resumed_model:
            resuming.check_data_provenance(
                trained_on, self.resumed_model.provenance.trained_on, path
            )
        return trained_on

    def _train_with_checkpoints(
        self, model: Model, events: Iterable[Tick], callback: Callback | None
    ) -> Model:
        """Consume `events`, which trains `model` in place. Return a copy in host memory."""
        if model.training.checkpoint:
            _log.info("Resuming from step %d", model.training.checkpoint.step)
        checkpoint_time = time.monotonic()
        # A forced run saves at once, so that `resume` never mistakes the replaced run for it.
        if not self._replaces_earlier_run():
            checkpoint_time += MIN_CHECKPOINT_INTERVAL_SECONDS
        with handle_stop_signals(enabled=self.output_path is not None) as handler:
            handler.is_deferring = self.team.size > 1  # ranks must stop together
            try:
                for event in self._allow_stop_in_last_step(events, model, handler):
                    progress = _make_progress(event, model)
                    try:
                        if callback and self.team.rank == 0:
                            callback(progress)
                    except OSError:  # after SIGHUP there is no terminal to print to
                        if not handler.received_signals:
                            raise
                    signal_number = max(handler.received_signals, default=0)
                    checkpoint_time = self._save_if_due(progress, signal_number, checkpoint_time)
            except DivergedError:
                if self.output_path and not self.resumed_model and self.team.rank == 0:
                    _get_checkpoint_path(self.output_path).unlink(missing_ok=True)
                raise
            finished_model = model.copy_to(NumpyBackend())
            if self.output_path:
                self._save_checkpoint(finished_model)
                self._promote_checkpoint()
        return finished_model

    def _allow_stop_in_last_step(
        self, events: Iterable[Tick], model: Model, handler: StopSignalHandler
    ) -> Iterator[Tick]:
        """Yield `events`, and defer signals from the first one on, except during a last step.

        That step includes balancing and the sample check. A signal abandons them, and saves the
        checkpoint from before the step. Several ranks always defer, because they must stop together.
        """
        snapshot = None
        try:
            for event in events:
                handler.is_deferring = True
                snapshot = None
                yield event
                if event.precedes_last_step and self.output_path and self.team.size == 1:
                    snapshot = _make_progress(event, model).snapshot()
                    handler.stop_deferring()
            handler.is_deferring = True
        except Interrupted as interruption:
            if snapshot is None:
                raise
            handler.is_deferring = True
            self._save_and_stop(snapshot, event.epoch, interruption.signal)

    def _save_and_stop(self, snapshot: Model, epoch: int, signal_number: int) -> NoReturn:
        self._save_checkpoint(snapshot)
        raise Interrupted(
            f"Stopped in epoch {epoch}, and saved {self.output_path}.partial. To continue, run it"
            " again with `resume=True`.",
            signal_number,
        ) from None

    def _replaces_earlier_run(self) -> bool:
        if not self.output_path or self.resumed_model:
            return False
        return _get_checkpoint_path(self.output_path).exists() or self.output_path.exists()

    def _save_if_due(self, progress: Progress, signal_number: int, checkpoint_time: float) -> float:
        """Save a checkpoint if `checkpoint_time` has passed, and return the time of the next one.

        Times are values of `time.monotonic`. `signal_number` is the stop signal that this rank has
        received, or 0. If any rank has received one, this saves and raises `Interrupted`.
        """
        start_time = time.monotonic()
        rank_states = self.team.gather((signal_number, start_time >= checkpoint_time))
        stop_signal = max(number for number, _ in rank_states)
        _, is_due = rank_states[0]  # the root rank's clock decides
        if not self.output_path or not (is_due or stop_signal):
            return checkpoint_time
        if stop_signal:
            self._save_and_stop(progress.snapshot(), progress.epoch, stop_signal)
        self._save_checkpoint(progress.snapshot())
        end_time = time.monotonic()
        save_seconds = end_time - start_time
        interval = max(MIN_CHECKPOINT_INTERVAL_SECONDS, save_seconds / MAX_CHECKPOINT_OVERHEAD)
        return end_time + interval

    def _save_checkpoint(self, model: Model) -> None:
        assert self.output_path is not None
        checkpoint_path = _get_checkpoint_path(self.output_path)
        self.team.from_leader(lambda: model_file.save(model, checkpoint_path))

    def _promote_checkpoint(self) -> None:
        """Rename OUTPUT.partial, if it exists, to OUTPUT."""
        assert self.output_path is not None
        checkpoint_path = _get_checkpoint_path(self.output_path)

        def rename_checkpoint() -> None:
            if checkpoint_path.exists():
                checkpoint_path.replace(checkpoint_path.with_suffix(""))

        self.team.from_leader(rename_checkpoint)


@contextlib.contextmanager
def open_run(output: PathLike | None, force: bool, resume: bool, *inputs: object) -> Iterator[Run]:
    """Check and lock `output` before any work is done, and yield the run that will write it.

    `inputs` are the call's data and model arguments, whose files the output must not replace.
    With `resume`, the run holds any checkpoint or model that is saved there. Under an MPI
    launcher, ranks other than the root log only errors.
    """
    if force and resume:
        raise OptionError(
            "`force` restarts a run, and `resume` continues it. Pass only one of them."
        )
    communicator = join_team()
    with communicator.together(), contextlib.ExitStack() as exit_stack:
        distinct_outputs = set(communicator.gather(os.fspath(output or "")))
        if len(distinct_outputs) > 1:
            raise OptionError(f"A launcher started processes that name different outputs. {ALONE}")
        if communicator.rank != 0:
            exit_stack.callback(_log.setLevel, _log.level)
            _log.setLevel(logging.ERROR)

        def prepare_output() -> tuple[Path | None, Model | None]:
            path = check_output_path(output, (), *inputs)
            if path is None:
                return None, None
            exit_stack.enter_context(lock_output(path))
            remove_drafts(_get_checkpoint_path(path))
            if resume:
                return path, _load_saved_run(path)
            _reject_existing_run(path, force)
            return path, None

        output_path, resumed_model = communicator.from_leader(prepare_output)
        yield Run(communicator, output_path, resumed_model)


def _get_checkpoint_path(output_path: Path) -> Path:
    resolved_path = output_path.resolve()
    return resolved_path.with_name(f"{resolved_path.name}.partial")


def _load_saved_run(output_path: Path) -> Model | None:
    """Return the output's checkpoint, or else the finished model, or None if neither exists."""
    for path in (_get_checkpoint_path(output_path), output_path):
        if path.exists():
            return model_file.load(path)
    return None


def _reject_existing_run(output_path: Path, force: bool) -> None:
    if not force and _get_checkpoint_path(output_path).exists():
        raise OutputError(
            f"{output_path}.partial holds an unfinished run. Pass `resume=True` to continue it, or"
            " `force=True` to restart."
        )
    reject_existing_output(output_path, force)


def _make_progress(event: Tick, model: Model) -> Progress:
    def take_snapshot() -> Model:
        snapshot = model.copy_to(NumpyBackend())
        snapshot.training.checkpoint = event.checkpoint()
        return snapshot

    return Progress(
        layer=event.layer,
        layers=event.layers,
        epoch=event.epoch,
        epochs=event.epochs,
        done=event.done,
        record=event.record,
        model=model,
        snapshot=take_snapshot,
        step=event.step,
    )
