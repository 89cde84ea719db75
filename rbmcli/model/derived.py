"""Other RBMs that follow from one: with hidden units held, or at another temperature."""

import math
from collections.abc import Mapping

import numpy as np

from ..backends import NumpyBackend
from ..errors import OptionError
from ..limits import require_memory
from .rbm import RBM
from .units import Block

_INTEGER_TOLERANCE = 0.02  # relative, so that a temperature of 0.33 is a third
_BYTES_PER_WEIGHT = 16


def with_hidden_held(rbm: RBM, states: Mapping[int, float]) -> RBM:
    """p(v | these hidden units' states). Their weights become visible biases."""
    held = rbm.copy_to(NumpyBackend())
    for unit, state in states.items():
        held.visible.bias[...] += state * held.weights[:, unit]
        held.weights[:, unit] = 0
    return held


def at_temperature(rbm: RBM, temperature: float) -> RBM:
    """Return the RBM of p(v)ⁿ·Σₕ exp(-f·E(v, h)), where 1/`temperature` = n + f and 0 ≤ f < 1.

    p(v)ⁿ has each hidden unit n times (Tubiana, Cocco and Monasson, 2019). No RBM gives a fractional
    power, so one more copy has its energy scaled by f. The result is continuous in `temperature`.
    """
    if not (rbm.hidden_unit.has_energy and all(block.unit.is_discrete for block in rbm.inputs)):
        raise OptionError("`temperature` needs discrete visible units, and an energy. Remove it.")
    beta = 1 / temperature
    byte_count = _BYTES_PER_WEIGHT * beta * rbm.weights.size
    require_memory(byte_count, f"`temperature={temperature:g}`", "Use a higher one.")
    if abs(round(beta) / beta - 1) <= _INTEGER_TOLERANCE:
        beta = round(beta)
    copy_count = math.ceil(beta)
    energy_scales = np.minimum(beta - np.arange(copy_count), 1)
    # A continuous state s becomes s·√f, which leaves the quadratic part of its energy unchanged.
    scales = np.concatenate(
        [
            np.tile(energy_scales if unit.is_discrete else np.sqrt(energy_scales), width)
            for unit, width in rbm.hidden.blocks
        ]
    )
    blocks = [Block(unit, copy_count * width) for unit, width in rbm.hidden.blocks]
    source = rbm.shared_with(NumpyBackend())
    result = RBM(NumpyBackend(), rbm.inputs, blocks, None, rbm.data_moments, rbm.mixture)
    result.weights[...] = scales * source.weights.repeat(copy_count, 1)
    result.visible.bias[...] = beta * source.visible.bias
    result.hidden.bias[...] = scales * source.hidden.bias.repeat(copy_count)
    for (unit, span, outputs), values in zip(result.hidden.spans(), source.hidden.own, strict=True):
        for name, value, output in zip(unit.parameters, values, outputs, strict=True):
            scale = scales[span] if name in unit.linear_parameters else 1
            output[...] = scale * value.repeat(copy_count)
    return result
