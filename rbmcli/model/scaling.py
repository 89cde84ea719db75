"""The map from a user's values to what the first layer sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class Scaling:
    """visible = (value - offset) / divisor, for each column."""

    offset: NDArray[np.float64]
    divisor: NDArray[np.float64]
    error_unit: NDArray[np.float64]
    """The difference in a value that counts as an error of 1."""
    value_range: tuple[float, float] | None
    """The ends of the scale that all the columns share, as pixels do; None for measurements."""
    binarize: str | None = None
    """After scaling: "threshold" at one half, or "sample" with the value as the probability."""

    @classmethod
    def of_range(
        cls, width: int, low: float, high: float, binarize: str | None = None
    ) -> "Scaling":
        """For columns that all run from `low` to `high`."""
        offset, span = (np.broadcast_to(x, width) for x in (low, high - low))
        return cls(offset, span, span, (low, high), binarize)

    @classmethod
    def for_moments(cls, moments: NDArray[Any]) -> "Scaling":
        """Standardises columns of one kind, without magnifying those that hardly vary."""
        means, variances = moments
        deviations = np.sqrt(variances + 0.01 * variances.mean() + 1e-12)
        return cls(means, deviations, deviations, None)

    @classmethod
    def identity(cls, width: int) -> "Scaling":
        return cls(np.zeros(width), np.ones(width), np.ones(width), None)

    @cached_property
    def is_identity(self) -> bool:
        return not self.offset.any() and bool((self.divisor == 1).all())

    @property
    def error_weights(self) -> NDArray[np.float64]:
        """Turns squared differences between visible units into reconstruction error."""
        return np.square(self.divisor / self.error_unit)

    def undo(self, visible: NDArray[Any], like: DTypeLike) -> NDArray[Any]:
        """Visible units as values: float64 if the input was, and float32 otherwise."""
        dtype = np.promote_types(like, np.float32)
        values = np.asarray(visible * self.divisor.astype(dtype))
        values += self.offset.astype(dtype)
        return values

    def of_columns(self, picks: Any) -> "Scaling":
        own = self.offset[picks], self.divisor[picks], self.error_unit[picks]
        return Scaling(*own, self.value_range, self.binarize)

    def for_range(self, low: float, high: float) -> "Scaling":
        """The same scaling, for values that run from `low` to `high` instead."""
        assert self.value_range is not None
        own_low, own_high = self.value_range
        stretch = (high - low) / (own_high - own_low)
        offset = (self.offset - own_low) * stretch + low
        divisor, error_unit = self.divisor * stretch, self.error_unit * stretch
        return Scaling(offset, divisor, error_unit, (low, high), self.binarize)

    def describe(self) -> str:
        offset, divisor = self.offset[0], self.divisor[0]
        if self.is_identity:
            text = "values used as they are"
        elif self.value_range == (offset, offset + divisor):
            text = f"values {offset:g} to {offset + divisor:g} scaled to 0-1"
        else:
            text = "columns scaled one by one"
        then = {"threshold": ", then thresholded at 0.5", "sample": ", then drawn as 0 or 1"}
        return text + then.get(self.binarize or "", "")
