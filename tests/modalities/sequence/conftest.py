import pytest

import rbmcli

from .support import ALL_SEQUENCES, ALPHABET, HIDDEN_COUNT, write_fasta


@pytest.fixture
def tiny_model(rng):
    """A model of tiny.fasta, which has 3 sites and 3 residues, with random parameters."""
    write_fasta("tiny.fasta", ALL_SEQUENCES * 2)
    model = rbmcli.train(
        "tiny.fasta", alphabet=ALPHABET, hidden=HIDDEN_COUNT, epochs=1, algorithm="cd"
    )
    for values in model.layers[0].parameters.values():
        values[...] = rng.normal(0, 0.7, values.shape)
    return model
