"""Effective couplings and pair correlations, for models of any discrete data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.measure import couplings
from rbmcli.modalities.rows import correlations
from rbmcli.modalities.rows import couplings as row_couplings
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian, XRelu

from ...enumeration import Truth
from ...files import cells, write
from ...support import as_model, random_rbm, random_rows


@pytest.fixture(autouse=True)
def use_few_chains(monkeypatch):
    monkeypatch.setattr(row_couplings, "_MAX_SAMPLING_SCALE", 1)


def compute_reference_norms(factors, sizes):
    """In float64, with each binary unit expanded to two states."""
    blocks = np.split(factors.astype(float), np.cumsum(sizes)[:-1])
    blocks = [np.vstack([0 * block, block]) if len(block) == 1 else block for block in blocks]
    blocks = [block - block.mean(0) for block in blocks]
    norms = np.array([[np.linalg.norm(left @ right.T) for right in blocks] for left in blocks])
    return norms * (1 - np.eye(len(sizes)))


@pytest.mark.parametrize("tile_size", [1, 6, 1024])
def test_norms_of_mixed_units_match_a_float64_reference(backend, rng, monkeypatch, tile_size):
    monkeypatch.setattr(couplings, "_TILE_SIZE", tile_size)
    sizes = np.array([1, 3, 1, 1, 9, 2, 4])
    factors = rng.normal(0, 0.3, (sizes.sum(), 13)).astype(np.float32)
    norms = couplings.compute_coupling_norms(backend, factors, sizes)
    assert_allclose(norms, compute_reference_norms(factors, sizes), rtol=1e-4)


def test_norms_from_gram_matrices_match_a_float64_reference(backend, rng, monkeypatch):
    monkeypatch.setattr(couplings, "_MIN_GRAM_FLOP_COUNT", 0)
    monkeypatch.setattr(couplings, "_GRAM_PANEL_HEIGHT", 8)
    monkeypatch.delattr(couplings, "_sum_squares_directly")
    sizes = np.full(11, 8)
    factors = rng.normal(0, 0.3, (sizes.sum(), 19)).astype(np.float32)
    norms = couplings.compute_coupling_norms(backend, factors, sizes)
    assert_allclose(norms, compute_reference_norms(factors, sizes), rtol=1e-4)


@pytest.mark.parametrize(
    ("hidden", "spread", "tolerance"),
    [(3, 0.1, 0.03), (Block(XRelu(), 2), 0.05, 0.05), (Block(Gaussian(), 2), 0.3, 1e-4)],
)
def test_couplings_equal_the_pair_terms_of_the_enumerated_distribution(
    rng, monkeypatch, hidden, spread, tolerance
):
    """The second-order expansion is exact for Gaussian hidden units."""
    monkeypatch.setattr(couplings, "_MAX_BUFFER_SIZE", 10)
    visible = [Block(Bernoulli(), 2), Block(Categorical(3), 3)]
    rbm = random_rbm(NumpyBackend(), rng, visible, hidden, spread)
    truth = Truth(rbm)
    log_probabilities = truth.log_f(truth.v).reshape(2, 2, 3)
    log_odds_ratio = np.diff(np.diff(log_probabilities.mean(2), axis=0)).item()
    log_odds_by_state = np.diff(log_probabilities.mean(1), axis=0)[0]
    state_couplings = log_odds_by_state - log_odds_by_state.mean()

    matrix = rbmcli.compute_couplings(as_model(rbm), matrix=True)
    atol = tolerance * float(np.abs(matrix).max())
    assert_allclose(matrix[0], [0, log_odds_ratio, *state_couplings], atol=atol)
    assert_allclose(matrix, matrix.T, atol=1e-7)
    assert not matrix[2:, 2:].any()

    rows = rbmcli.compute_couplings(as_model(rbm)).to_pylist()
    pairs = {(row["i"], row["j"]): row for row in rows}
    assert [row["norm"] for row in rows] == sorted((row["norm"] for row in rows), reverse=True)
    assert pairs[1, 2]["coupling"] == pytest.approx(log_odds_ratio, abs=atol)
    assert pairs[1, 2]["norm"] == pytest.approx(abs(log_odds_ratio) / 2, abs=atol)
    assert pairs[1, 3]["coupling"] is None
    assert pairs[1, 3]["norm"] == pytest.approx(np.linalg.norm(state_couplings) / 2**0.5, abs=atol)


def test_continuous_columns_are_omitted_and_keep_the_others_numbers(rng):
    visible = [Block(Bernoulli(), 1), Block(Gaussian(), 2), Block(Bernoulli(), 1)]
    model = as_model(random_rbm(NumpyBackend(), rng, visible, 2))
    [row] = rbmcli.compute_couplings(model).to_pylist()
    assert (row["i"], row["j"]) == (1, 4)


def test_a_model_without_discrete_pairs_is_rejected(rng):
    model = as_model(random_rbm(NumpyBackend(), rng, [Block(Gaussian(), 3)], 2))
    with pytest.raises(rbmcli.UnsupportedOperationError, match="at least 2 binary"):
        rbmcli.compute_couplings(model)
    with pytest.raises(rbmcli.UnsupportedOperationError, match="at least 2 binary"):
        rbmcli.draw_correlations(model, rng.normal(size=(20, 3)))


@pytest.mark.slow
def test_a_table_has_named_couplings_and_correlations(rbm, rng):
    rows = [["size", "color", "sex", "smokes", "shape"]]
    for _ in range(400):
        is_male, color = rng.integers(2), rng.integers(3)
        smokes = "yes" if rng.random() < (0.1 if is_male else 0.9) else "no"
        shape = ["round", "flat", "long"][color if rng.random() < 0.9 else rng.integers(3)]
        size = f"{rng.normal():.2f}"
        rows.append(
            [size, ["red", "green", "blue"][color], ["female", "male"][is_male], smokes, shape]
        )
    write("table.csv", rows)
    rbm("train table.csv --hidden 8 --epochs 60 --no-balance --learning-rate 0.1")
    rbm("couplings")
    header, *pairs = cells("couplings.csv")
    assert header == ["i", "j", "coupling", "norm", "score"]
    strongest = {frozenset(pair[:2]): pair[2] for pair in pairs[:2]}
    assert strongest[frozenset(["color", "shape"])] == ""
    assert float(strongest[frozenset(["sex=male", "smokes=yes"])]) < -1

    rbm("couplings -o matrix.npy")
    rbm("couplings --matrix -o matrix.csv")
    names, *values = cells("matrix.csv")
    assert {"color=red", "sex=male", "size#1"} < set(names) and len(set(names)) == len(names)
    assert_array_equal(np.array(values, np.float32), np.load("matrix.npy"))

    result = rbm("visualize correlations -n 1000 --steps 20 --json")
    assert json.loads(result.stdout)["pearson"] > 0.8


@pytest.mark.slow
def test_binary_correlations_match_numpy_and_a_wide_model_uses_a_subset(rng, monkeypatch):
    monkeypatch.setattr(correlations, "_MAX_COLUMN_COUNT", 4)
    rbm = random_rbm(NumpyBackend(), rng, 7, 2)
    data, samples = random_rows(rbm, rng, 50), random_rows(rbm, rng, 40)
    _, pearson_r = rbmcli.draw_correlations(as_model(rbm), data, samples=samples)
    covariances = [np.cov(rows[:, ::2].T)[np.triu_indices(4, 1)] for rows in (data, samples)]
    assert pearson_r == pytest.approx(np.corrcoef(covariances)[0, 1], abs=1e-4)


def test_a_column_with_one_state_is_omitted(rng):
    visible = [Block(Bernoulli(), 1), Block(Categorical(1), 1), Block(Bernoulli(), 1)]
    model = as_model(random_rbm(NumpyBackend(), rng, visible, 2))
    [row] = rbmcli.compute_couplings(model).to_pylist()
    assert (row["i"], row["j"]) == (1, 3)


def test_small_weights_of_a_built_model_are_not_called_noise(caplog):
    model = rbmcli.build_model(np.full((2, 1), 0.01), hidden_units="gaussian")
    assert rbmcli.compute_couplings(model, matrix=True)[0, 1] == pytest.approx(1e-4)
    assert "noise" not in caplog.text


def test_data_without_correlations_is_rejected():
    with pytest.raises(rbmcli.DataError, match="nothing to compare"):
        rbmcli.draw_correlations(rbmcli.build_model(np.ones((3, 2))), [[0, 1, 0]])
