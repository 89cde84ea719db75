"""An RBM with the table defaults as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .. import api
from .table_estimator import TableEstimator


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Computes hidden features of an array with NaN, or of a data frame with text, at any scale.

    Unlike `RBM`, it encodes each column as `rbmcli.train` does. A parameter that is None is chosen
    from the data, and `training` holds further options of `rbmcli.train`. The trained model is `model_`.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train `model_` on `X`, of shape (rows, columns). `y` is ignored."""
        x, options = self._start_fit(X)
        # Balancing changes only the visible biases, which the features of known cells do not use.
        self.model_ = api.train(x, **{"balance": False} | options)
        return self

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Return the top layer's activations, of shape (rows, hidden units)."""
        x, options = self._start_inference(X)
        return np.asarray(api.transform(self.model_, x, **options))

    @property
    def _n_features_out(self) -> int:
        return int(self.model_.layers[-1].hidden.width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
