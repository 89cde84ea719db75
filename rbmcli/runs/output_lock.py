"""Protects an output file from being overwritten, and from two runs that write it at once."""

import contextlib
import errno
import logging
from collections.abc import Iterator
from pathlib import Path

from .. import signals
from ..errors import OutputError

_log = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 100
"""Characters of the output's name that go in the lock file's name, whose length is limited."""
_LOCKS_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def reject_existing_output(path: Path, force: bool) -> None:
    """Raise `OutputError` if `path` exists, unless `force` allows replacing it."""
    if path.exists() and not force:
        raise OutputError(
            f"{path} exists. Pass `force=True` to replace it, or name another file with `output`."
        )


@contextlib.contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the output `path` during the block.

    The lock is on a hidden file beside `path`, which is deleted afterward. Raises `OutputError`
    at once if another run holds it.
    """
    resolved_path = path.resolve()
    lock_path = resolved_path.with_name(f".{resolved_path.name[-_MAX_NAME_LENGTH:]}.lock")
    lock = _acquire_lock(lock_path, path)
    with signals.unwinding(), lock:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                lock_path.unlink()


def _acquire_lock(lock_path: Path, output_path: Path) -> contextlib.AbstractContextManager[object]:
    """Return a context that releases the lock, or an empty one if locks are not supported."""
    import filelock

    try:
        # The fallback is a marker file, which would outlive a killed run and block its resumption.
        return filelock.FileLock(lock_path, fallback_to_soft=False).acquire(timeout=0)
    except filelock.Timeout:
        raise OutputError(
            f"Another run is writing {output_path}. Wait for it to finish, or name another file"
            " with `output`."
        ) from None
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED_ERRNOS:
            raise
        _log.info(
            "This file system does not support locks, so a second run could also write %s",
            output_path,
        )
        return contextlib.nullcontext()
