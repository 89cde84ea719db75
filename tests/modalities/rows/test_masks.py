"""Tests image masks, and images as the output of `impute`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import rbmcli


@pytest.mark.slow
def test_a_grayscale_mask_covers_every_channel_and_other_pixels_are_unchanged(rbm, colours):
    rbm("train photos --epochs 30 --hidden 8")
    original = np.asarray(Image.open("photos/blue/1.png"))
    mask = np.zeros((12, 16), np.uint8)
    mask[3:7, 2:9] = 255
    Image.fromarray(np.where(mask[..., None], np.uint8(0), original)).save("occluded.png")
    Image.fromarray(mask).save("mask.png")
    Image.fromarray(mask.repeat(3, 0).repeat(3, 1)).save("large.png")
    np.save("flat.npy", mask > 0)
    np.save("stacked.npy", mask[None])
    np.save("channels.npy", np.dstack([mask] * 3))
    for name in ("mask.png", "flat.npy", "stacked.npy", "channels.npy", "large.png"):
        rbm("impute occluded.png -o imputed.png --steps 30 --mask", name)
        imputed = np.asarray(Image.open("imputed.png"))
        assert_array_equal(imputed[mask == 0], original[mask == 0], name)
        red, _, blue = imputed[mask > 0].mean(0)
        assert blue > 150 > red > 20, name
    with pytest.raises(rbmcli.DataError, match=r"\(16, 12\).*\(12, 16\)"):
        rbmcli.impute("model.h5", "occluded.png", mask=mask.T)


def test_a_partly_masked_digit_is_not_recentered(digit_model, digits):
    image = digits.values[0].reshape(28, 28).copy()
    mask = np.zeros((28, 28))
    image[16:] = 0
    mask[16:] = 1
    Image.fromarray(image).save("top.png")
    imputed = rbmcli.impute(digit_model, "top.png", mask=mask, steps=20)[0]
    assert_array_equal(imputed[:16].round(), image[:16])
