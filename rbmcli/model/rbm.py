"""A restricted Boltzmann machine:

    E(v, h) = Σ base_energy(v) + Σ base_energy(h) - v·a - h·b - v·W·h

Given one side, the units of the other are independent, with total input b + vW or a + hWᵀ.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Formula, Ops, Phase, Value
from .layer import Layer
from .parameters import Parameter, Parameters
from .side import Side
from .unit_parameters import UnitParameters
from .units import Unit


class RBM(Layer):
    @cached_property
    def visible_unit_parameters(self) -> UnitParameters:
        return UnitParameters("visible", self.inputs)

    def _create_parameters(self, input_width: int, hidden_width: int) -> Parameters:
        parameters = super()._create_parameters(input_width, hidden_width)
        self.visible_unit_parameters.write_initial_values(parameters)
        return parameters

    def _get_layout(self, input_width: int, hidden_width: int) -> list[Parameter]:
        weights, *hidden_layout = super()._get_layout(input_width, hidden_width)
        visible_bias = Parameter("visible_bias", (input_width,))
        return [weights, visible_bias, *hidden_layout, *self.visible_unit_parameters.layout]

    @cached_property
    def visible(self) -> Side:
        own = self.visible_unit_parameters.get_arrays(self.parameters)
        bias = self.parameters["visible_bias"]
        return Side(self.backend, self.inputs, bias, own, self._is_coarse)

    def v_from_h(
        self,
        h: Array,
        mean: Array = None,
        sample: Array = None,
        draws: Draws | None = None,
        beta: Array = None,
        base: Array = None,
    ) -> None:
        """Fill `mean` with the visible activations, `sample` with a draw, or both."""
        product = self.downward(h, sample if mean is None else mean)
        self.visible.activate(product, mean, sample, draws, beta, base)

    def downward(self, h: Array, out: Array) -> Array:
        """hWᵀ."""
        return self.mult(h, self.weights.T, out)

    def free_energy(self, v: Array) -> NDArray[np.float64]:
        """F(v) = -log Σₕ exp(-E(v, h)), for each row."""
        product = self.backend.mult(v, self.weights)
        return self.visible.energy(v) - self.hidden.log_partition(product)

    def hidden_free_energy(self, h: Array) -> NDArray[np.float64]:
        product = self.backend.mult(h, self.weights.T)
        return self.hidden.energy(h) - self.visible.log_partition(product)

    def sum_statistics(self, phases: Sequence[Phase], sums: Parameters) -> None:
        """sums = Σ weight·-∂E/∂θ over the rows of each (v, h, weight), for every parameter θ."""
        self.backend.sum_products(phases, sums["weights"], self._is_coarse)
        for index, (v, h, weight) in enumerate(phases):
            terms = {"visible_bias": v, "hidden_bias": h}
            terms |= _compute_terms(self.visible, self.visible_unit_parameters, _statistics, v)
            if any(self.hidden.own):  # their statistics depend on the total input, not on h alone
                product = self.upward(v, self.backend.scratch(h.shape))
                terms |= _compute_terms(
                    self.hidden,
                    self.hidden_unit_parameters,
                    _expected_statistics,
                    product,
                    self.hidden.bias,
                )
            for name, term in terms.items():
                self.backend.sum_rows(term, sums[name], alpha=weight, beta=min(index, 1))

    def base_bias(self) -> NDArray[Any]:
        """The visible biases of the independent-columns model that tempering starts from."""
        if self.data_moments is None:
            return self.backend.to_numpy(self.visible.bias)
        return self.visible.bias_for(self.data_moments[0])

    def input_means(self) -> NDArray[Any]:
        """Over the training rows, or failing that under the base model."""
        return self.visible.free_means() if self.data_moments is None else super().input_means()


def _compute_terms(
    side: Side, unit_parameters: UnitParameters, formula: Formula, *arrays: Array
) -> dict[str, Array]:
    """Return each row's statistic for each of the side's unit parameters, by name."""
    terms: dict[str, Array] = {}
    blocks = zip(side.split(*arrays), unit_parameters.by_block, strict=True)
    for (unit, operands, own), parameters in blocks:
        if outputs := {one.name: side.backend.scratch(operands[0].shape) for one in parameters}:
            side.backend.fuse(formula)(unit, *operands, *own, out=tuple(outputs.values()))
            terms |= outputs
    return terms


def _expected_statistics(ops: Ops, unit: Unit, product: Value, bias: Value, *own: Value) -> Value:
    return unit.expected_statistics(ops, ops.add_row(product, bias), *own)


def _statistics(ops: Ops, unit: Unit, state: Value, *own: Value) -> Value:
    return unit.statistics(ops, state, *own)
