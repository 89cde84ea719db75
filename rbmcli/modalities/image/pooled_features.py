"""Precomputes pooled features for fine-tuning, during which the convolutional layers are frozen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...learn.plan import FineTuningPlan
from ...limits import require_memory
from ...measure.moments import column_moments
from ...model.layer import Layer
from ...model.scaling import Scaling
from ...rows import Mapped, chunks
from ...sampling.forward import Inputs

_BYTES_PER_FEATURE = 4


def precompute_features(
    image_shape: tuple[int, ...],
    layers: Sequence[Layer],
    plan: FineTuningPlan,
    training: Inputs,
    validation: Inputs | None,
) -> tuple[Inputs, Inputs | None, list[Layer]]:
    """Return the training features, any validation features, and the dense layers that take them.

    With `plan.flip`, the features of the mirrored training images are appended. If the first dense
    layer has no `data_moments`, they are set from the training features.
    """
    pooling = training.pooling
    assert pooling
    convolution_layers = layers[: pooling.layers]
    dense_layers = list(layers[pooling.layers :])
    first_dense_layer = dense_layers[0]
    views = [training.rows]
    if plan.flip:
        mirror_indices = np.arange(training.rows.shape[1]).reshape(image_shape)[:, ::-1].ravel()
        views.append(
            Mapped(training.rows, lambda rows: rows[:, mirror_indices], len(mirror_indices))
        )

    validation_count = len(validation.rows) if validation else 0
    peak_row_count = len(training.rows) * (len(views) + 1) + validation_count
    require_memory(
        _BYTES_PER_FEATURE * len(first_dense_layer.weights) * peak_row_count,
        "Storing the features of every image",
        "Train with fewer `hidden` units or a smaller `grid`, or give a `limit`.",
    )
    features = np.concatenate([pooling.features(convolution_layers, view)[:] for view in views])
    if first_dense_layer.data_moments is None:
        first_dense_layer.data_moments = column_moments(chunks(features))
    scaling = Scaling.for_moments(first_dense_layer.data_moments)
    if validation:
        validation = Inputs(
            pooling.features(convolution_layers, validation.rows)[:],
            scaling,
            weights=validation.weights,
            labels=validation.labels,
        )
    training = Inputs(
        features,
        scaling,
        weights=_repeat_rows(training.weights, len(views)),
        labels=_repeat_rows(training.labels, len(views)),
    )
    return training, validation, dense_layers


def _repeat_rows(values: NDArray[Any] | None, copy_count: int) -> NDArray[Any] | None:
    return None if values is None else np.concatenate([values] * copy_count)
