"""An image file must reach the model with the framing of the training images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw

import rbmcli

SEVEN_VERTICES = [(150, 100), (350, 105), (220, 420)]


def classify_by_nearest_neighbors(digits, image):
    distances = ((digits.values / np.float32(255) - image.ravel()) ** 2).sum(1)
    return np.bincount(digits.labels[np.argsort(distances)[:5]]).argmax()


def render_seven(mode, background, foreground, stroke_width):
    image = Image.new(mode, (800, 600), background)
    ImageDraw.Draw(image).line(SEVEN_VERTICES, foreground, stroke_width)
    return image


def render_photographed_seven():
    """Return a 7 with uneven illumination, sensor noise and one speckle."""
    illumination = np.linspace(0.6, 1, 800)
    noise = np.random.default_rng(0).normal(0, 3, (600, 800))
    pixels = np.array(render_seven("L", 200, 70, 6)) * illumination + noise
    pixels[550:553, 700:703] = 30
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.mark.parametrize(
    "image",
    [
        render_seven("RGB", "white", "black", 1),
        render_seven("RGB", "white", "navy", 4),
        render_seven("L", 255, 0, 40),
        render_seven("L", 0, 255, 3),
        render_seven("RGBA", (0, 0, 0, 0), "black", 3),
        render_seven("RGBA", (0, 0, 0, 0), "white", 3),
        render_seven("L", 255, 0, 20).resize((28, 28), Image.Resampling.BOX),
        render_photographed_seven(),
    ],
)
def test_a_rendered_seven_is_framed_and_reconstructed_as_a_seven(digit_model, digits, image):
    image.save("seven.png")
    result = rbmcli.reconstruct_images(digit_model, "seven.png")
    assert classify_by_nearest_neighbors(digits, result.originals[0]) == 7
    assert classify_by_nearest_neighbors(digits, result.values[0]) == 7
    assert 40 < result.originals[0].sum() < 140  # the total intensity of a real 7


def test_the_command_logs_each_preprocessing_step(rbm, digit_model):
    rbmcli.save(digit_model, "model.h5")
    render_seven("L", 255, 0, 2).save("seven.png")
    result = rbm("reconstruct image seven.png")
    for step in ("inverted", "cropped", "thickened", "centered"):
        assert step in result.stderr
    assert "seven.png: reconstruction error" in result.stdout


def test_training_digits_are_unchanged_in_either_polarity(digit_model, digits):
    images = digits.values[:100].reshape(-1, 28, 28)
    paths = [f"{index}.png" for index in range(len(images))]
    for index, image in enumerate(images):
        Image.fromarray(255 - image if index % 2 else image).save(paths[index])
    result = rbmcli.reconstruct_images(digit_model, paths)
    assert_allclose(result.originals, images / 255, atol=1e-6)


def test_a_blank_image_stays_blank(digit_model):
    Image.new("L", (90, 50), 255).save("blank.png")
    assert not rbmcli.reconstruct_images(digit_model, "blank.png").originals.any()


def test_a_mask_is_not_resized_for_a_model_that_frames_images(rbm, digit_model):
    rbmcli.save(digit_model, "model.h5")
    render_seven("L", 255, 0, 20).save("seven.png")
    render_seven("L", 0, 255, 5).save("mask.png")
    command = "impute seven.png --mask mask.png -o imputed.png"
    message = rbm.fails(command, error=rbmcli.DataMismatchError)
    assert "600x800" in message
    assert "28x28" in message
