"""`RBMTransformer` and `RBMOutlierDetector`. scikit-learn's own checks are in test_estimators.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

pytest.importorskip("sklearn")

from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from rbmcli.sklearn import RBMOutlierDetector, RBMTransformer

from ..conftest import needs


@pytest.fixture
def frame(rng):
    """It has text, NaN, an index, and a feature that is named like a label."""
    pandas = needs("pandas", "test")
    kinds = rng.integers(0, 3, 150)
    sizes = 1000 * (kinds + 1 + rng.random(150) / 2)
    columns = {"class": np.array(["a", "b", "c"])[kinds], "size": sizes.round()}
    complete = pandas.DataFrame(columns, index=range(300, 450))
    return complete.mask(rng.integers(0, 20, (150, 1)) == np.arange(2))


@pytest.mark.slow
def test_features_of_unscaled_columns_classify_held_out_rows():
    features, classes = load_wine(return_X_y=True)
    transformer = RBMTransformer(32, epochs=200, random_state=0)
    pipeline = make_pipeline(transformer, LogisticRegression(max_iter=1000))
    assert pipeline.fit(features[::2], classes[::2]).score(features[1::2], classes[1::2]) > 0.92


def test_the_transformer_takes_text_and_names_its_output(frame):
    transformer = RBMTransformer(4, epochs=2, random_state=0).fit(frame)
    features = transformer.transform(frame)
    assert isinstance(features, np.ndarray)
    assert_array_equal(features, rbmcli.transform(transformer.model_, frame))
    assert not np.allclose(features, transformer.transform(frame.assign(**{"class": "a"})))

    output = transformer.set_output(transform="pandas").transform(frame)
    assert list(output.columns) == [f"rbmtransformer{index}" for index in range(4)]
    assert list(transformer.get_feature_names_out()) == list(output.columns)
    assert output.index.equals(frame.index)


@pytest.mark.slow
def test_the_detector_finds_training_outliers_and_scores_new_rows_alone(frame):
    frame.iloc[0] = "a", 32_000
    detector = RBMOutlierDetector(16, random_state=0)
    labels = detector.fit_predict(frame)
    assert labels[0] == -1
    assert np.mean(labels == 1) > 0.9
    assert_array_equal(detector.predict(frame[:2].assign(**{"class": "z"})), [-1, -1])
    scores = rbmcli.detect_outliers(frame, model=detector.model_)["score"]
    assert_allclose(-detector.score_samples(frame), scores, rtol=1e-4, atol=1e-4)


def test_the_detector_rejects_invalid_parameters(frame):
    with pytest.raises(ValueError, match="`contamination` must be auto or a number"):
        RBMOutlierDetector(contamination=0.9).fit(frame)
    with pytest.raises(TypeError, match="Did you mean 'learning_rate'"):
        RBMOutlierDetector(training={"learningrate": 0.1}).fit(frame)
