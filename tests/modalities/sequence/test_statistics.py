"""Sequence identity, sequence weights and pair correlations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.modalities.rows.correlations import compute_pair_correlations
from rbmcli.modalities.rows.discrete_units import DiscreteUnits
from rbmcli.modalities.sequence import identity
from rbmcli.sampling.forward import Inputs

from .support import decode_sequences, write_fasta


def test_sequence_weights_and_pair_correlations_match_numpy(backend, rng, monkeypatch):
    monkeypatch.setattr(identity, "_BLOCK_ROW_COUNT", 32)
    residue_indices = (rng.random((90, 10)) < 0.15) * rng.integers(1, 3, (90, 10))
    one_hot = np.eye(3, dtype=np.uint8)[residue_indices].reshape(90, 30)
    weights = identity.compute_sequence_weights(backend, one_hot, 10, 0.8)
    match_counts = (residue_indices[:, None] == residue_indices).sum(2)
    assert_allclose(weights, 1 / (match_counts >= 8).sum(1))

    column_sites = np.arange(30) // 3
    covariance = np.cov(one_hot.T, aweights=weights, bias=True)
    expected = covariance[column_sites[:, None] < column_sites]
    units = DiscreteUnits(np.arange(10), np.full(10, 3), np.arange(30))
    correlations = compute_pair_correlations(backend, Inputs(one_hot, weights=weights), units)
    assert_allclose(correlations, expected, atol=1e-6)


@pytest.mark.slow
def test_the_kunitz_domain_has_the_known_effective_size(rbm, real_data):
    path = real_data("proteins/PF00014_mgap6.fasta.gz")
    assert "4,363.9 sequences" in rbm("train --epochs 1 --hidden 2 --k 1", path).stderr


def test_one_large_identity_cluster_never_becomes_the_test_set(rng):
    unrelated = rng.integers(0, 4, (25, 40))
    duplicates = [unrelated[0]] * 200
    write_fasta("cluster.fasta", decode_sequences([*unrelated, *duplicates], "ACGT"))
    for seed in range(10):
        _, test = rbmcli.split("cluster.fasta", 0.1, seed=seed)
        assert len(test) == 22


@pytest.mark.slow
def test_compare_reports_identities_and_split_keeps_identity_clusters_together(rbm, rng):
    base_indices = rng.integers(0, 4, (60, 30))
    originals = decode_sequences(base_indices, "ACGT")
    base_indices[:, :3] = (base_indices[:, :3] + 1) % 4
    variants = decode_sequences(base_indices, "ACGT")
    write_fasta("real.fasta", originals)
    write_fasta("new.fasta", variants)
    write_fasta("both.fasta", originals + variants)
    assert rbmcli.compare(None, "real.fasta", samples="new.fasta")["nearest_identity"] == [0.9] * 60
    assert "90% identical" in rbm("compare real.fasta --samples new.fasta").stdout

    train, test = rbmcli.split("both.fasta", 0.3)
    train_suffixes = {row[3:].tobytes() for row in train.values.residues}
    test_suffixes = {row[3:].tobytes() for row in test.values.residues}
    assert len(test_suffixes) == 18
    assert train_suffixes.isdisjoint(test_suffixes)
