"""Tests regressors, autoencoders, class weights, and missing values in a fine-tuned model's input."""

import json
import re
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rbmcli
from rbmcli.data import targets

from ...conftest import needs
from ...support import smooth_pictures

FAST_OPTIONS = {"hidden": 16, "epochs": 10, "algorithm": "cd", "k": 1, "balance": False}


@pytest.fixture
def houses(rng):
    pandas = needs("pandas", "test")
    area = rng.uniform(30, 200, 600)
    kind = rng.choice(["flat", "house"], 600)
    price = 1e6 + 3000 * area + 5e4 * (kind == "house") + rng.normal(0, 2000, 600)
    frame = pandas.DataFrame({"area": area, "kind": kind, "price": price, "tax": area**2 / 1e6})
    frame[:500].to_csv("train.csv", index=False)
    frame[500:].to_csv("test.csv", index=False)
    return frame


def run_onnx_export(model, rows):
    rbmcli.export(model, "out.onnx")
    session = needs("onnxruntime", "test").InferenceSession("out.onnx")
    return session.run(None, {"rows": rows.astype(np.float32)})[0]


def test_a_continuous_label_is_regressed_in_its_own_units_without_quantization(rbm, houses):
    sklearn_metrics = needs("sklearn.metrics", "test")
    rbm("train train.csv --labels price --column tax=ignore --epochs 20 --hidden 32")
    assert "regression" in rbm("finetune train.csv").stderr
    metrics = json.loads(rbm("evaluate test.csv -m classifier.h5 --json").stdout)
    expected = houses.price[500:]
    predictions = rbmcli.predict("classifier.h5", "test.csv").labels
    assert metrics["rmse"] == pytest.approx(
        sklearn_metrics.root_mean_squared_error(expected, predictions)
    )
    assert metrics["mae"] == pytest.approx(
        sklearn_metrics.mean_absolute_error(expected, predictions)
    )
    assert metrics["r2"] == pytest.approx(sklearn_metrics.r2_score(expected, predictions))
    baseline = sklearn_metrics.root_mean_squared_error(expected, [houses.price[:500].mean()] * 100)
    assert metrics["targets"][0]["rmse_of_mean"] == pytest.approx(baseline)
    assert metrics["rmse"] < 7000  # binned inputs would give over 10,000
    assert "the training mean" in rbm("evaluate test.csv -m classifier.h5").stdout
    assert "predicted_price" in rbm("predict test.csv").stdout.splitlines()[0]
    rows = np.column_stack([houses.kind[500:] == "house", houses.area[500:]])
    assert_allclose(run_onnx_export("classifier.h5", rows)[:, 0], predictions, rtol=1e-5)


@pytest.mark.slow
def test_several_targets_with_missing_values_are_learned_and_none_is_an_input(houses):
    train = houses[:500].copy()
    train.loc[::3, "tax"] = np.nan
    train.loc[::5, "price"] = np.nan
    model = rbmcli.train(train, labels="price,tax", **FAST_OPTIONS)
    assert rbmcli.info(model)["columns"] == ["area", "kind"]
    tuned = rbmcli.finetune(model, train, valid=0.1)
    metrics = rbmcli.evaluate(tuned, houses[500:], labels="tax,price")["targets"]
    assert [entry["target"] for entry in metrics] == ["price", "tax"]
    assert all(entry["r2"] > 0.99 for entry in metrics)
    assert rbmcli.predict(tuned, houses[["kind", "area"]]).labels.shape == (600, 2)
    model_with_tax_input = rbmcli.train(train, labels="price", **FAST_OPTIONS)
    with pytest.raises(rbmcli.RbmError, match="tax among its inputs"):
        rbmcli.finetune(model_with_tax_input, train, labels="price,tax")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.linspace(0, 1, 1000), True),
        (np.linspace(0, 1, 1000).astype(str), True),
        (np.arange(1000) % 248 / 10, True),
        (np.arange(1000) * 7, True),
        (np.random.default_rng(0).poisson(40, 1000), True),
        (np.arange(1000) % 100, False),
        (np.r_[np.arange(999) % 25, 999], False),
        (np.arange(1000) % 10 / 2, True),
        (np.array(["<0.1", *map(str, np.arange(999) / 7)]), True),
        (np.array(["a", "1.5"] * 500), False),
    ],
)
def test_auto_distinguishes_measurements_from_classes(labels, expected):
    data = rbmcli.read(np.zeros((1000, 2)), labels=labels)
    assert targets.are_measurements(data) == expected


