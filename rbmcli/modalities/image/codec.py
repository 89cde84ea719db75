"""The codec for images with a visible unit per pixel value, and the base of the other image codecs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...data.dataset import Dataset
from ...data.folders import Pictures, collect
from ...data.sources import Source
from ...draw import tiles
from ...errors import DataError, DataMismatchError, OptionError
from ...file_keys import Key, Keys, make_record_type
from ...learn import recipes
from ...learn.finetune import AugmenterFactory
from ...model.units import Block, Gaussian
from ...options.reading import Reading
from ...rows import Mapped, Rows
from ...sampling.forward import Inputs
from ..rows.codec import RowCodec
from ..rows.transforms import Transform
from ..tabular.column_codec import ColumnCodec
from . import defaults, faces
from .augmentation import ImageAugmenter, are_smooth
from .framing import Framing, apply_framing, estimate_framing, has_opposite_polarity
from .reading import RESIZED
from .resizing import resize_image
from .spectrum import SpectralGaussian

_log = logging.getLogger(__name__)

_MASK_THRESHOLD = 0.1  # fraction of a mask's maximum; compression and resizing leave noise below it
_FRAMING_TYPE = make_record_type(
    Framing,
    {
        "dark_ground": Key("has_dark_background"),
        "extent": Key("extent"),
        "stroke": Key("stroke_width"),
        "by_mass": Key("uses_center_of_mass"),
        "centre": Key("center"),
    },
)


@dataclass(frozen=True)
class ImageCodec(ColumnCodec):
    """Encodes images as rows of pixels, and converts image files to match the training images."""

    image_shape: tuple[int, ...] = ()
    """(height, width) or (height, width, channels)."""
    framing: Framing | None = None
    """None unless the training images are a foreground on a uniform background."""
    preparation: str | None = None
    """How the training image files were converted: "faces", `RESIZED` or `DECODED`. None for arrays."""
    spectrum: NDArray[Any] | None = None
    """The variances and scales of `spectral_gaussian`, with shape (2, columns). If there is one, the
    codec imputes missing pixels before they reach any layer."""

    kind = "picture"
    data_name = "images"
    default_extension = ".png"
    file_keys: ClassVar[Keys] = {
        **ColumnCodec.file_keys,
        "framing": Key("framing", _FRAMING_TYPE),
        "preparation": Key("preparation"),
    }
    file_arrays: ClassVar[Mapping[str, str]] = {"spectrum": "spectrum"}

    @property
    def default_hyperparameters(self) -> recipes.Recipe:
        unit = self.blocks[0].unit
        if unit.parameters:
            return recipes.LEARNED_VARIANCES
        return defaults.DIGITS if unit.is_discrete else defaults.PHOTOGRAPHS

    @property
    def unit_shape(self) -> tuple[int, ...] | None:
        """The shape of a row of `make_inputs`, or None if the visible units are not pixels."""
        return self.image_shape

    def detect_invariances(self, inputs: Inputs) -> recipes.Invariances:
        if not self.unit_shape:
            return super().detect_invariances(inputs)
        is_discrete = all(block.unit.is_discrete for block in self.blocks)
        to_shift = is_discrete and are_smooth(inputs.rows, self.unit_shape)
        return recipes.Invariances(to_dropout=True, to_shift=to_shift)

    def select_augmenter(self, shift: int, flip: bool) -> AugmenterFactory | None:
        if not (self.unit_shape and (shift or flip)):
            return super().select_augmenter(shift, flip)
        if shift > min(self.unit_shape[:2]) // 2:
            raise OptionError(
                f"`shift={shift}` moves most of an image out of view. Use a few pixels."
            )
        return partial(ImageAugmenter, shape=self.unit_shape, shift=shift, flip=flip)

    @property
    def value_range(self) -> tuple[float, float]:
        """The values of black and white in the data's units."""
        return self.scaling.value_range or (0, 1)

    @property
    def spectral_gaussian(self) -> SpectralGaussian:
        """The Gaussian over centered images. `spectrum` must not be None."""
        variances, scales = np.asarray(self.spectrum)
        return SpectralGaussian(variances.reshape(self.image_shape), scales)

    @property
    def expects_missing_values(self) -> bool:
        return self.spectrum is None and super().expects_missing_values

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return (PixelImputationTransform(self), *super().transforms)

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | {"preparation": self.preparation}

    def center_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Subtract the mean image, and divide by the width of `value_range`. The result is float32."""
        low, high = self.value_range
        mean_image = self.scaling.offset.astype(np.float32)
        return np.asarray((rows - mean_image) / (high - low), np.float32)

    def impute_from_spectrum(self, rows: Rows, has_missing: bool) -> Rows:
        """Lazily replace each NaN by its conditional mean under `spectral_gaussian`.

        Returns `rows` itself if there is no spectrum or no missing value.
        """
        if self.spectrum is None or not has_missing:
            return rows
        gaussian = self.spectral_gaussian

        def impute_batch(batch: NDArray[Any]) -> NDArray[Any]:
            centered = gaussian.impute_missing(self.center_rows(batch))
            return np.asarray(centered * self.scaling.error_unit + self.scaling.offset)

        return Mapped(rows, impute_batch, self.column_count)

    def in_data_units(self) -> RowCodec:
        """Return a codec with a unit per pixel value. Those that replace a subclass's are Gaussian."""
        if self.kind == ImageCodec.kind:
            return super().in_data_units()
        blocks = (Block(Gaussian(), self.column_count),)
        attributes = self.get_fields(blocks=blocks, label_classes=())
        return ImageCodec(**{field.name: attributes[field.name] for field in fields(ImageCodec)})

    def encode_source(self, source: Source, options: Reading) -> Dataset:
        """Return later data as rows. Image files are cropped, resized and framed as needed."""
        if not isinstance(source, Pictures):
            return super().encode_source(source, options)
        framed_names: list[str] = []

        def convert_image(name: str, pixels: NDArray[Any]) -> NDArray[Any]:
            size = pixels.shape[:2]
            applied_steps = []
            if self.preparation == "faces" and size != self.image_shape:
                pixels = _require_face(name, pixels)
                applied_steps.append("face detected, cropped and equalized")
            intensities = pixels / np.float32(255)
            resized, conversion_steps = resize_image(intensities, self.image_shape)
            values = self.convert_intensities(resized)
            if self.framing and self._needs_framing(values, size, bool(options.get("as_is"))):
                framed, conversion_steps = apply_framing(
                    intensities, self.image_shape, self.framing
                )
                values = _scale_intensities(framed, self.value_range)
                framed_names.append(name)
            if not source.root:
                summary = ", ".join(applied_steps + conversion_steps) or "unchanged"
                _log.info("%s (%dx%d): %s", name, *size, summary)
            return values

        dataset = collect(source, self.image_shape, convert_image, self.preparation)
        if source.root and framed_names:
            _log.info("Framed %d images like the training images", len(framed_names))
        return replace(dataset, on_model_scale=True)

    @property
    def _file_range(self) -> tuple[float, float]:
        """The values of a file's black and white. Dark training files do not span that range."""
        return (0, 255) if self.preparation else self.value_range

    def convert_intensities(self, intensities: NDArray[Any]) -> NDArray[np.float32]:
        """Return an image file's values, given from 0 to 1, in the units of the training rows."""
        return _scale_intensities(intensities, self._file_range)

    def to_pixels(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return rows as images with a file's brightness: the inverse of `convert_intensities`."""
        black, white = self._file_range
        return np.reshape((values - black) / (white - black), (-1, *self.image_shape))

    def normalize_images(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return rows as images in which `value_range` runs from 0 to 1."""
        return super().to_pixels(values)

    def plot_rows(self, values: NDArray[Any]) -> Image:
        return tiles.grid(self.normalize_images(values))

    def _needs_framing(self, values: NDArray[Any], size: tuple[int, ...], as_is: bool) -> bool:
        """Return whether an image file of `size`, resized to `values`, cannot be a training image."""
        assert self.framing
        has_model_size = size == self.image_shape
        if not has_model_size and self.preparation != RESIZED:
            return True
        if has_model_size and as_is:
            return False
        return has_opposite_polarity(self.normalize_images(values)[0], self.framing)

    def encode_in_place(self, source: Source, options: Reading) -> Dataset:
        """Encode without framing an image of the model's size, which would misalign it with its mask."""
        return self.encode_source(source, options | {"as_is": True})

    def prepare_mask(self, source: Source) -> Source:
        """Crop and resize mask images as the data is. Any pixel lighter than dark gray is masked."""
        if not isinstance(source, Pictures):
            return source
        size = self.image_shape[:2]

        def convert_mask(name: str, pixels: NDArray[Any]) -> NDArray[Any]:
            if pixels.shape[:2] != size:
                self._check_mask_is_resizable(name, pixels.shape)
            intensities, _ = resize_image(pixels / np.float32(max(pixels.max(), 1)), size)
            return (intensities > _MASK_THRESHOLD).astype(np.uint8)

        return collect(source, size, convert_mask, None)

    def _check_mask_is_resizable(self, name: str, mask_shape: tuple[int, ...]) -> None:
        """Raise `DataMismatchError` unless images, too, are only center-cropped and resized."""
        mask_size = f"{mask_shape[0]}x{mask_shape[1]}"
        image_size = f"{self.image_shape[0]}x{self.image_shape[1]}"
        if self.accepts_any_size:
            raise DataMismatchError(
                f"The mask {name} is {mask_size}, and the image is {image_size} after any EXIF"
                " rotation. Give a `mask` of that size."
            )
        if self.framing or self.preparation == "faces":
            raise DataMismatchError(
                f"The mask {name} is {mask_size}, and cannot be resized, because this model repositions"
                f" an image's content. Prepare the image at {image_size} first, and give a `mask` of"
                " that size."
            )


@dataclass(frozen=True)
class PixelImputationTransform(Transform):
    """Imputes missing pixels from the codec's spectrum, if it has one, before they reach any layer."""

    codec: ImageCodec

    def apply(self, inputs: Inputs) -> Inputs:
        rows = self.codec.impute_from_spectrum(inputs.rows, inputs.has_missing)
        if rows is inputs.rows:
            return inputs
        is_incomplete = Mapped(inputs.rows, lambda batch: np.isnan(batch).any(1, keepdims=True), 1)
        return inputs._replace(
            rows=rows, has_missing=False, completed=lambda: is_incomplete[:][:, 0] > 0
        )


def fit_image_codec(
    array_codec: RowCodec, sample_rows: NDArray[Any], preparation: str | None
) -> ImageCodec:
    """Return `array_codec` as an `ImageCodec`, with the framing of a sample of the training rows."""
    framing = estimate_framing(np.nan_to_num(array_codec.to_pixels(sample_rows)))
    return ImageCodec(**array_codec.get_fields(), framing=framing, preparation=preparation)


def _scale_intensities(
    intensities: NDArray[Any], value_range: tuple[float, float]
) -> NDArray[np.float32]:
    low, high = value_range
    return np.asarray(intensities * (high - low) + low, np.float32)


def _require_face(name: str, pixels: NDArray[Any]) -> NDArray[np.uint8]:
    face = faces.extract_face(pixels)
    if face is None:
        raise DataError(f"No face was detected in {name}. Use a frontal photograph.")
    return face
