"""The codec interface for data whose cases are rows of one width."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...backends import Backend, Draws
from ...data import labels
from ...data.column_axis import Layout
from ...data.dataset import Dataset
from ...data.results import carried, deliver_array
from ...data.schema import Column, Schema, Style
from ...data.sources import Data, Source
from ...draw import tiles
from ...errors import DataMismatchError, OptionError
from ...file_keys import Key, Keys, make_record_type, make_tuple_type
from ...formats import endings
from ...formats.arrays import Batches, numbered
from ...learn import recipes
from ...learn.finetune import AugmenterFactory
from ...measure.reconstruction import reconstructions, with_left_out
from ...model.layer import Layer
from ...model.rbm import RBM
from ...options.reading import Reading
from ...options.requirements import Requirement, Satisfied
from ...rows import Rows
from ...sampling.annealing import Report
from ...sampling.forward import Inputs
from ...sampling.impute import filled
from ..codec import Codec
from . import masks, scale_matching
from .column_checks import ColumnChecker
from .joint import LabelTransform
from .transforms import ScalingTransform, Transform, add_layers

if TYPE_CHECKING:
    from ...formats.onnx_graph import OnnxGraph

Values = Iterable[NDArray[Any]]
"""Batches of rows, in the units of `Dataset.values`."""

_STYLE_TYPE = make_record_type(
    Style,
    {"format": Key("format"), "first_year": Key("first_year"), "is_monthly": Key("is_monthly")},
)
_COLUMN_TYPE = make_record_type(
    Column,
    {
        "name": Key("name"),
        "unit": Key("unit"),
        "categories": Key("categories"),
        "decimals": Key("decimals"),
        "style": Key("style", _STYLE_TYPE),
        "kept": Key("kept"),
        "is_open": Key("is_open"),
    },
)
_SCHEMA_TYPE = make_record_type(
    Schema,
    {
        "columns": Key("columns", make_tuple_type(_COLUMN_TYPE)),
        "header": Key("header"),
        "alphabet": Key("alphabet"),
        "label": Key("label"),
    },
)
_LAYOUT_TYPE = make_record_type(
    Layout,
    {"shape": Key("shape"), "column_axis": Key("column_axis"), "trial_axis": Key("trial_axis")},
)


@dataclass(frozen=True)
class RowCodec(Codec):
    """Converts a source to a `Dataset`, that to visible units through `transforms`, and both back.

    A subclass must define `encode_source` and `plot_weights`. The other methods have defaults.
    """

    schema: Schema | None = None
    image_shape: tuple[int, ...] | None = None
    label: str | None = None
    """The table's column that held the labels."""
    label_type: str | None = None
    """The NumPy type of a classifier's labels, unless they are text."""
    label_classes: tuple[str, ...] = ()
    """The classes of a `joint` label, which is the last visible unit and not a column of the data."""
    infer_missing: bool = False
    other_scales: tuple[float, ...] = ()
    """The maxima of the standard pixel scales from which later data is converted."""
    layout: Layout | None = field(default=None, kw_only=True)
    """The axes of the training array, if it was read by a column axis."""

    operations = frozenset(
        {"compare", "decode", "detect_outliers", "evaluate", "finetune", "impute", "predict"}
        | {"reconstruct", "sample", "train", "transform"}
        | {"compute_couplings", "draw_correlations"}
    )
    file_keys: ClassVar[Keys] = {
        **Codec.file_keys,
        "schema": Key("schema", _SCHEMA_TYPE),
        "image_shape": Key("image_shape"),
        "label": Key("label"),
        "label_type": Key("label_type"),
        "label_classes": Key("label_classes"),
        "infer_missing": Key("infer_missing"),
        "other_scales": Key("other_scales"),
        "layout": Key("layout", _LAYOUT_TYPE),
    }
    has_likelihood: ClassVar[bool] = True
    """Whether a stack of RBMs defines a distribution over whole rows."""
    imputes_with_clusters: ClassVar[bool] = True
    """Whether imputation needs the first layer's mixture."""
    accepts_label_unit: ClassVar[bool] = True
    """Whether the `joint` setting may add a label unit."""
    accepts_any_size: ClassVar[bool] = False
    """Whether rows to reconstruct or impute may differ in size from the training rows."""

    # Properties of the data

    @property
    def column_count(self) -> int:
        """The number of columns in `Dataset.values`, before any transform."""
        return len(self.scaling.offset)

    @property
    def visible_width(self) -> int:
        return self.unit_count + len(self.label_classes)

    @property
    def modeled_classes(self) -> tuple[str, ...]:
        return self.label_classes

    @property
    def expects_missing_values(self) -> bool:
        """Whether later rows may reach the network with missing values."""
        return bool(self.infer_missing or self.schema or self.dialect)

    @property
    def is_quantized(self) -> bool:
        """Whether the visible units lose a value's position within its bin."""
        return False

    @property
    def passes_per_row(self) -> int:
        """The number of times that the network is applied to each row."""
        return 1

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {
            Requirement.RATINGS: False,
            Requirement.ALIGNMENT: False,
            Requirement.PATCHES: False,
            Requirement.TABLE: False,
        }

    @property
    def default_hyperparameters(self) -> recipes.Recipe:
        return recipes.select_recipe(self.blocks)

    def get_column_range(self, column: int) -> tuple[float, float]:
        """Return the least and the greatest value that the model knows in a column."""
        return self.scaling.value_range or (-np.inf, np.inf)

    def get_bins(self) -> Sequence[Any]:
        """Return the `Bins` of each column that becomes several visible columns."""
        return ()

    def get_constraints(self) -> Sequence[Any]:
        """Return each `Constraint` that decoded rows satisfy."""
        return ()

    def get_unit_names(self) -> list[str]:
        """Return a name for each visible column."""
        return self.schema.labels() if self.schema else numbered("v", self.unit_count)

    def summarize_weights(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Return `weights` with one row for all the bins of a number, and each row's visible index."""
        return weights, np.arange(len(weights))

    def get_metadata(self) -> dict[str, Any]:
        columns = list(self.schema.header) if self.schema and self.schema.header else None
        return super().get_metadata() | {"image_shape": self.image_shape, "columns": columns}

    def describe(self) -> str:
        return self.scaling.describe()

    # Data augmentation

    def detect_invariances(self, inputs: Inputs) -> recipes.Invariances:
        """Return the perturbations of `inputs` that fine-tuning may apply by default."""
        return recipes.Invariances()

    def select_augmenter(self, shift: int, flip: bool) -> AugmenterFactory | None:
        """Return the augmentation for these settings, or raise `OptionError` if there is none."""
        if shift or flip:
            raise OptionError(
                "`shift` and `flip` apply only to a model whose visible units are pixels. Remove them."
            )
        return None

    # Variants

    def without_label(self) -> Self:
        """Return a codec with the same first visible units and no label unit."""
        if not self.label_classes:
            return self
        return replace(self, blocks=self.blocks[:-1], label_classes=())

    def without_constants(self) -> Self:
        """Return a codec that imputes only the columns that have visible units."""
        return self

    def for_features(self, layers: list[Layer]) -> tuple["RowCodec", list[Layer]]:
        """Return a codec and layers that compute the same features. The layers are on the host."""
        return self, layers

    def for_regression(self) -> Self:
        """Return a codec whose visible units are continuous in the data's values."""
        return self

    def with_outputs_of(self, other: "RowCodec") -> Self:
        """Return a codec that names and formats its outputs as `other`, of the same columns, does."""
        return replace(self, label=other.label, dialect=other.dialect, layout=other.layout)

    def with_layout_of(self, dataset: Dataset) -> Self:
        """Return a codec that reads other arrays by the axes of `dataset`, if it has a layout."""
        return replace(self, layout=dataset.layout) if dataset.layout else self

    def in_data_units(self) -> "RowCodec":
        """Return a codec for the same rows, with a visible unit for each column or bin."""
        return self.without_label() if self.label_classes else self

    def resize_for(self, dataset: Dataset) -> Self:
        """Return a codec for data that `encode_in_place` has left at its own size."""
        return self

    def match_scale(self, dataset: Dataset, purpose: scale_matching.Purpose = "use") -> Self:
        """Return a codec for later data, which may be pixels on another standard scale.

        Raises `DataMismatchError` if the data is on a scale that cannot be converted.
        """
        if dataset.on_model_scale or dataset.is_all_missing:
            return self
        if not self.scaling.value_range:
            scale_matching.check_measurements(self.scaling, dataset, purpose)
            return self
        scaling = scale_matching.match_range(self.scaling, self.other_scales, dataset)
        if scaling is self.scaling:
            return self
        other_scales = scale_matching.find_convertible_scales(scaling.value_range, True, None)
        return replace(self, scaling=scaling, other_scales=other_scales)

    # From a source to visible units

    @abstractmethod
    def encode_source(self, source: Source, options: Reading) -> Dataset:
        """Return later data as rows like the training rows, or raise `DataMismatchError`."""

    def encode_in_place(self, source: Source, options: Reading) -> Dataset:
        """Like `encode_source`, but so that the known values can be written back as they came."""
        return self.encode_source(source, options)

    def match_shape(self, dataset: Dataset) -> Dataset:
        """Return `dataset` with the training rows' shape, or raise `DataMismatchError`."""
        if (len(dataset), *(dataset.image_shape or (dataset.width,))) == self.image_shape:
            single_image = dataset.values[:].reshape(1, -1)
            return replace(dataset, values=single_image, image_shape=self.image_shape, labels=None)
        if dataset.width != self.column_count:
            is_transposed = len(dataset) == self.column_count
            advice = " If each case is a column, pass `transpose=True`." if is_transposed else ""
            raise DataMismatchError(
                f"{dataset.source} has {dataset.width:,} columns, and the model takes"
                f" {self.column_count:,}. Give data like its training data, or name another model"
                f" with `model`.{advice}"
            )
        if dataset.image_shape and self.image_shape and dataset.image_shape != self.image_shape:
            raise DataMismatchError(
                f"{dataset.source} has images of shape {dataset.image_shape}, and the model takes "
                f"{self.image_shape}. Resize or transpose them."
            )
        return dataset

    def prepare_mask(self, source: Source) -> Source:
        """Return an opened mask file, decoded if it must be resized as the data is."""
        return source

    def apply_mask(self, dataset: Dataset, mask: Dataset | None) -> Dataset:
        """Return `dataset` with NaN in every cell to impute."""
        return dataset if mask is None else masks.apply_mask(dataset, mask, self.image_shape)

    @property
    def transforms(self) -> tuple[Transform, ...]:
        """The steps from `Dataset.values` to the visible units, in order."""
        return (ScalingTransform(self.scaling),)

    def make_inputs(self, dataset: Dataset, classes: Sequence[str] | None = None) -> Inputs:
        """Return the rows as a network takes them. With `classes`, labels are indices into those."""
        has_label_unit = bool(self.label_classes)
        inputs = Inputs(
            dataset.values,
            has_missing=dataset.has_missing,
            weights=dataset.weights,
            labels=labels.numbered(dataset, classes, has_label_unit) if classes else None,
            unseen=None if dataset.unseen is None else dataset.unseen.sum(1),
        )
        for transform in self.transforms:
            inputs = transform.apply(inputs)
        return LabelTransform(len(self.label_classes)).apply(inputs) if has_label_unit else inputs

    def count_input_rows(self, dataset: Dataset) -> int:
        """Return the number of rows that `make_inputs` gives."""
        return len(dataset)

    def compute_row_weights(
        self, backend: Backend, dataset: Dataset, level: float
    ) -> NDArray[Any] | None:
        """Return each row's weight, or None if all are equal. `level` is the `reweight` setting."""
        return dataset.weights

    def add_to_graph(
        self, graph: "OnnxGraph", rows: str, layers: Sequence[Layer]
    ) -> tuple[str, int]:
        """Add the way from float64 `rows` through `layers`. Returns the output's name and width."""
        for transform in self.transforms:
            rows = transform.add_to_graph(graph, rows)
        return add_layers(graph, layers, rows), layers[-1].hidden.width

    # From visible units to results

    def decode_units(
        self,
        visible: NDArray[Any],
        dtype: Any,
        generator: np.random.Generator | None = None,
        known: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Return visible means, or with a `generator` visible samples, as rows of the data.

        The cells of `known` that are not NaN are kept.
        """
        values = visible[:, : self.unit_count]
        for transform in reversed(self.transforms):
            values = transform.invert(values, dtype, generator)
        if known is None:
            return values
        if self.scaling.value_range:  # Gaussian units are not bounded, as pixels are
            values = values.clip(*self.scaling.value_range)
        return np.where(np.isnan(known), values, known)

    def add_empty_cells(
        self, values: NDArray[Any], generator: np.random.Generator, is_given: NDArray[np.bool_]
    ) -> NDArray[Any]:
        """Return samples with NaN where real rows would be empty. `is_given` has shape (columns,)."""
        return values

    def find_structural_cells(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return a mask of the cells of `values` that do not apply to their row."""
        return np.zeros(values.shape, bool)

    def reconstruct_batches(
        self, layers: Sequence[Any], dataset: Dataset
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Yield batches of rows passed up through `layers` and back, with their squared errors."""
        inputs = self.make_inputs(dataset)
        for visible, errors in with_left_out(reconstructions(layers, inputs), inputs):
            host_visible = layers[0].backend.on_host(visible)
            yield self.decode_units(host_visible, dataset.values.dtype), errors

    def impute_rows(
        self,
        rbm: RBM,
        known: NDArray[Any],
        steps: int,
        draws: Draws,
        generator: np.random.Generator | None,
        report: Report | None,
    ) -> NDArray[Any]:
        """Return `known` with each NaN at its conditional mean, or with a `generator` at a sample."""
        inputs = self.make_inputs(Dataset(known, "the rows to impute"))
        visible = filled(rbm, inputs, steps, draws, generator is None, report)
        return self.decode_units(visible, known.dtype, generator, known)

    @property
    def row_extensions(self) -> tuple[str, ...]:
        """The extensions of the files that can hold its rows as data."""
        return endings.ARRAYS

    @property
    def plot_extensions(self) -> tuple[str, ...]:
        """The extensions of the files that `plot_rows` can fill: none, unless rows are images."""
        return endings.PICTURES if self.image_shape else ()

    def deliver_rows(
        self, name: str, values: Values, count: int, like: Dataset | None, path: Path | None
    ) -> Any:
        """Write `count` rows to `path`, or return them, in the form of `like` or the training data."""
        batches = iter(values)
        first = next(batches)
        template = like or self
        header = self.schema.header if self.schema else None
        result = Batches(
            name,
            (count, *(template.image_shape or first.shape[1:])),
            first.dtype,
            itertools.chain([first], batches),
            header or numbered("v", first.shape[1]),
            carried(like, path),
            template.dialect,
        )
        return deliver_array(result, path, like.layout if like else None)

    def deliver_imputed(
        self, dataset: Dataset, values: Values, given: Data, path: Path | None
    ) -> Any:
        """Write or return `dataset`, which was read from `given`, with missing cells from `values`."""
        return self.deliver_rows("imputed", values, len(dataset), dataset, path)

    def compute_novelty(self, backend: Backend, samples: Rows, real: Rows) -> dict[str, Any]:
        """Return any metrics of its own for the distance from samples to real rows."""
        return {}

    def make_column_checker(
        self, real: Dataset, model_settings: Mapping[str, Any] | None
    ) -> ColumnChecker | None:
        """Return its own checks of samples against `real`, if it has any.

        `model_settings` is None if this codec was fitted to `real`, and is not a model's.
        """
        return None

    def plot_rows(self, values: NDArray[Any]) -> Image:
        """Return a grid of rows as images."""
        return tiles.grid(self.to_pixels(values))

    def to_pixels(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return rows as images, with values from 0 to 1."""
        low, high = self.scaling.value_range or (0, 1)
        return np.reshape((values - low) / (high - low), (-1, *(self.image_shape or ())))


CodecFitter = Callable[[Dataset, Mapping[str, Any]], RowCodec]
"""Returns the codec that a model of these rows would have with these settings."""
