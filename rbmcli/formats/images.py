"""Picture files, read as they look on screen, and the scales on which pixels are stored."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import DataError, ResourceError
from ..limits import MAX_PIXELS
from .opening import reading
from .targets import replacing

FULL_SCALES = (1.0, 255.0, 65535.0)
OVERSHOOT = 0.1  # resampling pushes pixels a little past their range
_KIND = "an image"
_BUFFER = 2**16  # a small picture in one read
_FORMATS = ("PNG", "JPEG", "PPM", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000")
_AUXILIARY_PAGE_FLAGS = 0b101  # in a TIFF's NewSubfileType: reduced resolution, transparency mask
_REDUCED_SUBFILE_TYPE = 2
_SUFFIXES = "png jpg jpeg gif bmp tif tiff pgm ppm pbm webp avif jp2"
ENDINGS = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
UNSUPPORTED_ENDINGS = (".heic", ".heif", ".jxl", ".dcm", ".exr", ".tga")
"""Images that cannot be decoded. In a directory they are errors, since skipping them loses rows."""


class NotAPictureError(DataError):
    pass


def read_frames(path: Path) -> Iterator[NDArray[Any]]:
    """Yield each frame, upright and opaque, with values from 0 to 255: gray, or RGB if it has color.

    A frame with more than 8 bits is float32, and keeps its precision.
    """
    with _open(path) as image:
        with reading(path, _KIND):
            frame_indices = _list_frames(image)
        for index in frame_indices:
            with reading(path, _KIND):
                image.seek(index)
                if image.width * image.height > MAX_PIXELS:
                    raise _too_large(path)
                if _has_16_bit_channels(image):
                    pixels = _decode_16_bit_channels(image, path)
                else:
                    pixels = _decode_frame(image, path)
            is_gray = pixels.ndim == 3 and (pixels[..., 1:] == pixels[..., :1]).all()
            yield pixels[..., 0] if is_gray else pixels


def _list_frames(image: Any) -> Sequence[int]:
    """Return the indices of the frames, without thumbnails, pyramid levels, masks and depth maps."""
    if image.format == "MPO":
        return [0]
    indices = range(getattr(image, "n_frames", 1))
    if image.format != "TIFF":
        return indices
    return [index for index in indices if not _is_auxiliary_page(image, index)] or [0]


def _is_auxiliary_page(tiff: Any, index: int) -> bool:
    tiff.seek(index)
    flags = tiff.tag_v2.get(ExifTags.Base.NewSubfileType, 0)
    is_reduced = tiff.tag_v2.get(ExifTags.Base.SubfileType) == _REDUCED_SUBFILE_TYPE
    return bool(flags & _AUXILIARY_PAGE_FLAGS or is_reduced)


def is_picture(path: Path) -> bool:
    with contextlib.suppress(NotAPictureError), without_size_warnings(), _open(path):
        return True
    return False


def size_of(path: Path) -> tuple[int, int]:
    """Return the height and width of the upright first frame, without decoding it."""
    with _open(path) as image, reading(path, _KIND):
        if image.format == "TIFF":  # Pillow has applied its orientation to its size
            image.seek(_list_frames(image)[0])
            return image.height, image.width
        is_transposed = _get_orientation(image) > 4
        return image.size if is_transposed else (image.height, image.width)


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, from 1 to 8."""
    has_exif = image.format == "TIFF" or "exif" in image.info
    return int(image.getexif().get(ExifTags.Base.Orientation, 1)) if has_exif else 1


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    with contextlib.ExitStack() as stack:
        with reading(path, _KIND):
            try:
                # From an open file, because Pillow scrambles a turned TIFF that it maps by name.
                image = Image.open(stack.enter_context(open(path, "rb", _BUFFER)), formats=_FORMATS)
            except (FileNotFoundError, IsADirectoryError):
                raise DataError(f"The image file {path} does not exist. Check the path.") from None
            except Image.DecompressionBombError:
                raise _too_large(path) from None
            except UnidentifiedImageError:
                raise NotAPictureError(
                    f"{path} is corrupt, or is not an image in a supported format:"
                    f" {', '.join(_FORMATS)}."
                ) from None
        yield image


