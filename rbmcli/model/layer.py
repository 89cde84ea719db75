"""A layer: weights from its inputs to hidden units, whose total input is b + vW."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend, Draws, NumpyBackend
from .mixture import Mixture
from .parameters import Parameter, Parameters
from .side import Side
from .unit_parameters import UnitParameters
from .units import Block

MAX_REDUCED_PRECISION_INPUT = 10
"""A larger input mean amplifies the rounding error of its weights."""
_MANY_WEIGHTS = 2**15
_NEGLIGIBLE = 0.005  # a cluster's share of a class


class Layer:
    """On its own it runs only upward. `RBM` adds the way down."""

    _is_coarse = False

    def __init__(
        self,
        backend: Backend,
        inputs: Sequence[Block],
        hidden: Sequence[Block],
        parameters: Parameters | None = None,
        data_moments: NDArray[Any] | None = None,
        mixture: Mixture | None = None,
        origin: "Layer | None" = None,
        weight_mask: NDArray[np.bool_] | None = None,
    ) -> None:
        self.backend, self.inputs = backend, tuple(inputs)
        self.hidden_unit = hidden[0].unit
        """Linear units may follow those of this type."""
        shape = (sum(block.width for block in side) for side in (inputs, hidden))
        self.hidden_unit_parameters = UnitParameters("hidden", hidden)
        self.parameters = parameters or self._create_parameters(*shape)
        own = self.hidden_unit_parameters.get_arrays(self.parameters)
        self.hidden = Side(backend, tuple(hidden), self.parameters["hidden_bias"], own)
        self.data_moments = data_moments
        """Each input's mean and variance over the training rows, where they are known."""
        self.mixture = mixture
        self.origin = origin
        """The RBM that it was before fine-tuning, on the host. That one infers its missing inputs."""
        self.weight_mask = weight_mask
        """On the host, in the shape of the weights. Training keeps a weight at zero where it is False."""

    @property
    def weights(self) -> Array:
        """The weight matrix, of shape (inputs, hidden units). Assignment copies into it."""
        return self.parameters["weights"]

    @weights.setter
    def weights(self, values: Array) -> None:
        self.parameters["weights"] = values

    @property
    def has_ordered_inputs(self) -> bool:
        return any(block.unit.is_ordered for block in self.inputs)

    @property
    def has_linear_block(self) -> bool:
        """Whether linear units follow the others."""
        return len(self.hidden.blocks) > 1

    def _create_parameters(self, input_width: int, hidden_width: int) -> Parameters:
        parameters = Parameters(self.backend, self._get_layout(input_width, hidden_width))
        self.hidden_unit_parameters.write_initial_values(parameters)
        return parameters

    def _get_layout(self, input_width: int, hidden_width: int) -> list[Parameter]:
        return [
            Parameter("weights", (input_width, hidden_width), decays=True),
            Parameter("hidden_bias", (hidden_width,)),
            *self.hidden_unit_parameters.layout,
        ]

    def apply_weight_mask(self) -> None:
        """Set the weights outside any `weight_mask` to zero."""
        if self.weight_mask is not None:
            self.weights = np.where(self.weight_mask, self.backend.to_numpy(self.weights), 0)

    def copy_to(self, backend: Backend) -> Self:
        own = type(self)(backend, *self._contents(None))
        own.parameters.take_from(self.parameters)
        return own

    def coarsened(self) -> Self:
        """The same parameters, for training and sampling, whose own noise hides a product's rounding.

        Not so with linear units, whose weights nearly cancel, or with inputs that lie far from zero.
        """
        twin = type(self)(self.backend, *self._contents(self.parameters))
        max_mean = 0 if self.data_moments is None else np.abs(self.data_moments[0]).max()
        is_centred = max_mean < MAX_REDUCED_PRECISION_INPUT
        twin._is_coarse = (
            is_centred and not self.has_linear_block and self.weights.size >= _MANY_WEIGHTS
        )
        twin.hidden = twin.hidden._replace(is_coarse=twin._is_coarse)
        return twin

    def mult(self, a: Array, b: Array, out: Array, alpha: float = 1) -> Array:
        """For a product with the weights, or for their gradient."""
        return self.backend.mult(a, b, out, alpha, coarse=self._is_coarse)

    def shared_with(self, backend: Backend) -> Self:
        """For reading only: on the CPU it is not a copy."""
        if self.backend.device != "cpu":
            return self.copy_to(backend)
        return type(self)(backend, *self._contents(Parameters.borrowed(backend, self.parameters)))

    def without_last_inputs(self, state: NDArray[Any] | None = None) -> Self:
        """A copy in which the last block of inputs is held at this state, or at its means."""
        width, backend = len(self.weights) - self.inputs[-1].width, NumpyBackend()
        moments = np.asarray(self.data_moments)
        rest = type(self)(backend, self.inputs[:-1], self.hidden.blocks, None, moments[:, :width])
        for name, values in rest.parameters.items():
            values[...] = self.backend.on_host(self.parameters[name])[: len(values)]
        if self.weight_mask is not None:
            rest.weight_mask = self.weight_mask[:width]
        held = moments[0, width:] if state is None else state
        rest.hidden.bias[...] += held @ self.backend.on_host(self.weights)[width:]
        if self.mixture is not None and state is not None:
            shares = self.mixture.shares * (self.mixture.means[:, width:] @ state)
            is_kept = shares > _NEGLIGIBLE * shares.sum()
            shares = shares[is_kept] / shares[is_kept].sum()
            rest.mixture = Mixture(shares, self.mixture.means[is_kept, :width])
        return rest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (NumpyBackend(), *self._contents(self.parameters))

    def _contents(self, parameters: Parameters | None) -> tuple[Any, ...]:
        return (
            self.inputs,
            self.hidden.blocks,
            parameters,
            self.data_moments,
            self.mixture,
            self.origin,
            self.weight_mask,
        )

    def h_from_v(
        self, v: Array, mean: Array = None, sample: Array = None, draws: Draws | None = None
    ) -> None:
        """Fill `mean` with the hidden activations, `sample` with a draw, or both."""
        self.hidden.activate(self.upward(v, sample if mean is None else mean), mean, sample, draws)

    def upward(self, v: Array, out: Array) -> Array:
        """vW."""
        return self.mult(v, self.weights, out)

    def input_means(self) -> NDArray[Any]:
        """Over the training rows."""
        return np.asarray(self.data_moments)[0]  # type: ignore[no-any-return]
