"""Detects tables, and reads any table file as a data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data import labels
from ...data.dataset import Dataset
from ...data.options import PER_ROW_OPTIONS
from ..base import ReadRequest
from ..rows.modality import RowModality
from .bin_fitting import allows_bins
from .codec import TableCodec
from .codec_fitting import fit_table_codec
from .structure import fit_structure


class TabularModality(RowModality):
    codec_types = (TableCodec,)

    def decode_source(self, source: Any, request: ReadRequest) -> Any:
        """Infer the column types of a table, or of a `Dataset` that the options retype."""
        if isinstance(source, Dataset):
            lacks_label = request.includes_label and _lacks_label_column(source)
            if not lacks_label and not _needs_retyping(source, request):
                return source
        elif not hasattr(source, "arrow_types"):  # only a `Table` has; its module imports Arrow
            return source
        from .reading import read_with_inferred_schema

        return read_with_inferred_schema(
            source, request.options, request.visible_units, includes_label=request.includes_label
        )

    def matches(self, data: Any) -> bool:
        return isinstance(data, Dataset) and bool(data.schema and not data.schema.is_block)

    def fit_columns(self, dataset: Dataset, settings: Mapping[str, Any]) -> TableCodec:
        assert dataset.schema
        codec = fit_table_codec(
            dataset, dataset.schema, settings["scale"], settings["binarize"], allows_bins(settings)
        )
        return fit_structure(codec, dataset, settings["constraints"] or ())


def _lacks_label_column(dataset: Dataset) -> bool:
    header = (dataset.has_whole_table and dataset.schema and dataset.schema.header) or ()
    return bool(header and dataset.label_column) and dataset.label_column not in header


def _needs_retyping(dataset: Dataset, request: ReadRequest) -> bool:
    """Return whether the options give columns other types or roles than the data set has."""
    schema = dataset.schema
    if schema and schema.alphabet:
        return False
    role_columns = {
        name for name in map(request.options.get, PER_ROW_OPTIONS) if isinstance(name, str)
    }
    takes_feature = schema and role_columns & set(schema.header or ())
    units = request.visible_units
    changes_units = units == "categorical" or (units != "auto" and schema and not schema.is_block)
    column_types = request.options.get("columns") or {}
    changes_columns = column_types.items() - dataset.column_choices.items()
    # The privacy limits on categories and constants depend on the groups.
    groups = labels.read_groups(dataset, request.options) if dataset.has_whole_table else None
    changes_people = groups is not None and (
        dataset.groups is None or not np.array_equal(groups, dataset.groups)
    )
    return bool(takes_feature or changes_units or changes_columns or changes_people)
