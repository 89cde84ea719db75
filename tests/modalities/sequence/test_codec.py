"""Detecting the alphabet of an alignment, and validating its sequences."""

from pathlib import Path

import pytest

import rbmcli


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sequence", "alphabet"), [("ACGT-NACGT", "-ACGT"), ("acgu-acgun", "-ACGU")]
)
def test_the_alphabet_is_detected_and_an_unaligned_sequence_is_rejected(rbm, sequence, alphabet):
    Path("a.fasta").write_text(f">a\n{sequence}\n>b\n{sequence}\n")
    assert rbmcli.read("a.fasta").schema.alphabet == alphabet
    assert "2 residues (N)" in rbm("train a.fasta --epochs 1").stderr
    Path("a.fasta").write_text(f">a\n{sequence}\n>short sequence\nAC\n>b\n{sequence}\n")
    message = rbm.fails("train a.fasta --force", error=rbmcli.DataError)
    assert "short sequence has 2 sites" in message
