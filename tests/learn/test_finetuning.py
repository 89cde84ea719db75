"""Fine-tuning a model into a classifier."""

import numpy as np
import pytest

import rbmcli


def test_early_stopping_keeps_the_lowest_error_rate(digits, digit_model):
    train, valid = digits.select(slice(300)), digits.select(slice(4000, None))
    tuned = rbmcli.finetune(
        digit_model, train, valid=valid, epochs=200, patience=4, learning_rate=0.02
    )
    rates = [record["valid_error_rate"] for record in tuned.history if "loss" in record]
    assert len(rates) == np.argmin(rates) + 5
    assert rbmcli.evaluate(tuned, valid)["error_rate"] == pytest.approx(min(rates))
    assert min(rates) < 0.2


def test_from_random_forgets_the_weights(digits, digit_model):
    tuned = rbmcli.finetune(digit_model, digits, epochs=1, learning_rate=1e-9, from_random=True)
    assert (
        abs(
            np.corrcoef(tuned.layers[0].weights.ravel(), digit_model.layers[0].weights.ravel())[
                0, 1
            ]
        )
        < 0.02
    )


@pytest.mark.slow
def test_a_label_that_is_an_input_is_refused(rbm, animals):
    rbm("train animals.csv --epochs 1")
    assert "would just copy the label" in rbm.fails("finetune animals.csv --labels colour")
