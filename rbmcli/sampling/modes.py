"""Finds the modes of an RBM that has no training data, so that chains can start in each of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..model.mixture import Mixture
from ..model.rbm import RBM
from .gibbs import Outputs, Sweep

_START_COUNT = 32
_MAX_MODE_COUNT = 8
"""With more distinct results than this, the starts have probably missed many others."""
_SWEEP_COUNT = 50
_MIN_DISTANCE = 0.1  # between two modes, in the unit where they differ most


def with_mean_field_modes(rbm: RBM) -> RBM:
    """Return `rbm`, or a view whose clusters are its mean-field fixed points, if it has a few.

    This applies to a built or imported model with discrete units. Its visible biases alone, from
    which annealing would otherwise start, can lie deep within one mode.
    """
    is_discrete = all(unit.is_discrete for unit, _ in (*rbm.inputs, *rbm.hidden.blocks))
    if rbm.mixture is not None or rbm.data_moments is not None or not is_discrete:
        return rbm
    modes: list[NDArray[Any]] = []
    for point in _run_mean_field(rbm.shared_with(NumpyBackend())):
        if all(np.abs(point - mode).max() > _MIN_DISTANCE for mode in modes):
            modes.append(point)
    if len(modes) > _MAX_MODE_COUNT:
        return rbm
    view = rbm.shared_with(rbm.backend)
    view.mixture = Mixture(np.full(len(modes), 1 / len(modes)), np.array(modes, float))
    return view


def _run_mean_field(rbm: RBM) -> NDArray[Any]:
    """Return the visible means reached from hidden states that range from all off to all on."""
    densities = np.linspace(0, 1, _START_COUNT)[:, None]
    uniforms = np.random.default_rng(0).random((_START_COUNT, rbm.hidden.width))
    hidden = rbm.backend.array(uniforms < densities)
    visible = rbm.backend.zeros((_START_COUNT, rbm.visible.width))
    rbm.v_from_h(hidden, mean=visible)
    for _ in range(_SWEEP_COUNT):
        Sweep(rbm, Outputs(visible), Outputs(hidden)).from_visible(None)
    return np.asarray(visible)
