"""Opening users' files, and naming what goes wrong with them."""

import contextlib
import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from ..errors import DataError, RbmError, ResourceError
from ..limits import MAX_UNPACKED_TEXT, memory

_NUMBER = re.compile(r"([0-9]{1,18})")


def suffix(path: Path) -> str:
    """The extension in lower case, before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    parts: list[Any] = _NUMBER.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def open_bytes(path: Path) -> IO[bytes]:
    """The file's contents, unpacked if they are gzipped.

    This goes by the first bytes, because browsers unpack a download and keep its name.
    """
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def read_all(path: Path) -> bytes:
    """The contents of a text file or a pickle, whose size nothing in them declares."""
    limit = min(MAX_UNPACKED_TEXT, memory() // 4)
    with reading(path, "data"), open_bytes(path) as file:
        pieces, size = [], path.stat().st_size
        while size <= limit and (piece := file.read(max(path.stat().st_size, 2**24))):
            pieces.append(piece)
            size = sum(map(len, pieces))
    if size > limit:
        raise ResourceError(
            f"{path} exceeds the limit of {limit / 1e9:.1f} GB for a text or pickle file,"
            " uncompressed. Save it as .npy, HDF5 or Parquet, which are streamed from disk."
        )
    return b"".join(pieces)


@contextlib.contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Report a library's failure as a fault in the file. Libraries raise all kinds for one.

    So put none of our own logic inside it, and no `yield`.
    """
    try:
        yield
    except (RbmError, MemoryError, PermissionError, ImportError, NameError):
        raise
    except (FileNotFoundError, IsADirectoryError):
        raise DataError(f"The file {path} does not exist. Check the path.") from None
    except Exception as error:
        cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        raise DataError(
            f"Cannot read {path} as {kind}: {cause}. The file may be corrupt or truncated; copy or"
            " save it again."
        ) from error
