"""The codec for whole photographs, whose visible units are whitened principal components."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...backends import Draws, NumpyBackend
from ...errors import OptionError
from ...learn.recipes import Recipe
from ...model.layer import Layer
from ...model.rbm import RBM
from ...model.scaling import Scaling
from ...model.units import Block, Unit
from ...options.requirements import Requirement, Satisfied
from ...rows import Mapped
from ...sampling.annealing import Report
from ...sampling.forward import Inputs
from ..rows.codec import RowCodec
from ..rows.transforms import Transform
from . import defaults
from .codec import ImageCodec, PixelImputationTransform
from .inpainting import inpaint_rows
from .whitening import Whitening, fit_principal_axes

_log = logging.getLogger(__name__)

_DEFAULT_COMPONENT_COUNT = 100
_MIN_RECOMMENDED_COMPONENTS = 15
_MIN_ROWS_PER_COMPONENT = 3  # with 1, the components would span the training images themselves


@dataclass(frozen=True)
class WhitenedCodec(ImageCodec):
    """Encodes images as whitened principal components. The spectrum models all other directions."""

    axes: NDArray[Any] = field(kw_only=True)
    """The matrix of `Whitening`, with shape (components, columns)."""

    kind = "whitened"
    imputes_with_clusters = False
    file_arrays: ClassVar[Mapping[str, str]] = {**ImageCodec.file_arrays, "axes": "axes"}

    @property
    def default_hyperparameters(self) -> Recipe:
        return defaults.WHITENED

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {**super().satisfied_requirements, Requirement.UNWHITENED: False}

    @property
    def unit_count(self) -> int:
        return len(self.axes.reshape(-1, self.column_count))

    @property
    def unit_shape(self) -> None:
        return None

    @cached_property
    def whitening(self) -> Whitening:
        """The map between centered rows and visible units."""
        return Whitening(self.axes, self.spectral_gaussian)

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return PixelImputationTransform(self), WhiteningTransform(self)

    def for_features(self, layers: list[Layer]) -> tuple[RowCodec, list[Layer]]:
        """Return a codec of pixels, and layers whose first weights include the whitening matrix."""
        pixel_codec = self.in_data_units()
        first_layer = layers[0]
        standard_moments = np.outer([0, 1], np.ones(self.column_count))
        fused_layer = Layer(
            NumpyBackend(), pixel_codec.blocks, first_layer.hidden.blocks, None, standard_moments
        )
        scaled_axes = self.axes * (self.scaling.divisor / self.scaling.error_unit)
        fused_layer.weights[...] = scaled_axes.T @ first_layer.weights
        fused_layer.hidden.bias[...] = first_layer.hidden.bias
        return pixel_codec, [fused_layer, *layers[1:]]

    def impute_rows(
        self,
        rbm: RBM,
        known: NDArray[Any],
        steps: int,
        draws: Draws,
        generator: np.random.Generator | None,
        report: Report | None,
    ) -> NDArray[Any]:
        as_means = generator is None
        centered = inpaint_rows(
            rbm, self.whitening, self.center_rows(known), steps, draws, as_means, report
        )
        return self.uncenter_rows(centered, known.dtype)

    def uncenter_rows(self, centered: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Invert `center_rows`, and clip to `value_range`. `dtype` is promoted to at least float32."""
        values = centered * self.scaling.error_unit + self.scaling.offset
        return np.asarray(values.clip(*self.value_range), np.promote_types(dtype, np.float32))

    def describe(self) -> str:
        return f"whitened to {len(self.axes)} components"

    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        """Plot what each of the first `count` hidden units adds to an image."""
        pixel_weights = self.whitening.reconstruct_rows(weights[:, :count].T).T
        return super().plot_weights(pixel_weights, count, zoom)


@dataclass(frozen=True)
class WhiteningTransform(Transform):
    """Maps pixels to whitened principal components. For ONNX, `for_features` fuses it into a layer."""

    codec: WhitenedCodec

    def apply(self, inputs: Inputs) -> Inputs:
        """Return `inputs` as components, with their scaling and the residuals' density and error."""
        codec = self.codec
        whitening = codec.whitening
        centered = Mapped(inputs.rows, codec.center_rows, codec.column_count)
        log_jacobian = np.log(codec.scaling.error_unit).sum()
        component_count = len(codec.axes)
        error_units = whitening.inverse_squared_norms**-0.5
        return inputs._replace(
            rows=Mapped(centered, whitening.compute_components, component_count),
            scaling=Scaling(np.zeros(component_count), np.ones(component_count), error_units, None),
            log_within=lambda: (
                centered.each(whitening.compute_conditional_log_density) - log_jacobian
            ),
            left_out=lambda: centered.each(whitening.compute_residual_errors),
        )

    def invert(
        self, values: NDArray[Any], dtype: Any, generator: np.random.Generator | None
    ) -> NDArray[Any]:
        whitening = self.codec.whitening
        if generator:
            return self.codec.uncenter_rows(whitening.sample_rows(values, generator), dtype)
        return self.codec.uncenter_rows(whitening.reconstruct_rows(values), dtype)


def fit_whitened_codec(
    image_codec: ImageCodec, centered_rows: NDArray[Any], component_count: int | None, unit: Unit
) -> WhitenedCodec:
    """Return a codec with `component_count` visible units of `unit`, or with None a default number.

    `centered_rows` is a sample of the training rows, with no NaN. Raises `OptionError` if it has too
    few rows or columns for `component_count`.
    """
    row_count = len(centered_rows)
    column_count = image_codec.column_count
    max_count = min(max(row_count // _MIN_ROWS_PER_COMPONENT, 1), column_count)
    if component_count and component_count > max_count:
        raise OptionError(
            f"`whiten` is {component_count}, and can be at most {max_count}: a third of the"
            f" {row_count:,} images that are fitted, and no more than their {column_count:,} pixel"
            " values. Reduce it."
        )
    if not component_count and max_count < min(_MIN_RECOMMENDED_COMPONENTS, column_count):
        _log.warning(
            f"{row_count} images allow only {max_count} components, so the model will be blurred."
            " Give more images, or model patches with `patches=6`."
        )
    component_count = component_count or min(_DEFAULT_COMPONENT_COUNT, max_count)
    attributes = image_codec.get_fields(blocks=(Block(unit, component_count),))
    return WhitenedCodec(**attributes, axes=fit_principal_axes(centered_rows, component_count))
