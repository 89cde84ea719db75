"""Fits the number of active units in a row of sparse binary data, such as a neural recording.

That number has little effect on the likelihood, so gradient steps fit it poorly, in two ways. Random
weights seldom develop a unit for the all-zero row, which such data often has in excess. And the mean
count is a slow mode of the persistent chains, so the last updates leave it off by a few percent.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws
from ..model.rbm import RBM
from ..rows import spread_sample
from ..sampling.annealing import Report, Walker

_MAX_SPARSE_MEAN = 0.35
_MIN_ZERO_ROW_FRACTION = 0.03
_MIN_HIDDEN_COUNT = 16
_DETECTOR_WEIGHT = -3.0
_DETECTOR_BIAS = -1.0
_CHAIN_COUNT = 400
_BURN_IN_SWEEPS = 200  # the mixing test has passed within as many
_MIN_SWEEPS = 2 * _BURN_IN_SWEEPS
_MAX_SWEEPS = 4000
_SWEEPS_PER_MEASUREMENT = 10
_MAX_SHIFT_DEVIATIONS = 0.25
"""The largest correction, in standard deviations of the count. Newton's step is accurate within it."""


def is_sparse_binary(rbm: RBM) -> bool:
    """Return whether the visible units are binary, and mostly zero in the training rows."""
    is_binary = all(block.unit.is_binary for block in rbm.inputs)
    return is_binary and rbm.input_means().mean() < _MAX_SPARSE_MEAN


def add_zero_row_detector(rbm: RBM, rows: NDArray[Any]) -> None:
    """Initialize hidden unit 0 to be on only for an all-zero row, if `rows` has enough of those."""
    is_possible = rbm.hidden_unit.is_binary and rbm.hidden.width >= _MIN_HIDDEN_COUNT
    zero_row_fraction = np.mean(~rows.any(1))
    if is_possible and is_sparse_binary(rbm) and zero_row_fraction >= _MIN_ZERO_ROW_FRACTION:
        for parameter, value in (rbm.weights, _DETECTOR_WEIGHT), (rbm.hidden.bias, _DETECTOR_BIAS):
            values = rbm.backend.to_numpy(parameter)
            values[..., 0] = value
            rbm.backend.write(parameter, values)


def match_mean_count(
    rbm: RBM,
    rows: NDArray[Any],
    means: NDArray[Any],
    sweep_budget: float,
    draws: Draws,
    report: Report | None = None,
) -> None:
    """Shift all the visible biases alike, so that the mean count of active units is `means.sum()`.

    This is one Newton step on the likelihood. The RBM's chains must mix; they start at some of `rows`.
    Nothing changes if `sweep_budget`, for all the chains together, is too small for an estimate.
    """
    sweep_count = int(min(sweep_budget / _CHAIN_COUNT, _MAX_SWEEPS))
    if sweep_count < _MIN_SWEEPS:
        return
    backend = rbm.backend
    starts = np.resize(spread_sample(rows, _CHAIN_COUNT), (_CHAIN_COUNT, rows.shape[1]))
    walker = Walker(rbm, backend.array(starts), sweep_count, draws.branch("activity"))
    walker.run(_BURN_IN_SWEEPS, report)
    measurements = []
    while walker.done + _SWEEPS_PER_MEASUREMENT <= sweep_count:
        walker.run(_SWEEPS_PER_MEASUREMENT, report)
        measurements.append(backend.to_numpy(backend.sum_rows(walker.v.T)))
    counts = np.array(measurements, float)
    if deviation := counts.std():
        error = (means.sum() - counts.mean()) / deviation
        shift = np.clip(error, -_MAX_SHIFT_DEVIATIONS, _MAX_SHIFT_DEVIATIONS) / deviation
        backend.write(rbm.visible.bias, backend.to_numpy(rbm.visible.bias) + shift)
