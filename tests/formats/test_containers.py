"""Files that hold several arrays."""

import io
import struct

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli import rows
from rbmcli.data import members


def test_a_container_lists_its_choices_and_takes_one():
    np.savez("two.npz", first=np.ones((3, 4)), second=np.ones((5, 2)))
    with pytest.raises(rbmcli.DataError, match=r"first \(3, 4\), second \(5, 2\).*two.npz:NAME"):
        rbmcli.read("two.npz")
    assert len(rbmcli.read("two.npz:second")) == 5


def test_matlabs_batches_and_one_hot_columns(rng):
    batches, classes = rng.random((5, 7, 3)), rng.integers(0, 4, (5, 3))
    targets = np.eye(4)[classes].transpose(0, 2, 1)
    scipy.io.savemat("a.mat", {"batchdata": batches, "batchtargets": targets})
    dataset = rbmcli.read("a.mat")
    assert_array_equal(dataset.values[5:10], batches[:, :, 1])
    assert_array_equal(dataset.labels, classes.T.ravel())
    scipy.io.savemat("a.mat", {"X": rng.random((6, 5)), "y": np.eye(3).repeat(2, 1)})
    assert rbmcli.read("a.mat").labels.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("most_held", [10, 10**6])
def test_structs_and_sparse_matrices_are_read_and_transposed(rng, monkeypatch, most_held):
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", most_held)
    spikes = (rng.random((4, 30)) < 0.3).astype(float)
    matrix = scipy.sparse.csc_array(spikes)
    scipy.io.savemat("struct.mat", {"data": {"spikes": spikes, "rate": 5, "inner": {"note": "x"}}})
    scipy.io.savemat("sparse.mat", {"data": {"spikes": matrix}})
    scipy.sparse.save_npz("csc.npz", matrix)
    scipy.sparse.save_npz("coo.npz", matrix.tocoo())
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["data/rate"], group = [[5.0]], file.create_group("data/spikes")
        group["data"], group["ir"], group["jc"] = matrix.data, matrix.indices, matrix.indptr
        group.attrs["MATLAB_sparse"] = np.uint64(4)
    for name in (
        "struct.mat",
        "struct.mat:data.spikes",
        "sparse.mat",
        "new.mat",
        "csc.npz",
        "coo.npz",
    ):
        assert_array_equal(rbmcli.read(name).values[:], spikes, name)
        assert_array_equal(rbmcli.read(name, transpose=True).values[:], spikes.T, name)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_hdf5_file_that_the_caller_has_open_is_read_and_stays_open(rng, mode):
    values = rng.integers(0, 2, (20, 3))
    with h5py.File("a.h5", "w") as file:
        file["x"] = values
    rbmcli.train(values, "model.h5", epochs=1, algorithm="cd")
    with h5py.File("a.h5", mode) as file, h5py.File("model.h5", mode):
        for data in ("a.h5", file, file["x"]):
            assert_array_equal(rbmcli.read(data, model="model.h5").values, values)
        assert_array_equal(file["x"], values)


def test_a_bug_of_ours_is_not_blamed_on_the_file(monkeypatch):
    np.savez("a.npz", x=np.ones((3, 2)))
    monkeypatch.setattr(members, "select_data_member", lambda *_: {}["bug"])
    with pytest.raises(KeyError):
        rbmcli.read("a.npz")


def pack_matlab_element(type_code, content):
    return struct.pack("<II", type_code, len(content)) + content + bytes(-len(content) % 8)


def test_a_matlab_string_is_skipped():
    values = np.arange(6.0).reshape(3, 2)
    reference = io.BytesIO()
    scipy.io.savemat(reference, {"r": np.ones((6, 1), np.uint32)})
    # An array of the opaque class 17 has three names, and then a reference to the object.
    flags = pack_matlab_element(6, struct.pack("<II", 17, 0))
    names = b"".join(pack_matlab_element(1, name) for name in (b"note", b"MCOS", b"string"))
    scipy.io.savemat("old.mat", {"spikes": values})
    with open("old.mat", "ab") as file:
        file.write(pack_matlab_element(14, flags + names + reference.getvalue()[128:]))
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["spikes"] = values.T
        file["note"] = np.ones((2, 6), np.uint32)
        file["note"].attrs["MATLAB_object_decode"] = 3
    for name in ("old.mat", "new.mat"):
        assert_array_equal(rbmcli.read(name).values, values)


def test_a_missing_hdf5_filter_is_named():
    with h5py.File("a.h5", "w") as file:
        array = file.create_dataset("x", (4, 3), "u1", compression=32001, allow_unknown_filter=True)
        array.id.write_direct_chunk((0, 0), b"compressed")
    with pytest.raises(rbmcli.DataError, match=r"a\.h5:x needs the HDF5 filter 32001"):
        rbmcli.read("a.h5")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.h5", "a.mat"])
def test_deeply_nested_and_cyclic_groups_are_read(name):
    with h5py.File(name, "w") as file:
        group = file
        for _ in range(1500):
            group = group.create_group("g")
        group["x"] = np.eye(3)
        group["cycle"] = file["g"]
    assert_array_equal(rbmcli.read(name).values, np.eye(3))
