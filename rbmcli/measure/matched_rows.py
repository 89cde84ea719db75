"""Real rows and samples made comparable: as many of each, in the same units, equally incomplete."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend
from ..errors import DataError
from ..model.units import Block
from ..rows import Mapped, chunks
from ..sampling.annealing import Report
from ..sampling.forward import ForwardPass, Inputs
from .moments import column_moments

FEWEST_SAMPLES = 20  # and twice as many real rows
_DIGEST_DECIMALS = 4


class MatchedRows(NamedTuple):
    """Rows in a random order: uint8 if they are discrete units that are 0 or 1, or else float32."""

    real: NDArray[Any]
    samples: NDArray[Any]
    real_indices: NDArray[np.intp]
    """The index of each of the `real` rows among all the real rows."""


def match_rows(
    backend: Backend,
    blocks: Sequence[Block],
    real: Inputs,
    samples: Inputs,
    max_sample_count: int,
    seed: int,
) -> MatchedRows:
    """Return up to twice `max_sample_count` real rows, and half as many samples."""
    generator = np.random.default_rng(seed)
    real_indices, sample_indices = (
        generator.permutation(thin_rows(len(inputs.rows), inputs.weights, generator))
        for inputs in (real, samples)
    )
    count = min(len(real_indices) // 2, len(sample_indices), max_sample_count)
    if count < FEWEST_SAMPLES:
        kept = "" if real.weights is None else " (once kept in proportion to their weights)"
        raise DataError(
            f"Comparing needs {2 * FEWEST_SAMPLES} real rows and {FEWEST_SAMPLES} samples, and there"
            f" are {len(real_indices):,}{kept} and {len(sample_indices):,}. Give more."
        )
    is_discrete = all(block.unit.is_discrete for block in blocks)
    width = sum(block.width for block in blocks)
    rows = np.empty((3 * count, width), np.uint8 if is_discrete else np.float32)
    source_indices = np.empty(len(rows), np.intp)
    start = 0
    for inputs, indices in (real, real_indices[: 2 * count]), (samples, sample_indices[:count]):
        positions = start + generator.permutation(len(indices)).argsort()
        start += len(indices)
        sorted_indices = np.sort(indices)
        source_indices[positions] = sorted_indices
        for batch in _iterate_visible_batches(backend, inputs, sorted_indices):
            if rows.dtype == np.uint8 and not _are_bits(batch):
                rows = rows.astype(np.float32)
            batch_positions, positions = np.split(positions, [len(batch)])
            rows[batch_positions] = batch
    if rows.dtype != np.uint8:
        _normalize_rows(rows, blocks, generator)
        if is_discrete and all(map(_are_bits, chunks(rows))):
            rows = rows.astype(np.uint8)
    return MatchedRows(rows[: 2 * count], rows[2 * count :], source_indices[: 2 * count])


def _iterate_visible_batches(
    backend: Backend, inputs: Inputs, indices: NDArray[np.intp]
) -> Iterator[NDArray[Any]]:
    """Yield the visible units of the rows at the ascending `indices`. Each batch overwrites the last."""
    rows = inputs.rows
    selection = Mapped(indices[:, None], lambda chunk: rows[chunk[:, 0]], rows.shape[1], rows.dtype)
    return map(backend.on_host, ForwardPass(backend, inputs._replace(rows=selection)).batches())


def _are_bits(values: NDArray[Any]) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _normalize_rows(
    rows: NDArray[Any], blocks: Sequence[Block], generator: np.random.Generator
) -> None:
    """Impute, binarize and scale `rows` in place. The first two thirds are real."""
    real, samples = np.split(rows, [len(rows) * 2 // 3])
    if np.isnan(rows.min()):
        real_mask, sample_mask = np.isnan(real), np.isnan(samples)
        added_real_mask = _select_excess_missing_cells(sample_mask, real_mask, len(samples))
        real[np.tile(added_real_mask, (2, 1))] = np.nan
        samples[_select_excess_missing_cells(real_mask, sample_mask, len(samples))] = np.nan
    means, variances = column_moments(chunks(real))
    is_binary, is_discrete = (
        np.concatenate([np.full(width, getattr(unit, name)) for unit, width in blocks])
        for name in ("is_binary", "is_discrete")
    )
    divisors = np.where(is_discrete | (variances < 1e-12), 1, np.sqrt(variances)).astype(np.float32)
    for chunk in chunks(rows):
        np.copyto(chunk, means, "unsafe", np.isnan(chunk))
        # A binary unit takes a value between 0 and 1 as a probability, but its samples are bits.
        is_probability = is_binary & (np.abs(chunk - 0.5) < 0.501)
        np.copyto(chunk, chunk > generator.random(chunk.shape, np.float32), where=is_probability)
        chunk /= divisors


def _select_excess_missing_cells(
    source_mask: NDArray[np.bool_], target_mask: NDArray[np.bool_], row_count: int
) -> NDArray[np.bool_]:
    """Return the part of `source_mask` that raises the target's missing rates to the source's.

    The rows are in a random order. A column that is as incomplete in both sets loses no more cells.
    """
    source_rates, target_rates = source_mask.mean(0), target_mask.mean(0)
    excess_rates = source_rates - target_rates
    available_rates = source_rates * (1 - target_rates)
    positions = np.arange(row_count)[:, None] / row_count
    return np.asarray(source_mask[:row_count] & (positions * available_rates < excess_rates))


def compute_digests(
    backend: Backend,
    inputs: Inputs,
    includes_incomplete: bool = False,
    report: Report | None = None,
) -> NDArray[Any]:
    """Return a digest of each row, so that equal rows can be found in data of any size.

    A row with missing cells is omitted unless `includes_incomplete`.
    """
    digests = []
    row_count = 0
    for batch in map(backend.on_host, ForwardPass(backend, inputs).batches()):
        row_count += len(batch)
        if includes_incomplete:  # NaN has several bit patterns
            batch = np.nan_to_num(batch, nan=np.inf)
        values = batch[~np.isnan(batch).any(1)].round(_DIGEST_DECIMALS) + 0  # -0.0 becomes 0.0
        digests.append(_hash_rows(values))
        if report:
            report(row_count / len(inputs.rows))
    return np.concatenate(digests)


def _hash_rows(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Return a random linear function, modulo 2^64, of the bits of each row."""
    words = values.astype(np.float32, copy=False).view(np.uint32)
    words = words ^ (words >> 16)  # the low bits of a round number are all 0
    multipliers = np.random.PCG64(0).random_raw(words.shape[1])
    return np.asarray(np.einsum("ij,j", words, multipliers))


def thin_rows(
    row_count: int, weights: NDArray[Any] | None, generator: np.random.Generator
) -> NDArray[np.intp]:
    """Return the indices of rows that are kept in proportion to their `weights`.

    Resampling would repeat some rows, and so look like copying.
    """
    if weights is None:
        return np.arange(row_count)
    return np.flatnonzero(generator.random(row_count) * weights.max() < weights)
