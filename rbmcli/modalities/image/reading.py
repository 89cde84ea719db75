"""Reads image files for which there is no model yet."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.folders import Pictures, collect
from . import faces
from .resizing import resize_image

_log = logging.getLogger(__name__)

_MAX_DEFAULT_PIXEL_COUNT = 128 * 128  # per image, unless `shape` is given

RESIZED = "resize"
"""The `preparation` of image files, if any of them was cropped and resized."""
DECODED = "decode"
"""The `preparation` of image files that all had the size of a row."""


def read_images(image_files: Pictures, shape: tuple[int, ...] | None) -> Dataset:
    """Read every image as a row with values from 0 to 255, center-cropped and resized to `shape`.

    With no `shape`, the size is the most common one, reduced to at most 128x128 pixels in area.
    """
    size = shape[:2] if shape else _select_default_size(image_files)
    resized_names: list[str] = []

    def convert_image(name: str, pixels: NDArray[Any]) -> NDArray[Any]:
        target_shape = shape or (*size, *pixels.shape[2:])
        if pixels.shape[:2] != size:
            resized_names.append(name)
        if pixels.shape == target_shape:
            return pixels
        resized, _ = resize_image(pixels / np.float32(255), target_shape)
        return resized * 255

    dataset = collect(image_files, size, convert_image, DECODED)
    if not resized_names:
        return dataset
    message = "Cropped and resized %d images to %dx%d; `shape` sets another size"
    _log.info(message, len(resized_names), *size)
    return replace(dataset, preparation=RESIZED)


def read_faces(image_files: Pictures) -> tuple[Dataset, list[str]]:
    """Return each image's prepared face, and the sorted names of the images with no detected face."""
    names_without_face: list[str] = []

    def convert_image(name: str, pixels: NDArray[Any]) -> NDArray[Any] | None:
        face = faces.extract_face(pixels)
        if face is None:
            names_without_face.append(name)
        return face

    dataset = collect(image_files, faces.FACE_SHAPE, convert_image, "faces")
    return dataset, sorted(names_without_face)


def _select_default_size(image_files: Pictures) -> tuple[int, ...]:
    size = image_files.usual_size()
    zoom = math.sqrt(_MAX_DEFAULT_PIXEL_COUNT / math.prod(size))
    if zoom >= 1:
        return size
    return tuple(max(int(length * zoom), 1) for length in size)
