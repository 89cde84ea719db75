"""The estimators keep scikit-learn's contract."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

pytest.importorskip("sklearn")

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from rbmcli import rows
from rbmcli.data import sparse
from rbmcli.learn import order
from rbmcli.sklearn import (
    RBM,
    DBNClassifier,
    DBNRegressor,
    RBMImputer,
    RBMOutlierDetector,
    RBMTransformer,
)

from ..conftest import needs

X, Y = load_digits(return_X_y=True)
X = X / 16
ATTRIBUTES = ("components_", "intercept_hidden_", "intercept_visible_", "h_samples_")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The input runs from")
@parametrize_with_checks(
    [
        RBM(5, n_iter=2),
        DBNClassifier((16,), pretrain_epochs=2, epochs=30, learning_rate=0.03),
        DBNRegressor((16,), pretrain_epochs=2, epochs=30, learning_rate=0.03),
        RBMImputer(4, epochs=1, training={"balance": False}),
        RBMTransformer(4, epochs=1),
        RBMOutlierDetector(4, epochs=1),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_unscaled_input_that_saturates_the_units_gets_a_warning():
    with pytest.warns(UserWarning, match="0 to 255, which saturates"):
        RBM(16, n_iter=2, random_state=0).fit(255 * X[:300])


@pytest.mark.slow
def test_frames_with_text_and_gaps_go_through_a_pipeline_and_a_classifier(rng):
    pandas = needs("pandas", "test")
    kind = rng.integers(0, 3, 300)
    whole = pandas.DataFrame(
        {"kind": np.array(["a", "b", "c"])[kind], "x": kind + rng.random(300) / 2}
    )
    frame = whole.mask(rng.integers(0, 8, (300, 1)) == np.arange(2))
    pipeline = make_pipeline(RBMImputer(16, random_state=0), "passthrough").fit(frame)
    filled = pipeline.transform(frame)
    assert (filled.kind == whole.kind).mean() > 0.98
    assert (filled.x - whole.x).abs().max() < 0.6
    classifier = DBNClassifier((16,), pretrain_epochs=20, learning_rate=0.02, random_state=0)
    assert classifier.fit(frame, kind > 0).score(frame, kind > 0) > 0.98
    named = whole[["kind"]].set_axis(["class"], axis=1)
    assert classifier.fit(named, kind > 0).score(named, kind > 0) == 1


def test_inverse_transform_gives_the_visible_means():
    model = RBM(20, n_iter=3, random_state=0).fit(X)
    h = model.transform(X)
    expected = 1 / (1 + np.exp(-h @ model.components_ - model.intercept_visible_))
    assert_allclose(model.inverse_transform(h), expected, atol=1e-5)


def test_it_has_bernoulli_rbms_parameters_and_attributes():
    theirs = list(inspect.signature(BernoulliRBM).parameters.values())
    for ours, their in zip(inspect.signature(RBM).parameters.values(), theirs, strict=False):
        assert (ours.name, ours.default, ours.kind) == (their.name, their.default, their.kind)
    ours, their = (kind(7, n_iter=1).fit(X) for kind in (RBM, BernoulliRBM))
    for name in ATTRIBUTES:
        assert (getattr(ours, name).shape, getattr(ours, name).dtype) == (
            getattr(their, name).shape,
            np.float64,
        )


def test_the_parameters_mean_the_same():
    ours, theirs = (
        kind(40, learning_rate=0.02, batch_size=20, n_iter=8, random_state=0).fit(X[:1780])
        for kind in (RBM, BernoulliRBM)
    )
    assert np.abs(ours.components_).mean() == pytest.approx(
        np.abs(theirs.components_).mean(), rel=0.1
    )
    for name in ATTRIBUTES:
        setattr(ours, name, getattr(theirs, name))
    assert_allclose(ours.transform(scipy.sparse.csr_array(X)), theirs.transform(X), atol=1e-6)
    assert ours.score_samples(X).mean() == pytest.approx(
        theirs.score_samples(np.tile(X, (10, 1))).mean(), rel=0.1
    )
    assert_allclose(
        ours.gibbs(np.tile(X[0], (4000, 1))).mean(0),
        theirs.gibbs(np.tile(X[0], (4000, 1))).mean(0),
        atol=0.06,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_method_follows_changes_to_the_attributes(dtype):
    x = X[:50].astype(dtype)
    estimator = RBM(8, n_iter=1, random_state=0).fit(x)
    weights = estimator.components_
    hidden_means = scipy.special.expit(x @ weights.T + estimator.intercept_hidden_)
    visible_means = scipy.special.expit(hidden_means @ weights + estimator.intercept_visible_)
    assert estimator.gibbs(x).mean() == pytest.approx(visible_means.mean(), abs=0.03)
    estimator.intercept_visible_[:] = 50
    assert estimator.gibbs(x).all()
    before, estimator.intercept_visible_ = estimator.intercept_visible_, np.full(64, -50, dtype)
    assert not estimator.gibbs(x).any()
    assert (before == 50).all()
    estimator.components_[:] = estimator.intercept_hidden_[:] = 0
    assert (estimator.transform(x) == 0.5).all()


@pytest.mark.slow
@pytest.mark.parametrize("density", [0.01, 0.2])
def test_a_large_sparse_matrix_gives_what_its_dense_twin_does(monkeypatch, density):
    x = scipy.sparse.random(90, 70, density, "coo", random_state=0)
    dense, options = x.toarray(), {"hidden": 4, "epochs": 1, "valid": 0.1}
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", 1000)
    monkeypatch.setattr(order, "_VALUES_PER_WINDOW", 2000)
    monkeypatch.setattr(sparse, "_WORK_PER_THREAD", 10)
    assert not isinstance(rbmcli.read(x).values, np.ndarray)
    assert_array_equal(*(rbmcli.train(one, **options).layers[0].weights for one in (x, dense)))
    fitted, twin = (RBM(5, n_iter=2, random_state=0).fit(one) for one in (x, dense))
    assert_array_equal(fitted.components_, twin.components_)
    assert_allclose(fitted.transform(x), twin.transform(dense))
    assert_allclose(fitted.score_samples(x), twin.score_samples(dense))


@pytest.mark.slow
def test_the_estimator_on_the_gpu_agrees_with_the_cpu(gpu):
    x, few = X[:30].astype(np.float32), scipy.sparse.csr_array(X[:30])
    results = []
    for device in ("gpu", "cpu"):
        fitted = RBM(8, batch_size=30, n_iter=1, random_state=0, device=device).fit(x)
        calls = fitted.transform(x), fitted.transform(few), fitted.score_samples(x) / 64
        results.append([fitted.components_, *calls, fitted.gibbs(x).mean()])
    for ours, reference in zip(*results, strict=True):
        assert_allclose(ours, reference, atol=5e-3)


@pytest.mark.slow
def test_partial_fit_on_the_gpu_agrees_with_the_cpu_and_sees_changes_in_place(gpu):
    estimators = {}
    for device in ("gpu", "cpu"):
        estimator = RBM(8, momentum=0.5, random_state=0, device=device)
        for batch in (X[:10], X[10:20], X[20:27], X[27:34]):
            estimator.partial_fit(batch)
            estimator.intercept_hidden_[:2] -= 1
        estimators[device] = estimator
    assert estimators["gpu"]._online.rbm.backend.device == "gpu:0"
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        assert_allclose(
            getattr(estimators["gpu"], name), getattr(estimators["cpu"], name), atol=1e-5
        )


def test_partial_fit_sees_each_batch_whatever_its_memory_order():
    by_rows, by_columns = (RBM(8, random_state=0) for _ in range(2))
    for batch in np.split(X[:50], 5):
        by_rows.partial_fit(batch)
        by_columns.partial_fit(np.asfortranarray(batch))  # as a data frame's values are
    assert_array_equal(by_columns.components_, by_rows.components_)


def test_training_again_leaves_the_earlier_attributes_alone():
    estimator = RBM(8, n_iter=1, random_state=0).fit(X.astype(np.float32))
    earlier, values = estimator.components_, estimator.components_.copy()
    assert (estimator.partial_fit(X[:10]).components_ != values).any()
    assert_array_equal(earlier, values)


def test_a_narrow_rows_score_is_its_whole_pseudo_likelihood():
    x = (X[:40, 20:26] > 0.5).astype(float)
    estimator = RBM(4, n_iter=5, random_state=0).fit(x)

    def energy(v):
        inputs = v @ estimator.components_.T + estimator.intercept_hidden_
        return -v @ estimator.intercept_visible_ - np.logaddexp(0, inputs).sum(1)

    terms = [-np.logaddexp(0, energy(x) - energy(np.abs(x - flip))) for flip in np.eye(6)]
    assert_allclose(estimator.score_samples(x), np.sum(terms, 0), rtol=1e-6)


def test_gibbs_draws_afresh_and_partial_fit_learns_across_a_pickle():
    estimator, scores = RBM(32, random_state=0), []
    for _ in range(4):
        for batch in np.array_split(X, 179):
            estimator.partial_fit(batch)
        scores.append(estimator.score_samples(X).mean())
        copy = pickle.loads(pickle.dumps(estimator))
        assert_array_equal(copy.transform(X), estimator.transform(X))
        estimator = copy
    assert scores[-1] > max(scores[0], -27)
    assert (estimator.gibbs(X) != estimator.gibbs(X)).any()


@pytest.mark.parametrize(
    "extra",
    [
        {"algorithm": "pt"},
        {"algorithm": "cd", "center": True, "momentum": 0.5},
        {
            "visible_units": "gaussian",
            "hidden_units": "nrelu",
            "algorithm": "cd",
            "learning_rate": 0.01,
        },
    ],
)
def test_the_extra_parameters_give_useful_features(extra):
    pipeline = make_pipeline(RBM(40, random_state=0, **extra), LogisticRegression(max_iter=2000))
    assert pipeline.fit(X[:1200], Y[:1200]).score(X[1200:], Y[1200:]) > 0.8


@pytest.mark.slow
def test_both_work_in_a_parallel_grid_search():
    features = make_pipeline(RBM(64, n_iter=15, random_state=0), LogisticRegression(max_iter=500))
    classifier = DBNClassifier((64,), pretrain_epochs=10, epochs=40, random_state=0)
    for estimator, grid in (
        (features, {"rbm__learning_rate": [0.05, 0.1]}),
        (classifier, {"dropout": [0, 0.2]}),
    ):
        search = GridSearchCV(estimator, grid, cv=2, n_jobs=2).fit(X, Y.astype(str))
        assert search.best_score_ > 0.8
        assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_the_library_prints_nothing_and_leaves_thread_settings_alone(capfd, digits):
    before, seen = threadpool_info(), []
    model = rbmcli.train(
        scipy.sparse.csr_matrix(digits.values),
        preset="singa",
        hidden=30,
        epochs=2,
        threads=1,
        callback=seen.append,
    )
    rbmcli.evaluate(model, digits)
    assert [progress.epoch for progress in seen if progress.record] == [1, 2]
    assert (capfd.readouterr(), threadpool_info()) == (("", ""), before)


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_partial_fit_goes_on_from_an_assigned_attribute(name):
    estimator = RBM(8, learning_rate=1e-3, random_state=0).partial_fit(X[:10])
    twin = pickle.loads(pickle.dumps(estimator))
    for one in (estimator, twin):
        setattr(one, name, np.ones_like(getattr(one, name)))
        one.partial_fit(X[10:20])
    assert_array_equal(estimator.components_, twin.components_)
    assert name == "h_samples_" or getattr(estimator, name).min() > 0.99


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("is_pickled", [False, True])
def test_partial_fit_keeps_the_optimisers_past_when_the_batch_size_changes(optimizer, is_pickled):
    """With visible biases that rule the chains, their gradient is known: 0 - 1, then 0 - 0."""
    options = {"optimizer": optimizer, "momentum": 0.5, "learning_rate": 0.01, "algorithm": "cd"}
    estimator = RBM(2, n_iter=0, random_state=0, **options).fit(np.ones((1, 3)))
    estimator.intercept_visible_ = np.full(3, -40.0)
    first = estimator.partial_fit(np.ones((4, 3))).intercept_visible_.copy()
    estimator = pickle.loads(pickle.dumps(estimator)) if is_pickled else estimator
    second = estimator.partial_fit(np.zeros((7, 3))).intercept_visible_
    adams = (0.25 / 0.75) / np.sqrt(0.999 * 0.001 / (1 - 0.999**2))
    assert_allclose(first, -39.99, atol=1e-5)
    assert_allclose(second - first, 0.01 * (0.5 if optimizer == "sgd" else adams), atol=2e-5)


def test_an_error_names_the_estimators_own_parameter():
    with pytest.raises(ValueError, match="n_components == 0, must be"):
        RBM(0).fit(X)


def test_partial_fit_starts_from_attributes_that_were_assigned_beforehand():
    estimator = RBM(8, learning_rate=1e-3)
    estimator.intercept_hidden_, estimator.components_ = np.full(8, -3.0), np.zeros((8, 64))
    assert_allclose(estimator.partial_fit(X[:10]).intercept_hidden_, -3, atol=0.01)


def test_a_new_rate_starts_the_optimiser_afresh():
    estimator = RBM(8, learning_rate=1, momentum=0.9, random_state=0).partial_fit(X[:10])
    before = estimator.components_.copy()
    estimator.set_params(learning_rate=1e-6).partial_fit(X[:10])
    assert_allclose(estimator.components_, before, atol=1e-5)


def test_scores_on_the_gpu_never_use_tf32(gpu, monkeypatch):
    fitted, mult, used = RBM(4, n_iter=1, device="gpu").fit(X[:20]), gpu.mult, []
    monkeypatch.setattr(gpu, "mult", lambda *a, **k: used.append(1) or mult(*a, **k))
    fitted.score_samples(X[:20])
    assert used and gpu.description.endswith("float32)")
