"""Couplings, contact predictions and logos."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.measure import couplings
from rbmcli.modalities.sequence.distances import read_distances

from ...files import cells
from .support import ALL_ONE_HOT_ROWS, compute_log_probabilities, decode_sequences, write_fasta

FALSE_POSITIVE_COLOR = (214, 39, 40)


def count_pixels(image, color):
    return int((np.asarray(image) == color).all(2).sum())


def test_couplings_equal_the_epistasis_of_double_mutants(tiny_model):
    rbm = tiny_model.layers[0]
    rbm.weights[...] *= 0.1  # the couplings are a second-order approximation
    pair_terms = compute_log_probabilities(tiny_model).reshape(3, 3, 3).mean(2)
    epistasis = (
        pair_terms - pair_terms.mean(0) - pair_terms.mean(1, keepdims=True) + pair_terms.mean()
    )
    variances = couplings.compute_hidden_variances(rbm, ALL_ONE_HOT_ROWS)
    factors = rbm.weights * np.sqrt(variances)
    norms = couplings.compute_coupling_norms(rbm.backend, factors, np.full(3, 3))
    assert norms[0, 1] == pytest.approx(np.linalg.norm(epistasis), rel=0.03)


@pytest.mark.slow
def test_planted_base_pairs_are_the_top_contacts_and_give_a_sparse_logo(rbm, rng):
    base_indices = rng.integers(0, 4, (1500, 16))
    planted_pairs = [(1, 12), (4, 15), (6, 13)]
    for i, j in planted_pairs:
        base_indices[:, j - 1] = 3 - base_indices[:, i - 1]
    write_fasta("rna.fasta", decode_sequences(base_indices, "ACGU"))
    rbm("train rna.fasta --hidden 24 --epochs 100 --k 2 --no-balance")
    rbm("contacts")
    header, *rows = cells("contacts.csv")
    assert header == ["i", "j", "score"]
    assert sorted((int(i), int(j)) for i, j, _ in rows[:3]) == planted_pairs
    assert float(rows[2][2]) > 5 * float(rows[3][2])

    distances = np.full((16, 16), 20.0)
    for i, j in planted_pairs:
        distances[i - 1, j - 1] = 5
    top_3_map = rbmcli.draw_contacts("model.h5", distances=distances, count=3)
    top_9_map = rbmcli.draw_contacts("model.h5", distances=distances, count=9)
    assert count_pixels(top_3_map, FALSE_POSITIVE_COLOR) == 0
    assert count_pixels(top_9_map, FALSE_POSITIVE_COLOR) > 0

    logo = np.asarray(rbmcli.draw_logos("model.h5", count=1))
    is_colored_column = (np.ptp(logo, axis=2) > 60).any(0)
    assert 0.05 < is_colored_column.mean() < 0.5  # only a few of the sites have glyphs


def test_a_separation_beyond_the_site_count_is_rejected(tiny_model):
    with pytest.raises(rbmcli.OptionError, match=r"`separation`.* 1 to 2"):
        rbmcli.contacts(tiny_model)


def test_negligible_weights_log_a_warning(tiny_model, caplog):
    rbmcli.contacts(tiny_model, separation=1)
    assert "noise" not in caplog.text
    tiny_model.layers[0].weights[...] *= 0.001
    rbmcli.contacts(tiny_model, separation=1)
    assert "noise" in caplog.text


def test_a_triangle_and_repeated_pairs_give_the_same_distances():
    expected = np.array([[np.nan, 4, 9], [4, np.nan, 6], [9, 6, np.nan]])
    triangle = np.triu(np.nan_to_num(expected))
    pairs = np.array([[1, 2, 4], [2, 1, 11], [1, 3, 9], [2, 3, 6], [2, 3, 7]], float)
    assert_allclose(read_distances(triangle, 3), expected)
    assert_allclose(read_distances(pairs, 3), expected)


@pytest.mark.parametrize(
    ("distances", "pattern"),
    [
        pytest.param([[0, 1, 5.0]] * 2, "`distances`.* 1 to 3", id="site out of range"),
        pytest.param(np.ones((3, 3)), "`distances`.* 8 or more", id="no distant pairs"),
    ],
)
def test_invalid_distances_are_rejected(tiny_model, distances, pattern):
    with pytest.raises(rbmcli.DataError, match=pattern):
        rbmcli.draw_contacts(tiny_model, distances=distances, separation=1)
