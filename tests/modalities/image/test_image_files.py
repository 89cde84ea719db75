"""An image file gives the same row in training, in a directory and by name."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rbmcli
from rbmcli.modalities.image.framing import MNIST_FRAMING


def write_images(images):
    Path("images").mkdir()
    paths = [f"images/{index}.png" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def make_spots(rng):
    """Return noisy images that differ in the position of one bright spot."""
    images = rng.integers(0, 25, (12, 16, 16), np.uint8)
    for image, (row, column) in zip(images, rng.integers(1, 12, (12, 2)), strict=True):
        image[row : row + 3, column : column + 3] = 255
    return images


def train_model(data, **options):
    return rbmcli.train(data, hidden=4, epochs=1, algorithm="cd", **options)


@pytest.mark.parametrize("shape", [None, "8x8"])
@pytest.mark.parametrize("max_value", [255, 60])
def test_training_files_give_their_training_rows(rng, shape, max_value):
    paths = write_images((make_spots(rng) * (max_value / 255)).astype(np.uint8))
    model = train_model("images", shape=shape)
    expected = rbmcli.read("images", shape=shape).values
    for data in ("images", paths):
        assert_allclose(rbmcli.read(data, model=model).values, expected, atol=1e-3)


def test_a_model_that_frames_leaves_an_image_of_its_size_in_place(rng, digit_model):
    images = np.pad(make_spots(rng), [(0, 0), (0, 12), (0, 12)])
    paths = write_images(images)
    assert_allclose(rbmcli.read(paths, model=digit_model).values, images.reshape(12, -1), atol=1e-3)


def test_a_directory_is_framed_like_named_files(rng, digit_model):
    spots = make_spots(rng)
    paths = write_images([spots[0], 255 - spots[1], 255 - np.pad(spots[2], (0, 12))])
    expected = rbmcli.read(paths, model=digit_model).values
    assert_array_equal(rbmcli.read("images", model=digit_model).values, expected)
    assert not expected[1:, :28].any()  # the light background has become black


def test_resized_training_files_are_not_framed(rng):
    paths = write_images(make_spots(rng))
    model = train_model("images", shape="8x8")
    model = replace(model, codec=replace(model.codec, framing=MNIST_FRAMING))
    expected = rbmcli.read("images", shape="8x8").values
    assert_allclose(rbmcli.read(paths, model=model).values, expected, atol=1e-3)


def test_a_larger_image_keeps_its_position_if_training_positions_vary(rng):
    spots = make_spots(rng)
    paths = write_images(spots.repeat(2, 1).repeat(2, 2))
    values = rbmcli.read(paths, model=train_model(spots)).values
    assert_array_equal(values > 127, spots.reshape(12, -1) > 127)


def test_imputation_keeps_the_brightness_of_a_dark_file(rng):
    images = make_spots(rng) // 4
    paths = write_images(images)
    mask = np.arange(256).reshape(1, -1) < 16
    rbmcli.impute(train_model("images"), paths[0], "imputed.png", mask=mask, steps=2)
    with Image.open("imputed.png") as imputed:
        assert_array_equal(np.asarray(imputed)[1:], images[0, 1:])
