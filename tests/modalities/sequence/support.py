"""Alignment files, and exact probabilities for a model that is small enough to enumerate."""

import itertools
from pathlib import Path

import numpy as np

ALPHABET = "ACD"
HIDDEN_COUNT = 4
ALL_SEQUENCES = ["".join(residues) for residues in itertools.product(ALPHABET, repeat=3)]
ALL_ONE_HOT_ROWS = np.eye(3)[list(itertools.product(range(3), repeat=3))].reshape(27, 9)


def write_fasta(path, sequences, name="s"):
    """Write the sequences to a FASTA file, all with the same name."""
    Path(path).write_text("".join(f">{name}\n{sequence}\n" for sequence in sequences))


def decode_sequences(residue_indices, alphabet):
    """Return a string for each row of indices into `alphabet`."""
    return ["".join(row) for row in np.array(list(alphabet))[np.array(residue_indices)]]


def compute_log_joint(model):
    """Return the unnormalized log p(v, h), with shape (all sequences, all hidden states)."""
    rbm = model.layers[0]
    hidden_states = np.array(list(itertools.product((0, 1), repeat=HIDDEN_COUNT)))
    interactions = ALL_ONE_HOT_ROWS @ rbm.weights @ hidden_states.T
    visible_terms = ALL_ONE_HOT_ROWS @ rbm.visible.bias
    return interactions + visible_terms[:, None] + hidden_states @ rbm.hidden.bias


def compute_log_probabilities(model):
    """Return the unnormalized log p(v) of each of `ALL_SEQUENCES`."""
    return np.logaddexp.reduce(compute_log_joint(model), 1)
