"""Connected correlations between discrete columns, in data and in samples."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Backend
from ...errors import DataError
from ...limits import require_memory
from ...measure.clusters import with_mixture
from ...measure.moments import column_moments
from ...options.training import DEFAULT_IDENTITY_THRESHOLD
from ...progress import track_stage
from ...rows import spread_sample
from ...sampling import generate
from ...sampling.annealing import Report, sweep_work
from ...sampling.forward import ForwardPass, Inputs
from .discrete_units import DiscreteUnits, find_discrete_units
from .job import Job

_log = logging.getLogger(__name__)

_MAX_COLUMN_COUNT = 6000
"""Of a wider model, evenly spaced units with about this many visible columns are compared."""
_BYTES_PER_SAMPLED_VALUE = 12


def compute_data_and_sample_correlations(
    job: Job,
    samples: Inputs | None,
    *,
    sample_count: int,
    sweep_count: int,
    seed: int,
    report: Report | None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the pair correlations of the job's weighted rows, and those of `samples`.

    If `samples` is None, the model generates `sample_count` of them, by `sweep_count` Gibbs sweeps.
    """
    units = _limit_units(find_discrete_units(job.codec, "pair correlations"))
    stack = job.model.get_stack("sample")
    if samples is None:
        byte_count = _BYTES_PER_SAMPLED_VALUE * sample_count * max(stack.widths)
        require_memory(byte_count, f"Generating {sample_count:,} samples", "Reduce `count`.")
        flop_count = sample_count * sweep_count * sweep_work(stack.layers[-1])
    else:
        flop_count = 0
    flop_count += 2 * (len(job.dataset) + sample_count) * len(units.visible_columns) ** 2
    stack = job.move_to_device(stack, extra_flop_count=flop_count, exact=True)
    backend = stack.backend
    min_identity = job.model.settings.get("reweight", DEFAULT_IDENTITY_THRESHOLD)
    weights = job.codec.compute_row_weights(backend, job.dataset, min_identity)
    data_correlations = compute_pair_correlations(
        backend, job.inputs._replace(weights=weights), units
    )
    if not data_correlations.any():
        raise DataError(
            f"Every pair correlation of {job.dataset.source} is zero, so there is nothing to compare."
            " Give data in which at least 2 columns vary."
        )
    if samples is None:
        frames = generate.samples(
            with_mixture(stack, job.inputs),
            sample_count,
            sweep_count,
            seed,
            report=report,
            cluster_weights=job.model.cluster_weights,
        )
        samples = Inputs(frames[0])
    return data_correlations, compute_pair_correlations(backend, samples, units)


def compute_pair_correlations(
    backend: Backend, inputs: Inputs, units: DiscreteUnits
) -> NDArray[Any]:
    """Return f_ij(a, b) - f_i(a)·f_j(b) for all `units` i < j and states a and b, as one vector.

    The frequencies f are averages over `inputs`, with their weights. A binary unit has only its state
    1. A missing value is replaced by its column's frequencies.
    """
    forward = ForwardPass(backend, inputs)
    row_count = len(inputs.rows)
    weights = np.ones(row_count) if inputs.weights is None else inputs.weights
    fractions = (weights / weights.sum()).astype(backend.dtype)

    def read_batches() -> Iterable[NDArray[Any]]:
        return (backend.on_host(batch)[:, units.visible_columns] for batch in forward.batches())

    frequencies = column_moments((batch.astype(float) for batch in read_batches()), weights)[0]
    frequencies = frequencies.astype(backend.dtype)
    pair_frequencies = backend.zeros((len(frequencies), len(frequencies)))
    with track_stage("Computing pair correlations") as stage:
        start = 0
        for batch in read_batches():
            stage.report_fraction(start / row_count)
            batch = np.where(np.isnan(batch), frequencies, batch)
            weighted_batch = backend.array(batch * fractions[start : start + len(batch), None])
            backend.mult(backend.array(batch).T, weighted_batch, pair_frequencies, beta=1)
            start += len(batch)
    correlations = backend.on_host(pair_frequencies) - np.outer(frequencies, frequencies)
    unit_indices = units.indices.repeat(units.sizes)
    return np.asarray(correlations[unit_indices[:, None] < unit_indices])


def compute_pearson_r(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Pearson's correlation coefficient of two vectors, or 0 if either is constant."""
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])


def _limit_units(units: DiscreteUnits) -> DiscreteUnits:
    """Return `units`, or an evenly spaced subset if they have over `_MAX_COLUMN_COUNT` columns."""
    unit_count = len(units.sizes)
    subset_size = max(math.floor(_MAX_COLUMN_COUNT / units.sizes.mean()), 2)
    if subset_size >= unit_count:
        return units
    _log.info(f"Comparing {subset_size:,} evenly spaced columns of the {unit_count:,}")
    return units.select(np.isin(units.indices, spread_sample(units.indices, subset_size)))
