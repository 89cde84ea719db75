"""Reads and writes alignments: FASTA with A2M and A3M, Stockholm, Clustal, or a sequence per line."""

import collections
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import DataError
from .opening import suffix
from .targets import open_text, replacing
from .unsupported import TABLE_OVERRIDE_HINT

_EXTENSIONS_WITH_INSERTIONS = ".a2m", ".a3m"
_FASTA_EXTENSIONS = ".fasta", ".fa", ".faa", ".fna", ".fas", ".afa", ".mfa"
ENDINGS = (*_FASTA_EXTENSIONS, *_EXTENSIONS_WITH_INSERTIONS, ".sto", ".stk", ".aln", ".clw")

# Each of these patterns matches at the start of a file.
_STOCKHOLM_PATTERN = re.compile(rb"\s*# STOCKHOLM")
_CLUSTAL_PATTERN = re.compile(
    rb"\s*(CLUSTAL\b|(MUSCLE|PROBCONS|MSAPROBS|Kalign)\b[^\r\n]* multiple sequence alignment)",
    re.IGNORECASE,
)
# A table's header can start with "clustal" too, but no empty line and residues follow it.
_CLUSTAL_BLOCK_PATTERN = re.compile(
    _CLUSTAL_PATTERN.pattern + rb"[^\r\n]*+(\r\n?+|\n)[ \t]*+[\r\n]\s*+\S++[ \t]++[-.*A-Z]",
    re.IGNORECASE,
)
_FASTA_PATTERN = re.compile(rb"\s*([#;][^\n]*\n\s*)*>[^\n,;\t]*[\r\n]+[-.*A-Za-z]")
# A table's header can start with ">" too. So a name that has a delimiter, or is below up to 10
# other lines, must precede a line that has only residues.
_FASTA_RECORD_PATTERN = re.compile(
    rb"\s*+([^>\r\n][^\r\n]*+\s*+){0,10}+>[^\r\n]*+\s++[-.*A-Za-z]{4,}+ *([\r\n]|\Z)"
)
_UNSUPPORTED_FORMAT_PATTERNS = {
    "NEXUS": re.compile(rb"\s*#NEXUS\b", re.IGNORECASE),
    "MEGA": re.compile(rb"\s*#MEGA\s", re.IGNORECASE),
    "MSF": re.compile(rb"\s*(PileUp\s|!![AN]A_MULTIPLE_ALIGNMENT|[^\r\n]*MSF: +\d+ +Type:)"),
    "PHYLIP": re.compile(rb"\s*\d+ +\d{2,} *[\r\n]\s*\S+ +[-.?A-Za-z]{10}[-.?A-Za-z ]*[\r\n]"),
    "PIR": re.compile(rb"\s*>(P1|F1|DL|DC|RL|RC);"),
}
_MAX_INSPECTED_LINES = 50
_MAX_INSPECTED_BYTES = 2**20
_EQUAL_LENGTH_LINE_COUNT = 5
_SEQUENCE_LINES_PATTERN = re.compile(
    rb"\s*(([-.?*A-Z]{4,}|[-acgtun]{4,}|[-.?*A-Za-z]{20,})\s*?[\r\n]\s*){1,%d}+"
    % _MAX_INSPECTED_LINES
)

_ANNOTATION_NAMES = "ss_pred", "ss_conf", "ss_dssp", "sa_dssp"
"""HH-suite writes these records among the sequences."""
_REFERENCE_RUN_PATTERN = re.compile(r"(?P<insertion>[-.~_]+)|[^-.~_]+")


class Alignment(NamedTuple):
    """The sequences of a file, with any insertions."""

    source: str
    names: list[str]
    sequences: list[str]
    has_insertions: bool = False
    """Whether the format defines lowercase and dots as insertions. Otherwise they may be."""


def is_alignment(content: bytes) -> bool:
    """Return whether UTF-8 `content` is an alignment, in a supported format or not."""
    patterns = _STOCKHOLM_PATTERN, _CLUSTAL_BLOCK_PATTERN, _FASTA_PATTERN, _FASTA_RECORD_PATTERN
    if any(pattern.match(content) for pattern in patterns):
        return True
    return bool(_detect_unsupported_format(content)) or _has_sequence_per_line(content)


def read(path: Path, content: bytes) -> Alignment:
    """Parse the UTF-8 `content` of the file `path`, or raise `DataError`."""
    if format_name := _detect_unsupported_format(content):
        override = "" if suffix(path) in ENDINGS else f" {TABLE_OVERRIDE_HINT}"
        raise DataError(
            f"{path} is an alignment in {format_name} format, which is not supported. Convert it to"
            f" FASTA, Stockholm or Clustal.{override}"
        )
    text = content.decode()
    if _STOCKHOLM_PATTERN.match(content):
        return _parse_stockholm(text, path)
    if _CLUSTAL_PATTERN.match(content):
        return _parse_clustal(text, path)
    if _has_sequence_per_line(content) and ">" not in text:
        return _parse_sequence_lines(text, path)
    return _parse_fasta(text, path)


def write(names: Iterable[str], sequences: Iterable[str], path: Path) -> None:
    """Write a FASTA file atomically."""
    with replacing(path) as temporary_path, open_text(temporary_path) as file:
        file.writelines(f">{name}\n{text}\n" for name, text in zip(names, sequences, strict=True))


