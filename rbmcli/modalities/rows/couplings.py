"""The effective couplings of a model's first layer, as a matrix or as a table of column pairs."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Backend, select_backend
from ...data.results import deliver_array
from ...formats import endings
from ...formats.arrays import Batches
from ...formats.dialect import Dialect
from ...limits import require_memory
from ...measure import couplings
from ...model.network import Stack
from ...options.compute import Compute
from ...progress import track_items, track_stage
from ...sampling import generate
from ...sampling.annealing import sweep_work
from ..compute import get_compute_options, move_to_device
from ..model import Model
from .codec import RowCodec
from .discrete_units import DiscreteUnits, find_discrete_units

_log = logging.getLogger(__name__)

# The Gibbs chains from which the hidden variances are estimated. For a small model, both their
# number and their length grow by up to `_MAX_SAMPLING_SCALE`, within the budget.
_MIN_CHAIN_COUNT = 64
_MIN_SWEEP_COUNT = 32
_MAX_SAMPLING_SCALE = 8
_SAMPLING_FLOP_BUDGET = 2e10
_STATES_PER_CHAIN = 8

_NEGLIGIBLE_WEIGHT = 0.05
_BYTES_PER_PAIR = 72
"""The peak memory for ranking pairs, including the (units, units) matrices."""
_PAIRS_PER_BATCH = 2**17


class HiddenVariances(NamedTuple):
    """The first layer's weights with its hidden variances, and a backend for their products."""

    backend: Backend
    weights: NDArray[Any]
    variances: NDArray[np.float64]

    def compute_factors(self, visible_columns: NDArray[Any]) -> NDArray[Any]:
        """Return the rows of the coupling factors that `visible_columns` selects."""
        deviations = np.sqrt(self.variances).astype(self.weights.dtype)
        return np.asarray(self.weights[visible_columns] * deviations)


def estimate_hidden_variances(model: Model, seed: int, options: Compute) -> HiddenVariances:
    """Estimate the first layer's E[Var(h | v)] from samples, since a model stores no rows."""
    stack = Stack(model.get_stack("give couplings").layers[:1])
    weights = stack.projected_weights(1)
    if model.history and np.abs(weights).max() < _NEGLIGIBLE_WEIGHT:
        _log.warning(
            f"Every weight of the model is below {_NEGLIGIBLE_WEIGHT} in magnitude, so the result is"
            " noise. Train on more diverse data, or for more `epochs`."
        )
    min_flop_count = _MIN_CHAIN_COUNT * _MIN_SWEEP_COUNT * sweep_work(stack.layers[0])
    scale = np.clip(math.sqrt(_SAMPLING_FLOP_BUDGET / min_flop_count), 1, _MAX_SAMPLING_SCALE)
    flop_count = min_flop_count * scale**2 + len(weights) * weights.size
    stack = move_to_device(stack, flop_count, get_compute_options(options))
    with track_stage("Estimating hidden variances") as stage:
        frames = generate.samples(
            stack,
            round(_MIN_CHAIN_COUNT * scale),
            round(_MIN_SWEEP_COUNT * scale),
            seed,
            frames=_STATES_PER_CHAIN,
            report=stage.report_fraction,
            cluster_weights="data",
        )
        variances = [couplings.compute_hidden_variances(stack.layers[0], rows) for rows in frames]
    backend = stack.backend
    if backend.device != "cpu":
        # A GPU may otherwise round the operands to TF32, whose error would reorder the pairs.
        backend = select_backend(backend.device, precision="float32")
    return HiddenVariances(backend, weights, np.mean(variances, 0))


