"""Saves snapshots of a model during training, for the `keep` option."""

import re
from pathlib import Path

from ..backends import NumpyBackend
from ..data.results import check_output_path
from ..errors import OutputError
from ..formats.targets import PathLike
from ..modalities.model import Model
from ..serialization import model_file
from .run import Callback, Progress

_SNAPSHOT_NAME_PATTERN = re.compile(r"(layer-\d+-)?step-\d+\.h5")


class SnapshotWriter:
    """Writes the model to a directory at steps 1, 2, 4 and so on, and at the end of each layer."""

    def __init__(
        self, directory: PathLike, force: bool, resume: bool, initial_model: Model | PathLike | None
    ) -> None:
        """Create `directory`, and deal with the snapshots that are already in it.

        With `resume` they stay, and with `force` they are deleted. Otherwise, or if one of them
        is the file `initial_model`, this raises `OutputError`.
        """
        self.directory = Path(directory).expanduser()
        if self.directory.is_file():
            raise OutputError(f"`keep` must be a directory, but {self.directory} is a file.")
        self.directory.mkdir(parents=True, exist_ok=True)
        if resume:
            return
        existing_paths = [
            path for path in self.directory.iterdir() if _SNAPSHOT_NAME_PATTERN.fullmatch(path.name)
        ]
        if existing_paths and not force:
            raise OutputError(
                f"{self.directory} holds snapshots from another run. Pass `force=True` to replace"
                " them, or name another directory with `keep`."
            )
        # Check every file before deleting any.
        for path in existing_paths:
            check_output_path(path, (), initial_model)
        for path in existing_paths:
            path.unlink()

    def wrap_callback(self, callback: Callback | None) -> Callback:
        """Return a progress callback that saves a snapshot if one is due, then calls `callback`."""

        def save_and_forward(progress: Progress) -> None:
            is_power_of_two = progress.step.bit_count() == 1
            if is_power_of_two or progress.done == 1:
                self._save_snapshot(progress)
            if callback:
                callback(progress)

        return save_and_forward

    def _save_snapshot(self, progress: Progress) -> None:
        model = progress.model.copy_to(NumpyBackend())
        model.training.checkpoint = None
        layer_prefix = f"layer-{progress.layer}-" if progress.layers > 1 else ""
        model_file.save(model, self.directory / f"{layer_prefix}step-{progress.step:07}.h5")
