"""Sampling sequences at a temperature, and with clamped units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli

from .support import ALL_SEQUENCES, compute_log_joint

SAMPLE_COUNT = 4000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "exponent", "allowed_hidden_states"),
    [
        ({"temperature": 0.5}, 2, slice(None)),
        ({"temperature": 0.33}, 3, slice(None)),
        ({"given": {"h0": 1}}, 1, slice(8, None)),
        ({"given": {"h0": 0, "1": "C"}, "temperature": 0.5}, 2, slice(8)),
    ],
)
def test_samples_follow_the_tempered_conditional_distribution(
    tiny_model, options, exponent, allowed_hidden_states
):
    log_joint = compute_log_joint(tiny_model)[:, allowed_hidden_states]
    probabilities = np.exp(exponent * np.logaddexp.reduce(log_joint, 1))
    first_residue = options.get("given", {}).get("1", "")
    probabilities *= [sequence.startswith(first_residue) for sequence in ALL_SEQUENCES]
    samples = rbmcli.sample(tiny_model, SAMPLE_COUNT, steps=100, **options)
    frequencies = [samples.count(sequence) / SAMPLE_COUNT for sequence in ALL_SEQUENCES]
    assert_allclose(frequencies, probabilities / probabilities.sum(), atol=0.025)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"temperature": 0}, "`temperature"), ({"given": {"h4": 1}}, "h0 to h3")],
)
def test_invalid_sampling_options_are_rejected(tiny_model, options, pattern):
    with pytest.raises(rbmcli.RbmError, match=pattern):
        rbmcli.sample(tiny_model, **options)
