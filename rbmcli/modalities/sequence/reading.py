"""Validates an alignment, detects its alphabet, and converts it to a `Dataset`."""

import collections
import logging
import math
import re
import string

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.schema import ALPHABETS, sites_of
from ...errors import DataError, DataMismatchError, OptionError
from ...formats.alignments import Alignment
from .insertions import extract_match_columns
from .sequences import GAP, OneHotSequences

_log = logging.getLogger(__name__)

_ALWAYS_VALID_BYTES = f"-.{string.ascii_letters}".encode()
_MISSING_FRACTION_WARNING_THRESHOLD = 0.1
_DETECTION_SEQUENCE_COUNT = 1000
"""The alphabet is detected from at most this many evenly spaced sequences."""
_MIN_NUCLEOTIDE_FRACTION = 0.9
"""An alignment in which a smaller fraction of the residues are bases is a protein's."""


def read_alignment(alignment: Alignment, alphabet_option: str) -> Dataset:
    """Convert an alignment for which there is no model yet.

    `alphabet_option` is an alphabet's name or its residues. If it is empty, the alphabet is detected.
    """
    residues = _parse_residues(alignment, alphabet_option, None)
    alphabet = parse_alphabet(alphabet_option) if alphabet_option else _detect_alphabet(residues)
    return _make_dataset(alignment, residues, alphabet)


def read_alignment_for_model(alignment: Alignment, alphabet: str, site_count: int) -> Dataset:
    """Convert an alignment for a model that has this alphabet and this number of sites."""
    residues = _parse_residues(alignment, alphabet, site_count)
    return _make_dataset(alignment, residues, alphabet)


def _parse_residues(
    alignment: Alignment, alphabet: str, model_site_count: int | None
) -> NDArray[np.uint8]:
    """Return the match columns in ASCII, with shape (sequences, sites), or raise `DataError`."""
    sequences = extract_match_columns(alignment, alphabet, model_site_count)
    if not sequences:
        raise DataError(f"{alignment.source} has no sequences. Provide at least one.")
    length_counts = collections.Counter(map(len, sequences))
    site_count = model_site_count or length_counts.most_common(1)[0][0]
    invalid_character = re.compile(f"[^-.?*A-Za-z{re.escape(alphabet)}]|[^\\x00-\\x7f]")

    # The whole text is checked at once. The sequences are scanned only to name an invalid one.
    text = "".join(sequences).encode()
    unchecked_text = text.translate(None, _ALWAYS_VALID_BYTES).decode()
    is_aligned = site_count > 0 and length_counts.keys() == {site_count}
    if not is_aligned or invalid_character.search(unchecked_text):
        for name, sequence in zip(alignment.names, sequences, strict=True):
            subject = f"In {alignment.source}, {name}"
            if len(sequence) != site_count or not site_count:
                error_type = DataMismatchError if model_site_count else DataError
                reference = "the model has" if model_site_count else "the other sequences have"
                raise error_type(
                    f"{subject} has {len(sequence)} sites and {reference} {site_count}. Align the"
                    " sequences first."
                )
            if match := invalid_character.search(sequence):
                raise DataError(
                    f"{subject} has the invalid character {match[0]!r} at site {match.start() + 1}."
                    " Use only letters and -, or specify `alphabet`."
                )
    return np.frombuffer(text, np.uint8).reshape(-1, site_count)


def _make_dataset(alignment: Alignment, residues: NDArray[np.uint8], alphabet: str) -> Dataset:
    """Return the dataset of these ASCII residues, and log any that are not in `alphabet`."""
    sequences = OneHotSequences(residues, alphabet)
    alphabet_name = next((name for name, known in ALPHABETS.items() if known == alphabet), alphabet)
    missing_mask = sequences.compute_missing_mask()
    if missing_mask.any():
        symbols = sorted({chr(byte).upper() for byte in np.unique(residues[missing_mask])})
        is_frequent = missing_mask.mean() > _MISSING_FRACTION_WARNING_THRESHOLD
        _log.log(
            logging.WARNING if is_frequent else logging.INFO,
            f"{missing_mask.sum():,} residues ({', '.join(symbols)}) are not in the alphabet"
            f" {alphabet_name}, and are treated as missing values",
        )
    return Dataset(
        sequences,
        f"{alignment.source} ({alphabet_name})",
        names=np.array(alignment.names),
        schema=sites_of(alphabet, sequences.site_count),
    )


def parse_alphabet(option: str) -> str:
    """Return the residues of the alphabet that `option` names or lists."""
    alphabet = ALPHABETS.get(option.lower(), option.upper())
    has_duplicates = len(set(alphabet)) < len(alphabet)
    if not alphabet.isascii() or len(alphabet) < 2 or has_duplicates:
        raise OptionError(
            f"`alphabet` must be {', '.join(ALPHABETS)}, or two or more distinct ASCII characters,"
            f" not {option!r}."
        )
    return alphabet


def _detect_alphabet(residues: NDArray[np.uint8]) -> str:
    """Return the protein, DNA or RNA alphabet, whichever fits these ASCII residues."""
    stride = math.ceil(len(residues) / _DETECTION_SEQUENCE_COUNT)
    counts = collections.Counter(residues[::stride].tobytes().decode().upper())
    residue_count = counts.total() - counts[GAP] - counts["."]
    nucleotide_count = sum(counts[base] for base in "ACGTUN")
    if nucleotide_count < _MIN_NUCLEOTIDE_FRACTION * residue_count:
        return ALPHABETS["protein"]
    return ALPHABETS["rna" if counts["U"] > counts["T"] else "dna"]
