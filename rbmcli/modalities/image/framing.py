"""Estimates the framing of training images such as digits, and applies it to a new image.

The framing is the polarity, size, stroke width and position of a foreground on a uniform background.
An array named `foreground` has the polarity in which the background is 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from .resizing import Pixels, convert_to_grayscale, convert_to_pillow


class Framing(NamedTuple):
    """How the foreground is placed in the training images. Lengths are in pixels."""

    has_dark_background: bool
    extent: float
    """The longer edge of the foreground's bounding box."""
    stroke_width: float
    uses_center_of_mass: bool
    """Whether `center` fixes the center of mass, and not the center of the bounding box."""
    center: tuple[float, float]
    """The row and the column."""


MNIST_FRAMING = Framing(
    has_dark_background=True,
    extent=20,
    stroke_width=2.4,
    uses_center_of_mass=True,
    center=(14, 14),
)
"""For an imported 28x28 model, whose file has no framing."""

_FOREGROUND_THRESHOLD = 0.25  # fraction of the contrast; a fainter pixel is background
_FULL_INTENSITY_PERCENTILE = 80  # this percentile of the foreground is scaled to 1
_SUPERSAMPLING_FACTOR = 8  # strokes are dilated at this multiple of the model's resolution
_MAX_IMAGE_SIZE = 1200  # pixels; a larger image is downscaled first
_MIN_CONTRAST = 0.02  # an image with less is blank
_DESPECKLE_SIZE_THRESHOLD = 100  # pixels; only an image with longer edges is despeckled
_MIN_COMPONENT_FRACTION = 0.03  # of the largest connected component's area
# Images whose foregrounds vary by more than these have no common framing.
_MAX_CENTER_DEVIATION = 0.1  # fraction of the image's size
_MAX_EXTENT_DEVIATION = 0.25  # fraction of the median extent


def estimate_framing(images: NDArray[Any]) -> Framing | None:
    """Return the framing of `images`, which have shape (count, height, width) and values from 0 to 1.

    Returns None unless they are grayscale, with a foreground on a mostly black or white background.
    It is also None if the polarity, position or size varies, since that may tell the images apart.
    """
    if images.ndim != 3 or min(images.shape[1:]) < 8:
        return None
    has_dark_background = bool(np.median(_get_border(images)) < 0.5)
    foregrounds = images if has_dark_background else 1 - images
    background_mask = foregrounds < 0.1
    if _get_border(background_mask).mean() < 0.6 or background_mask.mean() < 0.45:
        return None
    if (np.median(_get_border(foregrounds), 1) > 0.5).any():
        return None
    foregrounds = foregrounds[foregrounds.max((1, 2)) > _FOREGROUND_THRESHOLD]
    if not len(foregrounds):
        return None
    boxes = np.array([_find_bounding_box(image > _FOREGROUND_THRESHOLD) for image in foregrounds])
    mass_centers = np.array([_compute_center_of_mass(image) for image in foregrounds])
    box_centers = (boxes[:, :2] + boxes[:, 2:] - 1) / 2
    uses_center_of_mass = bool(mass_centers.var(0).sum() < box_centers.var(0).sum())
    extents = (boxes[:, 2:] - boxes[:, :2]).max(1)
    extent = float(np.median(extents))
    # Background noise pulls every center of mass to the middle, so the boxes decide.
    is_centered = (box_centers.std(0) / images.shape[1:]).max() <= _MAX_CENTER_DEVIATION
    if not is_centered or extents.std() > _MAX_EXTENT_DEVIATION * extent:
        return None
    row, column = (mass_centers if uses_center_of_mass else box_centers).mean(0).tolist()
    return Framing(
        has_dark_background=has_dark_background,
        extent=extent,
        stroke_width=float(np.median([_estimate_stroke_width(image) for image in foregrounds])),
        uses_center_of_mass=uses_center_of_mass,
        center=(row, column),
    )


def has_opposite_polarity(pixels: Pixels, framing: Framing) -> bool:
    """Return whether a grayscale image has a light border where `framing` is dark, or the reverse."""
    border_level = float(np.median(_get_border(pixels)))
    return border_level > 0.5 if framing.has_dark_background else border_level < 0.5


