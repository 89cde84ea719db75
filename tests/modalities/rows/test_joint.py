"""Tests models with a joint label unit against exact enumeration of their states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli

from ...enumeration import Truth
from ...support import smooth_pictures


@pytest.fixture
def joint_case(rng):
    """Return a model with random parameters, its rows, and its exact distribution."""
    rows = rng.integers(0, 2, (60, 4)).astype(float)
    labels = np.array(["a", "b", "c"] * 20)
    model = rbmcli.train(rows, labels=labels, joint=True, hidden=3, epochs=1, algorithm="cd")
    for values in model.layers[0].parameters.values():
        values[...] = rng.normal(0, 1, values.shape)
    return model, rows, Truth(model.layers[0])


def test_predictions_and_likelihoods_are_exact(joint_case):
    model, rows, exact = joint_case
    rbmcli.save(model, "model.h5")
    unlabeled_rows = np.hstack([rows, np.full((60, 3), np.nan)])
    prediction = rbmcli.predict("model.h5", rows)
    assert prediction.classes == ["a", "b", "c"]
    expected = [exact.conditional_mean(row)[4:] for row in unlabeled_rows]
    assert_allclose(prediction.probabilities, expected, atol=1e-5)
    metrics = rbmcli.evaluate(model, rows, labels=prediction.labels)
    assert metrics["log_likelihood"] == pytest.approx(
        exact.log_likelihoods(unlabeled_rows).mean(), 1e-4
    )
    assert metrics["label_error_rate"] == 0


def test_samples_of_a_class_follow_its_exact_conditional(joint_case):
    model, _, exact = joint_case
    samples = rbmcli.sample(model, 5000, given={"label": "b"}, steps=50)
    expected = exact.conditional_mean(np.r_[[np.nan] * 4, 0, 1, 0])[:4]
    assert_allclose(samples.mean(0), expected, atol=0.03)
    with pytest.raises(rbmcli.RbmError, match=r"`given`.*a, b, c"):
        rbmcli.sample(model, given={"label": "d"})


def test_features_and_reconstructions_do_not_depend_on_the_label(joint_case):
    model, rows, _ = joint_case
    assert_allclose(
        rbmcli.transform(model, rows, labels=["a"] * 60),
        rbmcli.transform(model, rows, labels=["c"] * 60),
    )
    assert_allclose(
        rbmcli.reconstruct(model, rows, labels=["a"] * 60).values,
        rbmcli.reconstruct(model, rows, labels=["c"] * 60).values,
    )


@pytest.mark.slow
def test_a_tables_label_is_predicted_exactly_with_no_fine_tuning(rng):
    bits = rng.integers(0, 2, (200, 3))
    lines = [f"{a},{b},{c},{'xyz'[a + b]}" for a, b, c in bits]
    with open("table.csv", "w") as file:
        file.write("\n".join(["a,b,c,label", *lines]))
    model = rbmcli.train("table.csv", hidden=4, epochs=300, weight_decay=1e-4)
    exact = Truth(model.layers[0])
    prediction = rbmcli.predict(model, "table.csv")
    expected = [exact.conditional_mean(np.r_[row, [np.nan] * 3])[3:] for row in bits[:20]]
    assert_allclose(prediction.probabilities[:20], expected, atol=1e-4)
    model = rbmcli.train("table.csv")
    assert rbmcli.predict(model, "table.csv").labels.tolist() == [line[-1] for line in lines]
    with open("table.csv", "a") as file:
        file.write("\n0,0,0,z\n0,0,0,")
    assert rbmcli.evaluate(model, "table.csv")["label_error_rate"] == pytest.approx(1 / 201)


@pytest.mark.slow
def test_unlabeled_rows_contribute_to_training(rng):
    true_classes = rng.integers(0, 3, 900)
    prototypes = rng.random((3, 30)) < 0.5
    rows = prototypes[true_classes] ^ (rng.random((900, 30)) < 0.05)
    labels = np.where(np.arange(900) < 45, true_classes, np.nan)
    model = rbmcli.train(rows, labels=labels, joint=True, hidden=12, epochs=60, k=2)
    assert model.provenance.trained_on["rows"] == 900
    assert (rbmcli.predict(model, rows).labels == true_classes).mean() > 0.99
    samples = rbmcli.sample(model, 100, given={"label": 2}, steps=100)
    assert (np.abs(samples - prototypes[2]).mean(1) < 0.25).mean() > 0.85


@pytest.mark.slow
def test_every_command_accepts_labeled_photographs(rbm, rng):
    images = smooth_pictures(rng, 90, (6, 8))
    labels = np.arange(90) % 2
    images += 50 * labels[:, None, None]
    np.savez("data.npz", images=images, labels=labels)
    np.save("mask.npy", np.eye(6, 8))
    rbm("train data.npz --joint --hidden 30 --whiten 4 --epochs 150")
    for label, expected_mean in ((0, 128), (1, 178)):
        rbm(f"sample --given label={label} --steps 100 -o new.npy")
        assert abs(np.load("new.npy").mean() - expected_mean) < 10
    assert rbmcli.impute("model.h5", "data.npz", mask="mask.npy", steps=20).shape == (90, 6, 8)
    assert (rbmcli.predict("model.h5", "data.npz").labels == labels).mean() > 0.95
    for command in (
        "visualize weights",
        "compare data.npz --steps 20",
        "finetune data.npz --epochs 1",
    ):
        rbm(command)
    assert "wrong labels" in rbm("evaluate data.npz --steps 20 --chains 20").stdout
