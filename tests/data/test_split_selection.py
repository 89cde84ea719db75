"""Only one split of a directory or a container is read, whatever the format."""

import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from PIL import Image
from pyarrow import csv, parquet

import rbmcli

from ..files import idx_bytes, write

ROW_COUNTS = {"": 4, ":val": 3, ":TEST": 2}


def make_parent_directory(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_images(*names):
    for name in names:
        Image.new("L", (4, 4), 255).save(make_parent_directory(Path("data", name)))


def write_rows(path, row_count):
    make_parent_directory(path)
    values = np.arange(2 * row_count, dtype=np.uint8).reshape(-1, 2) % 3
    match path.suffix:
        case ".parquet":
            parquet.write_table(pa.table(list(values.T), names=["a", "b"]), path)
        case ".csv":
            write(path, [["a", "b"], *values])
        case ".npy":
            np.save(path, values)
        case ".fasta":
            path.write_text(">name\nACDE\n" * row_count)
        case _:
            path.write_bytes(idx_bytes(values))


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{}-00000-of-00001.parquet", ("train", "validation", "test")),
        ("data/{}/part-0.parquet", ("Train", "Val", "Test")),
        ("split={}/part-0.parquet", ("train", "valid", "test")),
        ("adult_{}.csv", ("TRAIN", "VALID", "TEST")),
        ("{}/rows.csv", ("training", "dev", "testing")),
        ("X{}.npy", ("train", "val", "test")),
        ("{}.fasta", ("train", "valid", "test")),
        ("{}-images-idx2-ubyte", ("train", "val", "t10k")),
        ("{}/images-idx2-ubyte", ("train", "val", "test")),
    ],
)
def test_a_directory_gives_one_split(template, words):
    for word, row_count in zip(words, ROW_COUNTS.values(), strict=True):
        write_rows(Path("data", template.format(word)), row_count)
    Path("data/README").write_text("Three splits")
    assert {part: len(rbmcli.read(f"data{part}")) for part in ROW_COUNTS} == ROW_COUNTS


@pytest.mark.parametrize(
    "template",
    [
        "{split}/{label}/{index}.png",
        "{label}/{split}/{index}.png",
        "{label}_{split}/{index}.png",
        "{label}/{split}_{index}.png",
        "training_data/seg_{split}/{label}/batch{index}/1.png",
    ],
)
def test_a_split_of_images_is_not_part_of_their_class(template):
    for split, count in (("Train", 2), ("valid", 1)):
        for label in ("ants", "bees"):
            write_images(
                *(template.format(split=split, label=label, index=i) for i in range(count))
            )
    assert rbmcli.read("data").labels.tolist() == ["ants", "ants", "bees", "bees"]
    assert rbmcli.read("data:validation").labels.tolist() == ["ants", "bees"]
    with pytest.raises(rbmcli.DataError, match="data:train or data:val"):
        rbmcli.read("data:test")


@pytest.mark.parametrize(
    ("names", "expected_labels"),
    [
        (["car/1.png", "train/1.png"], ["car", "train"]),
        (["train/car/1.png", "train/train/1.png", "test/car/1.png"], ["car", "train"]),
        (["train/car/1.png", "test/car/1.png", "preview.png"], ["car"]),
        (["cat/latest.png", "dog/test.png"], ["cat", "dog"]),
        (["cat/1.png", "cat/2020/1.png", "dog/a/b/1.png"], ["cat", "cat", "dog"]),
        (["images/cat/1.png", "images/dog/a/1.png"], ["cat", "dog"]),
        (["train/a/1.png", "train/b/1.png", "eval/a/1.png", "holdout/a/1.png"], ["a", "b"]),
        (["train/1.png", "train_station/1.png"], ["train", "train_station"]),
        (["blood_test/1.png", "urine_test/1.png"], ["blood_test", "urine_test"]),
        (["Ann/1.png", "Dev_Patel/1.png", "Val_Kilmer/1.png"], ["Ann", "Dev_Patel", "Val_Kilmer"]),
        (["Ann/train/1.png", "Val_K/train/1.png", "Val_K/test/1.png"], ["Ann", "Val_K"]),
        (["toy_train/train/1.png", "toy_train/test/1.png", "z/train/1.png"], ["toy_train", "z"]),
        (["bus/1.png", "car/1.png", "train/steam/1.png"], ["bus", "car", "train"]),
    ],
)
def test_classes_are_the_outermost_directories(names, expected_labels):
    write_images(*names)
    assert rbmcli.read("data").labels.tolist() == expected_labels


@pytest.mark.parametrize(
    "names",
    [
        ["cat/1.png", "test/1.png"],
        ["invalid/1.png", "valid/1.png"],
        ["train/cat/1.png", "unlabeled/1.png"],
        ["train/cat/1.png", "extra/cat/1.png", "other/1.png"],
        ["train_set/cat/1.png", "extra/cat/1.png"],
        ["cat/train/1.png", "cat/extra/1.png", "dog/train/1.png"],
        ["train/1.png", "train_masks/1.png", "test/1.png"],
    ],
)
def test_a_split_beside_other_images_must_be_selected(names):
    write_images(*names)
    with pytest.raises(rbmcli.DataError, match="data:all"):
        rbmcli.read("data")
    assert len(rbmcli.read("data:all")) == len(names)


def test_nested_and_held_out_splits_are_not_merged():
    write_images("val/1.png", "test/1.png")
    with pytest.raises(rbmcli.DataError, match="no train split"):
        rbmcli.read("data")
    write_images("train/train/1.png", "train/val/1.png")
    with pytest.raises(rbmcli.DataError, match="divided into train and val"):
        rbmcli.read("data")
    write_rows(Path("table/train.parquet"), 4)
    write_rows(Path("table/extra.parquet"), 2)
    with pytest.raises(rbmcli.DataError, match="table:train"):
        rbmcli.read("table")


