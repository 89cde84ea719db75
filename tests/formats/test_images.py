"""Picture files in any depth, mode or orientation."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import rbmcli
from rbmcli.formats import images

from ..conftest import needs


def test_pictures_are_read_as_they_look(rng):
    grey = rng.integers(0, 256, (6, 9), np.uint8)
    picture, exif = Image.fromarray(grey), Image.Exif()
    palette = Image.fromarray(255 - grey).convert("P")
    palette.putpalette([255 - level for level in range(256) for _ in range(3)])
    ink = Image.new("RGBA", (9, 6))
    ink.putalpha(Image.fromarray(255 - grey))
    forms = {
        "deep.png": Image.fromarray(grey * np.uint16(257)),
        "deep.pgm": Image.fromarray(grey * np.uint16(257)),
        "float.tif": Image.fromarray(grey / np.float32(255)),
        "palette.png": palette,
        "transparent.png": ink,
        "print.tif": picture.convert("CMYK"),
    }
    for name, form in forms.items():
        form.save(name)
    exif[0x0112] = 6
    for name in ("turned.png", "turned.tif"):
        picture.rotate(90, expand=True).save(name, exif=exif)
    for name in os.listdir():
        assert_allclose(next(images.read_frames(Path(name))), grey, atol=0.01, err_msg=name)
        assert rbmcli.read(name).image_shape == (6, 9), name


@pytest.mark.parametrize(
    "name", ["a.png", "alpha.png", "a.tif", "planar.tif", "turned.tif", "a.ppm"]
)
def test_16_bit_color_keeps_its_depth(rng, name):
    imagecodecs = needs("imagecodecs", "test")
    tifffile = needs("tifffile", "test")
    values = rng.integers(0, 1000, (6, 9, 3), np.uint16)
    opaque = np.dstack([values, np.full((6, 9), 65535, np.uint16)])
    Path("a.png").write_bytes(imagecodecs.png_encode(values))
    Path("alpha.png").write_bytes(imagecodecs.png_encode(opaque))
    Path("a.ppm").write_bytes(b"P6 9 6 65535\n" + values.astype(">u2").tobytes())
    tifffile.imwrite("a.tif", values, compression="lzw", byteorder=">")
    tifffile.imwrite("planar.tif", values.transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    tifffile.imwrite("turned.tif", np.rot90(values), extratags=[(274, "H", 1, 6)])
    dataset = rbmcli.read(name)
    assert_allclose(257 * dataset.values.reshape(dataset.image_shape), values, atol=0.01)


def test_only_the_full_resolution_pages_of_a_tiff_are_rows(rng):
    tifffile = needs("tifffile", "test")
    pages = rng.integers(0, 256, (2, 8, 6), np.uint8)
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages:
            file.write(page[::2, ::2], subfiletype=1)
            file.write(page)
    assert_allclose(rbmcli.read("a.tif").values, pages.reshape(2, -1))


def test_an_image_in_an_unsupported_format_is_not_skipped(colours):
    Path("photos/blue/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(rbmcli.DataError, match=r"phone\.HEIC"):
        rbmcli.read("photos")
