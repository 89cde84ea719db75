"""Detects the face in a photograph, and crops, resizes and equalizes it."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ...errors import missing_extra
from .resizing import convert_to_grayscale

FACE_SHAPE = (70, 64)
"""The height and width of a prepared face, in pixels."""

_CHIN_FRACTION = 0.1  # added to the box's height, because the detector's box ends at the mouth
_MAX_SEARCH_SIZE = 400  # pixels; a larger image is downscaled for detection
_MIN_FACE_SIZE = 24  # pixels
_MAX_IMAGE_TO_FACE_RATIO = 6  # of the image's shorter edge to the face's size
_BOX_TOLERANCE = 0.2  # of the larger box's size; boxes that differ by more are different faces
_PYRAMID_SCALE_FACTOR = 1.1
_STEP_RATIO = 1  # the exhaustive search


def extract_face(pixels: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return the largest face as an equalized grayscale image of `FACE_SHAPE`, or None if there is none.

    `pixels` has shape (height, width) or (height, width, 3), and values from 0 to 255.
    """
    image = Image.fromarray(np.round(convert_to_grayscale(pixels)).astype(np.uint8))
    search_image = image
    if max(image.size) > _MAX_SEARCH_SIZE:
        search_image = ImageOps.contain(image, (_MAX_SEARCH_SIZE, _MAX_SEARCH_SIZE))
    box = _locate_face(np.asarray(search_image))
    if box is None:
        return None
    left, top, size = box * image.width / search_image.width
    right = min(left + size, image.width)
    bottom = min(top + size * (1 + _CHIN_FRACTION), image.height)
    face = image.resize(FACE_SHAPE[::-1], Image.Resampling.LANCZOS, (left, top, right, bottom))
    return np.asarray(ImageOps.equalize(face))


def _locate_face(pixels: NDArray[Any]) -> NDArray[Any] | None:
    """Return the largest face's square box as (left, top, size), or None.

    One detection varies by several pixels, so it is averaged with that of the mirrored image.
    """
    shorter_edge = min(pixels.shape)
    min_size = max(shorter_edge // _MAX_IMAGE_TO_FACE_RATIO, _MIN_FACE_SIZE)
    if shorter_edge <= min_size:
        return None
    detections = [_detect_largest_face(pixels, min_size, mirror) for mirror in (False, True)]
    boxes = [box for box in detections if box is not None]
    if not boxes:
        return None
    largest_box = max(boxes, key=lambda box: box[2])
    tolerance = _BOX_TOLERANCE * largest_box[2]
    matching_boxes = [box for box in boxes if np.abs(box - largest_box).max() < tolerance]
    return np.asarray(np.mean(matching_boxes, 0))


def _detect_largest_face(pixels: NDArray[Any], min_size: int, mirror: bool) -> NDArray[Any] | None:
    """Run the detector once, and return (left, top, size) in unmirrored coordinates, or None."""
    max_size = min(pixels.shape)
    detections = _load_detector().detect_multi_scale(
        np.ascontiguousarray(pixels[:, ::-1] if mirror else pixels),
        _PYRAMID_SCALE_FACTOR,
        _STEP_RATIO,
        (min_size, min_size),
        (max_size, max_size),
    )
    if not detections:
        return None
    face = max(detections, key=lambda detection: detection["width"])
    left = pixels.shape[1] - face["c"] - face["width"] if mirror else face["c"]
    return np.array([left, face["r"], face["width"]])


@functools.cache
def _load_detector() -> Any:
    with missing_extra("faces"):
        from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
