"""One Gibbs sweep, kept captured, since callers make thousands in a row."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws
from ..model.rbm import RBM
from ..sampling.gibbs import Outputs, Sweep


class CapturedSweep:
    def __init__(
        self, rbm: RBM, attributes: Sequence[NDArray[Any]], rows: int, key: object
    ) -> None:
        """`rbm` was borrowed from `attributes`: an estimator's components and its two intercepts."""
        self._backend, self._attributes, self._key = rbm.backend, attributes, key
        backend, (components, *intercepts) = rbm.backend, attributes
        # A copy must be made again for each sweep, because callers may change an attribute in place.
        pairs = zip(rbm.parameters.values(), (components.T, *intercepts), strict=True)
        on_cpu = backend.device == "cpu"
        self._copies = [pair for pair in pairs if not (on_cpu and np.may_share_memory(*pair))]
        self._v, h = (backend.zeros((rows, width)) for width in rbm.weights.shape)
        self._seed = backend.zeros(1, np.uint32)
        draws = Draws.of(0, "gibbs", step=self._seed)
        sweep = Sweep(rbm, Outputs(sample=self._v), Outputs(sample=h))
        self._replay = backend.capture(lambda: sweep.from_visible(draws))

    def serves(self, attributes: Sequence[NDArray[Any]], key: object) -> bool:
        return key == self._key and all(map(operator.is_, attributes, self._attributes))

    def __call__(self, v: NDArray[Any], seed: int, out: NDArray[Any]) -> None:
        for own, source in self._copies:
            self._backend.write(own, source)
        self._backend.write(self._v, v)
        self._backend.write(self._seed, [seed])
        self._replay(1)
        out[...] = self._backend.on_host(self._v)
