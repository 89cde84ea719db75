"""The list of modalities. The kind of new data is decided here, once."""

from collections.abc import Mapping
from typing import Any

from ..data.dataset import Dataset
from ..data.sources import Data, open_source
from ..model.network import Network
from .array.modality import ArrayModality
from .base import Modality, ReadRequest
from .codec import Codec
from .image.modality import ImageModality
from .ratings.modality import RatingsModality
from .rows.codec import RowCodec
from .rows.modality import RowModality
from .rows.reading import apply_reading_options
from .sequence.modality import SequenceModality
from .tabular.modality import TabularModality

MODALITIES: list[Modality] = [
    RatingsModality(),
    SequenceModality(),
    ImageModality(),
    TabularModality(),
    ArrayModality(),
]
"""From the most specific to the most general: the first that matches some data handles it."""


def read_new_data(request: ReadRequest, limit: int | None = None) -> Any:
    """Open and decode data for which there is no model. A `Dataset` is cut to `limit` rows."""
    data = decode_source(open_source(request.data, request.options), request)
    if isinstance(data, Dataset):
        return apply_reading_options(data, request.data, request.options, limit)
    return data


def decode_source(source: Any, request: ReadRequest) -> Any:
    """Pass an opened file through every modality's reader."""
    for modality in MODALITIES:
        source = modality.decode_source(source, request)
    return source


def read_mask(mask: Data, codec: RowCodec) -> Dataset:
    """Read the `mask` of an imputation by a model with this codec."""
    source = codec.prepare_mask(open_source(mask, {}, training_layout=codec.layout))
    dataset: Dataset = decode_source(source, ReadRequest(mask, {}))
    return dataset


def read_matrix(data: Data) -> Any:
    """Return the numbers of an array or a table, as a NumPy matrix."""
    dataset: Dataset = decode_source(open_source(data, {}), ReadRequest(data, {}))
    return dataset.values[:]


def detect_modality(data: Any) -> Modality:
    """Return the modality of decoded data."""
    return next(modality for modality in MODALITIES if modality.matches(data))


def fit_codec(dataset: Dataset, settings: Mapping[str, Any]) -> RowCodec:
    """Return the codec that a model of these rows would have."""
    modality = detect_modality(dataset)
    assert isinstance(modality, RowModality)
    return modality.fit_codec(dataset, settings)


def get_modality(codec: Codec) -> Modality:
    """Return the modality that fits this type of codec."""
    return next(modality for modality in MODALITIES if type(codec) in modality.codec_types)


def get_codec_types() -> dict[str, type[Codec]]:
    """Return every codec type, by its name in a model file."""
    return {codec.kind: codec for modality in MODALITIES for codec in modality.codec_types}


def get_network_types() -> dict[str, type[Network[Any]]]:
    """Return every network type, by its name in a model file."""
    return {network.kind: network for modality in MODALITIES for network in modality.network_types}
