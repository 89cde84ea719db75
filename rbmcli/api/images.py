"""The calls that exist only for images."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ..data import directories, folders, labels
from ..data.dataset import Dataset
from ..data.results import check_output_path, write_dataset
from ..data.sources import parse_data_path
from ..draw import tiles
from ..errors import DataError
from ..formats import endings, images
from ..formats.targets import PathLike
from ..modalities.image.codec import ImageCodec
from ..modalities.image.faces import FACE_SHAPE
from ..modalities.image.reading import read_faces
from ..modalities.outputs import check_model_output
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.job import start_job
from ..options.compute import Compute
from ..options.reading import Reading
from ..rows import spread_sample
from .jobs import ModelLike, log, open_model
from .keywords import public
from .passes import reconstruct_job

_MAX_CONTACT_SHEET_FACES = 900


class Faces(NamedTuple):
    """The result of `prepare_faces`."""

    dataset: Dataset
    """The faces, as grayscale images of 70x64 with values from 0 to 255."""
    without_face: list[str]
    """The sorted names of the images in which no face was detected."""


class ImageReconstruction(NamedTuple):
    """The result of `reconstruct_images`."""

    picture: Image
    """A plot of each input image with its reconstruction."""
    names: list[str]
    """The name of each input image."""
    originals: Any
    """The images after preprocessing, from 0 to 1: an array, or a list if their shapes differ."""
    values: Any
    """The reconstructions, in the form of `originals`."""
    errors: NDArray[Any]
    """Each image's sum of squared errors, on the scale from 0 to 1."""


@public
def prepare_faces(
    folder: PathLike,
    output: PathLike | None = None,
    *,
    sheet: PathLike | None = None,
    **options: Unpack[Reading],
) -> Faces:
    """Detect the largest face in each photograph under the directory `folder`, and normalize it.

    Each face is cropped to include the chin, resized to 70x64 and histogram-equalized. The faces are
    written to any `output` file, and a contact sheet of up to 900 of them to any `sheet` image file.
    """
    output_path = check_output_path(output, endings.BUNDLES)
    sheet_path = check_output_path(sheet, endings.PICTURES)
    directory, part = parse_data_path(folder)
    if not directory.is_dir():
        raise DataError(f"{folder} is not a directory. Give a directory of photographs.")
    image_files = folders.find_images(directory, directories.list_file_names(directory), part)
    check_output_path(
        sheet, (), *image_files.files
    )  # rejects a sheet that would overwrite an input
    dataset, names_without_face = read_faces(image_files)
    log.info("Read %s: %d images", folder, len(dataset) + len(names_without_face))
    dataset = labels.apply(dataset, options)
    if output_path:
        write_dataset(dataset, output_path)
    if sheet_path:
        sheet_rows = spread_sample(dataset.values, _MAX_CONTACT_SHEET_FACES)
        images.save(tiles.grid(sheet_rows.reshape(-1, *FACE_SHAPE) / 255), sheet_path)
    return Faces(dataset, names_without_face)


@public
def reconstruct_images(
    model: ModelLike,
    files: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    layer: int | None = None,
    **options: Unpack[Compute],
) -> ImageReconstruction:
    """Preprocess image `files` to match the model's training images, and reconstruct them.

    A model of patches takes each image at its own size. `layer` is the layer to reconstruct from, by
    default the top one. The plot of the images and their reconstructions is saved to any `output`.
    """
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    opened_model = open_model(model, "reconstruct")
    output_path = check_model_output(opened_model, output, endings.PICTURES, model, *files)
    accepts_any_size = opened_model.get_codec(RowCodec).accepts_any_size
    file_batches = [[file] for file in files] if accepts_any_size else [files]
    names: list[str] = []
    originals: list[NDArray[Any]] = []
    reconstructions: list[NDArray[Any]] = []
    errors = []
    for file_batch in file_batches:
        job = start_job(opened_model, file_batch, options, purpose="reconstruct")
        batch_values, batch_errors = reconstruct_job(job, layer)
        names += np.asarray(job.dataset.names).tolist()
        assert isinstance(job.codec, ImageCodec)  # no other codec reads image files
        originals += list(job.codec.normalize_images(job.dataset.values[:]))
        reconstructions += list(job.codec.normalize_images(batch_values))
        errors += list(batch_errors)
    plot = tiles.pairs(originals, reconstructions, [Path(name).name for name in names], errors)
    return ImageReconstruction(
        picture=images.save(plot, output_path),
        names=names,
        originals=_stack_if_same_shape(originals),
        values=_stack_if_same_shape(reconstructions),
        errors=np.array(errors),
    )


def _stack_if_same_shape(arrays: list[NDArray[Any]]) -> NDArray[Any] | list[NDArray[Any]]:
    shapes = {array.shape for array in arrays}
    return np.array(arrays) if len(shapes) == 1 else arrays
