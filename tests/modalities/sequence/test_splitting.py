"""Held-out sequences have no near duplicate among the training sequences."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli.backends import Team
from rbmcli.modalities.base import TrainingRequest
from rbmcli.modalities.rows import splitting
from rbmcli.modalities.rows.holdout import Holdout

from .support import decode_sequences, write_fasta

CLUSTER_SIZE = 4


def write_clusters(rng, cluster_count):
    """Write clusters.fasta, in which the members of a cluster differ only at the first site."""
    indices = rng.integers(0, 4, (cluster_count, 40)).repeat(CLUSTER_SIZE, 0)
    indices[:, 0] = np.arange(len(indices)) % CLUSTER_SIZE
    write_fasta("clusters.fasta", decode_sequences(indices, "ACGT"))


def hold_out_rows(fraction, **options):
    dataset = rbmcli.read("clusters.fasta", **options)
    holdout = Holdout(
        dataset, TrainingRequest({"seed": 3, "infer_missing": None}, {}, fraction, Team())
    )
    return holdout.training_data, holdout.validation_data


def collect_clusters(dataset):
    return {row[1:].tobytes() for row in dataset.values.residues}


@pytest.mark.parametrize(("cluster_count", "class_count"), [(30, 0), (10, 0), (30, 2)])
def test_validation_holds_out_the_clusters_that_split_does(rng, cluster_count, class_count):
    write_clusters(rng, cluster_count)
    options = {}
    if class_count:
        options["labels"] = (np.arange(cluster_count) % class_count).repeat(CLUSTER_SIZE)
    training, validation = hold_out_rows(0.2, **options)
    assert len(validation) == 0.2 * cluster_count * CLUSTER_SIZE
    assert collect_clusters(training).isdisjoint(collect_clusters(validation))
    _, test = rbmcli.split("clusters.fasta", 0.2, seed=3, **options)
    assert_array_equal(validation.values.residues, test.values.residues)


def test_the_variants_of_one_sequence_are_split_by_row(rng):
    write_clusters(rng, cluster_count=1)
    assert [len(part) for part in hold_out_rows(0.25)] == [3, 1]


def test_a_class_that_is_one_cluster_stays_in_the_training_rows(rng):
    write_clusters(rng, cluster_count=10)
    training, _ = hold_out_rows(0.25, labels=np.arange(10).repeat(CLUSTER_SIZE))
    assert set(training.labels) == set(range(10))


def test_checkpoint_that_records_no_split_resumes_with_a_split_by_row(rng):
    """Release 0.2.0 wrote such checkpoints."""
    write_clusters(rng, cluster_count=30)
    options = {"hidden": 2, "algorithm": "cd", "balance": False, "valid": 0.2}
    with mock.patch.object(splitting, "_select_clusters", return_value=None):
        model = rbmcli.train("clusters.fasta", "first.h5", epochs=1, **options)
    del model.provenance.trained_on["valid_rows"]
    rbmcli.save(model, "model.h5")
    resumed = rbmcli.train("clusters.fasta", "model.h5", epochs=2, resume=True)
    assert len(resumed.history) == 2
