"""Makes users' names readable in a plot: selects a font that has their characters."""

import functools
import itertools
import logging
import string
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_log = logging.getLogger(__name__)

_ESCAPE_CHARACTERS = frozenset(string.ascii_lowercase + string.digits + "\\")
_REGULAR_STYLES = ("Regular", "Book", "Normal")
_MAX_LISTED_CHARACTERS = 5


class Labels(NamedTuple):
    """Texts, and a font that has a glyph for each of their characters."""

    texts: list[str]
    font_path: Path


def make_labels(names: Iterable[str], max_width: int = 200) -> Labels:
    r"""Return each name on one line of at most `max_width`, with the best installed font.

    A control character, or one that the font lacks, is written as an escape such as \u5927. In
    `max_width`, a CJK character counts twice.
    """
    texts = [" ".join(name.split())[:max_width] for name in names]
    characters = {character for character in "".join(texts) if character.isprintable()}
    font_path = _select_font(frozenset(characters) | _ESCAPE_CHARACTERS)
    missing_characters = _find_missing_characters(FT2Font(str(font_path)), characters)
    if missing_characters:
        examples = " ".join(sorted(missing_characters)[:_MAX_LISTED_CHARACTERS])
        _log.warning(
            f"No installed font has all the characters of the labels, so the plot shows {examples}"
            " and any others as escapes. Install a font for that script, such as one of Noto Sans."
        )
    supported_characters = characters - missing_characters
    escaped_texts = [_escape_text(text, supported_characters) for text in texts]
    return Labels([_truncate_text(text, max_width) for text in escaped_texts], font_path)


@functools.lru_cache(8)
def _select_font(characters: frozenset[str]) -> Path:
    """Return Matplotlib's default font if it has all `characters`, or else the one with the most."""
    default_path = str(font_manager.findfont("DejaVu Sans"))
    if not _find_missing_characters(FT2Font(default_path), characters):
        return Path(default_path)

    def compute_rank(path: str) -> tuple[int, bool]:
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # a damaged font
            return len(characters), True
        missing_characters = _find_missing_characters(font, characters)
        is_usable = font.scalable and missing_characters.isdisjoint(_ESCAPE_CHARACTERS)
        missing_count = len(missing_characters if is_usable else characters)
        return missing_count, font.style_name not in _REGULAR_STYLES

    # Apple's Last Resort font has a placeholder for every character.
    paths = [path for path in sorted(font_manager.findSystemFonts()) if "LastResort" not in path]
    return Path(min([default_path, *paths], key=compute_rank))


def _find_missing_characters(font: FT2Font, characters: Iterable[str]) -> set[str]:
    return {character for character in characters if not font.get_char_index(ord(character))}


def _truncate_text(text: str, max_width: int) -> str:
    widths = (2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
    return text[: sum(total <= max_width for total in itertools.accumulate(widths))]


def _escape_text(text: str, supported_characters: set[str]) -> str:
    return "".join(
        character if character in supported_characters else ascii(character)[1:-1]
        for character in text
    )
