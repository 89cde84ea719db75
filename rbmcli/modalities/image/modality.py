"""Detects images, in files or as rows of pixels."""

from collections.abc import Mapping
from typing import Any

from ...data.dataset import Dataset
from ...data.folders import Pictures
from ...data.options import parse_image_shape
from ..array.codec import ValueSample, fit_array_codec, inspect_values
from ..base import ReadRequest
from ..rows import type_inference
from ..rows.codec import RowCodec
from ..rows.modality import RowModality
from .codec import ImageCodec, fit_image_codec
from .codec_selection import requests_whitening_or_patches, select_codec
from .patch_codec import PatchCodec
from .reading import read_images
from .whitened_codec import WhitenedCodec


class ImageModality(RowModality):
    """Images, modeled as pixels, as whitened principal components or as patches."""

    codec_types = ImageCodec, WhitenedCodec, PatchCodec

    def decode_source(self, source: Any, request: ReadRequest) -> Any:
        if isinstance(source, Pictures):
            return read_images(source, parse_image_shape(request.options))
        return source

    def matches(self, data: Any) -> bool:
        if not isinstance(data, Dataset) or (data.schema and not data.schema.is_block):
            return False
        return bool(data.image_shape or _inspect_pixels(data).image_shape)

    def fit_columns(self, dataset: Dataset, settings: Mapping[str, Any]) -> RowCodec:
        sample = _inspect_pixels(dataset)
        pixel_settings = dict(settings)
        if settings["visible_units"] == "auto" and requests_whitening_or_patches(settings):
            pixel_settings["visible_units"] = "gaussian"
        codec: RowCodec = fit_array_codec(dataset, pixel_settings, sample)
        if codec.image_shape:  # ordered units have none
            codec = fit_image_codec(codec, sample.rows, dataset.preparation)
        return select_codec(codec, dataset, settings)


def _inspect_pixels(dataset: Dataset) -> ValueSample:
    """Sample the rows, and infer the images' shape if they are flat."""
    sample = inspect_values(dataset)
    shape = dataset.image_shape
    if sample.has_common_scale and not shape:
        shape = type_inference.infer_image_shape(sample.rows)
    return sample._replace(image_shape=shape)
