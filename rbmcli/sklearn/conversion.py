"""Converts the estimators that keep a `model_` to and from a `rbmcli.Model`."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ..api.jobs import ModelLike, open_model
from ..backends import NumpyBackend
from ..data.schema import BLOCK, Column, Schema
from ..errors import UnsupportedOperationError
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..model.network import Network, Stack


def add_column_names(model: Model, estimator: Any) -> Model:
    """Return `model` with the feature names of `estimator`, so that it matches columns by name too."""
    codec = model.get_codec(RowCodec)
    if codec.schema or not hasattr(estimator, "feature_names_in_"):
        return model
    names = tuple(map(str, estimator.feature_names_in_))
    schema = Schema(tuple(Column(name, BLOCK) for name in names), names)
    return replace(model, codec=replace(codec, schema=schema))


class ModelConversionMixin:
    """Adds `to_model` and `from_model`. Both copy, so the estimator and the model are independent."""

    model_: Model
    _network_type: ClassVar[type[Network[Any]]] = Stack

    def to_model(self) -> Model:
        """Return a copy of the fitted model, for `rbmcli.save` and the other calls."""
        check_is_fitted(self)
        return add_column_names(self.model_.copy_to(NumpyBackend()), self)

    @classmethod
    def from_model(cls, model: ModelLike, X: Any = None, **parameters: Any) -> Self:
        """Return a fitted estimator that holds a copy of `model`, a `rbmcli.Model` or a path.

        `X` is an example of the estimator's input, from which it records the columns. By default those
        are the model's own, without any label. `parameters` go to the constructor.
        """
        opened_model = open_model(model, "transform")
        if not isinstance(opened_model.network, cls._network_type):
            raise UnsupportedOperationError(
                f"{cls.__name__} needs a model whose network is of the kind"
                f" {cls._network_type.kind!r}, not {opened_model.network.kind!r}."
            )
        estimator = cls(**parameters)
        estimator.model_ = opened_model.copy_to(NumpyBackend())
        if X is None:
            estimator._record_model_columns()
        else:
            validate_data(estimator, X, skip_check_array=True)
        estimator._derive_fitted_attributes(X)
        return estimator

    def _record_model_columns(self) -> None:
        codec = self.model_.get_codec(RowCodec).without_label()
        self.n_features_in_ = len(codec.schema.columns) if codec.schema else codec.column_count
        if codec.schema and codec.schema.header:
            self.feature_names_in_ = np.array(codec.schema.header, object)

    def _derive_fitted_attributes(self, x: Any) -> None:
        """Set the attributes that `fit` sets beside `model_`. `x` is the argument of `from_model`."""
        raise NotImplementedError
