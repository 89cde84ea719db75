"""Reads a synthetic table, and compares it with the real one column by column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.people import index_people
from ...data.schema import Column, Style
from ...data.sources import Data, open_source
from ...formats.table import Table, from_matrix
from ...measure import detection
from ...measure.matched_rows import thin_rows
from ...measure.rates import compute_severity
from ...options.reading import Reading
from ...rows import spread_sample
from ..rows.column_checks import ColumnReport, Finding
from ..rows.reading import read_for_codec
from . import cell_checks, date_checks, times
from .cell_checks import ComparedRows
from .codec import TableCodec
from .codec_fitting import fit_table_codec
from .column_matching import match_columns
from .constraints.base import Mask
from .constraints.equation import Equation
from .constraints.lookup import Lookup
from .digit_times import detect_digit_style
from .missingness import sample_empty_cells
from .structure import fit_structure

_MAX_VALUE_COUNT = 20_000_000
"""Of each set. A larger one is checked on evenly spaced rows."""
_TYPE_NAMES = {"bernoulli": "binary", "categorical": "category", "ordered": "ordered"}


@dataclass(frozen=True)
class TableChecker:
    """Implements `ColumnChecker` for a table."""

    codec: TableCodec
    """Encodes the real rows and the samples."""
    structure: TableCodec
    """Has the same columns, with the constraints, missingness and date formats to check."""
    real: Dataset

    def check_samples(
        self, data: Data, options: Reading, min_row_count: int, seed: int
    ) -> ColumnReport:
        generator = np.random.default_rng(seed)
        columns = self.structure.schema.columns
        samples, invalid_masks = self._read_samples(data, options)
        sample_indices = self._select_row_indices(samples, min_row_count)
        sampled = self._convert_rows(samples, sample_indices, invalid_masks)
        real_indices = self._select_row_indices(self.real, min_row_count)
        all_real = self._convert_rows(self.real, real_indices, {})
        self._exclude_absent_label(all_real, sampled)
        weights = None if self.real.weights is None else self.real.weights[real_indices]
        real = all_real.select(thin_rows(len(real_indices), weights, generator))

        masked = self._add_empty_cells(real, sampled, generator)
        findings = {
            "missing_patterns": cell_checks.check_missing_patterns(columns, real, sampled),
            "structural_cells": cell_checks.check_structural_cells(self.structure, real, sampled),
            "constraints": cell_checks.check_constraints(self.structure, real, sampled),
            "leaked_values": cell_checks.check_leaked_values(columns, all_real, sampled),
            "invalid_dates": date_checks.check_date_validity(invalid_masks),
            "date_formats": self._check_date_formats(samples),
            "detection": _check_detection(real, masked, generator),
        }
        is_added = np.isnan(masked.values) & ~np.isnan(sampled.values)
        return ColumnReport(
            samples=samples,
            masked_samples=self._mask_cells(samples, sample_indices, is_added),
            has_real_missingness=all(test.check.passes for test in findings["missing_patterns"]),
            findings={
                name: sorted(tests, key=lambda test: -compute_severity(test.check))
                for name, tests in findings.items()
                if tests
            },
            columns=self._summarize_columns(real, sampled, masked),
        )

    def _get_date_styles(self, table: Table) -> dict[str, Style]:
        """Return the style of each date or time column that `table` has."""
        columns = self.structure.schema.columns
        return {
            column.name: column.style
            for column in columns
            if column.style and column.name in table.columns
        }

    def _read_samples(self, data: Data, options: Reading) -> tuple[Dataset, dict[str, Mask]]:
        """Return the samples with NaN for each invalid date, and those cells' masks by column."""
        if not any(column.style for column in self.structure.schema.columns):
            return read_for_codec(data, options, self.codec), {}
        source: Any = open_source(data, options, self.codec.dialect)
        if getattr(source, "is_streamed", False):
            source = source.whole()
        elif isinstance(source, Dataset) and source.has_whole_table:
            source = source.table
        elif isinstance(source, Dataset) and not source.schema:
            source = from_matrix(source.values[:], source.source)
        invalid_masks = {}
        if isinstance(source, Table):
            table = match_columns(source, self.codec.schema, ())
            invalid_masks = date_checks.find_invalid_dates(table, self._get_date_styles(table))
            source = date_checks.clear_cells(table, invalid_masks)
        return self.codec.encode_source(source, options), invalid_masks

    def _select_row_indices(self, dataset: Dataset, min_row_count: int) -> NDArray[np.intp]:
        row_count = max(_MAX_VALUE_COUNT // dataset.width, min_row_count)
        return spread_sample(np.arange(len(dataset)), row_count)

    def _convert_rows(
        self, dataset: Dataset, indices: NDArray[np.intp], invalid_masks: Mapping[str, Mask]
    ) -> ComparedRows:
        """Return the rows of `dataset` at `indices`, in the units of `structure`."""
        schema = self.structure.schema
        values = schema.levels(_reencode_dates(dataset, self.codec, schema.columns, indices))
        is_empty = np.isnan(values)
        if dataset.unseen is not None:
            is_empty &= ~dataset.unseen[indices]
        for index, column in enumerate(schema.columns):
            if column.name in invalid_masks:
                is_empty[:, index] &= ~invalid_masks[column.name][indices]
        people = index_people(None if dataset.groups is None else dataset.groups[indices])
        if people is None:
            people = np.arange(len(values))
        is_float32 = dataset.values.dtype == np.float32
        return ComparedRows(
            values=values,
            is_empty=is_empty,
            people=people,
            people_per_row=(int(people.max()) + 1) / len(people),
            mantissa_bit_count=np.finfo(np.float32 if is_float32 else np.float64).nmant + 1,
        )

    def _exclude_absent_label(self, real: ComparedRows, samples: ComparedRows) -> None:
        """Remove the label from both sets, in place, if either lacks it. Any later file may."""
        is_absent = any(rows.is_empty[:, -1].all() for rows in (real, samples))
        if self.codec.schema.label and is_absent:
            for rows in (real, samples):
                rows.values[:, -1] = np.nan
                rows.is_empty[:, -1] = True

    def _add_empty_cells(
        self, real: ComparedRows, samples: ComparedRows, generator: np.random.Generator
    ) -> ComparedRows:
        """Return `samples` with empty cells in the columns that have them only in the real rows.

        A cell may be empty because of its row's other values, so a random mask would not match.
        """
        values = samples.values.copy()
        is_protected = samples.is_empty.any(0) | ~real.is_empty.any(0)
        sample_empty_cells(self.structure.missingness, values, is_protected, generator)
        return samples._replace(values=values)

    def _mask_cells(self, dataset: Dataset, indices: NDArray[np.intp], mask: Mask) -> Dataset:
        """Return the rows at `indices` with NaN where `mask` is true, or `dataset` if it never is."""
        if not mask.any():
            return dataset
        subset = dataset.select(indices)
        widths = [column.width for column in self.codec.schema.columns]
        values = np.where(mask.repeat(widths, 1), np.nan, subset.values[:])
        return replace(subset, values=values)

    def _check_date_formats(self, samples: Dataset) -> list[Finding]:
        if not (self.real.has_whole_table and samples.has_whole_table):
            return []
        assert self.real.table
        assert samples.table
        names = [
            name for name in self._get_date_styles(self.real.table) if name in samples.table.columns
        ]
        return date_checks.check_date_formats(self.real.table, samples.table, names)

    def _summarize_columns(
        self, real: ComparedRows, samples: ComparedRows, masked: ComparedRows
    ) -> list[dict[str, Any]]:
        """Return the results for each modeled column, in the real table's order."""
        schema = self.structure.schema
        summaries = {
            column.name: {
                "column": column.name,
                "type": _get_type_name(column),
                "distance": cell_checks.compute_distance(
                    column, real.values[:, index], masked.values[:, index]
                ),
                "empty_rate": {
                    "samples": float(samples.is_empty[:, index].mean()),
                    "real": float(real.is_empty[:, index].mean()),
                },
            }
            for index, column in enumerate(schema.columns)
        }
        return [summaries[name] for name in schema.header or ()]


def make_table_checker(
    codec: TableCodec, real: Dataset, model_settings: Mapping[str, Any] | None
) -> TableChecker:
    """Return a checker with the structure of `codec`, or of `real` if a model may lack one."""
    if model_settings is None or _has_structure(codec):
        return TableChecker(codec, structure=codec, real=real)
    columns = tuple(_update_style(column, real) for column in codec.schema.columns)
    schema = codec.schema._replace(columns=columns)
    dataset = replace(real, schema=schema)
    if schema != codec.schema:
        dataset = replace(dataset, values=_reencode_dates(real, codec, columns, slice(None)))
    structure = fit_table_codec(dataset, schema, scale="auto", binarize=None, allows_bins=True)
    structure = fit_structure(structure, dataset, model_settings.get("constraints") or ())
    return TableChecker(codec, structure, real)


def _has_structure(codec: TableCodec) -> bool:
    """Return whether `codec` has anything that a model file before format 3 could not hold."""
    return bool(codec.missingness) or any(
        constraint.slack is not None
        if isinstance(constraint, Equation)
        else not isinstance(constraint, Lookup)
        for constraint in codec.constraints
    )


def _update_style(column: Column, real: Dataset) -> Column:
    """Return `column` with any style that format 2 lacked: YYYYMMDD, HHMM or a time zone."""
    if column.categories or not real.table or column.name not in real.table.columns:
        return column
    if not column.style:
        return column._replace(style=detect_digit_style(real.table, column.name))
    is_utc = column.style.pattern.endswith("Z")
    zoned_style = times.detect_style(real.table, column.name) if is_utc else None
    return column._replace(style=zoned_style or column.style)


def _reencode_dates(
    dataset: Dataset, codec: TableCodec, columns: tuple[Column, ...], rows: Any
) -> NDArray[Any]:
    """Return some `rows`, encoded again in the `columns` whose style is not that of `codec`."""
    values = np.asarray(dataset.values[rows])
    table = dataset.table
    for column, (encoded_column, span) in zip(columns, codec.schema.spans(), strict=True):
        new_style = column.style if column.style != encoded_column.style else None
        if new_style and table and column.name in table.columns:
            values = values.astype(float)
            values[:, span.start] = times.read_seconds(table, column.name, new_style)[rows]
    return values


def _get_type_name(column: Column) -> str:
    if column.style:
        return "date" if "%y" in column.style.format.lower() else "time"
    return _TYPE_NAMES.get(column.unit, "category") if column.categories else "number"


def _check_detection(
    real: ComparedRows, samples: ComparedRows, generator: np.random.Generator
) -> list[Finding]:
    """Test a classifier on a random subset of the rows and columns."""
    columns = generator.permutation(real.values.shape[1])[: detection.MAX_COLUMN_COUNT]
    real, samples = (
        rows.select(generator.permutation(len(rows.values))[: detection.MAX_ROW_COUNT])
        for rows in (real, samples)
    )
    check = detection.check_detection(
        real.values[:, columns], samples.values[:, columns], real.people, samples.people
    )
    return [Finding("all columns", check)] if check else []
