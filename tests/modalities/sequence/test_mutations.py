"""Reading and scoring mutants."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.backends import DeviceError, NumpyBackend
from rbmcli.modalities.sequence import mutants
from rbmcli.modalities.sequence.mutant_lists import read_mutant_names
from rbmcli.modalities.sequence.sequences import OneHotSequences
from rbmcli.modalities.sequence.wild_type import WildType
from rbmcli.model.rbm import RBM
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian

from ...conftest import needs
from ...files import cells
from .support import ALL_SEQUENCES, compute_log_probabilities, write_fasta


def test_mutants_have_exact_scores_and_use_wild_type_numbering(tiny_model, rbm, caplog):
    rbmcli.save(tiny_model, "model.h5")
    write_fasta("wild.a2m", ["kA.CwD", "CCC"], "wild/10-14")
    log_probabilities = compute_log_probabilities(tiny_model)
    log_ratios = log_probabilities - log_probabilities[ALL_SEQUENCES.index("ACD")]
    exact_scores = dict(zip(ALL_SEQUENCES, log_ratios, strict=True))

    rbm("mutations wild.a2m --picture scan.png")
    header, *rows = cells("mutations.csv")
    assert header == ["mutant", "score"]
    assert [name for name, _ in rows] == ["A11C", "A11D", "C12A", "C12D", "D14A", "D14C"]
    expected = [exact_scores[mutant] for mutant in ("CCD", "DCD", "AAD", "ADD", "ACA", "ACC")]
    assert_allclose([float(score) for _, score in rows], expected, atol=1e-5)

    Path("list.csv").write_text("mutant,fitness\nA11C:D14A,0.5\nW13A,1\nA11A,1\nA99C,0\n")
    scores = rbmcli.mutations(tiny_model, "wild.a2m", mutants="list.csv")["score"].to_pylist()
    assert scores == [pytest.approx(exact_scores["CCA"], abs=1e-5), None, 0, None]
    assert "no score: W13A, A99C" in caplog.text


@pytest.mark.slow
def test_scores_match_float64_free_energies(backend, rng, monkeypatch):
    monkeypatch.setattr(mutants, "chunk_rows", lambda width: 16)
    alphabet = "-ACGT"
    site_count = 200
    visible_blocks = [Block(Categorical(5), 5 * site_count)]
    hidden_blocks = [Block(Bernoulli(), 300), Block(Gaussian(), 21)]
    rbm = RBM(NumpyBackend(), visible_blocks, hidden_blocks)
    for values in rbm.parameters.values():
        values[...] = rng.normal(0, 0.5, values.shape)
    residues = rng.choice(np.frombuffer(alphabet.encode(), np.uint8), (1, site_count))
    residues[0, 0] = ord("N")  # a missing value
    wild_type = WildType("wild", OneHotSequences(residues, alphabet), {})
    mutant_columns = [[], [3]]
    for substitution_count in rng.integers(1, 6, 40):
        sites = rng.choice(site_count, substitution_count, replace=False)
        mutant_columns.append((5 * sites + rng.integers(0, 5, substitution_count)).tolist())

    reference = rbm.copy_to(NumpyBackend(np.float64))
    one_hot = wild_type.sequence[:].repeat(len(mutant_columns), 0)
    visible = np.where(np.isnan(one_hot), reference.input_means(), one_hot)
    for row, columns in zip(visible, mutant_columns, strict=True):
        for site, residue_index in (divmod(column, 5) for column in columns):
            row.reshape(site_count, 5)[site] = np.eye(5)[residue_index]
    free_energies = reference.free_energy(visible)
    assert np.spacing(np.float32(abs(free_energies[0]))) > 1e-4  # too large to subtract in float32

    scores = mutants.compute_log_probability_ratios(rbm.copy_to(backend), wild_type, mutant_columns)
    assert_allclose(scores, free_energies[0] - free_energies, rtol=0, atol=1e-4)
    assert scores[0] == 0


def test_mutations_accepts_the_compute_options(tiny_model, rbm):
    rbmcli.save(tiny_model, "model.h5")
    expected = rbmcli.mutations(tiny_model, "tiny.fasta")["score"].to_pylist()
    rbm("mutations tiny.fasta --device cpu --threads 1 --precision tf32")
    assert [float(score) for _, score in cells("mutations.csv")[1:]] == expected
    with pytest.raises(DeviceError, match="'tpu'"):
        rbmcli.mutations(tiny_model, "tiny.fasta", device="tpu")


@pytest.mark.parametrize(("mutant", "expected"), [("WT", 0), ("A99C", None)])
def test_a_list_may_have_no_substitution_to_compute(tiny_model, mutant, expected):
    table = rbmcli.mutations(tiny_model, "tiny.fasta", mutants=[mutant])
    assert table["score"].to_pylist() == [expected]


@pytest.mark.parametrize(
    ("mutant", "error_type", "pattern"),
    [
        ("C1D", rbmcli.DataMismatchError, "C1D has C at position 1.* s has A"),
        ("A1C:A1D", rbmcli.DataError, "A1C:A1D.* position 1"),
        ("Ala1Cys", rbmcli.DataError, "'Ala1Cys'"),
    ],
)
def test_an_invalid_mutant_is_rejected(tiny_model, mutant, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        rbmcli.mutations(tiny_model, "tiny.fasta", mutants=[mutant])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C2A\n\nA1C:C2D\nWT\n", ["C2A", "A1C:C2D", "WT"]),
        ("id,mutant,t0h,note\nS1A,C2A,1,compare with A1D\n", ["C2A"]),
        ('change\tfitness\n"A1C,C2D"\t0.5\n', ["A1C,C2D"]),
        ("A1C", ["A1C"]),
        ("A1C,0,0\nC2D,1,1\n", ["A1C", "C2D"]),
        ("Scan 2,,\n,,\nmutant,fitness,note\nA1C,-1.5,x\n,,\nC2D,1,y\n", ["A1C", "C2D"]),
        ("Scan 2\n\nMutant\nA1C\nC2D\n", ["A1C", "C2D"]),
        ("sep=;\nmutant;fitness\nA1C;0,5\nC2D;1,5\n", ["A1C", "C2D"]),
    ],
)
def test_the_mutant_column_is_detected(text, expected):
    Path("list.txt").write_text(text)
    assert read_mutant_names("list.txt") == expected


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("C2A,p110a\n", "2 columns"),
        ("A1C:C2del\n", "'A1C:C2del'"),
        ("Cys2Ala\nA1C\n", "'Cys2Ala'"),
        ("A1C\nA1C,C2D\n", "line [12]"),
        ("WT\nA1C,0.5\nC2D,0.1\n", "line 1"),
        ("mutant\n", "no mutants"),
    ],
)
def test_a_malformed_mutant_list_is_rejected(text, pattern):
    Path("list.txt").write_text(text)
    with pytest.raises(rbmcli.DataError, match=pattern):
        read_mutant_names("list.txt")


def test_an_empty_mutant_file_is_rejected():
    Path("list.txt").write_text("")
    with pytest.raises(rbmcli.RbmError, match=r"list\.txt.*(no mutants|empty)"):
        read_mutant_names("list.txt")


def test_mutants_are_read_from_data_frames_parquet_and_workbooks():
    frame = needs("pandas", "test").DataFrame({"fitness": [0.5, 1], "mutant": ["A1C", "C2D"]})
    frame.to_parquet("list.parquet")
    frame.to_excel("list.xlsx")
    for source in (frame, frame["mutant"], "list.parquet", "list.xlsx"):
        assert read_mutant_names(source) == ["A1C", "C2D"]


def test_a_model_without_an_energy_cannot_score_mutants(family):
    model = rbmcli.train("family.fasta", hidden=3, epochs=1, hidden_units="nrelu", algorithm="cd")
    with pytest.raises(rbmcli.UnsupportedOperationError, match="hidden_units"):
        rbmcli.mutations(model, "family.fasta")