def without_size_warnings() -> Any:
    """Our own limit stands in for Pillow's warning. Enter it on one thread: filters are global."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def _too_large(path: Path) -> ResourceError:
    return ResourceError(
        f"{path} exceeds the limit of {MAX_PIXELS / 1e6:.0f} million pixels. Downscale the image."
    )


def _decode_frame(image: Image.Image, path: Path) -> NDArray[Any]:
    has_exif = "exif" in image.info
    image.load()
    if has_exif:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return _deep_grey(np.asarray(image), image.mode, path)
    if image.has_transparency_data:
        return _composite_alpha(np.asarray(image.convert("RGBA"))).round().astype(np.uint8)
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _has_16_bit_channels(image: Any) -> bool:
    """Return whether the frame has several channels of 16 bits, which Pillow truncates to 8."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if image.format == "PPM":
        return bool(image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255)
    return bool(image.format == "PNG" and image.n_frames == 1 and ";16" in image.tile[0].args)


def _decode_16_bit_channels(image: Any, path: Path) -> NDArray[Any]:
    """Return the frame as float32 from 0 to 255, upright and opaque."""
    if image.format == "PPM":
        _, _, offset, (_, max_value) = image.tile[0]
        samples = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=offset)
        return np.reshape(samples / np.float32(max_value / 255), (image.height, image.width, 3))
    import imagecodecs

    if image.format == "PNG":
        values = imagecodecs.png_decode(path.read_bytes())
    else:
        values = imagecodecs.tiff_decode(path.read_bytes(), index=image.tell())
    is_planar = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    orientation = _get_orientation(image)
    channels = [
        _apply_orientation(channel, orientation)
        for channel in (values if is_planar else np.moveaxis(values, 2, 0))
    ]
    pixels = np.dstack(channels) / np.float32(65535 / 255)
    return _composite_alpha(pixels) if image.has_transparency_data else pixels[..., :3]


def _apply_orientation(channel: NDArray[np.uint16], orientation: int) -> NDArray[np.uint16]:
    image = Image.fromarray(channel)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def is_within(low: float, high: float, bottom: float, top: float) -> bool:
    margin = OVERSHOOT * (top - bottom)
    return bottom - margin <= low and high <= top + margin


def full_scale(low: float, high: float, scales: tuple[float, ...] = FULL_SCALES) -> float | None:
    """The smallest that holds these values."""
    return next((full for full in scales if is_within(low, high, 0, full)), None)


def _deep_grey(values: NDArray[Any], mode: str, path: Path) -> NDArray[Any]:
    """Pillow's own conversion would clip these at 255."""
    low, high = float(values.min()), float(values.max())
    full = full_scale(low, high, FULL_SCALES if mode == "F" else FULL_SCALES[-1:])
    if full is None:
        raise DataError(
            f"{path} has pixel values from {low:g} to {high:g}, which fit no supported range. Save"
            " it with values from 0 to 1, 255 or 65535."
        )
    return np.asarray((values.astype(float) * 255 / full).clip(0, 255), np.float32)


def _composite_alpha(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """Blend with white by the last channel; or with black, if every opaque pixel is light."""
    color = pixels[..., :-1]
    alpha = pixels[..., -1:]
    opaque_colors = color[alpha[..., 0] > 127]
    background = np.float32(0 if opaque_colors.size and opaque_colors.min() > 200 else 255)
    return np.asarray(background + (color - background) * (alpha / np.float32(255)), np.float32)


def save(picture: Image.Image, path: Path | None) -> Image.Image:
    """Returns the picture, having written it if there is a path."""
    if path:
        with replacing(path) as draft:
            picture.save(draft)
    return picture


def save_animation(frames: Sequence[Image.Image], path: Path) -> None:
    with replacing(path) as draft:
        durations = [80] * (len(frames) - 1) + [1500]
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)