@pytest.mark.slow
def test_an_autoencoder_starts_as_its_stack_and_outperforms_pca(rbm, digits):
    train = digits.select(slice(1500))
    test = digits.select(slice(4500, None))
    stack = rbmcli.train(train, "model.h5", hidden=(100, 8), hidden_units="gaussian", epochs=10)
    untuned = rbmcli.finetune(stack, train, task="reconstruct", epochs=1, learning_rate=1e-12)
    expected = rbmcli.reconstruct(stack, test).values
    assert_allclose(rbmcli.reconstruct(untuned, test).values, expected, atol=0.01)
    tuned = rbmcli.finetune(stack, train, "ae.h5", task="reconstruct", epochs=60)
    mean = train.values.mean(0)
    principal_axes = np.linalg.svd(train.values - mean, full_matrices=False)[2][:8]
    pca_residuals = ((test.values - mean) @ (np.eye(784) - principal_axes.T @ principal_axes)) / 255
    reconstruction, errors = rbmcli.reconstruct("ae.h5", test)
    assert errors.mean() < 0.85 * np.square(pca_residuals).sum(1).mean()
    assert rbmcli.evaluate(tuned, test)["reconstruction_error"] == pytest.approx(errors.mean())

    codes = rbmcli.transform(tuned, test)
    assert_allclose(run_onnx_export(tuned, test.values), codes, atol=1e-3)
    rbmcli.export(tuned, "ae.mat")
    assert_allclose(rbmcli.decode(rbmcli.import_model("ae.mat"), codes), reconstruction, atol=0.01)
    np.savez("test.npz", images=test.values, labels=test.labels)
    rbm("transform test.npz -m ae.h5 -o codes.csv")
    rbm("decode codes.csv -m ae.h5 -o rows.npy")
    assert_allclose(np.load("rows.npy"), reconstruction, atol=0.05)
    rbm("visualize codes test.npz -m ae.h5")
    plot_area = np.asarray(Image.open("codes.png"))[:, :700]
    colors = {tuple(pixel) for pixel in plot_area.reshape(-1, 3).tolist()}
    assert {(31, 119, 180), (255, 127, 14), (23, 190, 207)} <= colors
    assert "autoencoder" in rbm.fails("sample -m ae.h5", error=rbmcli.UnsupportedOperationError)
    message = rbm.fails("decode codes.csv -m ae.h5 --layer 1 -o x.npy", error=rbmcli.OptionError)
    assert "--layer 1" in message
    np.save("codes.npy", codes)
    assert re.search(r"\b8 columns.* 100\b", rbm.fails("decode codes.npy --layer 1 -o x.npy"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "sequences", "photographs", "variances"])
def test_decode_inverts_transform_for_every_kind(rng, animals, family, kind):
    data, options = {
        "table": ("animals.csv", {}),
        "sequences": ("family.fasta", {}),
        "photographs": (smooth_pictures(rng, 30, (6, 7, 3)), {}),
        "variances": (rng.normal(5, 2, (50, 3)), {"visible_units": "learned-variance"}),
    }[kind]
    model = rbmcli.train(data, hidden=12, epochs=20, **options)
    untuned = rbmcli.finetune(model, data, task="reconstruct", epochs=1, learning_rate=1e-12)
    expected = rbmcli.reconstruct(model, data).values
    for decoder in (model, untuned):
        actual = rbmcli.decode(decoder, rbmcli.transform(decoder, data))
        if kind == "table":  # its autoencoder starts from an approximation of the model
            assert actual["kind"].equals(rbmcli.reconstruct(decoder, data).values["kind"])
        elif kind == "sequences":
            assert actual == expected
        else:
            assert_allclose(actual, expected, atol=0.01)


