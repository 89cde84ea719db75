"""The names and initial values of the parameters that unit types declare, such as a variance."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..backends import Array
from .parameters import Parameter, Parameters
from .units import Block

_PREFIXES = {"visible": "block", "hidden": "hidden_block"}


class UnitParameter(NamedTuple):
    name: str
    """In the layer's parameters, and so in a model file."""
    width: int
    initial_value: float
    lower_bound: float | None
    is_frozen: bool


class UnitParameters:
    """Those of the "visible" or the "hidden" blocks of a layer."""

    def __init__(self, side: str, blocks: Sequence[Block]) -> None:
        self.by_block = [
            [
                UnitParameter(
                    name=f"{_PREFIXES[side]}_{index}_{name}",
                    width=width,
                    initial_value=initial_value,
                    lower_bound=unit.floors.get(name),
                    is_frozen=name in unit.frozen_parameters,
                )
                for name, initial_value in unit.parameters.items()
            ]
            for index, (unit, width) in enumerate(blocks)
        ]

    def __iter__(self) -> Iterator[UnitParameter]:
        return (parameter for block in self.by_block for parameter in block)

    @property
    def layout(self) -> list[Parameter]:
        return [Parameter(parameter.name, (parameter.width,)) for parameter in self]

    def get_arrays(self, parameters: Parameters) -> tuple[tuple[Array, ...], ...]:
        """Return each block's arrays among `parameters`, in the order that its formulas take them."""
        return tuple(tuple(parameters[one.name] for one in block) for block in self.by_block)

    def write_initial_values(self, parameters: Parameters) -> None:
        for parameter in self:
            parameters.backend.copy(parameter.initial_value, parameters[parameter.name])
