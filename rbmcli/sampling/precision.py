"""Decides from an RBM's current parameters whether it may be sampled at reduced precision.

Training decides from the data alone, with `Layer.coarsened`, so that a resumed run decides the same.
A model that was built or imported has no data moments, and may have weights that training never gives.
"""

import numpy as np

from ..model.layer import MAX_REDUCED_PRECISION_INPUT
from ..model.rbm import RBM

_MAX_WEIGHT = 16
"""Weights share an int16 scale, so a much larger one, as for a constraint, rounds the rest to zero."""


def select_sampling_precision(rbm: RBM) -> RBM:
    """Return `rbm` with its matmuls at reduced precision, unless that would change its distribution."""
    return rbm.coarsened() if tolerates_rounding(rbm) else rbm


def tolerates_rounding(rbm: RBM) -> bool:
    """Return whether the weights and the visible states are small enough for 16-bit operands."""
    weights = rbm.backend.on_host(rbm.weights)
    if weights.max() > _MAX_WEIGHT or weights.min() < -_MAX_WEIGHT:
        return False
    if all(unit.is_discrete for unit, _ in rbm.inputs):
        return True
    # The means for an input of 1 from the hidden units, so that a large variance counts too.
    total_inputs = np.abs(rbm.backend.on_host(rbm.visible.bias)) + 1
    means = rbm.visible.detached(total_inputs).free_means()
    return bool(means.max() < MAX_REDUCED_PRECISION_INPUT)
