"""The result of `rbmcli.predict`."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import labels
from ..data.dataset import Dataset
from ..data.results import by_row
from ..formats.dialect import Dialect


class Prediction(NamedTuple):
    """A classifier's or a regressor's output for each row of a data set."""

    labels: NDArray[Any]
    """Classes or a regressor's values, of shape (rows,); or (rows, targets) for several targets."""
    probabilities: Any
    """An array of shape (rows, classes), or None for a regressor."""
    classes: list[Any]
    """The classes, in the order of the columns of `probabilities`; or a regressor's target names."""
    dataset: Dataset
    """The rows that the predictions are for."""

    def to_table(self, output: Path | None = None) -> Any:
        """Return an Arrow table of each row's identifying columns, followed by its prediction.

        `output` is the file that the table will be written to, if any.
        """
        if self.probabilities is None:
            target_columns = self.labels.reshape(len(self.labels), -1).T
            columns = {
                f"predicted_{name}": values
                for name, values in zip(self.classes, target_columns, strict=True)
            }
        else:
            columns = {"class": self.labels, "probability": self.probabilities.max(1)}
            for index, name in enumerate(labels.as_names(np.array(self.classes))):
                columns[f"p({name})"] = self.probabilities[:, index]
        return by_row(self.dataset, columns, output)

    def to_csv(self) -> str:
        """Return the table of predictions as comma-separated text with a header."""
        from ..formats import delimited_output

        text = io.StringIO()
        delimited_output.write([self.to_table()], text, Dialect())
        return text.getvalue()
