"""Captured programs that apply an RBM to a fixed number of rows: conditionals, energies and sweeps."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..backends import Array, Draws, Ops, Value
from ..model.rbm import RBM
from .annealing import next_step
from .gibbs import Outputs, Sweep
from .scaled_energy import ScaledEnergy

_SECONDS_PER_REPLAY = 0.4
"""Long runs return to Python about this often, so that they can be interrupted."""


class Program(ABC):
    """Owns its buffers. Write `states` and `counters`, call `run`, and read `result`."""

    input_side: ClassVar[str] = "visible"
    """The attribute of the RBM whose units `states` holds."""
    output_side: ClassVar[str | None]
    """That of `result`, or None if it has one number for each row."""
    may_reduce_precision: ClassVar[bool] = False

    def __init__(self, rbm: RBM, row_count: int) -> None:
        self.backend = backend = rbm.backend
        self.states = backend.zeros((row_count, getattr(rbm, self.input_side).width))
        result_shape = (getattr(rbm, self.output_side).width,) if self.output_side else ()
        self.result = backend.zeros((row_count, *result_shape))
        self.counters = backend.zeros(2, np.uint32)
        """The step and the first row of its random numbers, whose stream is fixed by capture."""
        self._replay = backend.capture(lambda: self._compute(rbm))

    def run(self) -> None:
        self._replay(1)

    def _get_draws(self, purpose: str) -> Draws:
        return Draws.of(0, purpose)._replace(step=self.counters[:1], first_row=self.counters[1:])

    @abstractmethod
    def _compute(self, rbm: RBM) -> None: ...


class HiddenMeans(Program):
    output_side = "hidden"

    def _compute(self, rbm: RBM) -> None:
        rbm.h_from_v(self.states, mean=self.result)


class HiddenSamples(Program):
    output_side = "hidden"
    may_reduce_precision = True

    def _compute(self, rbm: RBM) -> None:
        rbm.coarsened().h_from_v(
            self.states, sample=self.result, draws=self._get_draws("sample_hidden")
        )


class VisibleMeans(Program):
    input_side = "hidden"
    output_side = "visible"

    def _compute(self, rbm: RBM) -> None:
        rbm.v_from_h(self.states, mean=self.result)


class VisibleSamples(Program):
    input_side = "hidden"
    output_side = "visible"
    may_reduce_precision = True

    def _compute(self, rbm: RBM) -> None:
        rbm.coarsened().v_from_h(
            self.states, sample=self.result, draws=self._get_draws("sample_visible")
        )


class FreeEnergies(Program):
    output_side = None

    def _compute(self, rbm: RBM) -> None:
        backend = self.backend
        product = rbm.upward(self.states, backend.scratch((len(self.states), rbm.hidden.width)))
        log_partitions = rbm.hidden.compute_log_partition_terms(product)
        energies = rbm.visible.compute_energy_terms(self.states, out=self.states)
        backend.sum_rows(energies.T, self.result)
        backend.sum_rows(log_partitions.T, self.result, alpha=-1, beta=1)


class GibbsChains(Program):
    """Runs `sweep_count` sweeps from `states`, in which the cells that `clamp_mask` marks stay fixed.

    `mask_shape` is that of `states` or of one row, or None if nothing is clamped. With `is_tempered`,
    the energy is multiplied by `scaled_energy`'s inverse temperature.
    """

    output_side = "visible"
    may_reduce_precision = True

    def __init__(
        self, rbm: RBM, row_count: int, mask_shape: tuple[int, ...] | None, is_tempered: bool
    ) -> None:
        backend = rbm.backend
        self.sweep_count = 1
        self.clamp_mask: Array = None if mask_shape is None else backend.zeros(mask_shape)
        self.scaled_energy = ScaledEnergy(rbm) if is_tempered else None
        self._scale = self.scaled_energy.visible_scale if self.scaled_energy else 1.0
        self._hidden = backend.zeros((row_count, rbm.hidden.width))
        super().__init__(
            (self.scaled_energy.rbm if self.scaled_energy else rbm).coarsened(), row_count
        )
        self._start = backend.capture(self._initialize)
        self._finish = backend.capture(self._restore_scale) if is_tempered else None
        flop_count = 4.0 * row_count * rbm.weights.size + backend.overhead
        self._sweeps_per_replay = math.ceil(_SECONDS_PER_REPLAY * backend.speed / flop_count)

    def run(self) -> None:
        self._start(1)
        for done in range(0, self.sweep_count, self._sweeps_per_replay):
            self._replay(min(self._sweeps_per_replay, self.sweep_count - done))
        if self._finish:
            self._finish(1)

    def _initialize(self) -> None:
        self.backend.fuse(_divide)(self.states, self._scale, out=self.result)

    def _compute(self, rbm: RBM) -> None:
        sweep = Sweep(rbm, Outputs(sample=self.result), Outputs(sample=self._hidden))
        sweep.from_visible(self._get_draws("run_gibbs"))
        if self.clamp_mask is not None:
            operands = self.result, 1.0, self.clamp_mask, self.states, self._scale
            self.backend.fuse(_clamp)(*operands, out=self.result)
        step: Array = self.counters[:1]
        self.backend.fuse(next_step)(step, out=step)

    def _restore_scale(self) -> None:
        """Clamped cells are copied from `states`, since dividing and multiplying would round them."""
        mask = 0.0 if self.clamp_mask is None else self.clamp_mask
        self.backend.fuse(_clamp)(self.result, self._scale, mask, self.states, 1.0, out=self.result)


def _divide(ops: Ops, value: Value, divisor: Value) -> Value:
    return value / divisor


def _clamp(
    ops: Ops, free: Value, factor: Value, mask: Value, clamped: Value, divisor: Value
) -> Value:
    """Return clamped / divisor where `mask` is 1, and free·factor where it is 0."""
    return mask * (clamped / divisor) + (1.0 - mask) * (free * factor)
