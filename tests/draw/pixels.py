"""Reads numbers back from rendered pictures, without relying on fonts or on the layout."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from scipy import ndimage

import rbmcli

MARGIN = 0.05  # that matplotlib leaves around the data


def planted(weights, visible_bias=0.0, hidden_bias=0.0, shape=None):
    """A Bernoulli model with these parameters. `weights` is visible by hidden."""
    np.savez(
        "planted.npz",
        components_=weights.T,
        intercept_visible_=np.zeros(weights.shape[0]) + visible_bias,
        intercept_hidden_=np.zeros(weights.shape[1]) + hidden_bias,
    )
    return rbmcli.import_model("planted.npz", shape=shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rgb(picture):
    return np.asarray(picture.convert("RGB")).astype(int)


def tiles(picture, shape, across):
    """A grid's tiles in reading order, from 0 to 1. They are one pixel apart before zooming."""
    height, width = shape[:2]
    zoom, rest = divmod(picture.width, across * (width + 1) - 1)
    assert rest == 0
    sheet = np.pad(rgb(picture)[::zoom, ::zoom], ((0, 1), (0, 1), (0, 0))) / 255
    cells = sheet.reshape(-1, height + 1, across, width + 1, 3).swapaxes(1, 2)
    found = cells[:, :, :height, :width].reshape(-1, height, width, 3)
    return found if len(shape) == 3 else found.mean(3)


class Panel(NamedTuple):
    """A chart's axes: the whole picture, and where the four black sides are."""

    pixels: np.ndarray
    top: int
    bottom: int
    left: int
    right: int

    @property
    def inside(self):
        return self.pixels[self.top + 1 : self.bottom, self.left + 1 : self.right]

    @property
    def is_colour_bar(self):
        return self.bottom - self.top > 8 * (self.right - self.left)

    def cells(self, shape, at=0.5):
        """The colour of each cell of a map, `at` this share of the way into it."""
        rows, columns = (
            ((np.arange(count) + at) * size / count).astype(int)
            for count, size in zip(shape, self.inside.shape, strict=False)
        )
        return self.inside[np.ix_(rows, columns)]

    def levels(self, colours):
        """Where colours lie on this colour bar, from 0 at its foot to 1 at its head."""
        bar = self.inside[::-1, self.inside.shape[1] // 2]
        return np.abs(colours[..., None, :] - bar).sum(-1).argmin(-1) / (len(bar) - 1)

    def place(self, x, y, x_range, y_range):
        """The row and column of `inside` at which each point belongs."""
        across, up = (
            ((np.asarray(values) - low) / (high - low) + MARGIN) / (1 + 2 * MARGIN)
            for values, (low, high) in ((x, x_range), (y, y_range))
        )
        places = (1 - up) * (self.bottom - self.top), across * (self.right - self.left)
        return np.column_stack(places).round().astype(int) - 1

    def label_widths(self, count):
        """How far the label of each of a map's rows reaches to the left."""
        ink = self.pixels[self.top : self.bottom, : self.left].min(2) < 200
        widths = []
        for band in np.array_split(ink, count):
            # Letters merge into a word; the axis's own title stays apart.
            word = ndimage.binary_dilation(band.any(0), iterations=3)[::-1]
            widths.append(np.append(word, False)[12:].argmin())
        return np.array(widths)


def panels(picture):
    """A chart's panels in reading order, and its colour bars."""
    pixels, found = rgb(picture), []
    parts = ndimage.label(pixels.max(2) < 70)[0]
    for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
        part = parts[rows, columns] == number
        upright = np.flatnonzero(part.mean(0) > 0.8)
        if len(part) > 40 and len(upright) > 1:  # taller than any letter
            level = np.flatnonzero(part[:, upright[0] : upright[-1]].mean(1) > 0.8)
            sides = *(rows.start + level[[0, -1]]), *(columns.start + upright[[0, -1]])
            found.append(Panel(pixels, *sides))
    found.sort(key=lambda panel: (panel.top, panel.left))
    return [p for p in found if not p.is_colour_bar], [p for p in found if p.is_colour_bar]


def is_coloured(pixels):
    """Text, frames and grid lines are grey."""
    return np.ptp(pixels, axis=-1) > 40


def assert_curves(panel, curves):
    """Assert that `panel` plots each series of `curves`, keyed by color, by epoch on one y scale."""
    all_values = np.concatenate(list(curves.values()))
    y_range = all_values.min(), all_values.max()
    for color, values in curves.items():
        positions = panel.place(range(len(values)), values, (0, len(values) - 1), y_range)
        expected = np.tile(255 * np.array(to_rgb(color)), (len(values), 1))
        assert_allclose(panel.inside[*positions.T], expected, atol=10)


def assert_histogram(panel, values):
    """Assert that `panel` is a histogram of `values` over 0 to 1.

    It compares cumulative distributions, which barely depend on the number of bins.
    """
    heights = is_coloured(panel.inside).sum(0)
    x = (np.arange(len(heights)) + 1) / len(heights) * (1 + 2 * MARGIN) - MARGIN
    plotted = heights.cumsum() / heights.sum()
    lower, upper = ((values.reshape(-1, 1) <= x + offset).mean(0) for offset in (-0.03, 0.03))
    assert ((lower - 0.03 <= plotted) & (plotted <= upper + 0.03)).all()
