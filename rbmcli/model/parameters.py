"""Named parameters as views of one flat buffer, so that one message or one launch covers several."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, NumpyBackend
from ..errors import OptionError

_ALIGNMENT = 16  # floats


class Parameter(NamedTuple):
    name: str
    shape: tuple[int, ...]
    decays: bool = False


class Parameters(dict[str, Array]):
    def __init__(self, backend: Backend, layout: Sequence[Parameter], flat: Array = None) -> None:
        self.backend, self.layout, self._places = backend, layout, {}
        end = 0
        for name, shape, _ in layout:
            start = end + -end % _ALIGNMENT
            end = start + math.prod(shape)
            self._places[name] = slice(start, end)
        self.flat = backend.zeros(end) if flat is None else flat
        for name, shape, _ in layout:
            super().__setitem__(name, self.flat[self._places[name]].reshape(shape))

    def __setitem__(self, name: str, values: Any) -> None:
        """Copy `values` into the parameter, so that every view of the buffer sees them."""
        target = self[name]
        if values is target:  # after an in-place operator
            return
        if np.shape(values) != target.shape:
            raise OptionError(f"`{name}` must have shape {target.shape}, not {np.shape(values)}.")
        self.backend.write(target, values)

    @classmethod
    def borrowed(cls, backend: Backend, arrays: Mapping[str, Any]) -> "Parameters":
        """Host arrays, for reading only. There is no flat buffer."""
        self = cls.__new__(cls)
        self.backend, self.layout, self.flat = backend, (), None
        for name, values in arrays.items():
            self.setdefault(name, backend.share(np.asarray(values, backend.dtype)))
        return self

    def run(self, first: str, last: str) -> Array:
        """One parameter in its own shape, or several neighbours as one vector."""
        if first == last:
            return self[first]
        return self.flat[self._places[first].start : self._places[last].stop]

    def part(self, **names: str) -> "Parameters":
        """Some neighbours under new names, which share their memory."""
        old, own = list(names.values()), {one.name: one for one in self.layout}
        layout = [own[name]._replace(name=new) for new, name in names.items()]
        return Parameters(self.backend, layout, self.run(old[0], old[-1]))

    def take_from(self, other: "Parameters") -> None:
        """Copy in the values that have the same names there."""
        for name, target in self.items():
            self.backend.write(target, other.backend.on_host(other[name]))

    def zeros_like(self) -> "Parameters":
        return Parameters(self.backend, self.layout)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling the arrays one by one would cut the views off from their flat buffer.
        return Parameters, (NumpyBackend(), self.layout, self.backend.to_numpy(self.flat))
