"""The RBM whose energy is β times another's, so that its distribution is exp(-β·E(v, h)).

For discrete units, every parameter is multiplied by β. The base energy of a continuous unit is quadratic,
apart from its `linear_parameters`, so the substitution s = c·s' with c = 1/√β leaves it unchanged.
The derived RBM therefore has the same unit types, and its states are s' = s/c.
"""

import math

import numpy as np

from ..backends import Array, Ops, Value
from ..model.rbm import RBM
from ..model.side import Side


class ScaledEnergy:
    """Derives `rbm` from the parameters of `source`, on its backend, at each `update`."""

    def __init__(self, source: RBM) -> None:
        backend = source.backend
        self.rbm = RBM(backend, source.inputs, source.hidden.blocks, None, source.data_moments)
        is_discrete = np.concatenate(
            [_mark_discrete(source.visible), _mark_discrete(source.hidden)]
        )
        self._is_discrete = is_discrete
        self._factors = backend.zeros(len(is_discrete) + 1)
        self.visible_scale: Array = self._factors[: source.visible.width]
        """The factor c of each visible column, which is 1 for a discrete unit."""
        self._hidden_scale = self._factors[source.visible.width : -1]
        self._beta = self._factors[-1:]
        self._replay = backend.capture(lambda: self._derive_parameters(source))

    def update(self, inverse_temperature: float) -> None:
        """Recompute `rbm`. `inverse_temperature` may be 0 only if every unit is discrete."""
        scales = np.where(self._is_discrete, 1, 1 / math.sqrt(inverse_temperature or 1))
        self.rbm.backend.write(self._factors, np.append(scales, inverse_temperature))
        self._replay(1)

    def _derive_parameters(self, source: RBM) -> None:
        multiply = source.backend.fuse(_multiply)
        row_scale = self.visible_scale.reshape(-1, 1)
        multiply(source.weights, self._beta, row_scale, self._hidden_scale, out=self.rbm.weights)
        for old, new, scale in (
            (source.visible, self.rbm.visible, self.visible_scale),
            (source.hidden, self.rbm.hidden, self._hidden_scale),
        ):
            multiply(old.bias, self._beta, scale, out=new.bias)
            for (unit, span, values), (_, _, outputs) in zip(old.spans(), new.spans(), strict=True):
                for name, value, output in zip(unit.parameters, values, outputs, strict=True):
                    factors = (self._beta, scale[span]) if name in unit.linear_parameters else ()
                    multiply(value, *factors, out=output)


def _mark_discrete(side: Side) -> Array:
    """Return whether each column of `side` belongs to a discrete unit."""
    return np.concatenate([np.full(width, unit.is_discrete) for unit, width in side.blocks])


def _multiply(ops: Ops, value: Value, *factors: Value) -> Value:
    return math.prod(factors, start=value)
