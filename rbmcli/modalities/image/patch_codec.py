"""The codec for a model that is trained on patches and applied to images by convolution."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL.Image import Image

from ...backends import Backend, Draws
from ...data.dataset import Dataset
from ...data.folders import Pictures, collect
from ...data.sources import Source
from ...draw import tiles
from ...errors import DataError, DataMismatchError, OptionError
from ...file_keys import Key, Keys
from ...learn.recipes import Recipe
from ...limits import require_memory
from ...model.layer import Layer
from ...model.rbm import RBM
from ...model.scaling import Scaling
from ...model.units import Block, Unit
from ...options.reading import Reading
from ...options.requirements import Requirement, Satisfied
from ...rows import Mapped, Rows, chunk_rows, chunks
from ...sampling.annealing import Report
from ...sampling.forward import Inputs, Pooling
from ...sampling.weighted import systematic
from ..rows.codec import RowCodec
from ..rows.transforms import ScalingTransform, add_layers, add_standardization
from . import defaults, patch_graph
from .codec import ImageCodec
from .convolution import PatchConvolution
from .patches import PatchExtractor, count_patch_positions, fit_whitening_axes, normalize_patches
from .pooled_features import precompute_features
from .resizing import resize_image

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph

_MAX_SAMPLED_PATCHES = 100_000
_MAX_SAMPLED_VALUES = 2**24
_MAX_PATCH_SIZE = 32
_DEFAULT_POSITIONS_PER_CELL = 7  # along each image axis
_MAX_DEFAULT_CELLS = 8  # along each image axis
_IMPUTATION_BYTES_PER_VALUE = 48


@dataclass(frozen=True)
class PatchCodec(ImageCodec):
    """Encodes images as whitened patches for training, and as pooled features afterward."""

    axes: NDArray[Any] = field(kw_only=True)
    """The whitening matrix of `PatchExtractor`."""
    patch_size: int = field(kw_only=True)
    """The height and width of a patch, in pixels."""
    grid: tuple[int, ...] = field(kw_only=True)
    """The numbers of rows and columns of the cells in which features are pooled."""
    convolution_layer_count: int = 0
    """The number of layers below the pooling, if inputs are whole images. With 0, they are patches."""

    kind = "patches"
    data_name = "patches"
    operations = ImageCodec.operations - {"decode", "draw_correlations", "sample"}
    has_likelihood = False
    imputes_with_clusters = False
    accepts_label_unit = False
    accepts_any_size = True
    file_keys: ClassVar[Keys] = {
        **ImageCodec.file_keys,
        "patch_side": Key("patch_size"),
        "grid": Key("grid"),
        "slid_layers": Key("convolution_layer_count"),
    }
    file_arrays: ClassVar[Mapping[str, str]] = {**ImageCodec.file_arrays, "axes": "axes"}

    @property
    def default_hyperparameters(self) -> Recipe:
        return defaults.PATCHES

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {
            **super().satisfied_requirements,
            Requirement.PATCHES: True,
            Requirement.WHOLE_ROWS: False,
        }

    @property
    def unit_count(self) -> int:
        return len(self.axes.reshape(-1, math.prod(self._patch_shape)))

    @property
    def passes_per_row(self) -> int:
        return math.prod(count_patch_positions(self.image_shape, self.patch_size))

    @property
    def _extractor(self) -> PatchExtractor:
        return PatchExtractor(self.patch_size, self.axes)

    @property
    def _patch_shape(self) -> tuple[int, ...]:
        return self.patch_size, self.patch_size, *self.image_shape[2:]

    def for_features(self, layers: list[Layer]) -> tuple[RowCodec, list[Layer]]:
        """Return a codec that takes whole images. Before fine-tuning, every layer is convolutional."""
        layer_count = self.convolution_layer_count or len(layers)
        return replace(self, convolution_layer_count=layer_count), layers

    def encode_in_place(self, source: Source, options: Reading) -> Dataset:
        """Return images as rows at their own size, which may differ from the training images'."""
        if isinstance(source, Pictures):
            return self._read_at_original_size(source)
        if isinstance(source, Dataset) and not source.schema:
            channel_shape = self.image_shape[2:]
            row_shape = source.image_shape or (source.width,)
            if len(row_shape) > 1 and row_shape[2:] == channel_shape:
                return source
            is_single_image = row_shape[1:] == channel_shape and source.width != self.column_count
            if is_single_image:
                row = source.values[:].reshape(1, -1)
                image_shape = (len(source), *row_shape)
                return replace(source, values=row, image_shape=image_shape, labels=None)
        return self.encode_source(source, options)

    def _read_at_original_size(self, image_files: Pictures) -> Dataset:
        size = image_files.usual_size()
        channel_shape = self.image_shape[2:]

        def convert_image(name: str, pixels: NDArray[Any]) -> NDArray[Any]:
            if pixels.shape[:2] != size:
                raise DataError(
                    f"{name} is {pixels.shape[0]}x{pixels.shape[1]}, and the most common image size"
                    f" is {size[0]}x{size[1]}. Process it separately."
                )
            if pixels.ndim == 3 and not channel_shape:
                raise DataMismatchError(
                    f"{name} is a color image, and this model of grayscale patches would discard the"
                    " color. Train a model on color images, or convert this image to grayscale."
                )
            intensities, _ = resize_image(pixels / np.float32(255), (*size, *channel_shape))
            return self.convert_intensities(intensities)

        return replace(collect(image_files, size, convert_image, None), on_model_scale=True)

    def resize_for(self, dataset: Dataset) -> Self:
        shape = dataset.image_shape or self.image_shape
        if shape == self.image_shape:
            return self
        if self.patch_size > min(shape[:2]):
            raise DataMismatchError(
                f"{dataset.source} has images of {shape[0]}x{shape[1]}, which cannot hold the model's"
                f" patches of {self.patch_size}x{self.patch_size}. Give larger images, or use a model"
                f" with `patches` of at most {min(shape[:2])}."
            )
        byte_count = _IMPUTATION_BYTES_PER_VALUE * dataset.width
        require_memory(byte_count, dataset.source, "Give a smaller image.")
        scaling = Scaling.of_range(dataset.width, *self.value_range)
        return replace(self, scaling=scaling, image_shape=shape, spectrum=None, schema=None)

    def count_input_rows(self, dataset: Dataset) -> int:
        if self.convolution_layer_count:
            return len(dataset)
        return _count_sampled_patches(self, self.patch_size, dataset)

    def make_inputs(self, dataset: Dataset, classes: Sequence[str] | None = None) -> Inputs:
        """Return a sample of whitened patches, or with convolutional layers, images to be pooled."""
        if not self.convolution_layer_count:
            rows = _sample_patches(self, self.patch_size, dataset).T @ self.axes.T
            return Inputs(rows, Scaling.identity(len(self.axes)))
        pooling = Pooling(
            self.convolution_layer_count,
            math.prod(self.grid),
            self._map_to_features,
            partial(precompute_features, self.image_shape),
        )
        return super().make_inputs(dataset, classes)._replace(scaling=None, pooling=pooling)

    def _map_to_features(self, layers: Sequence[Layer], rows: Rows) -> Rows:
        """Return the pooled features of rows of pixels, computed lazily."""
        convolution = PatchConvolution(layers, self._extractor, self.image_shape)

        def compute_features(batch: NDArray[Any]) -> NDArray[Any]:
            return convolution.compute_pooled_features(_convert_to_images(self, batch), self.grid)

        return Mapped(rows, compute_features, math.prod(self.grid) * layers[-1].hidden.width)

    def add_to_graph(
        self, graph: "OnnxGraph", rows: str, layers: Sequence[Layer]
    ) -> tuple[str, int]:
        convolution_layers = layers[: self.convolution_layer_count]
        dense_layers = layers[self.convolution_layer_count :]
        pixels = ScalingTransform(Scaling.of_range(1, *self.value_range)).add_to_graph(graph, rows)
        visible = patch_graph.add_patch_extraction(graph, pixels, self._extractor, self.image_shape)
        hidden = add_layers(graph, convolution_layers, visible)
        hidden_width = convolution_layers[-1].hidden.width
        position_counts = count_patch_positions(self.image_shape, self.patch_size)
        features = patch_graph.add_pooling(graph, hidden, hidden_width, position_counts, self.grid)
        if not dense_layers:
            return features, hidden_width * math.prod(self.grid)
        scaling = Scaling.for_moments(np.asarray(dense_layers[0].data_moments))
        features = add_standardization(graph, scaling, features, np.float32)
        return add_layers(graph, dense_layers, features), dense_layers[-1].hidden.width

    def compute_row_weights(self, backend: Backend, dataset: Dataset, level: float) -> None:
        """Return None, because patches are already sampled in proportion to the images' weights."""

    def reconstruct_batches(
        self, layers: Sequence[RBM], dataset: Dataset
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        convolution = PatchConvolution(layers, self._extractor, self.image_shape)
        for batch in chunks(dataset.values):
            images = _convert_to_images(self, batch)
            reconstructions = np.array(
                [convolution.reconstruct_image(convolution.impute_image(image)) for image in images]
            ).clip(0, 1)
            errors = np.nansum(np.square(reconstructions - images), (1, 2, 3), dtype=float)
            yield self._convert_to_rows(reconstructions, batch.dtype), errors.astype(np.float32)

    def impute_rows(
        self,
        rbm: RBM,
        known: NDArray[Any],
        steps: int,
        draws: Draws,
        generator: np.random.Generator | None,
        report: Report | None,
    ) -> NDArray[Any]:
        """Return `known` with a point estimate for each NaN. A `generator` raises `OptionError`."""
        if generator:
            raise OptionError(
                "A model of patches imputes a point estimate, and cannot sample. Remove `draw` and"
                " `draws`."
            )
        convolution = PatchConvolution([rbm], self._extractor, self.image_shape)
        imputed = [convolution.impute_image(image) for image in _convert_to_images(self, known)]
        return self._convert_to_rows(np.array(imputed).clip(0, 1), known.dtype)

    def _convert_to_rows(self, images: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return images with values from 0 to 1 as floating-point rows in the data's units."""
        low, high = self.value_range
        rows = images.reshape(len(images), -1).astype(np.promote_types(dtype, np.float32))
        return np.asarray(rows * (high - low) + low)

    def describe(self) -> str:
        size = self.patch_size
        cell_rows, cell_columns = self.grid
        return f"whitened patches of {size}x{size}, pooled in {cell_rows}x{cell_columns} cells"

    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        """Plot what each of the first `count` hidden units adds to a patch."""
        filters = self._extractor.inverse_axes.T @ weights[:, :count]
        return tiles.filters(filters, self._patch_shape, zoom)


def fit_patch_codec(
    image_codec: ImageCodec, dataset: Dataset, patch_size: int, grid_size: int | None, unit: Unit
) -> PatchCodec:
    """Return a codec whose whitening is fitted to patches of `dataset`, with visible units of `unit`.

    `grid_size` is the number of pooling cells along each image axis. With None it is chosen from the
    image's size. Raises `OptionError` if `patch_size` or `grid_size` is too large.
    """
    height, width = image_codec.image_shape[:2]
    max_patch_size = min(height, width, _MAX_PATCH_SIZE)
    if patch_size > max_patch_size:
        raise OptionError(
            f"`patches` is {patch_size}, and can be at most {max_patch_size} for images of"
            f" {height}x{width}. Reduce it."
        )
    position_counts = count_patch_positions(image_codec.image_shape, patch_size)
    if grid_size and grid_size > min(position_counts):
        raise OptionError(
            f"`grid` is {grid_size}, and can be at most {min(position_counts)} for images of"
            f" {height}x{width} and patches of {patch_size}x{patch_size}. Reduce it."
        )
    grid = tuple(grid_size or _select_cell_count(count) for count in position_counts)
    axes = fit_whitening_axes(_sample_patches(image_codec, patch_size, dataset))
    attributes = image_codec.get_fields(blocks=(Block(unit, len(axes)),))
    return PatchCodec(**attributes, axes=axes, patch_size=patch_size, grid=grid)


def _select_cell_count(position_count: int) -> int:
    return min(max(round(position_count / _DEFAULT_POSITIONS_PER_CELL), 1), _MAX_DEFAULT_CELLS)


def _convert_to_images(codec: ImageCodec, rows: NDArray[Any]) -> NDArray[Any]:
    """Return rows as an array of shape (rows, height, width, channels), with values from 0 to 1."""
    pixels = codec.normalize_images(rows.astype(np.float32))
    return np.reshape(pixels, (len(rows), *codec.image_shape[:2], -1))


def _count_sampled_patches(codec: ImageCodec, patch_size: int, dataset: Dataset) -> int:
    available_count = len(dataset) * math.prod(count_patch_positions(codec.image_shape, patch_size))
    values_per_patch = patch_size**2 * math.prod(codec.image_shape[2:])
    return min(available_count, _MAX_SAMPLED_PATCHES, _MAX_SAMPLED_VALUES // values_per_patch)


def _sample_patches(codec: ImageCodec, patch_size: int, dataset: Dataset) -> NDArray[Any]:
    """Return normalized patches from random positions, with shape (values per patch, patches).

    Images are sampled in proportion to any row weights. The seed is fixed.
    """
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    patch_count = _count_sampled_patches(codec, patch_size, dataset)
    # Each patch's image is row_indices[image_indices[patch]]. Both arrays are sorted.
    row_indices, image_indices = np.unique(
        systematic(weights / weights.sum(), patch_count, 0.5), return_inverse=True
    )
    generator = np.random.default_rng(0)
    top_count, left_count = count_patch_positions(codec.image_shape, patch_size)
    tops = generator.integers(top_count, size=patch_count)
    lefts = generator.integers(left_count, size=patch_count)
    rows = codec.impute_from_spectrum(dataset.values, dataset.has_missing)
    batch_size = chunk_rows(codec.column_count)
    batches = []
    for start in range(0, len(row_indices), batch_size):
        images = _convert_to_images(codec, rows[row_indices[start : start + batch_size]])
        windows = sliding_window_view(images, (patch_size, patch_size), (1, 2))
        in_batch = slice(*np.searchsorted(image_indices, [start, start + batch_size]))
        batch = windows[image_indices[in_batch] - start, tops[in_batch], lefts[in_batch]]
        batches.append(batch.transpose(2, 3, 1, 0))
    patches = np.concatenate(batches, -1).reshape(-1, patch_count)
    normalize_patches(patches)
    return patches