def deliver_coupling_matrix(model: Model, path: Path | None, seed: int, options: Compute) -> Any:
    """Return the matrix J between the discrete visible columns, or stream it to `path`."""
    codec = model.get_codec(RowCodec)
    units = find_discrete_units(codec, "couplings")
    width = len(units.visible_columns)
    if path is None:
        require_memory(
            4 * width**2, "The coupling matrix", "Write it to a .npy file with `output`."
        )
    estimate = estimate_hidden_variances(model, seed, options)
    factors = estimate.compute_factors(units.visible_columns)
    batches = couplings.iterate_coupling_rows(estimate.backend, factors, units.sizes)
    names = _name_visible_columns(codec, units)
    return deliver_array(Batches("couplings", (width, width), factors.dtype, batches, names), path)


def deliver_coupling_table(model: Model, path: Path | None, seed: int, options: Compute) -> Any:
    """Return a table with a row for each pair of discrete columns, or write it to `path`."""
    import pyarrow as pa

    codec = model.get_codec(RowCodec)
    units = find_discrete_units(codec, "couplings")
    pair_count = math.comb(len(units.sizes), 2)
    require_memory(
        _BYTES_PER_PAIR * pair_count,
        f"A table of {pair_count:,} pairs",
        "Write the matrix instead, to a .npy file.",
    )
    batches = _iterate_pair_batches(
        estimate_hidden_variances(model, seed, options), units, pa.array(_name_units(codec, units))
    )
    if path is None:
        return pa.concat_tables(batches)
    endings.write_table(batches, path, Dialect()._replace(has_header=True))
    return None


def _iterate_pair_batches(
    estimate: HiddenVariances, units: DiscreteUnits, names: Any
) -> Iterator[Any]:
    """Yield Arrow tables of pairs, in descending order of norm. `names` is an Arrow array."""
    import pyarrow as pa

    factors = estimate.compute_factors(units.visible_columns)
    norms = couplings.compute_coupling_norms(estimate.backend, factors, units.sizes)
    scores = couplings.subtract_average_product(norms)
    is_binary = units.sizes == 1
    has_binary_pairs = is_binary.sum() > 1
    if has_binary_pairs:
        binary_factors = factors[is_binary.repeat(units.sizes)]
        rows = couplings.iterate_coupling_rows(
            estimate.backend, binary_factors, units.sizes[is_binary]
        )
        binary_couplings = np.concatenate(list(rows))
        binary_indices = is_binary.cumsum() - 1
    all_i, all_j = couplings.rank_pairs(norms)
    for start in track_items(range(0, len(all_i), _PAIRS_PER_BATCH), "Listing pairs"):
        i = all_i[start : start + _PAIRS_PER_BATCH]
        j = all_j[start : start + _PAIRS_PER_BATCH]
        columns = {"i": names.take(i), "j": names.take(j)}
        if has_binary_pairs:
            values = binary_couplings[binary_indices[i], binary_indices[j]]
            columns["coupling"] = pa.array(values, mask=~(is_binary[i] & is_binary[j]))
        yield pa.table(columns | {"norm": norms[i, j], "score": scores[i, j]})


def _name_units(codec: RowCodec, units: DiscreteUnits) -> list[Any]:
    """Return the columns' names if they have a header, and otherwise their numbers from 1.

    A text column with two values is named with the one that its binary unit encodes, as "sex=male".
    """
    if not (codec.schema and codec.schema.header):
        return list(map(int, units.indices + 1))
    columns = [codec.schema.columns[index] for index in units.indices]
    return [
        f"{column.name}={column.categories[-1]}" if column.is_one_hot and size == 1 else column.name
        for column, size in zip(columns, units.sizes, strict=True)
    ]


def _name_visible_columns(codec: RowCodec, units: DiscreteUnits) -> list[str]:
    """Return a distinct name for each visible column. The bins of a number are "age#1" and so on."""
    all_names = codec.get_unit_names()
    names = []
    for columns in np.split(units.visible_columns, units.sizes.cumsum()[:-1]):
        state_names = [all_names[column] for column in columns]
        if len(set(state_names)) < len(state_names):
            state_names = [f"{name}#{number}" for number, name in enumerate(state_names, 1)]
        names += state_names
    return names