def test_class_weights_move_the_boundary_and_auc_matches_scikit_learn(rbm, rng):
    sklearn_metrics = needs("sklearn.metrics", "test")
    labels = rng.random(1500) < 0.1
    rows = rng.normal(labels[:, None], 1.5, (1500, 2))
    model = rbmcli.train(rows, **FAST_OPTIONS)
    recalls = []
    for weights in (None, "balanced", "true=9", {True: 9}):
        tuned = rbmcli.finetune(model, rows, labels=labels, class_weights=weights, epochs=20)
        metrics = rbmcli.evaluate(tuned, rows, labels=labels)
        recalls.append(metrics["classes"][1]["recall"])
    assert recalls[0] < 0.2
    assert min(recalls[1:]) > 0.55
    probabilities = rbmcli.predict(tuned, rows).probabilities[:, 1]
    assert metrics["auc"] == pytest.approx(
        sklearn_metrics.roc_auc_score(labels, probabilities), abs=1e-4
    )
    with pytest.raises(rbmcli.RbmError, match=r"`class_weights`.*false, true"):
        rbmcli.finetune(model, rows, labels=labels, class_weights="maybe=2")


def test_a_classifier_infers_missing_cells_as_its_model_does(rng):
    labels = rng.integers(0, 2, 600)
    rows = (labels[:, None] ^ (rng.random((600, 8)) < 0.03)).astype(float)
    model = rbmcli.train(rows, hidden=8, epochs=60, infer_missing=True)
    untuned = rbmcli.finetune(
        model, rows, "untuned.h5", labels=labels, epochs=1, learning_rate=1e-12
    )
    incomplete_rows = np.where(rng.random(rows.shape) < 0.6, np.nan, rows)
    assert_allclose(
        rbmcli.transform("untuned.h5", incomplete_rows),
        rbmcli.transform(model, incomplete_rows),
        atol=1e-4,
    )
    mean_imputed_features = rbmcli.transform(
        untuned, np.where(np.isnan(incomplete_rows), rows.mean(0), incomplete_rows)
    )
    assert np.abs(mean_imputed_features - rbmcli.transform(untuned, incomplete_rows)).max() > 0.1


@pytest.mark.slow
def test_rows_with_no_label_are_excluded_from_fine_tuning(digit_model, digits, caplog):
    subset = digits.select(slice(200))
    labels = np.where(np.arange(200) < 80, subset.labels, np.nan)
    partly_labeled = rbmcli.finetune(digit_model, subset, labels=labels, epochs=2)
    assert "120 rows that have no label" in caplog.text
    labeled_only = rbmcli.finetune(digit_model, subset.select(slice(80)), epochs=2)
    assert_array_equal(partly_labeled.layers[-1].weights, labeled_only.layers[-1].weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"task": "auto"}, {"task": "reconstruct"}, {"class_weights": "flat=3"}]
)
def test_each_task_resumes_exactly(houses, options):
    houses.loc[::7, "area"] = np.nan
    labels = "kind" if "class_weights" in options else "price"
    model = rbmcli.train(houses, labels=labels, **FAST_OPTIONS)
    options |= {"epochs": 4, "valid": 0.2}

    def interrupt_at_epoch_two(progress):
        if progress.epoch == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(rbmcli.Interrupted):
        rbmcli.finetune(model, houses, "tuned.h5", callback=interrupt_at_epoch_two, **options)
    resumed = rbmcli.finetune(model, houses, "tuned.h5", resume=True, **options)
    with open("run.toml", "w") as file:
        file.write(rbmcli.as_config(resumed))
    uninterrupted = rbmcli.finetune(model, houses, config="run.toml")
    for actual, expected in zip(resumed.layers, uninterrupted.layers, strict=True):
        assert_array_equal(actual.parameters.flat, expected.parameters.flat)


