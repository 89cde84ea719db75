"""Safe writing: targets are checked before the work, and replaced only by a whole file."""

import contextlib
import glob
import gzip
import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

from .. import signals
from ..errors import OutputError
from ..progress import track_stage

PathLike = str | os.PathLike[str]


def ends_with(path: PathLike | None, endings: Collection[str]) -> bool:
    return path is not None and os.fspath(path).lower().endswith(tuple(endings))


def open_text(path: Path, encoding: str = "utf-8") -> IO[str]:
    """For writing, gzipped if the name says so."""
    if ends_with(path, (".gz",)):
        return gzip.open(path, "wt", compresslevel=6, encoding=encoding, newline="")
    return path.open("w", encoding=encoding, newline="")


def check_target(
    target: PathLike, endings: Collection[str] = (), inputs: Iterable[PathLike] = ()
) -> Path:
    """Make sure that `target` can be written, has one of `endings`, and is not an input."""
    path = Path(target).expanduser()
    if path.is_dir() or (path.exists() and not path.is_file()):
        raise OutputError(
            f"The output path {path} is a directory or a device. Pass the path of a regular file."
        )
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise OutputError(
            f"The output path {path} is an input of this command. Write to another file."
        )
    if endings and not ends_with(path, endings):
        raise OutputError(
            f"The output path {path} has an unsupported extension. Use one of {', '.join(endings)}."
        )
    if not path.resolve().parent.is_dir():
        raise OutputError(
            f"Cannot write {path}: the directory {path.parent} does not exist. Create it first."
        )
    with _draft_for(path):
        return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file beside `path` to write. It takes the place of `path` only if all goes well."""
    with track_stage(f"Writing {path}"), _draft_for(path) as draft:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            # FAT and some network file systems have no modes, and reject the call.
            with contextlib.suppress(OSError):
                draft.chmod(path.stat().st_mode)
        draft.replace(path.resolve())


def remove_drafts(path: Path) -> None:
    """Those that a killed process left. Call it only while holding `path` alone."""
    for draft in path.resolve().parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(path.name[-100:])}"):
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    # The draft keeps the extension, which some writers go by.
    draft = path.resolve().with_name(f".{secrets.token_hex(4)}.{path.name[-100:]}")
    try:
        with signals.unwinding():
            try:
                draft.touch(exist_ok=False)
                yield draft
            finally:
                if os.path.lexists(draft):
                    draft.unlink()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(
            f"Cannot write {path}: {cause}. Check the free disk space and the permissions, or"
            " choose another path."
        ) from error