def _detect_unsupported_format(content: bytes) -> str | None:
    patterns = _UNSUPPORTED_FORMAT_PATTERNS
    return next((name for name, pattern in patterns.items() if pattern.match(content)), None)


def _has_sequence_per_line(content: bytes) -> bool:
    """Return whether the first lines have only residues, and equal lengths."""
    match = _SEQUENCE_LINES_PATTERN.match(content[:_MAX_INSPECTED_BYTES] + b"\n")
    if not match:
        return False
    lines = match[0].split()
    matches_all_lines = len(lines) == _MAX_INSPECTED_LINES or match.end() > len(content)
    lengths = set(map(len, lines[:_EQUAL_LENGTH_LINE_COUNT]))
    return matches_all_lines and len(lengths) == 1


def _parse_sequence_lines(text: str, path: Path) -> Alignment:
    numbered_lines = enumerate(map(str.strip, text.splitlines()), 1)
    sequences = {f"line_{number}": line for number, line in numbered_lines if line}
    return Alignment(str(path), list(sequences), list(sequences.values()))


def _parse_fasta(text: str, path: Path) -> Alignment:
    """Parse FASTA, A2M or A3M. MMseqs2 and ColabFold end each alignment with a NUL character."""
    text, _, remainder = text.partition("\0")
    if remainder.replace("\0", "").strip():
        raise _make_second_alignment_error(path, text.count("\n") + 1)
    preamble, *records = f"\n{text}".replace("\r", "\n").split("\n>")
    if not records or re.search(r"(?m)^[ \t]*[^;#\s]", preamble):
        raise DataError(
            f"{path} is not valid FASTA: it must start with a line such as '>name'. Remove any title"
            " above that line, or above the first line of a Clustal or Stockholm file."
        )
    alignment = Alignment(str(path), [], [], suffix(path) in _EXTENSIONS_WITH_INSERTIONS)
    for record in records:
        name, _, body = record.partition("\n")
        if not (alignment.has_insertions and name.startswith(_ANNOTATION_NAMES)):
            alignment.names.append(name.strip())
            alignment.sequences.append("".join(body.split()))
    return alignment


def _parse_clustal(text: str, path: Path) -> Alignment:
    """Parse blocks whose lines have a name, residues and an optional cumulative residue count.

    Sequences are matched by their index in the block, because Clustal truncates long names.
    """
    blocks: list[list[tuple[str, str]]] = [[]]
    numbered_lines = enumerate(text.splitlines(), 1)
    next(line for _, line in numbered_lines if line.strip())  # skips the header
    for line_number, line in numbered_lines:
        is_separator = not line.strip(" \t*:.")  # an empty line or a conservation line
        if is_separator:
            blocks.append([])
        elif _CLUSTAL_PATTERN.match(line.encode()) and "alignment" in line:
            raise _make_second_alignment_error(path, line_number)
        else:
            name, *fields = line.split()
            blocks[-1].append((name, "".join(fields).rstrip("0123456789")))
    blocks = [block for block in blocks if block]
    names = [name for name, _ in blocks[0]] if blocks else []
    for block_number, block in enumerate(blocks, 1):
        if [name for name, _ in block] != names:
            raise DataError(
                f"In {path}, block {block_number} does not list the same sequences as block 1. Copy"
                " or save the Clustal file again."
            )
    sequences = ["".join(residues for _, residues in rows) for rows in zip(*blocks, strict=True)]
    return Alignment(str(path), names, sequences)


def _parse_stockholm(text: str, path: Path) -> Alignment:
    """Parse sequences that may be split over blocks. Any `#=GC RF` line marks the match columns."""
    fragments: dict[str, list[str]] = collections.defaultdict(list)
    reference = ""
    has_terminator = False
    for line_number, fields in enumerate(map(str.split, text.splitlines()), 1):
        if fields and has_terminator:
            raise _make_second_alignment_error(path, line_number)
        if fields[:2] == ["#=GC", "RF"]:
            reference += fields[-1]
        elif fields == ["//"]:
            has_terminator = True
        elif fields and not fields[0].startswith("#"):
            fragments[fields[0]] += fields[1:]
    if not (has_terminator and fragments):
        raise DataError(
            f"{path} has no sequences, or lacks the Stockholm terminator //. Copy or save it again."
        )
    sequences = {name: "".join(parts).replace("~", "-") for name, parts in fragments.items()}
    if reference:
        sequences = _convert_to_a2m(sequences, reference, path)
    return Alignment(str(path), list(sequences), list(sequences.values()), bool(reference))


def _convert_to_a2m(sequences: Mapping[str, str], reference: str, path: Path) -> dict[str, str]:
    """Return `sequences` in lowercase wherever the `#=GC RF` line `reference` marks an insertion."""
    runs = list(_REFERENCE_RUN_PATTERN.finditer(reference))
    converted = {}
    for name, sequence in sequences.items():
        if len(sequence) != len(reference):
            raise DataError(
                f"In {path}, the sequence {name!r} differs in length from the #=GC RF line, which"
                f" has {len(reference)} columns. Fix or remove that sequence."
            )
        as_insertions = sequence.lower().replace("-", ".")
        as_matches = sequence.upper().replace(".", "-")
        converted[name] = "".join(
            (as_insertions if run["insertion"] else as_matches)[run.start() : run.end()]
            for run in runs
        )
    return converted


def _make_second_alignment_error(path: Path, line_number: int) -> DataError:
    return DataError(
        f"{path}, line {line_number}, starts a second alignment. Save each alignment in its own file."
    )
