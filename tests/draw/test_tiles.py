"""Pictures made of tiles show the right values in the right places."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence
from scipy import ndimage

import rbmcli

from ..conftest import needs
from .pixels import planted, rgb, sigmoid, tiles

GREY, COLOUR = (6, 9), (6, 9, 3)  # not square, so that a transpose shows
every_shape = pytest.mark.parametrize("shape", [GREY, COLOUR], ids=["grey", "colour"])
LEVEL = 1 / 255


def as_filters(weights, shape):
    return np.array([(w - w.min()) / (w.max() - w.min()) for w in weights.T]).reshape(-1, *shape)


@every_shape
def test_each_filter_is_a_units_weights_over_their_own_range(rng, shape):
    weights = rng.standard_normal((np.prod(shape), 10)) * np.arange(1, 11)
    shown = tiles(rbmcli.draw_weights(planted(weights, shape=shape), count=7), shape, across=3)
    assert_allclose(shown[:7], as_filters(weights[:, :7], shape), atol=LEVEL)
    assert not shown[7:].any()


@pytest.mark.parametrize("layer", [1, 2, 3])
def test_an_upper_layers_filters_are_projected_down(rbm, rng, layer):
    model = rbmcli.train(rng.random((20, *GREY)) < 0.5, hidden=(9, 9, 9), epochs=1)
    first, second, third = (rng.standard_normal(each.weights.shape) for each in model.layers)
    for each, weights in zip(model.layers, (first, second, third), strict=True):
        each.weights[...] = weights
    rbmcli.save(model, "model.h5")
    rbm(f"visualize weights --layer {layer}")
    expected = [first, first @ second, first @ second @ third][layer - 1]
    with Image.open("weights.png") as picture:
        assert_allclose(tiles(picture, GREY, across=3), as_filters(expected, GREY), atol=LEVEL)


def test_the_last_epochs_filters_are_the_trained_models(rbm, rng):
    np.save("data.npy", rng.random((40, *GREY)) < 0.3)
    rbm("train data.npy --shape 6x9 --hidden 4 --epochs 2 --filters filters")
    expected = as_filters(rbmcli.load("model.h5").layers[0].weights, GREY)
    with Image.open("filters/epoch-001.png") as first, Image.open("filters/epoch-002.png") as last:
        assert_allclose(tiles(last, GREY, across=2), expected, atol=LEVEL)
        assert np.abs(tiles(first, GREY, across=2) - expected).max() > 2 * LEVEL


@every_shape
def test_each_picture_is_left_of_its_reconstruction(rng, shape):
    originals = rng.integers(0, 200, (3, *shape), np.uint8)  # never white, like the page
    names = [f"{number}.png" for number in range(3)]
    for name, original in zip(names, originals, strict=True):
        Image.fromarray(original).save(name)
    weights = 0.3 * rng.standard_normal((np.prod(shape), 5))
    v = originals.reshape(3, -1) / 255
    rebuilt = sigmoid(sigmoid(v @ weights) @ weights.T).reshape(originals.shape)

    rbmcli.reconstruct_images(planted(weights, shape=shape), names, "pairs.png")
    with Image.open("pairs.png") as picture:
        pixels = rgb(picture)
    solid = ndimage.minimum_filter(pixels.min(2) < 255, 3)  # parts the halves of a pair
    boxes = [box for box in ndimage.find_objects(ndimage.label(solid)[0]) if len(pixels[box]) > 40]
    expected = [half for pair in zip(originals / 255, rebuilt, strict=True) for half in pair]
    for box, values in zip(boxes, expected, strict=True):
        tile = Image.fromarray(pixels[box].astype(np.uint8))
        shown = rgb(tile.resize(GREY[::-1], Image.Resampling.NEAREST)) / 255
        assert_allclose(shown if shape == COLOUR else shown.mean(2), values, atol=LEVEL)


def two_picture_model(rng, shape):
    """A picture and its negative are equally likely. A chain that is still hot may show grey."""
    picture = rng.random(shape) < 0.5
    weights = np.outer(2 * picture - 1, [8, -8])
    model = planted(weights, hidden_bias=-weights.sum(0) / 2, shape=shape)
    return model, np.array([picture, ~picture, np.full(shape, 0.5)])


def which_of(pictures, shown):
    """The number of the picture that each tile shows. It must show one."""
    distances = np.abs(shown[:, None] - pictures).reshape(len(shown), len(pictures), -1).max(2)
    assert distances.min(1).max() < 2 * LEVEL
    return distances.argmin(1).tolist()


@every_shape
def test_the_sample_grid_shows_the_models_pictures_in_the_order_drawn(rng, shape):
    model, pictures = two_picture_model(rng, shape)
    rbmcli.sample(model, 16, "samples.png", steps=20, seed=1)
    with Image.open("samples.png") as picture:
        shown = which_of(pictures, tiles(picture, shape, across=4))
    assert set(shown) == {0, 1}
    assert shown == which_of(pictures, rbmcli.sample(model, 16, steps=20, seed=1, means=True))


def test_the_sample_grid_spans_the_range_of_the_data(rng):
    model = rbmcli.train(rng.integers(0, 256, (20, *GREY), np.uint8), hidden=3, epochs=1)
    rbmcli.sample(model, 4, "samples.png", steps=5)
    with Image.open("samples.png") as picture:
        shown = tiles(picture, GREY, across=2)
    assert_allclose(255 * shown, rbmcli.sample(model, 4, steps=5, means=True), atol=1)


@pytest.mark.slow
def test_the_animation_follows_the_chains_to_the_samples(digit_model):
    drawn = rbmcli.sample(digit_model, 4, steps=150, means=True, animation="chains.gif")
    with Image.open("chains.gif") as film:
        frames = np.array([tiles(frame, (28, 28), 2) for frame in ImageSequence.Iterator(film)])
    assert_allclose(255 * frames[-1], drawn, atol=2)
    assert len(frames) == 60
    # distances[t, i, j] compares tile i of frame t with tile j of frame t + 1.
    distances = np.abs(frames[:-1, :, None] - frames[1:, None]).mean((3, 4))
    assert (distances.argmin(2) == np.arange(4)).mean() > 0.95  # each tile stays on its chain
    step_distance = distances.diagonal(axis1=1, axis2=2).mean()
    assert 0 < 1.5 * step_distance < np.abs(frames[0] - frames[-1]).mean()


def test_the_contact_sheet_shows_the_prepared_faces(rbm):
    portrait = Image.fromarray(needs("skimage.data", "faces").astronaut()[20:220, 130:330])
    Path("photos").mkdir()
    portrait.save("photos/a.png")
    portrait.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("photos/b.png")
    rbm("prepare faces photos -o faces.npz")
    with Image.open("faces-sheet.png") as sheet, np.load("faces.npz") as prepared:
        shown = tiles(sheet, (70, 64), across=2)
        assert_allclose(255 * shown, prepared["images"], atol=0.5)
    assert np.corrcoef(shown[0].ravel(), shown[1, :, ::-1].ravel())[0, 1] > 0.9
