"""Runs the programs of `sampling.programs` on a caller's arrays, and keeps them for the next call.

A program reads the layer's own parameters if they are on its device. Otherwise they are copied at each
call, so a result is never computed from outdated parameters.
"""

import hashlib
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from ..backends import TUNED_CPU_PAYS_FROM, Array, Backend, get_array_device, select_backend
from ..errors import OptionError, UnsupportedOperationError
from ..model.parameters import Parameters
from ..model.rbm import RBM
from ..options.arguments import SEED
from ..options.compute import Compute
from ..options.spec import OptionSpec, get_option_specs
from ..sampling.annealing import chains_at_once
from ..sampling.precision import tolerates_rounding
from ..sampling.programs import GibbsChains, Program
from .array_arguments import check_state_values, convert_clamp_mask, convert_states
from .compute import get_compute_options

Seed = int | np.random.Generator | None

_MAX_CACHED_PROGRAMS = 16
"""For each layer and thread."""
_MIN_ROWS_FOR_LARGE_WEIGHTS = 1000
_SWEEP_COUNT = OptionSpec("Number of Gibbs sweeps.", int, minimum=1)
_INVERSE_TEMPERATURE = OptionSpec("The factor of the energy.", float)


class _ProgramCache(threading.local):
    """Each layer's programs, least recently used first. They are freed with the layer."""

    def __init__(self) -> None:
        self.by_layer: weakref.WeakKeyDictionary[RBM, dict[Any, tuple[Program, Parameters | None]]]
        self.by_layer = weakref.WeakKeyDictionary()


_cache = _ProgramCache()


