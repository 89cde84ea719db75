"""Pictures made of tiles: filters, and images beside their reconstructions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_TILE_SIDE = 140  # of an image that is shown with a caption
_MARGIN, _CAPTION = 8, 36
_FONT_SIZE = 12


def to_image(pixels: NDArray[Any]) -> Image.Image:
    """Values from 0 to 1 as a picture."""
    return Image.fromarray(np.round(pixels.clip(0, 1) * 255).astype(np.uint8))


def grid(tiles: NDArray[Any], zoom: int | None = None) -> Image.Image:
    """Images with values from 0 to 1, in a square, one pixel apart."""
    count, height, width = tiles.shape[:3]
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    sheet = np.zeros((down * (height + 1) - 1, across * (width + 1) - 1, *tiles.shape[3:]))
    for number, tile in enumerate(tiles):
        top, left = number // across * (height + 1), number % across * (width + 1)
        sheet[top : top + height, left : left + width] = tile
    return _zoomed(to_image(sheet), zoom or max(900 // max(sheet.shape[:2]), 1))


def filters(weights: NDArray[Any], shape: tuple[int, ...], zoom: int | None = None) -> Image.Image:
    """A tile for each column of `weights`, scaled to its own range."""
    spread = np.ptp(weights, axis=0)
    tiles = (weights - weights.min(0)) / np.where(spread > 0, spread, 1)
    return grid(tiles.T.reshape(-1, *shape), zoom)


def pairs(originals: Any, reconstructions: Any, names: Sequence[str], errors: Any) -> Image.Image:
    """Plot each image with its reconstruction to the right, and its name and error below."""
    max_size = np.max([original.shape[:2] for original in originals], 0).tolist()
    zoom = max(round(_TILE_SIDE / max(max_size)), 1)
    max_height, max_width = (length * zoom for length in max_size)
    cell_width = max(2 * max_width, _TILE_SIDE) + 3 * _MARGIN
    cell_height = max_height + _CAPTION + _MARGIN
    column_count = math.ceil(math.sqrt(len(names) / 2))
    row_count = math.ceil(len(names) / column_count)
    sheet = Image.new("RGB", (column_count * cell_width, row_count * cell_height), "white")
    canvas = ImageDraw.Draw(sheet)
    labels, font = _prepare_captions(names)
    for index, label in enumerate(labels):
        row, column = divmod(index, column_count)
        left = column * cell_width + _MARGIN
        top = row * cell_height + _MARGIN
        height, width = (length * zoom for length in originals[index].shape[:2])
        sheet.paste(_zoomed(to_image(originals[index]), zoom), (left, top))
        sheet.paste(_zoomed(to_image(reconstructions[index]), zoom), (left + width + 2, top))
        while canvas.textlength(label, font) > cell_width - 2 * _MARGIN:
            label = "..." + label[4:]
        canvas.text((left, top + height + 3), f"{label}\nerror {errors[index]:.2f}", "black", font)
    return sheet


def _prepare_captions(names: Sequence[str]) -> tuple[Sequence[str], Any]:
    """Return a label for each name, and a font that has their characters."""
    if all(name.isascii() and name.isprintable() for name in names):
        return names, ImageFont.load_default(_FONT_SIZE)
    from .labels import make_labels  # imports Matplotlib, which is slow

    labels = make_labels(names)
    return labels.texts, ImageFont.truetype(labels.font_path, _FONT_SIZE)


def _zoomed(image: Image.Image, zoom: int) -> Image.Image:
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