def apply_framing(
    pixels: Pixels, shape: tuple[int, ...], framing: Framing
) -> tuple[Pixels, list[str]]:
    """Return an image of any size as a grayscale image of `shape` that has `framing`.

    Also returns a phrase for each step that was applied, for log messages.
    """
    applied_steps = []
    if pixels.ndim == 3:
        pixels = convert_to_grayscale(pixels)
        applied_steps.append("converted to grayscale")
    has_dark_background = _has_dark_background(pixels)
    if has_dark_background != framing.has_dark_background:
        applied_steps.append("inverted")
    foreground = pixels if has_dark_background else 1 - pixels
    if not _matches_framing(foreground, shape, framing):
        foreground = _extract_foreground(foreground)
        if foreground.any():
            foreground, resize_steps = _resize_foreground(foreground, shape, framing)
            foreground = _center_foreground(foreground, shape, framing)
            applied_steps += resize_steps
            applied_steps.append("centered by mass" if framing.uses_center_of_mass else "centered")
        else:
            foreground = np.zeros(shape, np.float32)
            applied_steps.append("detected as blank")
    framed = foreground if framing.has_dark_background else 1 - foreground
    return framed, applied_steps


def _has_dark_background(pixels: Pixels) -> bool:
    """Return whether the border's median is nearer to the image's minimum than to its maximum."""
    background = float(np.median(_get_border(pixels)))
    low = pixels.min()
    high = pixels.max()
    if low == high:
        return background < 0.5
    return bool(background - low < high - background)


def _matches_framing(foreground: Pixels, shape: tuple[int, ...], framing: Framing) -> bool:
    """Return whether the image could be a training image, which is best left unchanged."""
    if foreground.shape != shape:
        return False
    if np.median(_get_border(foreground)) > 0.05 or foreground.max() < 0.5:
        return False
    box = np.array(_find_bounding_box(foreground > _FOREGROUND_THRESHOLD))
    if framing.uses_center_of_mass:
        center = _compute_center_of_mass(foreground)
    else:
        center = (box[:2] + box[2:] - 1) / 2
    relative_offset = np.abs(center - framing.center).max() / max(shape)
    relative_extent = (box[2:] - box[:2]).max() / framing.extent
    return bool(relative_offset < 0.06 and 0.7 < relative_extent < 1.2)


def _extract_foreground(foreground: Pixels) -> Pixels:
    """Remove shading and speckles, normalize the contrast, and crop. A blank image gives zeros."""
    image = convert_to_pillow(foreground)
    image.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE), Image.Resampling.BOX)
    foreground = np.asarray(image)
    foreground = foreground - _estimate_background(foreground)
    if foreground.max() < _MIN_CONTRAST:
        return np.zeros_like(foreground)
    mask = foreground > _FOREGROUND_THRESHOLD * foreground.max()
    if min(foreground.shape) > _DESPECKLE_SIZE_THRESHOLD:
        mask = _remove_small_components(mask)
    top, left, bottom, right = _find_bounding_box(mask)
    full_intensity = np.percentile(foreground[mask], _FULL_INTENSITY_PERCENTILE)
    foreground = np.where(mask, foreground / full_intensity, 0).clip(0, 1)
    return np.asarray(foreground[top:bottom, left:right])


def _estimate_background(foreground: Pixels) -> Pixels:
    """Return a plane through the medians of the four edges, which models uneven illumination."""
    edges = (foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1])
    top, bottom, left, right = map(np.median, edges)
    level = np.median(_get_border(foreground))
    if abs(top + bottom - left - right) > 0.1:  # no plane fits: a stroke runs along an edge
        return np.asarray(level)
    rows = np.linspace(-0.5, 0.5, foreground.shape[0])
    columns = np.linspace(-0.5, 0.5, foreground.shape[1])
    return np.asarray(level + (bottom - top) * rows[:, None] + (right - left) * columns)


