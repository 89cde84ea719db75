"""The plot of samples beside real rows."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import NDArray

from .labels import make_labels
from .plots import chart

Pair = tuple[NDArray[Any], NDArray[Any]]
"""For the real rows, and for the samples."""
Triple = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""For a reference half of the real rows, for the other half, and for the samples."""

_SETS = {"real": "C0", "samples": "C1"}
_MAX_POINT_COUNT = 20_000
_MAX_PLOTTED_COLUMN_COUNT = 12
_MAX_LABEL_WIDTH = 20
_MAX_TITLE_WIDTH = 120
_MIN_DISTANCE_LIMIT = 0.2
_MAX_COUNT_BINS = 80
_FIGURE_WIDTH = 12.5
_ROW_HEIGHT = 4
_COLUMN_PANEL_HEIGHT = 3.5


class BinaryPlotData(Protocol):
    """The statistics that only binary rows have. See `measure.binary_statistics`."""

    @property
    def row_count(self) -> int: ...

    @property
    def count_probabilities(self) -> Triple: ...

    @property
    def pair_probabilities(self) -> Triple: ...

    @property
    def triple_correlations(self) -> Triple: ...


@chart
def plot_overview(
    data: Mapping[str, Pair],
    title: str,
    columns: Sequence[Mapping[str, Any]] = (),
    binary_data: BinaryPlotData | None = None,
) -> Figure:
    """Plot `data`, and below it any `binary_data` and any results for the `columns` of a table."""
    row_count = 3 if binary_data else 2
    heights = [_ROW_HEIGHT * row_count, *([_COLUMN_PANEL_HEIGHT] if columns else [])]
    figure = Figure((_FIGURE_WIDTH, sum(heights)))
    figure.suptitle(textwrap.fill(title, _MAX_TITLE_WIDTH))
    subfigures = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if columns:
        _plot_columns(subfigures[1], columns)
    grid = subfigures[0].subplots(row_count, 3)
    first, second, shares, means, covariances, nearest = grid[:2].flat
    for axes, start in ((first, 0), (second, 2)):
        for (name, color), points in zip(_SETS.items(), data["components"], strict=True):
            axes.scatter(
                *points[:, start : start + 2].T, s=5, c=color, alpha=0.45, lw=0, label=name
            )
        axes.set(xlabel=f"component {start + 1}", ylabel=f"component {start + 2}")
        axes.set_title("The real rows' principal components")
    first.legend(markerscale=3)
    _plot_cluster_fractions(shares, data["shares"])
    scale = 0 if binary_data else 1  # the means and covariances of sparse bits are all small
    _plot_agreement(means, data["means"], "Column means", scale)
    _plot_agreement(covariances, data["covariances"], "Covariances of pairs of columns", scale / 10)
    nearest.hist(data["nearest"], 30, color=list(_SETS.values()), histtype="step")
    nearest.set(title="Distance to the nearest real row", xlabel="distance", ylabel="rows")
    if binary_data:
        _plot_binary_data(grid[2], binary_data)
    return figure


def _plot_binary_data(row: Any, data: BinaryPlotData) -> None:
    """Plot three panels with logarithmic axes, on which rare events are visible."""
    counts, pairs, triples = row
    _plot_count_distribution(counts, data.count_probabilities)
    resolution = 10 ** -np.floor(np.log10(data.row_count))
    _plot_log_agreement(pairs, data.pair_probabilities, resolution)
    pairs.set_title("Probability that two units are active")
    _plot_log_agreement(triples, data.triple_correlations, resolution)
    triples.set_title("Third-order correlations")


def _plot_count_distribution(axes: Any, probabilities: Triple) -> None:
    """Plot the probability of each count, averaged in bins if there are many counts."""
    reference, real, samples = probabilities
    observed_counts = np.flatnonzero(reference + real + samples)
    bin_width = np.ptp(observed_counts) // _MAX_COUNT_BINS + 1
    starts = np.arange(observed_counts[0], observed_counts[-1] + 1, bin_width)
    for (name, color), values in zip(_SETS.items(), ((reference + real) / 2, samples), strict=True):
        means = np.add.reduceat(values, starts) / bin_width
        means[means == 0] = np.nan
        axes.plot(starts + (bin_width - 1) / 2, means, ".-", color=color, linewidth=1, label=name)
    axes.set(title="Number of active units", xlabel="active units in a row", ylabel="probability")
    axes.set_yscale("log")
    _format_log_ticks(axes.yaxis)
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    axes.legend()


