"""Converts an image to a model's size and number of channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[Any]
"""An image with values from 0 to 1, of shape (height, width) or (height, width, 3)."""

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_ASPECT_RATIO_TOLERANCE = 0.02  # a smaller crop is not reported


def resize_image(pixels: Pixels, shape: tuple[int, ...]) -> tuple[Pixels, list[str]]:
    """Center-crop and resize an image to `shape`, which is (height, width) or (height, width, 3).

    Also returns a phrase for each step that was applied, for log messages.
    """
    applied_steps = []
    if pixels.ndim == 3 and len(shape) == 2:
        pixels = convert_to_grayscale(pixels)
        applied_steps.append("converted to grayscale")
    height, width = shape[:2]
    if pixels.shape[:2] != (height, width):
        relative_aspect_ratio = pixels.shape[0] * width / (pixels.shape[1] * height)
        if abs(relative_aspect_ratio - 1) > _ASPECT_RATIO_TOLERANCE:
            applied_steps.append("center-cropped")
        applied_steps.append(f"resized to {height}x{width}")
        channels = [
            ImageOps.fit(convert_to_pillow(channel), (width, height), Image.Resampling.LANCZOS)
            for channel in np.moveaxis(np.atleast_3d(pixels), 2, 0)
        ]
        pixels = np.dstack([np.asarray(channel) for channel in channels]).clip(0, 1)
    if len(shape) == 3:
        return np.broadcast_to(np.atleast_3d(pixels), shape), applied_steps
    return pixels.reshape(shape), applied_steps


def convert_to_grayscale(pixels: Pixels) -> Pixels:
    """Return the luma of an RGB image, or a grayscale image unchanged."""
    return pixels if pixels.ndim == 2 else np.einsum("ijk,k", pixels, _LUMA_WEIGHTS)


def convert_to_pillow(channel: Pixels) -> Image.Image:
    """Return one channel, of shape (height, width), as a float32 Pillow image."""
    return Image.fromarray(np.ascontiguousarray(channel, np.float32))