def test_two_names_of_one_split_are_not_merged():
    for stem in ("train", "test", "holdout"):
        write_rows(Path(f"data/{stem}.parquet"), 4)
    assert len(rbmcli.read("data")) == 4
    with pytest.raises(rbmcli.DataError, match=r"holdout\.parquet and test\.parquet"):
        rbmcli.read("data:test")


@pytest.mark.parametrize(
    "other_names", [["train.txt"], ["train_model.py"], ["train.csv", "test.csv"], ["test/log.txt"]]
)
@pytest.mark.parametrize("extension", [".png", ""])
def test_only_images_mark_the_splits_of_images(other_names, extension):
    for label in ("a", "b"):
        write_images(f"{label}/1.png")
        Path("data", label, "1.png").rename(Path("data", label, f"1{extension}"))
    for name in other_names:
        write_rows(Path("rows.csv"), 4)
        Path("rows.csv").rename(make_parent_directory(Path("data", name)))
    assert rbmcli.read("data").labels.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "stems",
    [
        ("walmart", "target", "costco"),
        ("region_x", "region_y", "region_z"),
        ("labeled", "unlabeled", "extra"),
        ("arm=test/0", "arm=control/0"),
        ("mode=train/0", "mode=bus/0", "mode=car/0"),
    ],
)
def test_every_part_of_a_parquet_table_is_read(stems):
    for stem in stems:
        write_rows(Path(f"data/{stem}.parquet"), 4)
    assert len(rbmcli.read("data")) == len(rbmcli.read("data:all")) == 4 * len(stems)


@pytest.mark.parametrize("extension", [".parquet", ".csv"])
def test_files_that_are_not_read_are_named(caplog, extension):
    for stem in ("X_train", "X_test"):
        write_rows(Path(f"data/{stem}{extension}"), 4)
    write_table = parquet.write_table if extension == ".parquet" else csv.write_csv
    write_table(pa.table({"label": [0, 1, 0, 1]}), f"data/y_train{extension}")
    assert rbmcli.read("data").values.shape[0] == 4
    assert f"y_train{extension}" in caplog.text

    for stem in ("train", "test", "extra"):
        write_rows(Path(f"other/{stem}{extension}"), 4)
    assert len(rbmcli.read("other")) == 4
    assert f"extra{extension}" in caplog.text


def test_a_script_is_not_the_file_of_a_split():
    for name in ("train.csv", "test.csv"):
        write_rows(Path("data", name), 4)
    Path("data/train_model.py").write_text("import rbmcli\n")
    assert len(rbmcli.read("data")) == 4


def test_the_file_of_a_split_takes_parsing_options_and_is_not_overwritten():
    write_rows(Path("data/train.csv"), 20)
    write_rows(Path("data/test.csv"), 10)
    assert len(rbmcli.read("data:test", header=True)) == 10
    with pytest.raises(rbmcli.OutputError):
        rbmcli.split("data:test", 0.5, ("data/test.csv", "rest.csv"))


def test_the_files_of_an_uncompressed_archive_are_not_read_as_one_table():
    with zipfile.ZipFile("data.zip", "w") as archive:
        for split in ("train", "test"):
            archive.writestr(f"{split}.csv", "1\n2\n" * 2000)
    for data, options in [
        ("data.zip", {}),
        ("data.zip:test", {}),
        ("data.zip", {"delimiter": ","}),
    ]:
        with pytest.raises(rbmcli.DataError, match="is a ZIP archive"):
            rbmcli.read(data, **options)


def write_container(path, arrays):
    if path.endswith(".npz"):
        np.savez(path, **arrays)
    elif path.endswith(".mat"):
        scipy.io.savemat(path, arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)


@pytest.mark.parametrize(
    ("path", "data_template", "labels_template", "words"),
    [
        ("a.npz", "X_{}", "y_{}", ("TRAIN", "VALID", "TEST")),
        ("a.npz", "{}", "{}_labels", ("train", "validation", "test")),
        ("a.mat", "{}X", "{}Y", ("train", "val", "test")),
        ("a.mat", "{}data", "{}labels", ("", "valid", "test")),
        ("a.h5", "{}/values", "{}/labels", ("Train", "Val", "Test")),
    ],
)
def test_a_container_gives_one_split_with_its_labels(path, data_template, labels_template, words):
    arrays = {}
    for index, word in enumerate(words):
        arrays[data_template.format(word)] = np.full((4, 3), index)
        arrays[labels_template.format(word)] = np.full(4, index)
    write_container(path, arrays)
    for index, part in enumerate(ROW_COUNTS):
        dataset = rbmcli.read(path + part)
        assert_array_equal(dataset.values, np.full((4, 3), index))
        assert_array_equal(dataset.labels, np.full(4, index))


def test_a_held_out_array_is_not_the_default_and_has_no_training_labels():
    np.savez("a.npz", values=np.zeros((4, 3)), labels=np.arange(4), x_val=np.ones((4, 3)))
    assert rbmcli.read("a.npz").source == "a.npz:values"
    validation = rbmcli.read("a.npz:val")
    assert (validation.source, validation.labels) == ("a.npz:x_val", None)


def test_a_pickle_takes_every_name_of_a_split():
    splits = [(np.ones((count, 2)), np.arange(count)) for count in ROW_COUNTS.values()]
    Path("a.pkl").write_bytes(pickle.dumps(splits))
    assert {part: len(rbmcli.read(f"a.pkl{part}")) for part in ROW_COUNTS} == ROW_COUNTS
