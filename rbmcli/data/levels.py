"""A table's rows, held as one number for each column, since one-hot categories can be far larger."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .schema import Schema


@dataclass(frozen=True)
class Levels:
    levels: NDArray[Any]
    schema: Schema

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.schema.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.levels.dtype

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.schema.from_levels(self.levels[rows]).astype(self.dtype, copy=False)

    def subset(self, rows: Any) -> "Levels":
        return replace(self, levels=self.levels[rows])