def test_only_smooth_images_are_shifted_by_default(rng, digits):
    def get_tuned_shift(data, **options):
        model = rbmcli.train(data, hidden=4, epochs=1, algorithm="cd")
        return rbmcli.finetune(model, data, epochs=1, **options).settings["shift"]

    subset = digits.select(slice(0, None, 25))
    assert get_tuned_shift(subset) == 1
    assert get_tuned_shift(subset, task="regress") == 0
    assert get_tuned_shift(subset, shift=0) == 0
    one_hot = np.eye(21, dtype=np.uint8)[rng.integers(0, 21, (200, 30))]
    assert get_tuned_shift(rbmcli.read(one_hot, shape=(30, 21)), labels=np.arange(200) % 2) == 0


def test_a_regressor_is_not_evaluated_against_another_column(rbm, rng):
    np.savetxt("t.csv", rng.random((60, 4)), delimiter=",", header="a,b,y,z", comments="")
    rbm("train t.csv --labels y --column z=ignore --epochs 1 --hidden 4")
    rbm("finetune t.csv --labels y --epochs 1")
    assert "predicts y, not z" in rbm.fails("evaluate t.csv -m classifier.h5 --labels z")


@pytest.mark.slow
@pytest.mark.parametrize("has_category", [False, True])
def test_autoencoder_of_binned_numbers_is_as_accurate_as_pca(rng, has_category):
    pandas = needs("pandas", "test")
    values = rng.standard_normal((400, 2)) @ rng.standard_normal((2, 6))
    values += 0.2 * rng.standard_normal(values.shape)
    values /= values.std(0)
    frame = pandas.DataFrame(values, columns=list("abcdef"))
    if has_category:
        frame["side"] = np.where(values[:, 0] > 0, "right", "left")
    model = rbmcli.train(frame, hidden=2, epochs=20, balance=False)
    assert model.layers[0].has_ordered_inputs

    rbmcli.finetune(model, frame, "autoencoder.h5", task="reconstruct", epochs=30)

    reconstruction = rbmcli.reconstruct("autoencoder.h5", frame).values
    error = np.square(np.asarray(reconstruction)[:, :6].astype(float) - values).sum(1).mean()
    pca_error = np.linalg.eigvalsh(np.cov(values.T, bias=True))[:-2].sum()
    assert error < 1.2 * pca_error


def test_regressor_of_counts_never_predicts_a_negative_value(rng):
    onnxruntime = needs("onnxruntime", "test")
    inputs = rng.normal(size=(200, 3))
    targets = np.column_stack([np.maximum(inputs[:, 0], 0) ** 3, inputs[:, 1]])
    model = rbmcli.train(inputs, visible_units="gaussian", **FAST_OPTIONS)
    rbmcli.finetune(model, inputs, "regressor.h5", labels=targets, task="regress", epochs=30)
    predictions = rbmcli.predict("regressor.h5", inputs).labels
    assert predictions[:, 0].min() == 0
    assert predictions[:, 1].min() < 0

    rbmcli.export("regressor.h5", "regressor.onnx")
    session = onnxruntime.InferenceSession("regressor.onnx")
    assert_allclose(
        session.run(None, {"rows": inputs.astype(np.float32)})[0], predictions, atol=1e-3
    )


def test_autoencoder_of_a_table_writes_dates_as_dates(animals):
    model = rbmcli.train("animals.csv", **FAST_OPTIONS | {"epochs": 1})
    autoencoder = rbmcli.finetune(model, "animals.csv", task="reconstruct", epochs=1)
    dates = rbmcli.reconstruct(autoencoder, "animals.csv").values["seen"].to_pylist()
    assert all(re.fullmatch(r"2020-01-\d\d", str(date)) for date in dates)
