"""What the codecs of tables and of arrays share: numeric columns, which any table file may hold."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...data.dataset import Dataset
from ...data.folders import Pictures
from ...data.sources import Data, Source
from ...draw import tiles
from ...errors import DataMismatchError
from ...file_keys import Key, Keys, make_record_type, make_tuple_type
from ...formats.alignments import Alignment
from ...formats.arrays import numbered
from ...learn import recipes
from ...options.reading import Reading
from ..rows import scale_matching
from ..rows.codec import RowCodec, Values
from ..rows.transforms import Transform
from . import defaults
from .binning import Binning
from .bins import Bins
from .marginal import Marginal
from .transforms import BinningTransform, ClippingTransform

_MARGINAL_TYPE = make_record_type(
    Marginal,
    {
        "values": Key("values"),
        "shares": Key("cumulative_probabilities"),
        "step": Key("step"),
        "origin": Key("origin"),
    },
)
_BINS_TYPE = make_record_type(
    Bins,
    {
        "column": Key("column"),
        "edges": Key("edges"),
        "means": Key("means"),
        "marginal": Key("marginal", _MARGINAL_TYPE),
        "is_ordered": Key("is_ordered"),
        "scale": Key("scale"),
    },
)


@dataclass(frozen=True)
class ColumnCodec(RowCodec):
    """Rows whose columns are matched by name or position, and may be binned."""

    bins: tuple[Bins, ...] = ()
    """One for each column that becomes several visible columns."""
    bounds: tuple[tuple[int, float, float], ...] = ()
    """For columns of continuous units: the index, and the least and greatest value to decode."""
    interpolates: bool = False
    """Whether a value is divided between adjacent bins, so that a regressor has no steps."""

    file_keys: ClassVar[Keys] = {
        **RowCodec.file_keys,
        "bins": Key("bins", make_tuple_type(_BINS_TYPE)),
        "bounds": Key("bounds"),
        "interpolates": Key("interpolates"),
    }

    @property
    def column_count(self) -> int:
        return len(self.scaling.offset) - sum(len(bins.means) - 1 for bins in self.bins)

    @cached_property
    def binning(self) -> Binning:
        return Binning(self.bins, self.column_count)

    @property
    def is_quantized(self) -> bool:
        return bool(self.bins)

    @property
    def default_hyperparameters(self) -> recipes.Recipe:
        has_ordered_units = any(block.unit.is_ordered for block in self.blocks)
        return (
            defaults.select_recipe(self.blocks)
            if has_ordered_units
            else super().default_hyperparameters
        )

    @property
    def transforms(self) -> tuple[Transform, ...]:
        transforms: list[Transform] = []
        if self.bounds:
            transforms.append(ClippingTransform(self.bounds))
        if self.bins:
            has_continuous_units = not all(block.unit.is_discrete for block in self.blocks)
            transforms.append(
                BinningTransform(self.binning, self.interpolates, has_continuous_units)
            )
        return (*transforms, *super().transforms)

    def for_regression(self) -> Self:
        return replace(self, interpolates=True)

    def encode_source(self, source: Source, options: Reading) -> Dataset:
        has_sites = isinstance(source, Dataset) and source.schema and source.schema.alphabet
        if has_sites or isinstance(source, Pictures | Alignment):
            data_name = "images" if isinstance(source, Pictures) else "aligned sequences"
            raise DataMismatchError(
                f"This model was not trained on {data_name}. Give it data like its training data."
            )
        if not isinstance(source, Dataset) or self._needs_column_matching(source, options):
            from . import reading  # imports Arrow, which is slow

            source = reading.read_with_model_schema(
                source, options, self.schema, self.label, self.column_count
            )
        return self.match_shape(source)

    def _needs_column_matching(self, dataset: Dataset, options: Reading) -> bool:
        if self.schema and (dataset.table or not self.schema.is_block):
            return dataset.schema != self.schema
        return not dataset.table and bool(options.get("columns"))

    def match_scale(self, dataset: Dataset, purpose: scale_matching.Purpose = "use") -> Self:
        if not self.bins:
            return super().match_scale(dataset, purpose)
        if not (dataset.on_model_scale or dataset.is_all_missing):
            scaling = self.binning.get_data_scaling(self.scaling, self._get_measurement_bins())
            scale_matching.check_measurements(scaling, dataset, purpose)
        return self

    def _get_measurement_bins(self) -> list[Bins]:
        """Return the bins of the columns whose scale is checked in later data."""
        return [bins for bins in self.bins if bins.is_ordered]

    def deliver_imputed(
        self, dataset: Dataset, values: Values, given: Data, path: Path | None
    ) -> Any:
        if not dataset.has_whole_table:
            return super().deliver_imputed(dataset, values, given, path)
        from .imputation import deliver_imputed_table

        return deliver_imputed_table(dataset, values, given, path, None)

    def get_column_range(self, column: int) -> tuple[float, float]:
        ranges = {
            bins.column: (bins.marginal.values[0], bins.marginal.values[-1]) for bins in self.bins
        }
        ranges |= {index: (minimum, maximum) for index, minimum, maximum in self.bounds}
        return ranges.get(column, super().get_column_range(column))

    def get_bins(self) -> tuple[Bins, ...]:
        return self.bins

    def get_unit_names(self) -> list[str]:
        names = self.schema.labels() if self.schema else numbered("v", self.column_count)
        return [names[source] for source in self.binning.source_columns.tolist()]

    def summarize_weights(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        return self.binning.summarize_weights(weights)

    def describe(self) -> str:
        has_ordered_bins = any(bins.is_ordered for bins in self.bins)
        return "numbers as ordered bins" if has_ordered_bins else super().describe()

    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        if self.image_shape:
            return tiles.filters(weights[:, :count], self.image_shape, zoom)
        from ...draw import plots

        slopes, unit_indices = self.binning.summarize_weights(weights[:, :count])
        names = np.take(self.get_unit_names(), unit_indices).tolist() if self.schema else None
        return plots.weight_map(slopes, names)
