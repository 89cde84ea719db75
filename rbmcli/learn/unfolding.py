"""The feed-forward net that fine-tuning starts from (Hinton and Salakhutdinov, 2006)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import Backend, Draws, NumpyBackend
from ..model.layer import Layer
from ..model.network import Network
from ..model.rbm import RBM
from ..model.units import Block, Gaussian
from ..model.untied import Untied
from .plan import FineTuningPlan


def under(
    head: Block, source: Network[Any], plan: FineTuningPlan, backend: Backend, cells: int = 0
) -> list[Layer]:
    """The way up through the source's hidden layers, copied, and a new layer with these units.

    With `cells`, that takes the top features as they are pooled in so many.
    """
    layers, draws = [], Draws.of(plan.seed, "unfold")
    for number, old in enumerate(source.hidden_layers):
        hidden = [Block(old.hidden_unit, old.hidden.width)]
        layers.append(layer := Layer(backend, old.inputs, hidden, None, old.data_moments))
        if plan.from_random:
            _randomise(backend, layer.weights, draws.branch(number))
        else:
            layer.parameters.take_from(old.parameters)
            _tame(layer, old.hidden.blocks[0].width)
        layer.weight_mask = old.weight_mask
        layer.apply_weight_mask()
    _keep_for_gaps(layers[0], source.layers[0], plan)
    features = [Block(unit, width * max(cells, 1)) for unit, width in layers[-1].hidden.blocks]
    top = Layer(backend, features, [head])
    backend.gaussian(top.weights, draws, 0, 0 if cells else 0.01)
    return [*layers, top]


def unrolled(source: Sequence[Any], plan: FineTuningPlan, backend: Backend) -> list[Untied]:
    """Each layer with its way down untied from its way up."""
    layers, draws = [], Draws.of(plan.seed, "unroll")
    for number, old in enumerate(source):
        visible = [Block(unit if unit.is_discrete else Gaussian(), n) for unit, n in old.inputs]
        layers.append(layer := Untied(backend, visible, old.hidden.blocks, None, old.data_moments))
        arrays = {name: old.backend.to_numpy(x) for name, x in old.parameters.items()}
        if isinstance(old, RBM):
            # A learned variance multiplies a unit's total input.
            gains = old.visible.detached(np.ones(len(old.weights))).free_means()
            gains[np.concatenate([np.full(n, unit.is_discrete) for unit, n in visible])] = 1
            arrays["down_weights"] = arrays["weights"].T * gains
            arrays["visible_bias"] *= gains
        for name, target in layer.parameters.items():
            if not plan.from_random:
                backend.write(target, arrays[name])
            elif target.ndim == 2:
                _randomise(backend, target, draws.branch(name, number))
        layer.weight_mask = old.weight_mask
        for half in layer.halves():
            half.apply_weight_mask()
    _keep_for_gaps(layers[0], source[0], plan)
    return layers


def _randomise(backend: Backend, weights: Any, draws: Draws) -> None:
    backend.gaussian(weights, draws, 0, math.sqrt(2 / len(weights)))  # He et al., 2015


def _keep_for_gaps(layer: Layer, old: Layer, plan: FineTuningPlan) -> None:
    if layer.data_moments is None:
        layer.data_moments = np.outer([1, 0], old.input_means())
    if plan.meets_gaps and not plan.from_random:
        layer.origin = old.copy_to(NumpyBackend()) if isinstance(old, RBM) else old.origin


def _tame(layer: Layer, first: int) -> None:
    """Linear units, from `first` on, have become sigmoids. Their inputs are narrowed to suit."""
    backend = layer.backend
    if first < layer.hidden.width:
        weights, bias = backend.to_numpy(layer.weights), backend.to_numpy(layer.hidden.bias)
        deviations = np.sqrt(layer.input_means() @ np.square(weights[:, first:])).clip(1)
        weights[:, first:] /= deviations
        bias[first:] /= deviations
        backend.write(layer.weights, weights)
        backend.write(layer.hidden.bias, bias)
