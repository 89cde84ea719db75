"""Converts between a matrix of rows and an array whose columns are along any one axis.

The other axes index the rows, in C order. In a recording they are trials and time bins.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, OptionError

_MIN_TIME_BLOCK_COUNT = 50
_DEFAULT_HELD_OUT_FRACTION = 0.2


class Layout(NamedTuple):
    """The shape of an array, and the meaning of its axes."""

    shape: tuple[int, ...]
    column_axis: int
    trial_axis: int | None
    """None if at most one axis indexes the rows."""

    @property
    def row_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis != self.column_axis]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.row_axes)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return math.prod(self.row_shape), self.shape[self.column_axis]

    @property
    def trial_count(self) -> int:
        return 1 if self.trial_axis is None else self.shape[self.trial_axis]

    @property
    def bin_count(self) -> int:
        """The number of rows in each trial."""
        return math.prod(self.row_shape) // self.trial_count

    def describe(self) -> str:
        return f"{self.trial_count:,} trials (axis {self.trial_axis}) of {self.bin_count:,} bins"

    def resize_axis(self, axis: int, size: int) -> "Layout":
        return self._replace(shape=(*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def flatten_array(self, array: Any) -> Any:
        """Return a dense or sparse array, or a slice of it along the first axis, as a matrix."""
        if self.column_axis < array.ndim - 1:
            array = array.transpose((*self.row_axes, self.column_axis))
        return array.reshape((math.prod(array.shape[:-1]), array.shape[-1]))

    def restore_array(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Invert `flatten_array`, for a matrix with any number of columns. The result is a view."""
        return np.moveaxis(rows.reshape(*self.row_shape, -1), -1, self.column_axis)

    def get_row_indices(self) -> NDArray[np.intp]:
        """Return the row of each bin in each trial, with shape (trials, bins)."""
        indices = np.arange(self.matrix_shape[0]).reshape(self.row_shape)
        if self.trial_axis is not None:
            indices = np.moveaxis(indices, self.row_axes.index(self.trial_axis), 0)
        return indices.reshape(self.trial_count, -1)

    def locate_rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return each row's trial index and bin index."""
        return np.divmod(self.get_row_indices().ravel().argsort(), self.bin_count)

    def repeat_for_rows(self, trial_values: NDArray[Any]) -> NDArray[Any]:
        """Return the value of each row's trial."""
        trial_indices, _ = self.locate_rows()
        return np.asarray(trial_values[trial_indices])

    def has_trials_for(self, fraction: float) -> bool:
        """Return whether holding out `fraction` leaves at least one whole trial on each side."""
        return min(fraction, 1 - fraction) * self.trial_count > 1 - 1e-9

    def group_rows(self, fraction: float = _DEFAULT_HELD_OUT_FRACTION) -> NDArray[np.intp]:
        """Return each row's group, for holding out `fraction`. Adjacent bins are not independent.

        A group is a trial or, if those are too few, a block of consecutive bins of all the trials.
        """
        trial_indices, bin_indices = self.locate_rows()
        if self.has_trials_for(fraction):
            return trial_indices
        block_count = max(_MIN_TIME_BLOCK_COUNT, math.ceil(1 / min(fraction, 1 - fraction)))
        return bin_indices * min(block_count, self.bin_count) // self.bin_count

    def select_rows(self, indices: NDArray[np.intp]) -> "Layout":
        """Return the layout of the rows at `indices`: one trial, unless they form a subarray."""
        coordinates = np.unravel_index(indices, self.row_shape or (1,))
        sizes = [len(np.unique(values)) for values in coordinates]
        if math.prod(sizes) != len(indices) or (np.diff(indices) <= 0).any():
            sizes = [1] * len(self.row_axes)
            time_axis = max(set(self.row_axes) - {self.trial_axis}, default=0)
            sizes[self.row_axes.index(time_axis)] = len(indices)
        sizes.insert(self.column_axis, self.shape[self.column_axis])
        return self._replace(shape=tuple(sizes))


class Axes(NamedTuple):
    """The options that set an array's layout."""

    column_axis: int | None = None
    trial_axis: int | None = None
    default: Layout | None = None
    """The layout of a model's training data. It applies to an array with as many axes and columns."""

    def select_layout(self, shape: tuple[int, ...], source: str) -> Layout | None:
        """Return the layout of an array of `shape`, or None if no option applies to it."""
        column_axis, trial_axis, default = self
        if column_axis is None and default and _matches_layout(shape, default, source):
            column_axis = default.column_axis
            trial_axis = default.trial_axis if trial_axis is None else trial_axis
        if column_axis is None:
            return None
        for name, axis in ("column_axis", column_axis), ("trial_axis", trial_axis):
            if axis is not None and axis >= len(shape):
                raise OptionError(
                    f"`{name}={axis}` is out of range for {source}, which has the shape {shape}."
                    " Axes are numbered from 0."
                )
        if trial_axis is not None and (trial_axis == column_axis or len(shape) < 3):
            raise OptionError(
                f"`trial_axis={trial_axis}` needs separate axes of trials, columns and time bins,"
                f" but {source} has the shape {shape}, with its columns along axis {column_axis}."
            )
        if len(shape) == 1:  # a vector is one row
            return None
        if trial_axis is None and len(shape) > 2:
            trial_axis = 1 if column_axis == 0 else 0
        return Layout(tuple(shape), column_axis, trial_axis)


def _matches_layout(shape: tuple[int, ...], layout: Layout, source: str) -> bool:
    axis = layout.column_axis
    if len(shape) != len(layout.shape) or shape[axis] != layout.shape[axis]:
        return False
    if axis == 0 and shape == (shape[0], shape[0]):
        raise DataError(
            f"The orientation of {source} is ambiguous: it is square, and the model's training data"
            " had its columns along axis 0. Pass `column_axis=0` or `column_axis=1`."
        )
    return True