def _remove_small_components(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    from scipy import ndimage

    component_labels, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(component_labels.ravel())
    is_large = areas > _MIN_COMPONENT_FRACTION * areas[1:].max()  # label 0 is the background
    return np.asarray(mask & is_large[component_labels])


def _resize_foreground(
    foreground: Pixels, shape: tuple[int, ...], framing: Framing
) -> tuple[Pixels, list[str]]:
    """Scale a cropped foreground to `framing.extent`, dilate thin strokes, and list the steps."""

    def resize_to_extent(pixels: Pixels, factor: int, resampling: Image.Resampling) -> Pixels:
        height, width = pixels.shape
        zoom = min(framing.extent / max(height, width), shape[0] / height, shape[1] / width)
        new_width = max(round(width * zoom), 1) * factor
        new_height = max(round(height * zoom), 1) * factor
        return np.asarray(convert_to_pillow(pixels).resize((new_width, new_height), resampling))

    applied_steps = [f"cropped to the {foreground.shape[0]}x{foreground.shape[1]} bounding box"]
    supersampled = resize_to_extent(foreground, _SUPERSAMPLING_FACTOR, Image.Resampling.BILINEAR)
    mask = supersampled > _FOREGROUND_THRESHOLD * supersampled.max()
    full_intensity = np.percentile(supersampled[mask], _FULL_INTENSITY_PERCENTILE)
    supersampled = (supersampled / full_intensity).clip(0, 1)
    target_width = framing.stroke_width * _SUPERSAMPLING_FACTOR
    width_deficit = target_width - _estimate_stroke_width(supersampled)
    if width_deficit > 0.3 * target_width:
        # The divisor exceeds 2, because a square kernel widens a diagonal stroke by more than its size.
        supersampled = _dilate_image(supersampled, radius=round(width_deficit / 2.5))
        applied_steps.append("strokes thickened")
    resized = resize_to_extent(supersampled, 1, Image.Resampling.LANCZOS).clip(0, 1)
    applied_steps.append(f"resized to {resized.shape[0]}x{resized.shape[1]}")
    return np.asarray(resized), applied_steps


def _dilate_image(foreground: Pixels, radius: int) -> Pixels:
    """Pad the image by `radius` pixels, and dilate it by as many with a square kernel."""
    image = convert_to_pillow(np.pad(foreground, radius))
    for _ in range(radius):
        image = image.filter(ImageFilter.MaxFilter(3))
    return np.asarray(image)


def _center_foreground(foreground: Pixels, shape: tuple[int, ...], framing: Framing) -> Pixels:
    """Pad a cropped foreground to `shape`, with its center as near to `framing.center` as fits."""
    if framing.uses_center_of_mass:
        center = _compute_center_of_mass(foreground)
    else:
        center = (np.array(foreground.shape) - 1) / 2
    total_padding = np.subtract(shape, foreground.shape)
    leading_padding = np.round(framing.center - center).astype(int).clip(0, total_padding)
    return np.pad(foreground, np.column_stack([leading_padding, total_padding - leading_padding]))


def _get_border(images: NDArray[Any]) -> NDArray[Any]:
    """Return the pixels on the four edges of the last two axes, concatenated along one axis."""
    edges = (images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1])
    return np.concatenate(edges, axis=-1)


def _find_bounding_box(mask: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Return (top, left, bottom, right). The last two are exclusive."""
    rows = np.flatnonzero(mask.any(1)).tolist()
    columns = np.flatnonzero(mask.any(0)).tolist()
    return rows[0], columns[0], rows[-1] + 1, columns[-1] + 1


def _compute_center_of_mass(foreground: Pixels) -> NDArray[Any]:
    """Return the intensity-weighted mean of the row index and of the column index."""
    profiles = (foreground.sum(1), foreground.sum(0))
    return np.array([profile @ np.arange(len(profile)) / profile.sum() for profile in profiles])


def _estimate_stroke_width(foreground: Pixels) -> float:
    """Return twice the foreground's area divided by its perimeter, in pixels."""
    padded = np.pad(foreground, 1)
    gradient_norms = np.hypot(np.diff(padded, axis=0)[:, 1:], np.diff(padded, axis=1)[1:])
    return float(2 * foreground.sum() / gradient_norms.sum())
