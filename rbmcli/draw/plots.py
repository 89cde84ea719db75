"""Charts."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from PIL import Image

from ..progress import track_stage
from .labels import make_labels

# Users' names must come out as they are, and "$" would otherwise start a formula.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False}
_STYLE["figure.constrained_layout.use"] = True
_SIGNED: Any = {"cmap": "RdBu_r", "aspect": "auto", "interpolation": "nearest"}
_IN_CELL: Any = {"ha": "center", "va": "center", "fontsize": 8}
_CURVES: dict[str, dict[str, str | None]] = {
    "reconstruction error": {
        "reconstruction_error": "training (sampled)",
        "valid_reconstruction_error": "validation",
    },
    "validation log-likelihood": {"valid_log_likelihood": None},
    "leading singular values of the weights": {"singular_values": None},
    "loss": {"loss": "training", "valid_loss": "validation"},
    "validation error rate": {"valid_error_rate": None},
}
"""Each panel's lines, by their keys in a record, with their names in its legend."""
_MAX_LABELS = 80
_MAX_WEIGHT_MAP_ROWS = 1000
_MAX_ACTIVATION_MAP_ROWS = 100
_MAX_NORMALIZED_ACTIVATION = 3
_MIN_PANEL_FRACTION = 0.6
"""Of the width of the widest panel."""
_MAX_SITE_MAPS = 8
_MAX_COLUMN_NAME_WIDTH = 40
_MAX_CLASS_NAME_WIDTH = 30


class UnitBlock(NamedTuple):
    """Adjacent hidden units of one type."""

    type_name: str
    is_binary: bool
    span: slice


def chart[**Arguments](plot: Callable[Arguments, Figure]) -> Callable[Arguments, Image.Image]:
    """Decorate `plot` to return its figure as an image, with any label as `info["description"]`."""

    @functools.wraps(plot)
    def render(*arguments: Arguments.args, **options: Arguments.kwargs) -> Image.Image:
        with track_stage("Plotting"), matplotlib.rc_context(_STYLE):
            figure = plot(*arguments, **options)
            pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        if description := figure.get_label():
            image.info["description"] = description
        return image

    return render


@chart
def curves(pretraining: Sequence[Any], fine_tuning: Sequence[Any]) -> Figure:
    """From the records of each epoch: a row of panels for each layer, and one for any fine-tuning."""
    by_layer = itertools.groupby(pretraining, lambda record: record["layer"])
    stages = {f"Layer {layer}": list(records) for layer, records in by_layer}
    stages |= {"Fine-tuning": list(fine_tuning)} if fine_tuning else {}
    shown = {
        title: [
            name for name, lines in _CURVES.items() if any(lines.keys() & one for one in records)
        ]
        for title, records in stages.items()
    }
    across = max(map(len, shown.values()))
    figure = Figure((max(4.4 * across, 6.5), 3.8 * len(stages)))
    for row, (title, records) in enumerate(stages.items()):
        for column, name in enumerate(shown[title], 1):
            axes = figure.add_subplot(len(stages), across, row * across + column)
            _curves(axes, records, _CURVES[name])
            axes.set(title=title, xlabel="epoch", ylabel=name)
    return figure


