"""Removes an alignment's insertions: the lowercase residues, and the dots that pad them."""

import collections
import logging
import string

import numpy as np

from ...formats.alignments import Alignment
from .sequences import GAP

_log = logging.getLogger(__name__)

_STOP_CODON = "*"
_DELETE_INSERTIONS = dict.fromkeys(map(ord, string.ascii_lowercase + "."))
"""A table for `str.translate`."""


def extract_match_columns(alignment: Alignment, alphabet: str, site_count: int | None) -> list[str]:
    """Return each sequence without its insertions.

    If the file format does not say whether lowercase marks insertions, a model's `site_count`
    decides that for each sequence separately. With no model, it is detected from all the sequences.
    """
    original = strip_stop_codons(alignment.sequences, alphabet)
    text = "".join(original)
    stripped = original
    if text != text.translate(_DELETE_INSERTIONS):
        stripped = [sequence.translate(_DELETE_INSERTIONS) for sequence in original]

    if alignment.has_insertions:
        sequences = stripped
    elif site_count:
        sequences = [
            shorter if len(shorter) == site_count and len(complete) != site_count else complete
            for complete, shorter in zip(original, stripped, strict=True)
        ]
    else:
        sequences = stripped if _detect_insertions(original, stripped) else original

    if sequences is not original:
        dropped_count = _count_residues(original) - _count_residues(sequences)
        if dropped_count:
            _log.info(f"Dropped {dropped_count:,} inserted residues outside the match columns")
    return sequences


def strip_stop_codons(sequences: list[str], alphabet: str) -> list[str]:
    """Return the sequences without any trailing `*`, unless that is in `alphabet`."""
    if _STOP_CODON in alphabet:
        return sequences
    return [sequence.rstrip(_STOP_CODON) for sequence in sequences]


def _count_residues(sequences: list[str]) -> int:
    text = "".join(sequences)
    return len(text) - text.count(GAP) - text.count(".")


def _detect_insertions(original: list[str], stripped: list[str]) -> bool:
    """Return whether the lowercase residues and dots of `original` are insertions.

    Lowercase can also mark repeats, and a dot can be a gap. Insertions either have columns of their
    own, or make the lengths differ. `stripped` is `original` without lowercase and dots.
    """
    text = "".join(original)
    if text.upper() == text or not stripped[0].strip(GAP):
        return False
    if len(set(map(len, original))) > 1:
        return _count_with_modal_length(stripped) > _count_with_modal_length(original)
    residues = np.frombuffer(text.encode("ascii", "replace"), np.uint8).reshape(len(original), -1)
    is_inserted = (residues >= ord("a")) | (residues == ord("."))
    return bool((is_inserted == is_inserted[0]).all())


def _count_with_modal_length(sequences: list[str]) -> int:
    """Return how many of the sequences have the most common length."""
    return max(collections.Counter(map(len, sequences)).values())
