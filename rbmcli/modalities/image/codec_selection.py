"""Selects the visible units for photographs: whitened principal components, patches or pixels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...errors import OptionError
from ...model.units import UNITS
from ...rows import spread_sample
from ..rows.codec import RowCodec
from .codec import ImageCodec
from .patch_codec import fit_patch_codec
from .spectrum import fit_spectral_gaussian
from .whitened_codec import fit_whitened_codec

# The size of the sample to which the spectrum and the principal axes are fitted.
_SAMPLE_VALUE_COUNT = 2**25
_SAMPLE_VALUE_COUNT_WITH_MISSING = 2**21  # smaller, because imputation takes many passes
_MIN_SAMPLE_ROWS = 400
_MAX_SAMPLE_ROWS = 10_000


def requests_whitening_or_patches(settings: Mapping[str, Any]) -> bool:
    """Return whether `settings` has a nonzero `whiten` or `patches`."""
    return bool(settings.get("whiten") or settings.get("patches"))


def select_codec(pixel_codec: RowCodec, dataset: Dataset, settings: Mapping[str, Any]) -> RowCodec:
    """Return a fitted patch or whitened codec if `settings` call for one, and otherwise `pixel_codec`.

    Continuous images are whitened by default if `visible_units` is "auto" and the hidden units are
    binary. Raises `OptionError` if `whiten` or `patches` is given for data that cannot have it.
    """
    component_count = settings.get("whiten")
    patch_size = settings.get("patches")
    unit = pixel_codec.blocks[0].unit
    if not isinstance(pixel_codec, ImageCodec) or unit.is_discrete or settings["scale"] != "auto":
        if requests_whitening_or_patches(settings):
            option = "patches" if patch_size else "whiten"
            raise OptionError(
                f"`{option}` requires images, continuous `visible_units` and the default `scale`."
                " For flat rows of pixels, give `shape`."
            )
        return pixel_codec
    hidden_unit = UNITS[settings["hidden_units"] or "bernoulli"]
    whitens_by_default = (
        component_count is None and settings["visible_units"] == "auto" and hidden_unit.is_binary
    )
    if not (patch_size or component_count or whitens_by_default):
        return pixel_codec

    sample_rows = _sample_rows(dataset)
    gaussian, centered_rows = fit_spectral_gaussian(
        pixel_codec.center_rows(sample_rows), pixel_codec.image_shape
    )
    spectrum = np.array([gaussian.variances.ravel(), gaussian.scales])
    image_codec = replace(pixel_codec, spectrum=spectrum)
    if patch_size:
        return fit_patch_codec(image_codec, dataset, patch_size, settings["grid"], unit)
    return fit_whitened_codec(image_codec, centered_rows, component_count, unit)


def _sample_rows(dataset: Dataset) -> NDArray[Any]:
    value_count = _SAMPLE_VALUE_COUNT_WITH_MISSING if dataset.has_missing else _SAMPLE_VALUE_COUNT
    row_count = int(np.clip(value_count // dataset.width, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
    return spread_sample(dataset.values, row_count)
