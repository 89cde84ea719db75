"""The codec of a table whose columns each have their own unit. Arrow is imported only when used."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.results import carried, deliver_table
from ...data.schema import Form, Schema
from ...data.sources import Data
from ...errors import DataError
from ...file_keys import Key, Keys, make_record_type, make_tuple_type
from ...formats import endings
from ...formats.targets import ends_with
from ...learn.recipes import Recipe
from ...options.reading import Reading
from ...options.requirements import Requirement, Satisfied
from ..rows.codec import RowCodec, Values
from ..rows.column_checks import ColumnChecker
from . import defaults
from .bins import Bins
from .column_codec import ColumnCodec
from .constrained_decoding import ConstrainedDecoder
from .constraints import CONSTRAINT_FILE_TYPE
from .constraints.base import Constraint
from .marginal import Marginal
from .missingness import (
    MISSINGNESS_FILE_TYPE,
    ColumnMissingness,
    describe_structural_cells,
    find_structural_cells,
    sample_empty_cells,
)

_OUTPUT_SCHEMA_TYPE = make_record_type(
    Form,
    {
        "types": Key("types"),
        "library": Key("library"),
        "ids": Key("ids"),
        "constants": Key("constants"),
    },
)


@dataclass(frozen=True)
class TableCodec(ColumnCodec):
    """Converts between a table with columns of different types and visible units."""

    schema: Schema = Schema(())  # noqa: RUF009
    output_schema: Form | None = None
    """The columns and types of the training table, including those that are not modeled."""
    constraints: tuple[Constraint, ...] = ()
    """Enforced on decoded rows."""
    missingness: tuple[ColumnMissingness, ...] = ()
    """Which cells are empty, for the columns that had any."""

    kind = "table"
    data_name = "a table"
    accepts_label_unit = False
    file_keys: ClassVar[Keys] = {
        **ColumnCodec.file_keys,
        "form": Key("output_schema", _OUTPUT_SCHEMA_TYPE),
        "constraints": Key("constraints", make_tuple_type(CONSTRAINT_FILE_TYPE)),
        "missingness": Key("missingness", make_tuple_type(MISSINGNESS_FILE_TYPE)),
    }

    @property
    def default_hyperparameters(self) -> Recipe:
        """The table defaults for these visible units."""
        return defaults.select_recipe(self.blocks)

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {**super().satisfied_requirements, Requirement.TABLE: True}

    @cached_property
    def marginals(self) -> dict[int, Marginal]:
        """The marginal of each binned column, by its index in the schema."""
        return {index: bins.marginal for index, bins in self._bins_by_index.items()}

    @cached_property
    def _bins_by_index(self) -> dict[int, Bins]:
        index_by_start = {span.start: index for index, (_, span) in enumerate(self.schema.spans())}
        return {index_by_start[bins.column]: bins for bins in self.bins}

    @property
    def row_extensions(self) -> tuple[str, ...]:
        """The output formats. Array formats are included only if every cell is a number."""
        categories = (value for column in self.schema.columns for value in column.categories)
        are_numbers = all(value.lstrip("-").replace(".", "", 1).isdecimal() for value in categories)
        has_dates = any(column.style for column in self.schema.columns)
        return endings.ARRAYS if are_numbers and not has_dates else endings.TABLES

    @property
    def modeled_classes(self) -> tuple[str, ...]:
        """The classes of the label column, if it is modeled with one state for each."""
        last_column = self.schema.columns[-1]
        if not self.schema.label or last_column.kept is not None:
            return ()
        return last_column.categories or (("0", "1") if self.blocks[-1].unit.is_binary else ())

    def without_label(self) -> Self:
        """Return a codec of the feature columns only, with no constraints or missingness."""
        if not self.schema.label:
            return self
        feature_count = self.column_count - self.schema.columns[-1].width
        return replace(
            self,
            scaling=self.scaling.of_columns(slice(-self.blocks[-1].width)),
            blocks=self.blocks[:-1],
            schema=self.schema.without_label(),
            bins=tuple(bins for bins in self.bins if bins.column < feature_count),
            bounds=tuple(bounds for bounds in self.bounds if bounds[0] < feature_count),
            constraints=(),
            missingness=(),
        )

    def decode_units(
        self,
        visible: NDArray[Any],
        dtype: Any,
        generator: np.random.Generator | None = None,
        known: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Decode `visible`, and enforce the constraints on the unobserved cells."""
        decode_columns = super().decode_units
        if not (self.constraints or self.missingness):
            return decode_columns(visible, dtype, generator, known)
        decoder = ConstrainedDecoder(
            schema=self.schema,
            binning=self.binning,
            bins_by_index=self._bins_by_index,
            constraints=self.constraints,
            missingness=self.missingness,
            decode_columns=lambda states, generator: decode_columns(states, float, generator),
        )
        return decoder.decode_rows(visible, generator, known)

    def add_empty_cells(
        self, values: NDArray[Any], generator: np.random.Generator, is_given: NDArray[np.bool_]
    ) -> NDArray[Any]:
        """Return samples with NaN where real rows would be empty, except in the given columns."""
        if not self.missingness:
            return values
        levels = self.schema.levels(values)
        is_protected = is_given[[span.start for _, span in self.schema.spans()]]
        sample_empty_cells(self.missingness, levels, is_protected, generator)
        return self.schema.from_levels(levels)

    def find_structural_cells(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return a mask of the cells of `values` that do not apply to their row."""
        is_structural = find_structural_cells(self.missingness, self.schema.levels(values))
        return is_structural.repeat([column.width for column in self.schema.columns], 1)

    def describe_structure(self) -> list[str]:
        """Return a line for each constraint, and for each column that does not always apply."""
        names = [column.name for column in self.schema.columns]
        lines = [constraint.describe_relation(names) for constraint in self.constraints]
        return lines + describe_structural_cells(self.missingness, self.schema.columns)

    def make_column_checker(
        self, real: Dataset, model_settings: Mapping[str, Any] | None
    ) -> ColumnChecker | None:
        from .comparison import make_table_checker

        return make_table_checker(self, real, model_settings) if self.schema.header else None

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | {"constraints": self.describe_structure()}

    def deliver_rows(
        self, name: str, values: Values, count: int, like: Dataset | None, path: Path | None
    ) -> Any:
        """Write `count` rows to `path`, or with no path return them as a data frame.

        `like` is the data set that the rows were computed from, or None if they are samples.
        """
        from ...formats import frames
        from ...formats.table import joined
        from .cell_decoding import cast_cells, decode_columns
        from .output_schema import build_synthetic_table, get_column_templates

        matrix = np.concatenate([self.schema.levels(batch) for batch in values])
        decoded = decode_columns(self.schema, matrix)
        if path and not ends_with(path, endings.TABLES):
            numbers = np.column_stack(
                [array.cast("double").to_numpy(zero_copy_only=False) for array in decoded.values()]
            )
            return super().deliver_rows(name, [numbers], count, like, path)
        if like is None and self.output_schema:
            table = build_synthetic_table(self.output_schema, self.schema, decoded, count)
            library = self.output_schema.library
        else:
            templates = get_column_templates(self.output_schema)
            for column in self.schema.columns:
                if column.name in templates:
                    template = templates[column.name]
                    decoded[column.name] = cast_cells(decoded[column.name], column, template)
            table = joined(carried(like, path), decoded)
            library = like.table.library if like and like.table else None
        if path is None:
            return frames.as_frame(table, library)
        return deliver_table(table, (like or self).dialect, path)

    def deliver_imputed(
        self, dataset: Dataset, values: Values, given: Data, path: Path | None
    ) -> Any:
        """Write or return the table of `dataset`, with its missing cells taken from `values`."""
        from .imputation import deliver_imputed_table

        if not dataset.has_whole_table:
            raise DataError(
                f"{dataset.source} was streamed, so its cells are not in memory. Pass its file instead."
            )
        return deliver_imputed_table(dataset, values, given, path, self.output_schema)

    def encode_in_place(self, source: Any, options: Reading) -> Dataset:
        """Encode `source` with all of its cells in memory, so that they can be written back."""
        if getattr(source, "is_streamed", False):
            source = source.whole()
        return self.encode_source(source, options)

    def with_outputs_of(self, other: RowCodec) -> Self:
        assert isinstance(other, TableCodec)
        return replace(super().with_outputs_of(other), output_schema=other.output_schema)

    def without_constants(self) -> Self:
        """Return a codec that does not impute the constant columns."""
        if self.output_schema is None:
            return self
        return replace(self, output_schema=self.output_schema._replace(constants=()))

    def get_constraints(self) -> tuple[Constraint, ...]:
        return self.constraints

    def get_unit_names(self) -> list[str]:
        """Return a name for each visible column. The state of pooled categories is "(rare)"."""
        names = super().get_unit_names()
        for column, span in self.schema.spans():
            if column.kept is not None:
                states = (*column.categories[: column.kept], "(rare)")
                visible_span = self.binning.get_visible_span(span.start)
                names[visible_span] = [f"{column.name}={state}" for state in states]
        return names

    def _get_measurement_bins(self) -> list[Bins]:
        date_columns = {span.start for column, span in self.schema.spans() if column.style}
        return [bins for bins in super()._get_measurement_bins() if bins.column not in date_columns]
