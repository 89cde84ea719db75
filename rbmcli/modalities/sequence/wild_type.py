"""The wild type: the sequence whose residue numbering mutant names such as H24C use.

A position is a residue's number in that sequence, insertions included. A site is the index of a
match column of the alignment.
"""

import re
from typing import NamedTuple

from ...data.sources import Data, open_source
from ...errors import DataError, DataMismatchError
from ...formats.alignments import Alignment
from .codec import SequenceCodec
from .insertions import strip_stop_codons
from .mutant_lists import SUBSTITUTION_PATTERN
from .sequences import GAP, OneHotSequences, get_residue_indices

_RANGE_SUFFIX_PATTERN = re.compile(r"\S*/(\d+)-\d+(\s|$)")
"""Matches a name such as BLAT_ECOLX/24-286. The first group is the first position."""


class Residue(NamedTuple):
    """A residue of the wild type, or one that a mutant substitutes for it."""

    symbol: str
    """Its uppercase one-letter code."""
    site: int | None
    """Its match column, from 0. It is None in an insertion or outside the sequence."""


class WildType(NamedTuple):
    """The sequence that mutants are compared with."""

    name: str
    sequence: OneHotSequences
    """It has one row."""
    residues: dict[int, Residue]
    """The keys are consecutive positions."""

    @property
    def alphabet(self) -> str:
        """The model's alphabet."""
        return self.sequence.alphabet

    @property
    def first_position(self) -> int:
        """The position of the first residue."""
        return min(self.residues)

    def normalize_symbol(self, symbol: str) -> str:
        """Return the alphabet's equivalent of `symbol`, such as U for T, or else `symbol` itself."""
        index = get_residue_indices(self.alphabet)[ord(symbol)]
        return symbol if index < 0 else self.alphabet[index]

    def list_single_mutants(self) -> list[str]:
        """Return the name of every single substitution that the model can score, except by a gap."""
        wild_type_indices = get_residue_indices(self.alphabet)[self.sequence.residues[0]]
        names = []
        for position, (symbol, site) in self.residues.items():
            if site is None or wild_type_indices[site] < 0:
                continue
            for index, new_symbol in enumerate(self.alphabet):
                if new_symbol != GAP and index != wild_type_indices[site]:
                    names.append(f"{symbol}{position}{new_symbol}")
        return names

    def parse_mutant(self, name: str) -> list[Residue]:
        """Return the new residues of the mutant `name`, one for each position that it substitutes."""
        substitutions: dict[int, Residue] = {}
        for old_symbol, digits, new_symbol in SUBSTITUTION_PATTERN.findall(name.upper()):
            position = int(digits)
            old = self.residues.get(position)
            if old and self.normalize_symbol(old.symbol) != self.normalize_symbol(old_symbol):
                raise DataMismatchError(
                    f"The mutant {name} has {old_symbol} at position {position}, where the wild type"
                    f" {self.name} has {old.symbol}. Its positions are {self.first_position} to"
                    f" {max(self.residues)}; a name suffix such as /24-286 sets the first."
                )
            new = Residue(new_symbol, old.site if old else None)
            if substitutions.setdefault(position, new) != new:
                raise DataError(
                    f"The mutant {name} has conflicting substitutions at position {position}. List"
                    " them as separate mutants."
                )
        return list(substitutions.values())


def read_wild_type(codec: SequenceCodec, sequences: Data, encoding: str | None) -> WildType:
    """Return the first sequence of the alignment file `sequences`.

    Its positions start at 1, unless its name has a suffix such as /24-286.
    """
    source = open_source(sequences, {"encoding": encoding})
    if not isinstance(source, Alignment):
        raise DataError(
            "The sequences are not an alignment file. Provide one whose first sequence is the wild"
            " type."
        )
    alignment = source._replace(names=source.names[:1], sequences=source.sequences[:1])
    encoded = codec.encode_source(alignment, {}).values
    assert isinstance(encoded, OneHotSequences)
    [name] = alignment.names
    [text] = strip_stop_codons(alignment.sequences, codec.alphabet)
    range_suffix = _RANGE_SUFFIX_PATTERN.match(name)
    first_position = int(range_suffix[1]) if range_suffix else 1
    residues = _number_residues(text, first_position, codec.site_count)
    if not residues:
        raise DataError(f"The first sequence, {name}, has only gaps. Put the wild type first.")
    return WildType(name, encoded, residues)


def _number_residues(text: str, first_position: int, site_count: int) -> dict[int, Residue]:
    """Return the residues of an aligned sequence by position, without its gaps."""
    has_insertions = len(text) != site_count
    residues: dict[int, Residue] = {}
    site = 0
    for symbol in text:
        is_inserted = has_insertions and (symbol.islower() or symbol == ".")
        if symbol not in "-.":
            position = first_position + len(residues)
            residues[position] = Residue(symbol.upper(), None if is_inserted else site)
        if not is_inserted:
            site += 1
    return residues
