"""The base of the unsupervised estimators that use the table defaults."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .conversion import ModelConversionMixin
from .inputs import FLOATS, as_features, next_seed


class TableEstimator(ModelConversionMixin, BaseEstimator):  # type: ignore[misc]
    """Takes an array with NaN or a data frame with text. Every column is a feature, whatever its name."""

    def __init__(
        self,
        hidden: int | None = None,
        *,
        epochs: int | None = None,
        training: dict[str, Any] | None = None,
        random_state: Any = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.training = training
        self.random_state = random_state
        self.device = device
        self.threads = threads

    def _start_fit(self, x: Any, min_row_count: int = 1) -> tuple[Any, Any]:
        """Record the columns of `x` and draw a seed. Return `x` validated, and its training options."""
        x = self._validate_input(x, reset=True, min_row_count=min_row_count)
        self._seed = next_seed(check_random_state(self.random_state))
        options = {
            "hidden": self.hidden,
            "epochs": self.epochs,
            "seed": self._seed,
            "infer_missing": True,
            "columns": as_features(x),
            "ratings": False,
        }
        return x, self._get_compute_options() | options | (self.training or {})

    def _derive_fitted_attributes(self, x: Any) -> None:
        self._seed = next_seed(check_random_state(self.random_state))

    def _start_inference(self, x: Any) -> tuple[Any, Any]:
        """Return `x`, validated against the training columns, and the options for reading it."""
        check_is_fitted(self)
        return self._validate_input(x, reset=False), self._get_compute_options() | {"as_is": True}

    def _validate_input(self, x: Any, reset: bool, min_row_count: int = 1) -> Any:
        if hasattr(x, "columns"):
            return validate_data(self, x, reset=reset, skip_check_array=True)
        return validate_data(
            self,
            x,
            reset=reset,
            dtype=FLOATS,
            ensure_all_finite="allow-nan",
            ensure_min_samples=min_row_count,
        )

    def _get_compute_options(self) -> dict[str, Any]:
        return {"device": self.device, "threads": self.threads}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
