"""An RBM as a scikit-learn imputer."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .. import api
from .table_estimator import TableEstimator


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fills the gaps of an array, or of a data frame with text, and gives back what it was given.

    `draw` fills with a draw, and not with the most likely value. None follows the data, as in
    `rbmcli.train`, whose further options go in `training`. The trained model is `model_`.
    """

    def __init__(
        self,
        hidden: int | None = None,
        *,
        epochs: int | None = None,
        draw: bool = False,
        training: dict[str, Any] | None = None,
        random_state: Any = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        super().__init__(
            hidden,
            epochs=epochs,
            training=training,
            random_state=random_state,
            device=device,
            threads=threads,
        )
        self.draw = draw

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train `model_` on `X`. A data frame is a table of features, whatever its column names."""
        x, options = self._start_fit(X)
        self.model_ = api.train(x, **options)
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its missing values imputed, as an array or a data frame like `X`."""
        x, options = self._start_inference(X)
        imputed = api.impute(
            self.model_, x, draw=self.draw, complete=True, seed=self._seed, **options
        )
        return imputed if hasattr(x, "columns") else imputed.reshape(x.shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
