"""Models a row's label jointly with its columns, as one more categorical visible unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.scaling import Scaling
from ...rows import Rows
from ...sampling.forward import Inputs
from .transforms import Transform

_NO_LABEL = -1


@dataclass(frozen=True)
class LabelTransform(Transform):
    """Appends each row's label as `class_count` one-hot columns, which are NaN if it has none."""

    class_count: int

    def apply(self, inputs: Inputs) -> Inputs:
        """Move `inputs.labels`, which are class indices or -1, into the rows."""
        class_indices = inputs.labels
        if class_indices is None:
            class_indices = np.full(len(inputs.rows), _NO_LABEL)
        has_missing = inputs.has_missing or bool((class_indices < 0).any())
        dtype = np.promote_types(inputs.rows.dtype, np.float32 if has_missing else np.uint8)
        scaling = inputs.scaling or Scaling.identity(inputs.rows.shape[1])
        return inputs._replace(
            rows=_LabeledRows(inputs.rows, class_indices, self.class_count, dtype),
            scaling=self._extend_scaling(scaling),
            has_missing=has_missing,
            labels=None,
        )

    def _extend_scaling(self, scaling: Scaling) -> Scaling:
        offset = np.append(scaling.offset, [0] * self.class_count)
        divisor = np.append(scaling.divisor, [1] * self.class_count)
        # An infinite error unit excludes the label from the reconstruction error.
        error_unit = np.append(scaling.error_unit, [np.inf] * self.class_count)
        return Scaling(offset, divisor, error_unit, scaling.value_range, scaling.binarize)


@dataclass(frozen=True)
class _LabeledRows:
    """A lazy view of `rows` with one-hot labels appended."""

    rows: Rows
    class_indices: NDArray[Any]
    class_count: int
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.rows.shape[1] + self.class_count

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: Any) -> NDArray[Any]:
        class_indices = self.class_indices[selection, None]
        one_hot = np.where(class_indices < 0, np.nan, class_indices == np.arange(self.class_count))
        return np.hstack([self.rows[selection], one_hot.astype(self.dtype)], dtype=self.dtype)
