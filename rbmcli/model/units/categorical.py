"""Softmax (Potts) units: a one-hot group of columns, with P(s = k) ∝ exp(x_k)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend, Draws
from ...file_keys import Key, Keys
from .base import Input, Kernels, Unit, total_input

_RAREST = 1e-4  # a category that was never seen still gets a finite bias


@dataclass(frozen=True)
class Categorical(Unit):
    """Not elementwise, so it builds its kernels from the backend's group primitives."""

    categories: int

    name = "categorical"
    sides = ("visible",)
    file_keys: ClassVar[Keys] = {"categories": Key("categories")}
    is_discrete = True
    onnx_operator = "Softmax"

    @classmethod
    def over(cls, categories: int) -> Unit:
        return cls(categories)

    @property
    def size(self) -> int:
        return self.categories

    def states(self, lowest: float, highest: float, *own: Any) -> NDArray[Any]:
        return np.eye(self.size)

    def bias_for(self, means: NDArray[Any], *own: Any) -> NDArray[Any]:
        logs = np.log(np.maximum(means, _RAREST)).reshape(-1, self.size)
        return np.ravel(logs - logs.mean(1, keepdims=True))

    def fix_gauge(self, weights: NDArray[Any], bias: NDArray[Any], other: NDArray[Any]) -> None:
        """Each unit's weights and biases sum to zero."""
        weights, bias = weights.reshape(-1, self.size, len(other)), bias.reshape(-1, self.size)
        means = weights.mean(1, keepdims=True)
        other += means.sum((0, 1))
        weights -= means
        bias -= bias.mean(1, keepdims=True)

    def kernels(self, width: int) -> "_Softmaxes":
        return _Softmaxes((self.size,) * (width // self.size))

    def sharing(self, width: int, before: Kernels) -> Kernels | None:
        own = self.kernels(width).sizes
        return _Softmaxes(before.sizes + own) if isinstance(before, _Softmaxes) else None


class _Softmaxes(NamedTuple):
    """Neighbouring groups of any sizes, which share each launch."""

    sizes: tuple[int, ...]

    def activate(
        self, backend: Backend, x: Input, mean: Array, sample: Array, draws: Draws | None
    ) -> None:
        logits = backend.fuse(total_input)(*x[:4], out=sample if mean is None else mean)
        if sample is None or draws is None:
            return backend.softmax(logits, self.sizes, logits)
        uniforms = backend.uniform(backend.scratch((len(sample), len(self.sizes))), draws)
        backend.softmax(logits, self.sizes, mean, uniforms=uniforms, chosen=sample)

    def log_partitions(self, backend: Backend, x: Input) -> Array:
        logits = backend.fuse(total_input)(*x[:4], out=x.product)
        log_sums = backend.scratch((len(logits), len(self.sizes)))
        backend.softmax(logits, self.sizes, None, log_sums)
        return log_sums
