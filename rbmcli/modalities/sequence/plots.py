"""Plots for alignments: sequence logos, contact maps and mutation scans."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from ...draw.plots import chart
from .mutants import tabulate_single_mutants
from .sequences import GAP, MAX_NUCLEOTIDE_ALPHABET_SIZE
from .wild_type import WildType

_AMINO_ACID_COLORS = {
    "C": "#b8860b",
    "DE": "#d62728",
    "KRH": "#1f5fbf",
    "FWY": "#7b3fa0",
    "NQST": "#2a9d4a",
    "GP": "#e67e22",
}
"""Each key is a class of residues with similar chemistry."""
_NUCLEOTIDE_COLORS = {"A": "#2a9d4a", "C": "#1f5fbf", "G": "#e67e22", "TU": "#d62728"}
_GAP_COLOR = "#999999"
_DEFAULT_COLOR = "#222222"
_GLYPH_SUBSTITUTES = {GAP: "□", "$": "§"}
_MIN_GLYPH_HEIGHT_FRACTION = 0.1
"""A logo omits the glyphs that are no taller than this fraction of its tallest."""
_GLYPH_WIDTH = 0.92  # in sites
_MAX_TICK_INTERVALS = 40
_MAX_SITES_FOR_TWO_COLUMNS = 60
_MAX_POSITIONS_PER_PANEL = 90


class _MarkerGroup(NamedTuple):
    """The predicted contacts that share one legend entry."""

    label: str
    color: str
    marker: str
    mask: NDArray[np.bool_]


@chart
def plot_logos(weights: NDArray[Any], alphabet: str, titles: Sequence[str]) -> Figure:
    """Plot a sequence logo for each hidden unit. `weights` has shape (sites, alphabet size, units).

    A residue's height is its weight, and it is above or below the axis according to the sign.
    """
    site_count = len(weights)
    column_count = 2 if site_count <= _MAX_SITES_FOR_TWO_COLUMNS and len(titles) > 1 else 1
    row_count = math.ceil(len(titles) / column_count)
    panel_width = float(np.clip(1 + 0.14 * site_count, 5, 30))
    figure = Figure((column_count * panel_width, 0.4 + 1.7 * row_count))
    for index, title in enumerate(titles):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _plot_logo(axes, weights[..., index], alphabet)
        axes.set_title(title, fontsize=9, loc="left")
        axes.tick_params(labelsize=8)
    figure.supxlabel("site", fontsize=10)
    figure.supylabel("weight", fontsize=10)
    return figure


def _plot_logo(axes: Axes, weights: NDArray[Any], alphabet: str) -> None:
    """Plot one unit's (sites, alphabet size) weights, with the smallest nearest to the axis."""
    site_count = len(weights)
    magnitudes = np.abs(weights)
    heights = np.where(magnitudes > _MIN_GLYPH_HEIGHT_FRACTION * magnitudes.max(), weights, 0)
    stack_ends = _stack_glyphs(heights)
    bottoms = stack_ends - np.maximum(heights, 0)
    paths = []
    for index, symbol in enumerate(alphabet):
        sites = np.flatnonzero(heights[:, index])
        origins = np.column_stack([sites + 1 - _GLYPH_WIDTH / 2, bottoms[sites, index]])
        sizes = np.column_stack([np.full(len(sites), _GLYPH_WIDTH), magnitudes[sites, index]])
        paths.append(_repeat_glyph(symbol, origins, sizes))
    colors = _get_residue_colors(alphabet)
    collection = PathCollection(paths, facecolors=colors, linewidths=0, transform=axes.transData)
    axes.add_collection(collection, autolim=False)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(
        xlim=(0.5, site_count + 0.5),
        ylim=(1.05 * stack_ends.min() - 1e-6, 1.05 * stack_ends.max() + 1e-6),
    )
    _set_position_ticks(axes, site_count)


