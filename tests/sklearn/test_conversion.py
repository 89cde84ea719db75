"""Converting the estimators to and from a `Model`."""

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ..conftest import needs

estimators = needs("rbmcli.sklearn", "sklearn")


@pytest.fixture
def bits(rng):
    return (rng.random((60, 5)) < 0.5).astype(np.float32)


def convert_through_file(estimator, *arguments, **parameters):
    rbmcli.save(estimator.to_model(), "model.h5")
    return type(estimator).from_model("model.h5", *arguments, **parameters)


def test_rbm_converts_both_ways_and_continues_training(bits):
    estimator = estimators.RBM(3, n_iter=2, random_state=0).fit(bits)
    model = estimator.to_model()
    expected = estimator.transform(bits)
    assert_allclose(rbmcli.transform(model, bits), expected, atol=1e-6)

    converted = estimators.RBM.from_model(model, learning_rate=0.01)
    assert_allclose(converted.transform(bits), expected, atol=1e-6)
    converted.partial_fit(bits)
    assert 0 < np.abs(converted.components_ - estimator.components_).max() < 0.02
    assert_array_equal(model.get_parameters()["weights"], estimator.components_.T)


def test_rbm_warns_of_scaling_and_rejects_other_units(bits):
    model = rbmcli.train(255 * bits, hidden=2, epochs=1, algorithm="cd", scale=255, balance=False)
    with pytest.warns(UserWarning, match="0 to 255"):
        estimators.RBM.from_model(model)
    with pytest.raises(rbmcli.UnsupportedOperationError, match="RBMTransformer"):
        estimators.RBM.from_model(rbmcli.build_model(np.zeros((3, 2)), hidden_units="xrelu"))
    with pytest.raises(rbmcli.UnsupportedOperationError, match="'classifier', not 'stack'"):
        estimators.DBNClassifier.from_model(model)


@pytest.mark.slow
def test_table_estimators_take_a_trained_model(rng):
    frame = pandas.DataFrame({"size": rng.normal(size=60), "kind": rng.choice(list("abc"), 60)})
    model = rbmcli.train(frame, hidden=3, epochs=1, algorithm="cd", balance=False)
    transformer = convert_through_file(estimators.RBMTransformer.from_model(model))
    assert transformer.feature_names_in_.tolist() == ["size", "kind"]
    assert_array_equal(transformer.transform(frame), rbmcli.transform(model, frame))

    detector = estimators.RBMOutlierDetector.from_model(model, frame, contamination=0.1)
    assert (detector.predict(frame) == -1).sum() == 6
    with pytest.raises(rbmcli.OptionError, match="`X`"):
        estimators.RBMOutlierDetector.from_model(model)

    frame.loc[0, "kind"] = None
    assert estimators.RBMImputer.from_model(model).transform(frame).loc[0, "kind"] in list("abc")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("DBNClassifier", ["cat", "dog"]),
        ("DBNClassifier", [7, 10]),
        ("DBNRegressor", [0.5, 2.5]),
        ("DBNRegressor", [[0.5, 1], [2.5, -1]]),
    ],
)
def test_a_predictor_keeps_its_predictions(bits, name, targets):
    estimator = getattr(estimators, name)((4,), pretrain_epochs=1, epochs=2, random_state=0)
    expected = estimator.fit(bits, np.array(targets)[bits[:, 0].astype(int)]).predict(bits)
    assert_array_equal(convert_through_file(estimator).predict(bits), expected, strict=True)
    if name == "DBNClassifier":
        assert_array_equal(rbmcli.predict("model.h5", bits).labels, expected)


@pytest.fixture
def frame(bits):
    return pandas.DataFrame(bits, columns=["a", "b", "label", "d", "e"])


def test_rbm_keeps_column_names_both_ways(frame):
    estimator = estimators.RBM(3, n_iter=2, random_state=0).fit(frame)
    features = rbmcli.transform(estimator.to_model(), frame.iloc[:, ::-1])
    assert_allclose(features, estimator.transform(frame), atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        convert_through_file(estimator).transform(frame.iloc[:, ::-1])


def test_rbm_warns_of_a_weight_mask():
    model = rbmcli.build_model(np.eye(2))
    model.layers[0].weight_mask = np.eye(2, dtype=bool)
    with pytest.warns(UserWarning, match="weight_mask"):
        estimators.RBM.from_model(model)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 1])
def test_a_converted_predictor_matches_columns_by_name(frame, rng, noise):
    frame += noise * rng.normal(size=frame.shape)
    estimator = estimators.DBNRegressor((4,), pretrain_epochs=1, epochs=2, random_state=0)
    expected = estimator.fit(frame, frame["a"]).predict(frame)
    reversed_frame = frame.iloc[:, ::-1]
    converted = convert_through_file(estimator, reversed_frame)
    assert_allclose(converted.predict(reversed_frame), expected, atol=1e-6)
    assert_allclose(rbmcli.predict("model.h5", reversed_frame).labels, expected, atol=1e-6)