def apply_program(
    program_type: type[Program], rbm: RBM, values: Any, options: Compute, seed: Seed = 0
) -> Array:
    """Return the result of a program for each row of `values`, on the device that they are on."""
    name = program_type.input_side
    states = convert_states(name, values, getattr(rbm, name))
    counters = _derive_counters(seed)
    rows = states.reshape(-1, states.shape[-1])
    # With one matmul for each batch, it takes many rows to repay reading large weights.
    large_weight_rows = min(min(rbm.weights.shape) // 4, _MIN_ROWS_FOR_LARGE_WEIGHTS)

    def build_program(layer: RBM) -> Program:
        max_size = max(chains_at_once(layer), large_weight_rows)
        return program_type(layer, _choose_batch_size(len(rows), max_size))

    program = _get_program(program_type, rbm, rows, options, (), 1, build_program)
    result = _allocate_result(program, rows)
    for batch in _iterate_batches(program, rows, counters, rbm):
        _run_batch(program, result[batch])
    return result.reshape(*states.shape[:-1], *result.shape[1:]) if states.ndim > 1 else result[0]


def run_gibbs_chains(
    rbm: RBM,
    values: Any,
    options: Compute,
    *,
    sweep_count: int,
    clamp_mask: Any,
    inverse_temperature: float,
    seed: Seed,
) -> Array:
    """Return the visible states after `sweep_count` sweeps from `values`. See `Model.run_gibbs`."""
    states = convert_states("visible", values, rbm.visible)
    sweep_count = _SWEEP_COUNT.validate_value("sweep_count", sweep_count)
    beta = _validate_inverse_temperature(rbm, inverse_temperature)
    mask = None if clamp_mask is None else convert_clamp_mask(clamp_mask, states, rbm.visible)
    counters = _derive_counters(seed)
    width = rbm.visible.width
    rows = states.reshape(-1, width)
    row_masks = mask.reshape(-1, width) if mask is not None and mask.ndim > 1 else None

    def build_program(layer: RBM) -> GibbsChains:
        batch_size = _choose_batch_size(len(rows), chains_at_once(layer))
        mask_shape = (width,) if row_masks is None else (batch_size, width)
        return GibbsChains(layer, batch_size, None if mask is None else mask_shape, beta != 1)

    key = mask is None, row_masks is None, beta == 1
    chains = _get_program(GibbsChains, rbm, rows, options, key, 2 * sweep_count, build_program)
    chains.sweep_count = sweep_count
    if chains.scaled_energy:
        chains.scaled_energy.update(beta)
    result = _allocate_result(chains, rows)
    if mask is not None and row_masks is None:
        chains.backend.write(chains.clamp_mask, mask)
    for batch in _iterate_batches(chains, rows, counters, rbm):
        if row_masks is not None:
            chains.backend.write(chains.clamp_mask[: batch.stop - batch.start], row_masks[batch])
        _run_batch(chains, result[batch])
    return result.reshape(states.shape)


def require_energy(rbm: RBM, request: str) -> None:
    """Raise an `UnsupportedOperationError` about `request` if the hidden units have no energy."""
    if not rbm.hidden_unit.has_energy:
        raise UnsupportedOperationError(
            f"{request} needs an energy, which {rbm.hidden_unit.name} units do not have. Use other"
            " `hidden_units`."
        )


def _validate_inverse_temperature(rbm: RBM, value: Any) -> float:
    beta: float = _INVERSE_TEMPERATURE.validate_value("inverse_temperature", value)
    if beta != 1:
        require_energy(rbm, "`inverse_temperature`")
    if beta == 0 and not all(unit.is_discrete for unit, _ in rbm.inputs + rbm.hidden.blocks):
        raise OptionError("`inverse_temperature` must be above 0 for continuous units, not 0.")
    return beta


def _derive_counters(seed: Seed) -> tuple[int, int]:
    """Return the first step and the first row of a call's random numbers: 64 bits in all."""
    if seed is None:
        entropy = os.urandom(8)
    elif isinstance(seed, np.random.Generator):
        entropy = seed.bytes(8)
    else:
        text = str(SEED.validate_value("seed", seed))
        entropy = hashlib.blake2s(text.encode(), digest_size=8).digest()
    return int.from_bytes(entropy[:4]), int.from_bytes(entropy[4:])


def _choose_batch_size(row_count: int, max_size: int) -> int:
    """Return the size of the fewest equal batches."""
    return math.ceil(row_count / math.ceil(row_count / max_size)) if row_count else 1


def _get_program[ProgramType: Program](
    program_type: type[ProgramType],
    rbm: RBM,
    rows: Array,
    options: Compute,
    key: tuple[Any, ...],
    matmul_count: int,
    build_program: Callable[[RBM], ProgramType],
) -> ProgramType:
    """Return a cached or a new program for `rows`, with the current parameters of `rbm`."""
    input_device = get_array_device(rows)
    # Checking the parameters of a model on a GPU would read them to the host at each call.
    needs_check = program_type.may_reduce_precision and rbm.backend.device == "cpu"
    if needs_check and not tolerates_rounding(rbm):
        options = options | {"precision": "float32"}
    key = (program_type, *key, len(rows), matmul_count.bit_length(), input_device, repr(options))
    programs = _cache.by_layer.setdefault(rbm, {})
    if entry := programs.pop(key, None):
        program, copied_parameters = entry
    else:
        flop_count = 2.0 * matmul_count * len(rows) * rbm.weights.size
        backend = _select_backend(rbm, input_device, flop_count, options)
        source = rbm.parameters
        is_shared = (backend.device, backend.dtype) == (rbm.backend.device, rbm.backend.dtype)
        parameters = Parameters(backend, source.layout, source.flat if is_shared else None)
        program = build_program(
            RBM(backend, rbm.inputs, rbm.hidden.blocks, parameters, rbm.data_moments)
        )
        copied_parameters = None if is_shared else parameters
    programs[key] = program, copied_parameters
    if len(programs) > _MAX_CACHED_PROGRAMS:
        del programs[next(iter(programs))]
    program.backend.wait_for_caller()
    if copied_parameters:
        program.backend.write(copied_parameters.flat, rbm.backend.on_host(rbm.parameters.flat))
    return cast(ProgramType, program)


def _select_backend(rbm: RBM, input_device: str, flop_count: float, options: Compute) -> Backend:
    """Prefer the GPU of the input, and then that of the parameters."""
    if unknown_names := options.keys() - get_option_specs(Compute).keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown_names)!r}")
    compute = get_compute_options(options)
    device = compute.pop("device", "auto")
    if input_device != "cpu":
        if device not in ("auto", "gpu", input_device):
            raise OptionError(f"`device` is {device!r}, but the array is on {input_device}.")
        device = input_device
    elif device in ("auto", "gpu") and rbm.backend.device != "cpu":
        device = rbm.backend.device
    # These calls are made in loops, so even a small one repays loading the kernels.
    return select_backend(device, max(flop_count, TUNED_CPU_PAYS_FROM), **compute)


def _allocate_result(program: Program, rows: Array) -> Array:
    shape = (len(rows), *program.result.shape[1:])
    if isinstance(rows, np.ndarray):
        return np.empty(shape, np.float32)
    return program.backend.allocate_result(shape)


def _iterate_batches(
    program: Program, rows: Array, counters: tuple[int, int], rbm: RBM
) -> Iterator[slice]:
    """Load each batch of `rows` into the program, and yield its slice."""
    step, first_row = counters
    for start in range(0, len(rows), len(program.states)):
        batch = rows[start : start + len(program.states)]
        if isinstance(batch, np.ndarray):
            check_state_values(program.input_side, batch, getattr(rbm, program.input_side))
        program.backend.write(program.states[: len(batch)], batch)
        program.backend.write(program.counters, (step, (first_row + start) % 2**32))
        yield slice(start, start + len(batch))


def _run_batch(program: Program, out: Array) -> None:
    program.run()
    result = program.result[: len(out)]
    if isinstance(out, np.ndarray):
        out[...] = program.backend.on_host(result)
    else:
        program.backend.write(out, result)
