"""The plot of the most important hidden units: their columns, and their activity over time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from .labels import make_labels
from .plots import chart

_FIGURE_WIDTH = 13
_OVERVIEW_HEIGHT = 2.6
_UNIT_HEIGHT = 1.35
_MEMBER_FRACTION = 0.5
"""A unit's main columns have at least this fraction of its largest absolute weight."""
_MAX_LISTED_COLUMNS = 5
_MAX_NAME_WIDTH = 14
_MAX_STEM_COUNT = 500
_COLOR_PERCENTILE = 99.5


class UnitSummary(NamedTuple):
    """One hidden unit."""

    unit_index: int
    weights: NDArray[Any]
    """Shape (columns,)."""
    activations: NDArray[Any]
    """Shape (trials, bins)."""


@chart
def plot_units(
    units: Sequence[UnitSummary],
    importances: NDArray[Any],
    column_names: Sequence[str],
    time_label: str,
) -> Figure:
    """Plot a row for each of `units`, below an overview that has the `importances` of all units."""
    heights = [_OVERVIEW_HEIGHT, _UNIT_HEIGHT * len(units) + 0.5]
    figure = Figure((_FIGURE_WIDTH, sum(heights)))
    upper_figure, lower_figure = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    importance_axes, map_axes = upper_figure.subplots(1, 2, width_ratios=(2, 3))
    _plot_importances(importance_axes, importances, len(units))
    _plot_sorted_weights(map_axes, units)
    grid = lower_figure.subplots(len(units), 2, sharex="col", squeeze=False, width_ratios=(2, 3))
    for (weight_axes, activity_axes), unit in zip(grid, units, strict=True):
        _plot_weights(weight_axes, unit, column_names)
        _plot_activity(activity_axes, unit.activations)
    for axes, label in zip(grid[-1], ("column", time_label), strict=True):
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    names = ", ".join(f"h{unit.unit_index}" for unit in units)
    figure.set_label(f"the {len(units)} most important of {len(importances):,} units: {names}")
    return figure


def _plot_importances(axes: Any, importances: NDArray[Any], plotted_count: int) -> None:
    values = np.sort(importances)[::-1]
    edges = np.arange(len(values) + 1) + 0.5
    axes.stairs(values, edges, fill=True, color="0.75")
    axes.stairs(values[:plotted_count], edges[: plotted_count + 1], fill=True, color="C0")
    axes.set(title="Importance of the hidden units", xlabel="rank", ylabel="nats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _normalize_weights(weights: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(weights / (float(np.abs(weights).max()) or 1))


def sort_main_columns(weights: NDArray[Any]) -> NDArray[np.intp]:
    """Return the main columns of normalized `weights`, of shape (units, columns), grouped by unit.

    A column goes to the unit in which it has the largest fraction of the squared weights. So a unit
    that weights every column, such as a detector of silence, does not break up the others' groups.
    """
    is_main = np.abs(weights) >= _MEMBER_FRACTION
    squares = np.square(weights)
    fractions = squares / squares.sum(1, keepdims=True).clip(1)
    owners = (fractions * is_main).argmax(0)
    order = np.lexsort((-weights[owners, np.arange(len(owners))], owners))
    return np.asarray(order[is_main.any(0)[order]])


def _plot_sorted_weights(axes: Any, units: Sequence[UnitSummary]) -> None:
    """Plot the weights of the units' main columns, grouped by unit."""
    weights = np.array([_normalize_weights(unit.weights) for unit in units])
    order = sort_main_columns(weights)
    if not len(order):
        axes.set_axis_off()
        return
    extent = 0, len(order), len(units) - 0.5, -0.5
    style = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    heat_map = axes.imshow(weights[:, order], "RdBu_r", vmin=-1, vmax=1, **style)
    step = len(units) // 13 + 1
    labels = [f"h{unit.unit_index}" for unit in units[::step]]
    axes.set_yticks(range(0, len(units), step), labels, fontsize=8)
    axes.set(title="Their main columns, grouped by unit", xlabel="number of columns")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.figure.colorbar(heat_map, label="weight / the unit's largest", pad=0.01)


def _plot_weights(axes: Any, unit: UnitSummary, column_names: Sequence[str]) -> None:
    """Plot each column's weight, and color and name the main columns."""
    weights = unit.weights
    positions = np.arange(1, len(weights) + 1)
    is_main = np.abs(_normalize_weights(weights)) >= _MEMBER_FRACTION
    colors = {"0.7": ~is_main, "C3": is_main & (weights > 0), "C0": is_main & (weights < 0)}
    for color, mask in colors.items():
        if len(weights) <= _MAX_STEM_COUNT:
            axes.vlines(positions[mask], 0, weights[mask], color)
        else:
            axes.plot(positions[mask], weights[mask], ".", color=color, markersize=2)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_ylabel("weight")
    main_count = int(is_main.sum())
    listed = np.argsort(-np.abs(weights), kind="stable")[: min(main_count, _MAX_LISTED_COLUMNS)]
    labels = make_labels([column_names[index] for index in listed], _MAX_NAME_WIDTH)
    names = ", ".join(labels.texts)
    if main_count > len(listed):
        names += f" and {main_count - len(listed):,} more"
    title = f"h{unit.unit_index}: columns {names}" if main_count else f"h{unit.unit_index}"
    axes.set_title(title, font=labels.font_path, fontsize=10, loc="left")


def _plot_activity(axes: Any, activations: NDArray[Any]) -> None:
    """Plot one trial as a line, or several as a heat map."""
    trial_count, bin_count = activations.shape
    if trial_count == 1:
        axes.plot(np.arange(1, bin_count + 1), activations[0], color="black", linewidth=0.5)
        axes.margins(x=0)
        axes.set_ylabel("activation")
        return
    low, high = np.percentile(activations, (100 - _COLOR_PERCENTILE, _COLOR_PERCENTILE))
    extent = 0.5, bin_count + 0.5, trial_count + 0.5, 0.5
    heat_map = axes.imshow(activations, "Greys", vmin=low, vmax=high, aspect="auto", extent=extent)
    axes.set_ylabel("trial")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.figure.colorbar(heat_map, label="activation", pad=0.01, aspect=8)