def _plot_log_agreement(axes: Any, values: Triple, linear_limit: float) -> None:
    """Plot both sets against the reference, on axes that are linear only within `linear_limit` of 0."""
    reference, *sets = map(_thin_points, values)
    if not len(reference):
        axes.set_axis_off()
        return
    size = 20 if len(reference) < 200 else 3
    colors = np.tile(to_rgba_array(list(_SETS.values())), (len(reference), 1))
    interleaved = np.column_stack(sets).ravel()  # so that neither set hides the other
    axes.scatter(reference.repeat(len(sets)), interleaved, s=size, c=colors, alpha=0.5, lw=0)
    axes.set_xscale("symlog", linthresh=linear_limit)
    axes.set_yscale("symlog", linthresh=linear_limit)
    _format_log_ticks(axes.xaxis)
    _format_log_ticks(axes.yaxis)
    axes.tick_params("x", rotation=30, rotation_mode="xtick")
    minimum = np.min([reference, *sets], initial=0)
    maximum = np.max([reference, *sets], initial=linear_limit)
    limits = 1.5 * minimum - 0.2 * linear_limit, 1.5 * maximum
    axes.plot(limits, limits, color="grey", linewidth=0.7)
    axes.set(xlim=limits, ylim=limits, xlabel="one half of the real rows")
    axes.set_ylabel("the other half, and samples")


def _format_log_ticks(axis: Any) -> None:
    """Replace the default labels, which are formulas that the style does not parse."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _plot_columns(figure: Any, columns: Sequence[Mapping[str, Any]]) -> None:
    """Plot the largest distances, and the largest rates of empty cells if there are any."""
    incomplete_columns = [column for column in columns if any(column["empty_rate"].values())]
    axes = figure.subplots(1, 2 if incomplete_columns else 1, squeeze=False)[0]
    distances = {column["column"]: [column["distance"] or 0] for column in columns}
    _plot_column_bars(axes[0], distances, ["C2"])
    axes[0].set(title="Distance from the real column", xlabel="distance")
    axes[0].set_xlim(0, max(axes[0].get_xlim()[1], _MIN_DISTANCE_LIMIT))
    if incomplete_columns:
        percentages = {
            column["column"]: [100 * column["empty_rate"][name] for name in _SETS]
            for column in incomplete_columns
        }
        _plot_column_bars(axes[1], percentages, list(_SETS.values()))
        axes[1].set(title="Empty cells", xlabel="%")
        axes[1].legend(list(_SETS), loc="upper left", bbox_to_anchor=(1, 1))


def _plot_column_bars(axes: Any, values: Mapping[str, list[float]], colors: list[str]) -> None:
    """Plot a bar of each color for the columns that have the largest `values`."""
    names = sorted(values, key=lambda name: -max(values[name]))[:_MAX_PLOTTED_COLUMN_COUNT]
    positions = np.arange(len(names))
    height = 0.8 / len(colors)
    for index, color in enumerate(colors):
        offset = (index + 0.5) * height - 0.4
        axes.barh(positions + offset, [values[name][index] for name in names], height, color=color)
    labels = make_labels(names, _MAX_LABEL_WIDTH)
    axes.set_yticks(positions, labels.texts, font=labels.font_path, parse_math=False)
    axes.invert_yaxis()
    if len(names) < len(values):
        axes.set_ylabel(f"largest {len(names)} of {len(values):,}")


def _plot_cluster_fractions(axes: Any, fractions: Pair) -> None:
    order = np.argsort(-fractions[0], kind="stable")
    positions = np.arange(len(order)) + 1
    for offset, color, values in zip((-0.2, 0.2), _SETS.values(), fractions, strict=True):
        axes.bar(positions + offset, 100 * values[order], 0.4, color=color)
    axes.set(title="Cluster shares", xlabel="cluster", ylabel="%", xticks=positions)


def _plot_agreement(axes: Any, values: Pair, title: str, min_limit: float) -> None:
    """Points on the diagonal agree. The axes extend to at least `min_limit`, so noise looks small."""
    real, samples = map(_thin_points, values)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.7)
    axes.scatter(real, samples, s=20 if len(real) < 200 else 4, c="C2", alpha=0.6, lw=0)
    axes.set(title=title, xlabel="real", ylabel="samples")
    axes.update_datalim([(min_limit, min_limit)])
    axes.set_aspect("equal", "datalim")


def _thin_points(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _MAX_POINT_COUNT + 1]
