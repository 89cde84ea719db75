"""Reads features that `rbmcli.transform` wrote."""

from ...data.column_axis import Layout
from ...data.dataset import Dataset
from ...data.schema import BLOCK, Column, Schema
from ...data.sources import Data, open_source
from ...errors import DataError, DataMismatchError
from ...formats.arrays import numbered
from ...model.scaling import Scaling
from .codec import ArrayCodec


def read_features(data: Data, unit_count: int, layout: Layout | None) -> Dataset:
    """Read an array of `unit_count` columns, or a table with the columns h0, h1 and so on.

    `layout` is that of the model's training data, whose features have the same axes.
    """
    feature_layout = layout.resize_axis(layout.column_axis, unit_count) if layout else None
    source = open_source(data, {}, training_layout=feature_layout)
    if isinstance(source, Dataset) and source.width != unit_count:
        raise DataMismatchError(
            f"{source.source} has {source.width:,} columns, and that layer {unit_count:,} units. Give"
            " its features, or name another `layer`."
        )
    names = tuple(numbered("h", unit_count))
    schema = Schema(tuple(Column(name, BLOCK) for name in names), names)
    dataset = ArrayCodec(Scaling.identity(unit_count), (), schema).encode_source(source, {})
    if dataset.has_missing:
        raise DataError(f"{dataset.source} has a missing feature. Give a number in every cell.")
    return dataset
