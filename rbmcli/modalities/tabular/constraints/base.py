"""The interface of a constraint, and the data that it is found in and enforced on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ....data.schema import Column
from ....file_keys import Keys
from ..marginal import Marginal

Mask = NDArray[np.bool_]
Values = NDArray[np.float64]
"""Of shape (rows, schema columns), with NaN in an empty cell."""

MIN_EVIDENCE = 5
"""In nats, beyond the logarithm of the number of candidates, that a relation is not chance."""

GetStateProbabilities = Callable[[int, NDArray[Any], NDArray[np.intp]], tuple[NDArray[Any], Any]]
"""Takes a column index, some values of that column, and some row indices.

Returns the model's probabilities of the column's states, of shape (rows, states), and each value's
state.
"""


def get_domain(column: Column, marginal: Marginal | None) -> NDArray[np.float64] | None:
    """Return a column's possible values in ascending order, or None if it is continuous."""
    if column.categories:
        return np.arange(len(column.categories), dtype=float)
    return marginal.atoms if marginal and marginal.is_discrete else None


@dataclass(frozen=True)
class TrainingRows:
    """Real rows, with what is known about their columns."""

    values: Values
    people: NDArray[np.intp]
    """Each row's person. Privacy limits count these."""
    columns: Sequence[Column]
    marginals: Mapping[int, Marginal]
    """Of the binned columns, by index."""

    @property
    def numeric_indices(self) -> list[int]:
        """The binned columns of numbers or dates."""
        return [index for index in self.marginals if not self.columns[index].categories]

    @property
    def binary_indices(self) -> list[int]:
        """The columns that have two categories."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.is_one_hot and column.width == 1
        ]

    def select_rows(self, rows: NDArray[Any]) -> Self:
        """Return the rows that a mask or an index array selects."""
        return replace(self, values=self.values[rows], people=self.people[rows])

    def select_one_row_per_person(self) -> Self:
        return self.select_rows(np.unique(self.people, return_index=True)[1])


@dataclass
class Cells:
    """Generated rows that are being adjusted in place."""

    values: Values
    is_observed: Mask
    """True where a cell was given, and must not change."""
    is_fixed: Mask
    """True where a cell is observed, or has been settled by an earlier constraint of one type."""
    row_indices: NDArray[np.intp]
    """Each row's index for `get_state_probabilities`."""
    columns: Sequence[Column]
    marginals: Mapping[int, Marginal]
    get_state_probabilities: GetStateProbabilities
    generator: np.random.Generator | None
    """With None, constraints choose the most probable values instead of sampling."""
    attempt: int = 0
    """How often these rows have been repaired already. A repair varies its choices with it."""

    def select_best(self, log_probabilities: NDArray[Any]) -> NDArray[np.intp]:
        """Return a sampled index for each row, or without a generator the most probable one."""
        if self.generator:  # the argmax is then a sample of the softmax
            log_probabilities = log_probabilities + self.generator.gumbel(
                size=log_probabilities.shape
            )
        return np.asarray(log_probabilities.argmax(1))


class Constraint(ABC):
    """A relation among some columns of every row. A row with an empty term satisfies it."""

    kind: ClassVar[str]
    """Its name in a model file."""
    file_keys: ClassVar[Keys]
    max_violation_rate: ClassVar[float] = 0
    """The fraction of real rows that may be exceptions."""

    @property
    @abstractmethod
    def column_indices(self) -> tuple[int, ...]:
        """The schema columns that it relates."""

    @abstractmethod
    def describe_relation(self, names: Sequence[str]) -> str:
        """Return the relation as text. `names` are those of the schema columns."""

    @abstractmethod
    def find_violations(self, values: Values) -> Mask:
        """Return a mask of the rows that violate it."""

    @abstractmethod
    def repair_cells(self, cells: Cells) -> None:
        """Adjust cells that are not fixed so that it holds, as far as their ranges allow."""

    def deduce_cells(self, cells: Cells) -> None:  # noqa: B027
        """Set and fix the cells that observed ones determine, before any repair of its type."""
