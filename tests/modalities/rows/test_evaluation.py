"""Tests that `evaluate` accepts the options of log Z only for a model that has a likelihood."""

import numpy as np
import pytest

import rbmcli

LIKELIHOOD_OPTIONS = {"method": "ais", "reverse": True, "chains": 4, "steps": 5}
TRAINING_OPTIONS = {"hidden": 4, "epochs": 1, "algorithm": "cd"}
LABELS = np.arange(40) % 2


@pytest.fixture
def images(rng):
    return rng.integers(0, 256, (len(LABELS), 8, 8), np.uint8)


def check_likelihood_options_are_rejected(model, images):
    assert rbmcli.evaluate(model, images, labels=LABELS)["rows"] == len(images)
    for name, value in LIKELIHOOD_OPTIONS.items():
        with pytest.raises(rbmcli.InapplicableOptionError) as raised:
            rbmcli.evaluate(model, images, labels=LABELS, **{name: value})
        assert raised.value.option == name


@pytest.mark.parametrize("task", ["classify", "regress", "reconstruct"])
def test_a_fine_tuned_model_rejects_likelihood_options(images, task):
    stack = rbmcli.train(images, **TRAINING_OPTIONS)
    model = rbmcli.finetune(stack, images, labels=LABELS, task=task, epochs=1)
    check_likelihood_options_are_rejected(model, images)


def test_a_model_of_patches_rejects_likelihood_options(images):
    model = rbmcli.train(images, patches=4, **TRAINING_OPTIONS)
    check_likelihood_options_are_rejected(model, images)


def test_an_rbm_accepts_likelihood_options(images):
    bits = images.reshape(len(images), -1) > 127
    model = rbmcli.train(bits, **TRAINING_OPTIONS)
    assert rbmcli.evaluate(model, bits, **LIKELIHOOD_OPTIONS)["log_z_method"] == "ais"
