"""The interface through which a codec compares samples with real rows column by column."""

from typing import Any, NamedTuple, Protocol

from ...data.dataset import Dataset
from ...data.sources import Data
from ...measure.comparison import Check
from ...options.reading import Reading


class Finding(NamedTuple):
    """One of the tests that make up a check."""

    subject: str
    """The columns or the constraint that it tests. It holds no value of a single person."""
    check: Check


class ColumnReport(NamedTuple):
    """The result of `ColumnChecker.check_samples`."""

    samples: Dataset
    """The samples as they were read, with NaN for an invalid cell."""
    masked_samples: Dataset
    """Samples with empty cells like the real ones in each column that had none."""
    has_real_missingness: bool
    """Whether `samples` are empty where real rows are, so that incomplete rows can be copies."""
    findings: dict[str, list[Finding]]
    """For each check that applies, its tests, the worst first."""
    columns: list[dict[str, Any]]
    """The results for each column, ready for JSON."""


class ColumnChecker(Protocol):
    """Holds the real rows, and checks samples against them."""

    def check_samples(
        self, data: Data, options: Reading, min_row_count: int, seed: int
    ) -> ColumnReport:
        """Read the samples in `data`, and check at least `min_row_count` if there are that many."""
