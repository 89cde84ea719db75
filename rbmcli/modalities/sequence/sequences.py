"""Aligned sequences, stored as ASCII and read as one-hot rows."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import select_backend
from ...options.training import DEFAULT_IDENTITY_THRESHOLD
from .identity import find_identity_clusters

GAP = "-"
MAX_NUCLEOTIDE_ALPHABET_SIZE = 5
"""Four bases and the gap."""


@dataclass(frozen=True)
class OneHotSequences:
    """A `Rows` matrix with one column for each site and residue, which is expanded as it is read."""

    residues: NDArray[np.uint8]
    """The ASCII residues as they are in the file, with shape (sequences, sites)."""
    alphabet: str
    """A residue that is not in it is a missing value, and reads as NaN in all its site's columns."""

    @property
    def site_count(self) -> int:
        """The length of each sequence."""
        return int(self.residues.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the one-hot matrix: (sequences, sites x alphabet size)."""
        return len(self), self.site_count * len(self.alphabet)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the one-hot rows: float32 if any residue is missing, and otherwise uint8."""
        return self._one_hot_table.dtype

    def __len__(self) -> int:
        return len(self.residues)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        one_hot = self._one_hot_table.take(self.residues[rows], 0)
        return np.asarray(one_hot.reshape(-1, self.shape[1]))

    def subset(self, rows: Any) -> "OneHotSequences":
        """Return the sequences that the index `rows` selects, without expanding them."""
        return replace(self, residues=self.residues[rows])

    def compute_missing_mask(self) -> NDArray[np.bool_]:
        """Return whether each residue is outside the alphabet, with shape (sequences, sites)."""
        is_missing_byte = get_residue_indices(self.alphabet) < 0
        return np.asarray(is_missing_byte[self.residues])

    def find_clusters(self) -> NDArray[np.intp]:
        """Return each sequence's identity cluster. This implements `ClusteredRows`, for splits."""
        flop_count = float(len(self)) ** 2 * self.shape[1]
        backend = select_backend("cpu", flop_count)
        clusters = find_identity_clusters(
            backend, self, self.site_count, DEFAULT_IDENTITY_THRESHOLD
        )
        return np.unique(clusters, return_inverse=True)[1]

    @functools.cached_property
    def _one_hot_table(self) -> NDArray[Any]:
        """The one-hot encoding of each byte, with shape (256, alphabet size)."""
        indices = get_residue_indices(self.alphabet)[:, None]
        one_hot = (indices == np.arange(len(self.alphabet))).view(np.uint8)
        if self.compute_missing_mask().any():
            return np.where(indices < 0, np.float32("nan"), one_hot)
        return one_hot


@functools.cache
def get_residue_indices(alphabet: str) -> NDArray[np.intp]:
    """Return the index in `alphabet` of each of the 256 bytes, or -1 if it has none.

    Case is ignored, a dot is a gap, and T and U are equivalent in a nucleotide alphabet.
    """
    aliases = {".": GAP}
    if len(alphabet) <= MAX_NUCLEOTIDE_ALPHABET_SIZE:
        aliases |= {"T": "U", "U": "T"}
    indices = []
    for byte in range(256):
        residue = chr(byte).upper() if byte < 128 else "\0"
        if residue not in alphabet:
            residue = aliases.get(residue, residue)
        indices.append(alphabet.find(residue))
    return np.array(indices)
