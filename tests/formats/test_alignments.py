"""Alignments, however they are laid out."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

MATCHES = ["ACDE-G", "AC-EFG", "WCDEFG"]


def letters(dataset):
    alphabet = dataset.schema.alphabet
    groups = dataset.values[:].reshape(len(dataset), -1, len(alphabet))
    return ["".join("?" if np.isnan(x[0]) else alphabet[x.argmax()] for x in row) for row in groups]


def fasta(*sequences):
    return "".join(f">s{n}\n{text}\n" for n, text in enumerate(sequences))


def test_fasta_reads_alike_wrapped_packed_and_in_lower_case(family):
    masked = [s.lower().replace("-", ".") if n % 2 else s for n, s in enumerate(family)]
    text = "".join(f">s\r\n{s[:5]}\r\n{s[5:]}*\r\n\r\n" for s in masked)
    Path("other.fa.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert letters(rbmcli.read("other.fa.gz")) == letters(rbmcli.read("family.fasta")) == family


@pytest.mark.parametrize(
    ("name", "text", "dropped"),
    [
        ("a.a2m", fasta("AC..DE-G", "ACkl-EFG", "WC.mDEFG"), 3),
        ("a.fasta", fasta("AC..DE-G", "ACkl-EFG", "WC.mDEFG"), 3),
        ("a.a3m", "#6\t1\n>ss_pred\nCCHHHC\n" + fasta("ACDE-G", "ACkl-EFG", "WCDEFGm"), 3),
        ("a.a3m", fasta("kACDE-G", "ACl-EFG", "WCDEFGm"), 3),
        ("a.fasta", fasta("ACDE-G", "ACkl-EFG", "WCDEFGm"), 3),
        ("a.fasta", fasta("ACDE.G", "AC.EFG", "WCDEFG"), 0),
        ("a.seqs", fasta(*MATCHES), 0),
        ("a.txt", "\n".join(MATCHES), 0),
        (
            "a.sto",
            "# STOCKHOLM 1.0\n#=GF ID x\na ACD\nb AC.\nc WCD\n\na E.G\nb EFG\nc EFG\n//\n",
            0,
        ),
        ("pfam", "# STOCKHOLM 1.0\na AC.DE.G\nb ACK-EFG\nc WC-DEFG\n#=GC RF xx.xxxx\n//\n", 1),
    ],
)
def test_insertions_are_dropped_and_counted(caplog, name, text, dropped):
    caplog.set_level("INFO")
    Path(name).write_text(text)
    assert letters(rbmcli.read(name)) == MATCHES
    assert re.findall(r"(\d+) insert", caplog.text) == ([str(dropped)] if dropped else [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# STOCKHOLM 1.0\na ACD\nb ACD\n", r"a\.sto .*//"),
        ("# STOCKHOLM 1.0\na ACD\n//\n# STOCKHOLM 1.0\nb ACD\n//\n", r"a\.sto, line 4\b"),
        ("# STOCKHOLM 1.0\na ACD\nb AC\n#=GC RF xxx\n//\n", r"a\.sto.*'b'.*#=GC RF"),
    ],
)
def test_a_broken_stockholm_file_is_explained(text, cause):
    Path("a.sto").write_text(text)
    with pytest.raises(rbmcli.DataError, match=cause):
        rbmcli.read("a.sto")


CLUSTAL_TEXT = """CLUSTAL W (1.83) multiple sequence alignment

name   ACDE 4
name   AC-E 3
other  WCDE 4
        * *

name   -G 5
name   FG 5
other  FG 6
        *
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.a3m", fasta(*MATCHES) + "\0"),
        ("a.mfa", fasta(*MATCHES).replace(">s", ">Virus, isolate ")),
        ("a.txt", fasta(*MATCHES).replace(">s", ">hit\t90;\t")),
        ("a.aln", CLUSTAL_TEXT),
        ("a.txt", CLUSTAL_TEXT.lower().replace("\n", "\r\n")),
        ("a.txt", CLUSTAL_TEXT.replace("CLUSTAL W", "MUSCLE")),
        ("a.aln", "\n".join(MATCHES)),
    ],
)
def test_the_outputs_of_alignment_tools_are_read(name, text):
    Path(name).write_text(text, newline="")
    assert letters(rbmcli.read(name)) == MATCHES


def test_lowercase_protein_lines_are_an_alignment():
    sequences = [sequence * 4 for sequence in MATCHES]
    Path("a.txt").write_text("\n".join(sequences).lower())
    assert letters(rbmcli.read("a.txt")) == sequences


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (fasta(*MATCHES) + "\0" + fasta(*MATCHES), "line 7, starts a second alignment"),
        (CLUSTAL_TEXT * 2, "line 12, starts a second alignment"),
        (CLUSTAL_TEXT.replace("other  FG 6\n", ""), "block 2"),
        ("Family 7, aligned\n\n" + fasta(*MATCHES), "Remove any title"),
        (" 2 10\nfirst     ACGTACGTAC\nsecond    ACGTACGTAA\n", "PHYLIP"),
        ("#NEXUS\nbegin data;\n", "NEXUS"),
        ("#mega\n!Title x;\n#a\nACGT\n", "MEGA"),
        ("PileUp\n\n MSF: 4 Type: N\n", "MSF"),
        (">P1;a\nsequence\nACDE*\n>P1;b\nsequence\nACDF*\n", "PIR"),
    ],
)
def test_an_unreadable_alignment_is_rejected_with_its_cause(text, pattern):
    Path("a.txt").write_text(text)
    with pytest.raises(rbmcli.DataError, match=pattern):
        rbmcli.read("a.txt")


def test_a_table_whose_header_starts_like_fasta_is_a_table():
    Path("a.txt").write_text(">50,size\n" + "yes,1\nno,2\n" * 10)
    assert rbmcli.read("a.txt").schema.header == (">50", "size")


@pytest.mark.slow
def test_a_model_settles_each_sequence_alone(family):
    model, first = rbmcli.train("family.fasta", epochs=1, balance=False), family[0]
    Path("a.fasta").write_text(fasta(first, first[:3].lower() + first[3:], f"kl{first}"))
    features = rbmcli.transform(model, "a.fasta")
    assert_allclose(features, features[[0, 0, 0]], atol=1e-6)


def test_ambiguous_letters_are_missing_and_a_gap_is_never_a_letter():
    Path("a.fasta").write_text(fasta(*["ACGT-ACGTN", "ACGTTACGTA"] * 20))
    assert letters(rbmcli.read("a.fasta"))[0] == "ACGT-ACGT?"
    assert letters(rbmcli.read("a.fasta", alphabet="ACGT"))[0] == "ACGT?ACGT?"
    model = rbmcli.train("a.fasta", alphabet="ACGT", hidden=4, epochs=300, reweight=0)
    assert rbmcli.impute(model, "a.fasta")[0] == "ACGT-ACGTA"
    assert np.mean([one[4] == "T" for one in rbmcli.sample(model, 200, steps=50)]) > 0.9


def test_a_star_in_the_alphabet_is_a_letter():
    Path("a.fasta").write_text(fasta("^_*", "*^_"))
    assert_array_equal(letters(rbmcli.read("a.fasta", alphabet="_*^")), ["^_*", "*^_"])


def test_a_real_a2m_file(real_data):
    assert len(rbmcli.read(real_data("proteins/BLAT_ECOLX.a2m.gz")).schema.columns) == 253
