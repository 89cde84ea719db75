"""Any data set that no other modality matches is an array."""

from collections.abc import Mapping
from typing import Any

from ...data.dataset import Dataset
from ..rows.modality import RowModality
from . import codec


class ArrayModality(RowModality):
    codec_types = (codec.ArrayCodec,)

    def matches(self, data: Any) -> bool:
        return isinstance(data, Dataset)

    def fit_columns(self, dataset: Dataset, settings: Mapping[str, Any]) -> codec.ArrayCodec:
        return codec.fit_array_codec(dataset, settings, codec.inspect_values(dataset))