def _stack_glyphs(heights: NDArray[Any]) -> NDArray[Any]:
    """Return where each glyph ends, if those of one sign are stacked from the axis, smallest first.

    The result and the signed `heights` have shape (sites, alphabet size).
    """
    order = np.argsort(np.abs(heights), axis=1, kind="stable")
    sorted_heights = np.take_along_axis(heights, order, 1)
    ends_above = np.maximum(sorted_heights, 0).cumsum(1)
    ends_below = np.minimum(sorted_heights, 0).cumsum(1)
    ends = np.empty_like(heights)
    np.put_along_axis(ends, order, np.where(sorted_heights > 0, ends_above, ends_below), 1)
    return ends


def _repeat_glyph(symbol: str, origins: NDArray[Any], sizes: NDArray[Any]) -> Path:
    """Return one path with a copy of `symbol` in each box. Both arrays have shape (boxes, 2)."""
    glyph = _make_glyph(symbol)
    vertices = origins[:, None] + sizes[:, None] * np.asarray(glyph.vertices)
    return Path(vertices.reshape(-1, 2), np.tile(np.asarray(glyph.codes), len(origins)))


def _get_residue_colors(alphabet: str) -> list[str]:
    is_nucleotide = len(alphabet) <= MAX_NUCLEOTIDE_ALPHABET_SIZE
    class_colors = _NUCLEOTIDE_COLORS if is_nucleotide else _AMINO_ACID_COLORS
    colors = {residue: color for residues, color in class_colors.items() for residue in residues}
    colors[GAP] = _GAP_COLOR
    return [colors.get(residue, _DEFAULT_COLOR) for residue in alphabet]


@functools.cache
def _make_glyph(symbol: str) -> Path:
    """Return the outline of `symbol`, scaled to fill the unit square."""
    # In this font I has serifs, so it is not stretched into a solid rectangle.
    font = FontProperties(family="DejaVu Sans Mono", weight="bold")
    outline = TextPath((0, 0), _GLYPH_SUBSTITUTES.get(symbol, symbol), size=1, prop=font)
    box = outline.get_extents()
    transform = Affine2D().translate(-box.x0, -box.y0).scale(1 / box.width, 1 / box.height)
    return transform.transform_path(outline)


