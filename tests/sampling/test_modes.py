"""Where chains start for a model with one cluster of data, or with none."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, softmax

import rbmcli
from rbmcli.model.mixture import Mixture
from rbmcli.sampling.bases import Bases


@pytest.mark.slow
@pytest.mark.parametrize("field", [0.03, -0.03])
def test_both_modes_of_a_curie_weiss_model_get_their_exact_weights(field):
    weights = np.full((16, 4), 2.0)
    visible_bias, hidden_bias = field - weights.sum(1) / 2, -weights.sum(0) / 2
    hidden = np.array(list(itertools.product([0, 1], repeat=4)))
    inputs = hidden @ weights.T + visible_bias
    probabilities = softmax(hidden @ hidden_bias + np.logaddexp(0, inputs).sum(1))

    samples = rbmcli.sample(rbmcli.build_model(weights, visible_bias, hidden_bias), 2000, steps=300)

    assert samples.mean() == pytest.approx(probabilities @ expit(inputs).mean(1), abs=0.04)


def test_rows_go_to_a_single_cluster_although_it_equals_the_base_of_all_rows(rng):
    rows = np.float32(rng.random((200, 6)) < 0.5)
    [rbm] = rbmcli.train(rows, hidden=3, epochs=1).layers
    rbm.mixture = Mixture(np.ones(1), rbm.input_means()[None] + rng.normal(0, 1e-7, 6))
    assert (Bases(rbm).nearest(rows) == 1).all()
