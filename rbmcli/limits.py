"""Limits on size. They are checked before anything is unpacked, so a refusal is quick."""

from .backends import read_memory_limit
from .errors import ResourceError

MAX_PIXELS = 175_000_000  # just under where Pillow refuses
MAX_UNPACKED_TEXT = 4 * 10**9


def memory() -> int:
    """The bytes that this process may use."""
    import psutil  # imported late, because it takes 20 ms

    total = int(min(psutil.virtual_memory().total, read_memory_limit()))
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return min(total, cap)
    return total


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > memory():
        raise ResourceError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, but this process is limited to"
            f" {memory() / 1e9:,.1f} GB. {remedy}"
        )
