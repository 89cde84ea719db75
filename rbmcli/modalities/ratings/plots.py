"""Plots hidden units as lists of item names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_ITEMS_PER_EXTREME = 5
_MAX_NAME_LENGTH = 40
_POSITIVE_COLOR = "#b2182b"
_NEGATIVE_COLOR = "#2166ac"
# In pixels.
_FONT_SIZE = 12
_LINE_HEIGHT = 16
_MARGIN = 14
_MAX_IMAGE_WIDTH = 1300


def plot_extreme_items(weights: NDArray[Any], item_names: Sequence[str]) -> Image.Image:
    """Return a grid that lists the items with the highest and lowest weights of each hidden unit.

    `weights` has shape (items, hidden units). Positive weights are red, and negative ones blue.
    """
    from ...draw.labels import make_labels  # imports Matplotlib, which is slow

    extreme_count = min(_ITEMS_PER_EXTREME, len(item_names) // 2)
    order = np.argsort(-weights, 0, stable=True)
    listed_items = np.r_[order[:extreme_count], order[-extreme_count:]]
    distinct_items = np.unique(listed_items).tolist()
    labels = make_labels((item_names[item] for item in distinct_items), _MAX_NAME_LENGTH)
    label_by_item = dict(zip(distinct_items, labels.texts, strict=True))
    font = ImageFont.truetype(labels.font_path, _FONT_SIZE)
    panels = [
        [_format_line(label_by_item[item], unit_weights[item]) for item in items]
        for unit_weights, items in zip(weights.T, listed_items.T, strict=True)
    ]

    text_width = max(font.getlength(text) for lines in panels for text, _ in lines)
    panel_width = int(text_width) + 2 * _MARGIN
    panel_height = (2 * extreme_count + 1) * _LINE_HEIGHT + _MARGIN
    column_count = min(max(_MAX_IMAGE_WIDTH // panel_width, 1), len(panels))
    row_count = -(-len(panels) // column_count)
    image_size = column_count * panel_width, row_count * panel_height + _MARGIN
    image = Image.new("RGB", image_size, "white")
    canvas = ImageDraw.Draw(image)
    for unit_index, lines in enumerate(panels):
        row, column = divmod(unit_index, column_count)
        left = column * panel_width + _MARGIN
        top = row * panel_height + _MARGIN
        for line_index, (text, color) in enumerate([(f"h{unit_index}", "black"), *lines]):
            canvas.text((left, top + line_index * _LINE_HEIGHT), text, color, font)
    return image


def _format_line(label: str, weight: float) -> tuple[str, str]:
    """Return the text and the color of an item's line."""
    return f"{weight:+.2f}  {label}", _NEGATIVE_COLOR if weight < 0 else _POSITIVE_COLOR
