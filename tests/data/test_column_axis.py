"""An array with more than two axes is images, or needs `column_axis`."""

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli import rows

from ..files import write


def make_spikes(rng, shape):
    """Return repeats x cells x time bins, in which a cell fires for several bins at a time."""
    repeat_count, cell_count, bin_count = shape
    return (rng.random((repeat_count, cell_count, bin_count // 4)) < 0.2).repeat(4, 2)


@pytest.mark.parametrize("max_values_in_memory", [10, 10**6])
@pytest.mark.parametrize("shape", [(4, 5), (3, 3, 5), (2, 3, 4, 2, 3)])
def test_the_other_axes_become_rows_in_order(monkeypatch, shape, max_values_in_memory):
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", max_values_in_memory)
    values = np.arange(np.prod(shape), dtype=float).reshape(shape)
    np.save("a.npy", values)
    scipy.io.savemat("a.mat", {"a": values})
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=values, compression="gzip")
    for axis, width in enumerate(shape):
        expected = np.moveaxis(values, axis, -1).reshape(-1, width)
        for data in (values, scipy.sparse.coo_array(values), "a.npy", "a.mat", "a.h5"):
            dataset = rbmcli.read(data, column_axis=axis)
            assert_array_equal(dataset.values[:], expected)
            assert dataset.image_shape is None


def test_arrays_that_are_not_like_images_are_rejected(rng):
    for values in (
        make_spikes(rng, (10, 16, 40)),
        make_spikes(rng, (30, 24, 24)),
        rng.random((10, 16, 40)) < 0.1,
        np.eye(21)[rng.integers(21, size=(20, 30))],
        rng.random((20, 100, 3)).cumsum(1),
        np.ones((2, 5, 5, 5)),
    ):
        with pytest.raises(rbmcli.DataError, match="`column_axis`"):
            rbmcli.read(values)


def test_binary_and_incomplete_images_are_read_as_images(rng, digits):
    images = digits.values[:50].reshape(-1, 28, 28)[:, :, 4:24]
    incomplete = np.where(rng.random(images.shape) < 0.5, np.nan, images)
    for values in (images, images > 255 * rng.random(images.shape), images > 0, incomplete):
        assert rbmcli.read(values).image_shape == (28, 20)


def test_the_shape_option_declares_images(rng):
    dataset = rbmcli.read(make_spikes(rng, (10, 16, 40)), shape="16x40")
    assert rbmcli.read(dataset).image_shape == (16, 40)


@pytest.mark.slow
def test_the_commands_name_and_take_the_column_axis(rbm, rng):
    scipy.io.savemat("spikes.mat", {"bint": make_spikes(rng, (10, 6, 40))})
    assert "--column-axis" in rbm.fails("train spikes.mat", error=rbmcli.DataError)
    rbm("train spikes.mat --column-axis 1 --hidden 3 --epochs 1 --algorithm cd")
    np.save("other.npy", make_spikes(rng, (10, 8, 4)).transpose(0, 2, 1)[:, :, :6])
    assert "--column-axis" in rbm.fails("transform other.npy -o features.npy")
    rbm("transform other.npy --column-axis 2 -o features.npy")
    assert np.load("features.npy").shape == (10, 4, 3)


def test_an_invalid_column_axis_is_rejected():
    write("table.csv", [["a", "b"], [1, 2]])
    for data, options in (
        (np.ones((2, 3)), {"column_axis": 2}),
        (np.ones((2, 3)), {"column_axis": -1}),
        (np.ones((2, 3)), {"column_axis": 0, "transpose": True}),
        ("table.csv", {"column_axis": 1}),
    ):
        with pytest.raises(rbmcli.OptionError, match="column_axis"):
            rbmcli.read(data, **options)
