"""IDX files, and folders of them."""

import gzip
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import rbmcli

from ..files import IMAGES, LABELS, idx_bytes, write_folder


@pytest.mark.parametrize(("pack", "ending"), [(gzip.compress, ".gz"), (bytes, ""), (bytes, ".gz")])
def test_an_idx_folder_has_splits_and_labels(pack, ending):
    write_folder(Path("set"), pack, ending)
    train, test = rbmcli.read("set"), rbmcli.read("set:test")
    assert_array_equal(train.values, IMAGES.reshape(5, 12))
    assert_array_equal(test.labels, [0, 1])
    assert train.image_shape == (3, 4)


@pytest.mark.parametrize(
    ("content", "error_type", "cause"),
    [
        (idx_bytes(IMAGES)[:-1], rbmcli.DataError, r"\b60 bytes.*\b59\b"),
        (idx_bytes(IMAGES) + b"x", rbmcli.DataError, r"\b60 bytes.*more"),
        (gzip.compress(idx_bytes(IMAGES), mtime=0)[:-12], rbmcli.DataError, r"bad\.idx as an IDX"),
        (idx_bytes(LABELS), rbmcli.DataError, r"bad\.idx.*labels"),
        (b"\0\0\x08\x03" + b"\xff" * 12, rbmcli.ResourceError, r"bad\.idx.*4294967295"),
    ],
)
def test_a_bad_idx_file_is_explained(content, error_type, cause):
    Path("bad.idx").write_bytes(content)
    with pytest.raises(error_type, match=cause):
        rbmcli.read("bad.idx")
