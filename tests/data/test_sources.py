"""Sparse arrays, masked arrays and folders as data."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import rbmcli


def test_sparse_pictures_keep_their_shape(rng):
    pictures = rng.random((10, 8, 6)) < 0.2
    dataset = rbmcli.read(scipy.sparse.coo_array(pictures))
    assert dataset.image_shape == (8, 6)
    assert_array_equal(dataset.values, pictures.reshape(10, -1))


def test_masked_values_and_nan_labels_are_missing(rng):
    assert np.isnan(rbmcli.read(np.ma.masked_equal([[1, -999]], -999)).values[0, 1])
    data = rng.random((4, 3))
    labels = np.array(["a", np.nan, "b", "a"], object)
    tuned = rbmcli.finetune(rbmcli.train(data, epochs=1), data, labels=labels)
    assert (tuned.network.classes, tuned.provenance.trained_on["rows"]) == (["a", "b"], 3)


@pytest.mark.parametrize("keep", [5, 200])
def test_a_damaged_picture_is_named(rbm, colours, keep):
    Path("photos/blue/7.png").write_bytes(Path("photos/blue/7.png").read_bytes()[:keep])
    assert "blue/7.png" in rbm.fails("train photos", error=rbmcli.DataError)
