"""The codec of aligned sequences."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...backends import Backend
from ...data.dataset import Dataset
from ...data.results import deliver_sequences
from ...data.sources import Data, Source
from ...errors import DataMismatchError
from ...formats import endings
from ...formats.alignments import Alignment
from ...learn.recipes import Recipe
from ...measure.couplings import to_zero_sum_gauge
from ...options.reading import Reading
from ...options.requirements import Requirement, Satisfied
from ...rows import Rows
from ..rows import masks
from ..rows.codec import RowCodec, Values
from . import defaults
from .identity import compute_nearest_identities, compute_sequence_weights
from .reading import read_alignment_for_model
from .sequences import OneHotSequences

_log = logging.getLogger(__name__)

_MASKED_RESIDUE = np.uint8(ord("?"))


@dataclass(frozen=True)
class SequenceCodec(RowCodec):
    """Encodes each site of an alignment as one categorical unit over the alphabet, gap included."""

    kind = "sequence"
    data_name = "aligned sequences"
    default_extension = ".fasta"
    operations = RowCodec.operations | {
        "contacts",
        "draw_contacts",
        "draw_logos",
        "mutations",
    }

    @property
    def default_hyperparameters(self) -> Recipe:
        """The hyperparameters that training uses unless options override them."""
        return defaults.SEQUENCE_DEFAULTS

    @property
    def satisfied_requirements(self) -> Satisfied:
        """The options for alignments apply, and those for numeric columns do not."""
        return {
            **super().satisfied_requirements,
            Requirement.ALIGNMENT: True,
            Requirement.NUMERIC_COLUMNS: False,
        }

    @property
    def alphabet(self) -> str:
        """The residues, in the order of each site's one-hot columns."""
        return (self.schema and self.schema.alphabet) or ""

    @property
    def site_count(self) -> int:
        """The number of match columns in the alignment."""
        return self.blocks[0].width // len(self.alphabet)

    @property
    def row_extensions(self) -> tuple[str, ...]:
        """The extensions of the files that sequences can be written to."""
        return endings.SEQUENCES

    def encode_source(self, source: Source, options: Reading) -> Dataset:
        """Encode an alignment, or a dataset that was read from one, in the model's alphabet."""
        if isinstance(source, Alignment):
            return read_alignment_for_model(source, self.alphabet, self.site_count)
        if isinstance(source, Dataset) and isinstance(source.values, OneHotSequences):
            sequences = replace(source.values, alphabet=self.alphabet)
            return self.match_shape(replace(source, values=sequences, schema=self.schema))
        raise DataMismatchError(
            "The model was trained on aligned sequences, and the data is not an alignment. Provide a"
            " FASTA file."
        )

    def deliver_rows(
        self, name: str, values: Values, count: int, like: Dataset | None, path: Path | None
    ) -> Any:
        """Return `count` rows as sequences, or write them to `path`.

        They have the names of the sequences in `like`, or else `name` and a number.
        """
        names: Any = like.names if like else [f"{name}_{index + 1}" for index in range(count)]
        return deliver_sequences(names, self._decode_residues(values), path)

    def apply_mask(self, dataset: Dataset, mask: Dataset | None) -> Dataset:
        """Return `dataset` with a missing value at each site that `mask` selects."""
        sequences = dataset.values
        assert isinstance(sequences, OneHotSequences)
        residues = sequences.residues
        if mask is not None:
            residues = np.where(
                masks.broadcast_mask(mask, residues.shape), _MASKED_RESIDUE, residues
            )
        return replace(dataset, values=OneHotSequences(residues, sequences.alphabet))

    def deliver_imputed(
        self, dataset: Dataset, values: Values, given: Data, path: Path | None
    ) -> Any:
        """Return or write the sequences, with missing residues taken from `values`. Gaps remain."""
        sequences = dataset.values
        assert isinstance(sequences, OneHotSequences)
        is_gap = np.isin(sequences.residues, list(b"-."))
        is_imputed = sequences.compute_missing_mask() & ~is_gap
        residues = np.where(is_imputed, self._decode_residues(values), sequences.residues)
        return deliver_sequences(np.asarray(dataset.names), residues, path)

    def compute_row_weights(
        self, backend: Backend, dataset: Dataset, level: float
    ) -> NDArray[Any] | None:
        """Return 1 over each sequence's number of neighbors with an identity of at least `level`.

        The dataset's own weights are returned instead if it has any, or if `level` is 0.
        """
        if not level or dataset.weights is not None:
            return dataset.weights
        weights = compute_sequence_weights(backend, dataset.values, self.site_count, level)
        _log.info(
            f"Reweighted at {level:.0%} identity, the effective size is {weights.sum():,.1f} sequences"
        )
        return weights

    def compute_novelty(self, backend: Backend, samples: Rows, real: Rows) -> dict[str, Any]:
        """Return each sample's identity to its nearest sequence in `real`, ready for JSON."""
        identities = compute_nearest_identities(backend, samples, real, self.site_count)
        return {"nearest_identity": identities.tolist()}

    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        """Plot the weights of at most `count` hidden units, as heat maps of sites by residues."""
        from ...draw import plots

        return plots.site_maps(to_zero_sum_gauge(weights, len(self.alphabet)), self.alphabet, count)

    def get_metadata(self) -> dict[str, Any]:
        """Return the codec's entries in `rbmcli.info`, which include the alphabet."""
        return super().get_metadata() | {"alphabet": self.alphabet}

    def _decode_residues(self, values: Values) -> NDArray[np.uint8]:
        """Return the most probable residue at each site, in ASCII, with shape (rows, sites)."""
        indices = [batch.reshape(len(batch), self.site_count, -1).argmax(2) for batch in values]
        return np.frombuffer(self.alphabet.encode(), np.uint8).take(np.concatenate(indices))
