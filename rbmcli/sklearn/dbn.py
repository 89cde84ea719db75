"""Deep belief nets as a scikit-learn classifier and regressor."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .. import api
from ..data.labels import as_names, dtype_of, typed
from ..measure.classification import probabilities
from ..measure.regression import predictions
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.reading import read_for_codec
from ..model.network import Classifier, Regressor
from ..sampling.forward import Inputs
from .conversion import ModelConversionMixin
from .inputs import FLOATS, as_features, has_text, next_seed, select_inference_backend

_NUMBERS = {"accept_sparse": "csr", "dtype": (*FLOATS, np.uint8), "ensure_all_finite": "allow-nan"}


class _DBN(ModelConversionMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden: tuple[int, ...] | None = None,
        *,
        pretrain_epochs: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        validation_fraction: float | None = None,
        pretraining: dict[str, Any] | None = None,
        fine_tuning: dict[str, Any] | None = None,
        random_state: Any = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.pretrain_epochs = pretrain_epochs
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.validation_fraction = validation_fraction
        self.pretraining = pretraining
        self.fine_tuning = fine_tuning
        self.random_state = random_state
        self.device = device
        self.threads = threads

    def _fit(self, x: Any, labels: NDArray[Any], task: str) -> Self:
        data = api.read(x, labels=labels, columns=as_features(x))
        common: dict[str, Any] = {"device": self.device, "threads": self.threads}
        common["valid"] = self.validation_fraction
        common["seed"] = next_seed(check_random_state(self.random_state))
        first: Any = {"hidden": self.hidden, "epochs": self.pretrain_epochs, "algorithm": "cd"}
        first["infer_missing"] = True
        first["balance"] = False  # it sets only visible biases, which hardly bear on a prediction
        second = {name: getattr(self, name) for name in ("epochs", "learning_rate", "dropout")}
        first, second = first | (self.pretraining or {}), second | (self.fine_tuning or {})
        second["task"] = task
        self.model_ = api.finetune(api.train(data, **common | first), data, **common | second)
        return self

    def _placed(self, X: Any) -> tuple[Any, Inputs]:
        """The network on a backend that suits these rows, and the rows."""
        check_is_fitted(self)
        codec = self.model_.get_codec(RowCodec)
        needs_names = has_text(X) or (codec.schema and hasattr(X, "columns"))
        checks = {"skip_check_array": True} if needs_names else _NUMBERS
        x = read_for_codec(validate_data(self, X, reset=False, **checks), {}, codec)
        network = self.model_.network
        backend = select_inference_backend(self, 2.0 * len(x) * network.weight_count)
        return network.shared_with(backend), codec.make_inputs(x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class DBNClassifier(ClassifierMixin, _DBN):  # type: ignore[misc]
    """Pre-trains a stack of RBMs, then fine-tunes it under a softmax.

    It scales its input itself, which may have gaps, and may be a data frame with text.
    None follows the data, as in `rbmcli.train` and `rbmcli.finetune`. `pretraining` and
    `fine_tuning` take any further options of those two. The trained model is `model_`.
    """

    _network_type = Classifier

    def fit(self, X: Any, y: Any) -> Self:
        if has_text(X):
            x, y = validate_data(self, X, skip_check_array=True), column_or_1d(y, warn=True)
        else:
            x, y = validate_data(self, X, y, **_NUMBERS)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has 1 class, and a classifier needs two or more.")
        return self._fit(x, numbers, "classify")

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return probabilities(*self._placed(X)).astype(float)

    def predict(self, X: Any) -> NDArray[Any]:
        picks = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[picks])

    def to_model(self) -> Model:
        """Return a copy of the fitted model, whose classes are `classes_` and not their indices."""
        model = super().to_model()
        network = replace(model.get_classifier(), classes=as_names(self.classes_).tolist())
        codec = replace(model.get_codec(RowCodec), label_type=dtype_of(self.classes_))
        return replace(model, codec=codec, network=network)

    def _derive_fitted_attributes(self, x: Any) -> None:
        label_type = self.model_.get_codec(RowCodec).label_type
        self.classes_ = typed(self.model_.get_classifier().classes, label_type)


class DBNRegressor(RegressorMixin, _DBN):  # type: ignore[misc]
    """Like `DBNClassifier`, under a linear layer for one target or several."""

    _network_type = Regressor

    def fit(self, X: Any, y: Any) -> Self:
        if has_text(X):
            x, y = validate_data(self, X, skip_check_array=True), check_array(y, ensure_2d=False)
        else:
            x, y = validate_data(
                self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2, **_NUMBERS
            )
        self._target_shape = y.shape[1:]
        return self._fit(x, y.astype(float), "regress")

    def predict(self, X: Any) -> NDArray[np.float64]:
        return predictions(*self._placed(X)).reshape(-1, *self._target_shape)

    def _derive_fitted_attributes(self, x: Any) -> None:
        target_count = self.model_.network.widths[-1]
        self._target_shape = (target_count,) if target_count > 1 else ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