def _set_position_ticks(axes: Axes, position_count: int) -> None:
    max_interval_count = min(max(position_count // 5, 4), _MAX_TICK_INTERVALS)
    locator = MaxNLocator(max_interval_count, steps=[1, 2, 5, 10], integer=True)
    axes.xaxis.set_major_locator(locator)


@chart
def plot_contact_map(
    pairs: Mapping[str, NDArray[Any]],
    site_count: int,
    pair_count: int,
    true_contacts: NDArray[Any] | None,
) -> Figure:
    """Plot every score above the diagonal, and the best `pair_count` pairs below it.

    `pairs` has the columns i, j and score, best first, with sites from 1. `true_contacts` is a
    (sites, sites) matrix of 0 and 1, with NaN where it is unknown, and is shown behind the pairs.
    """
    figure = Figure((7.6, 6.8))
    axes = figure.subplots()
    scores = np.full((site_count, site_count), np.nan)
    scores[pairs["i"] - 1, pairs["j"] - 1] = pairs["score"]
    extent = (0.5, site_count + 0.5, site_count + 0.5, 0.5)
    image = axes.imshow(scores, "Blues", vmin=0, extent=extent, interpolation="nearest")
    figure.colorbar(image, label="score", shrink=0.7)

    i = pairs["i"][:pair_count]
    j = pairs["j"][:pair_count]
    title = f"The best {len(i)} pairs"
    groups = [_MarkerGroup("predicted", _DEFAULT_COLOR, "o", np.ones(len(i), bool))]
    if true_contacts is not None:
        is_below_diagonal = np.tri(site_count, k=-1, dtype=bool)
        shading = np.where(is_below_diagonal & (true_contacts == 1), 0.25, np.nan)
        axes.imshow(shading, "Greys", vmin=0, vmax=1, extent=extent, interpolation="nearest")
        axes.scatter([], [], marker="s", color="#d9d9d9", label="true contact")
        truth = true_contacts[i - 1, j - 1]
        groups = [
            _MarkerGroup("predicted, and true", "#1a7f37", "o", truth == 1),
            _MarkerGroup("predicted, but false", "#d62728", "X", truth == 0),
            _MarkerGroup("predicted; distance unknown", _DEFAULT_COLOR, "o", np.isnan(truth)),
        ]
        if np.isfinite(truth).any():
            title += f": precision {np.nanmean(truth):.2f}"
    marker_area = min((300 / site_count) ** 2, 60) + 3
    for label, color, marker, mask in groups:
        if mask.any():
            axes.scatter(
                i[mask], j[mask], marker_area, color, marker=marker, linewidths=0, label=label
            )
    axes.set(title=title, xlabel="site", ylabel="site")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


@chart
def plot_mutation_scan(
    wild_type: WildType, names: list[str], scores: NDArray[np.float64]
) -> Figure:
    """Plot the scores of the single mutants among `names`, as a heat map of residues by positions.

    A dot marks the wild type's residue, and a gray cell has no score.
    """
    matrix = tabulate_single_mutants(wild_type, names, scores)
    row_indices = [
        index
        for index, symbol in enumerate(wild_type.alphabet)
        if symbol != GAP or np.isfinite(matrix[index]).any()
    ]
    matrix = matrix[row_indices]
    row_symbols = [wild_type.alphabet[index] for index in row_indices]
    wild_type_symbols = [
        wild_type.normalize_symbol(residue.symbol) for residue in wild_type.residues.values()
    ]
    finite_scores = matrix[np.isfinite(matrix)]
    color_limit = float(np.percentile(np.abs(finite_scores), 99)) if finite_scores.size else 1

    panel_count = math.ceil(len(wild_type_symbols) / _MAX_POSITIONS_PER_PANEL)
    positions_per_panel = math.ceil(len(wild_type_symbols) / panel_count)
    figure_width = max(2.2 + 0.13 * positions_per_panel, 5)
    figure_height = 0.5 + panel_count * (0.6 + 0.13 * len(row_symbols))
    figure = Figure((figure_width, figure_height))
    for index in range(panel_count):
        axes = figure.add_subplot(panel_count, 1, index + 1, facecolor="#bbbbbb")
        start = index * positions_per_panel
        columns = slice(start, start + positions_per_panel)
        image = _plot_scan_panel(
            axes,
            matrix[:, columns],
            row_symbols=row_symbols,
            wild_type_symbols=wild_type_symbols[columns],
            first_position=wild_type.first_position + start,
            position_count=positions_per_panel,
            color_limit=color_limit,
        )
    figure.supxlabel("residue", fontsize=10)
    figure.colorbar(image, ax=figure.axes, label="log p(mutant) - log p(wild type)", shrink=0.7)
    return figure


def _plot_scan_panel(
    axes: Axes,
    scores: NDArray[np.float64],
    *,
    row_symbols: list[str],
    wild_type_symbols: list[str],
    first_position: int,
    position_count: int,
    color_limit: float,
) -> AxesImage:
    """Plot (residues, positions) scores on axes that have room for `position_count` positions."""
    left = first_position - 0.5
    right = left + len(wild_type_symbols)
    bottom = len(row_symbols) - 0.5
    top = -0.5
    image = axes.imshow(
        scores,
        "RdBu",
        extent=(left, right, bottom, top),
        vmin=-color_limit,
        vmax=color_limit,
        aspect="auto",
        interpolation="nearest",
    )
    dot_rows = {
        position: row_symbols.index(symbol)
        for position, symbol in enumerate(wild_type_symbols, first_position)
        if symbol in row_symbols
    }
    axes.scatter(list(dot_rows), list(dot_rows.values()), 5, "black")
    axes.set(xlim=(left, left + position_count), ylim=(bottom, top))
    axes.set_yticks(range(len(row_symbols)), row_symbols, fontsize=7)
    _set_position_ticks(axes, position_count)
    axes.tick_params("x", labelsize=8)
    return image