def _curves(axes: Any, records: Sequence[Any], labels: dict[str, str | None]) -> None:
    for key, label in labels.items():
        if points := [(record["epoch"], record[key]) for record in records if key in record]:
            marker = "o" if len(points) < 40 else ""
            axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, label=label)
        if key.endswith("_rate"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    if all(labels.values()):
        axes.legend()


@chart
def weight_map(weights: NDArray[Any], columns: Sequence[str] | None) -> Figure:
    """Plot `weights`, of shape (columns, hidden units), as a heat map.

    Columns and units have the names that the `given` option takes: 1, 2 or `columns`, and h0, h1.
    """
    height, width = weights.shape
    figure = Figure((np.clip(3 + 0.12 * width, 6, 14), np.clip(1.5 + 0.17 * height, 3.5, 12)))
    axes = figure.subplots()
    limit = float(np.percentile(np.abs(weights), 99.5)) or 1.0
    extent = -0.5, width - 0.5, height + 0.5, 0.5
    row_step = math.ceil(height / _MAX_WEIGHT_MAP_ROWS)
    heat_map = axes.imshow(weights[::row_step], vmin=-limit, vmax=limit, extent=extent, **_SIGNED)
    _label_hidden_units(axes)
    if columns:
        step = math.ceil(height / _MAX_LABELS)
        labels = make_labels(columns[::step], _MAX_COLUMN_NAME_WIDTH)
        axes.set_yticks(range(1, height + 1, step), labels.texts, font=labels.font_path, fontsize=8)
    else:
        axes.set_ylabel("column")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if row_step > 1:
        axes.set_title(f"One column in {row_step} is shown")
    figure.colorbar(heat_map, label="weight")
    return figure


def _label_hidden_units(axes: Any) -> None:
    """Label the x axis with the units' names, as in the `given` option and the feature columns."""
    axes.set_xlabel("hidden unit")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("h{x:.0f}")


@chart
def activations(values: NDArray[Any], blocks: Sequence[UnitBlock]) -> Figure:
    """Plot `values`, of shape (rows, hidden units), as a heat map and two histograms for each block.

    Unit types differ in range, so each of `blocks` has its own scales.
    """
    figure = Figure((5 + 5 * len(blocks), 6.5))
    widths = np.array([block.span.stop - block.span.start for block in blocks], float)
    width_ratios = (widths / widths.max()).clip(_MIN_PANEL_FRACTION)
    panels = figure.subfigures(1, len(blocks), squeeze=False, width_ratios=width_ratios)[0]
    for panel, block in zip(panels, blocks, strict=True):
        axes = panel.subplot_mosaic([["map", "map"], ["units", "all"]])
        block_values = values[:, block.span]
        _plot_activation_map(axes["map"], block_values, block)
        value_range = min(float(block_values.min()), 0), max(float(block_values.max()), 1)
        axes["units"].hist(block_values.mean(0), 50, range=value_range)
        axes["units"].set(xlabel="a unit's mean activation", ylabel="units")
        axes["all"].hist(block_values.ravel(), 50, range=value_range)
        axes["all"].set(xlabel="activation", ylabel="count")
    return figure


def _plot_activation_map(axes: Any, values: NDArray[Any], block: UnitBlock) -> None:
    """Plot evenly spaced rows of `values`, whose columns are the units of `block`."""
    rows = values[:: math.ceil(len(values) / _MAX_ACTIVATION_MAP_ROWS)]
    label = "activation"
    style: dict[str, Any] = {"cmap": "viridis", "aspect": "auto", "interpolation": "nearest"}
    if not block.is_binary:
        # Unbounded units of one type can differ in scale by orders of magnitude.
        root_mean_squares = np.sqrt(np.square(values, dtype=float).mean(0))
        rows = rows / np.where(root_mean_squares > 0, root_mean_squares, 1)
        label = "activation / the unit's root mean square"
        style |= {"vmin": 0, "vmax": _MAX_NORMALIZED_ACTIVATION}
        if values.min() < 0:
            style |= {**_SIGNED, "vmin": -_MAX_NORMALIZED_ACTIVATION}
    extent = block.span.start - 0.5, block.span.stop - 0.5, len(rows) + 0.5, 0.5
    heat_map = axes.imshow(rows, extent=extent, **style)
    _label_hidden_units(axes)
    axes.set(title=f"{block.type_name} units", ylabel=f"{len(rows)} rows, evenly spaced")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.figure.colorbar(heat_map, label=label)


@chart
def codes(
    points: NDArray[Any], axis_name: str, color_values: Any, classes: Sequence[str], label_name: str
) -> Figure:
    """Plot `points`, of shape (rows, 1 or 2).

    `color_values` are numbers or None; or with `classes`, indices into those and -1 for no class.
    """
    figure = Figure((8.5, 7))
    axes = figure.subplots()
    size = float(np.clip(2e4 / len(points), 5, 30))
    x, y = np.pad(points, [(0, 0), (0, 2 - points.shape[1])]).T
    axes.set(xlabel=f"{axis_name} 1", ylabel=f"{axis_name} 2")
    if classes:
        palette = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"]
        colors = np.vstack([palette(np.arange(len(classes)) % palette.N), [0.85, 0.85, 0.85, 1]])
        order = np.random.default_rng(0).permutation(len(x))  # so that no class hides the others
        order = order[np.argsort(color_values[order] >= 0, kind="stable")]
        axes.scatter(x[order], y[order], size, colors[color_values[order]], linewidths=0)
        if len(classes) <= palette.N:
            markers = [axes.scatter([], [], 30, [color]) for color in colors[:-1]]
            _add_legend(figure, markers, classes, label_name)
    elif color_values is None:
        axes.scatter(x, y, size, linewidths=0)
    else:
        labels = make_labels([label_name])
        color_bar = figure.colorbar(axes.scatter(x, y, size, color_values, linewidths=0))
        color_bar.set_label(labels.texts[0], font=labels.font_path)
    return figure


def _add_legend(figure: Figure, markers: list[Any], classes: Sequence[str], title: str) -> None:
    labels = make_labels([title, *classes], _MAX_CLASS_NAME_WIDTH)
    font = FontProperties(fname=labels.font_path)
    title_text, *class_texts = labels.texts
    figure.legend(
        markers,
        class_texts,
        title=title_text,
        prop=font,
        title_fontproperties=font,
        loc="outside right upper",
    )


@chart
def site_maps(weights: NDArray[Any], alphabet: str, count: int) -> Figure:
    """Plot a heat map of residues by sites for each of the strongest hidden units, up to `count`.

    `weights` has shape (sites, alphabet size, hidden units).
    """
    maps = weights.T
    unit_indices = np.argsort(-np.square(maps).sum((1, 2)))[: min(count, _MAX_SITE_MAPS)]
    column_count = min(len(unit_indices), 2)
    row_count = math.ceil(len(unit_indices) / column_count)
    figure = Figure((6.5 * column_count, row_count * (0.8 + 0.09 * len(alphabet)) + 0.5))
    limit = float(np.abs(maps).max()) or 1.0
    extent = 0.5, maps.shape[2] + 0.5, len(alphabet) - 0.5, -0.5
    for panel_number, unit_index in enumerate(unit_indices, 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        heat_map = axes.imshow(maps[unit_index], vmin=-limit, vmax=limit, extent=extent, **_SIGNED)
        axes.set_yticks(range(len(alphabet)), list(alphabet), fontsize=6)
        axes.set_title(f"hidden unit h{unit_index}", fontsize=9)
    figure.supxlabel("site")
    figure.colorbar(heat_map, ax=figure.axes, label="weight", shrink=0.5)
    if len(unit_indices) < len(maps):
        figure.set_label(f"the strongest {len(unit_indices)} of {len(maps):,} hidden units")
    return figure


@chart
def correlations(real: NDArray[Any], sampled: NDArray[Any], pearson: float) -> Figure:
    figure = Figure((6.5, 5.6))
    axes = figure.subplots()
    ends = float(min(real.min(), sampled.min())), float(max(real.max(), sampled.max()))
    shown = axes.hexbin(real, sampled, gridsize=120, bins="log", mincnt=1, extent=(*ends, *ends))
    axes.plot(ends, ends, color="grey", linewidth=0.7)
    axes.set_title(f"Connected pair frequencies: r = {pearson:.3f}")
    axes.set(xlabel="data", ylabel="samples")
    figure.colorbar(shown, label="pairs", format="{x:,.0f}")
    return figure


@chart
def confusion(table: Sequence[Sequence[int]], classes: Sequence[str]) -> Figure:
    """Plot the counts in `table`, of shape (true classes, predicted classes), shaded by row."""
    counts = np.array(table)
    size = float(np.clip(2.5 + 0.35 * len(classes), 5, 13))
    figure = Figure((size, size))
    axes = figure.subplots()
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(fractions, "Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    step = math.ceil(len(classes) / _MAX_LABELS)
    ticks = range(0, len(classes), step)
    labels = make_labels(classes[::step], _MAX_CLASS_NAME_WIDTH)
    rotation = 90 if max(map(len, labels.texts)) > 2 else 0
    axes.set_xticks(ticks, labels.texts, font=labels.font_path, rotation=rotation)
    axes.set_yticks(ticks, labels.texts, font=labels.font_path)
    if step == 1:
        for row, column in np.argwhere(counts).tolist():
            color = "white" if fractions[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], color=color, **_IN_CELL)
    return figure
