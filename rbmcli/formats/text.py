"""A file's bytes as text."""

import codecs
import json
from pathlib import Path
from typing import NamedTuple

from ..errors import DataError, OptionError
from .opening import open_bytes, read_all, reading

BYTE_ORDER_MARK = "\ufeff"
_CONTROLS = bytes([*range(9), *range(14, 27)])


class Text(NamedTuple):
    content: bytes
    """In UTF-8, whatever the file's encoding."""
    encoding: str
    has_byte_order_mark: bool = False


def is_binary(path: Path) -> bool:
    with reading(path, "data"), open_bytes(path) as file:
        start = file.read(4096)
    is_marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_marked and len(start.translate(None, _CONTROLS)) < 0.97 * len(start) - 1


def read(path: Path, encoding: str | None = None, usual: str = "utf-8") -> Text:
    """Return the text of `path`, or raise an error that names the option `encoding`.

    Without `encoding`, a byte-order mark applies, or else `usual`: the training file's encoding.
    """
    content = read_all(path)
    codec = encoding or _get_default_encoding(content, usual, path)
    if codec == "utf-8" and content.isascii():
        return Text(content, codec)  # decoding and encoding would only copy it twice
    try:
        text = content.decode(codec)
    except LookupError:
        raise OptionError(
            f"`encoding={codec!r}` is not a known encoding. Use a name such as utf-8 or cp1251."
        ) from None
    except UnicodeDecodeError as error:
        line_number = len(content[: error.start + 1].splitlines())
        raise DataError(
            f"{path}, line {line_number}, is not valid {codec}. Save the file as UTF-8, or pass its"
            " encoding: `encoding='cp1252'` is Excel's for Western European languages."
        ) from None
    utf8_content = text.removeprefix(BYTE_ORDER_MARK).encode()
    return Text(utf8_content, codecs.lookup(codec).name, text.startswith(BYTE_ORDER_MARK))


def _get_default_encoding(content: bytes, training_encoding: str, path: Path) -> str:
    unicode_encoding = json.detect_encoding(content)  # "utf-8" unless there is a byte-order mark
    if unicode_encoding != "utf-8" or training_encoding.startswith("utf"):
        return unicode_encoding
    # A legacy encoding decodes almost any bytes, so it would garble UTF-8 without an error.
    if not content.isascii() and content.decode(errors="ignore").encode() == content:
        raise DataError(
            f"{path} is valid UTF-8, but the training data is in {training_encoding}. Pass"
            f" `encoding='utf-8'`, or save both files in the same encoding."
        )
    return training_encoding
