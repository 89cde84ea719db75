"""Detects and writes alignments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...data.dataset import Dataset
from ...data.results import deliver_sequences
from ...errors import OptionError
from ...formats import endings
from ...formats.alignments import Alignment
from ...model.scaling import Scaling
from ...model.units import Block, Categorical
from ..base import ReadRequest
from ..rows.modality import RowModality
from .codec import SequenceCodec
from .reading import read_alignment
from .sequences import OneHotSequences


class SequenceModality(RowModality):
    """Aligned protein, DNA or RNA sequences."""

    codec_types = (SequenceCodec,)

    def decode_source(self, source: Any, request: ReadRequest) -> Any:
        if isinstance(source, Alignment):
            return read_alignment(source, request.options.get("alphabet") or "")
        return source

    def matches(self, data: Any) -> bool:
        return isinstance(data, Dataset) and bool(data.schema and data.schema.alphabet)

    def fit_columns(self, dataset: Dataset, settings: Mapping[str, Any]) -> SequenceCodec:
        assert dataset.schema and dataset.schema.alphabet
        if settings["binarize"]:
            raise OptionError("`binarize` is for pixels, and the data is sequences. Remove it.")
        sites = Block(Categorical(len(dataset.schema.alphabet)), dataset.width)
        return SequenceCodec(Scaling.identity(dataset.width), (sites,), dataset.schema)

    def get_extensions(self, dataset: Dataset) -> tuple[str, ...]:
        return endings.SEQUENCES

    def write_dataset(self, dataset: Dataset, path: Path) -> None:
        assert isinstance(dataset.values, OneHotSequences) and dataset.names is not None
        deliver_sequences(dataset.names, dataset.values.residues, path)
