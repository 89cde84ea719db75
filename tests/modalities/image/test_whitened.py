"""The default model of photographs, compared with dense float64 algebra over every hidden state."""

import itertools

import numpy as np
import pytest
import scipy.fft
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ...conftest import needs
from ...support import smooth_pictures


def make_random_model(rng, images, whiten=4, **options):
    """Return a whitened model with random parameters, large enough that the hidden units matter."""
    model = rbmcli.train(images, hidden=3, epochs=1, balance=False, whiten=whiten, **options)
    [rbm] = model.layers
    for parameter in (rbm.weights, rbm.visible.bias, rbm.hidden.bias, *rbm.visible.own[0]):
        parameter[...] = rng.normal(0, 0.6, parameter.shape)
    return model


def compute_pixel_mixture(model):
    """Return the density over pixels as (weights, means, covariance), with a Gaussian per hidden state."""
    [rbm] = model.layers
    codec = model.codec
    dct_variances, pixel_scales = codec.spectrum
    impulses = np.eye(codec.column_count).reshape(-1, *codec.image_shape)
    dct_matrix = scipy.fft.dctn(impulses, axes=range(1, impulses.ndim), norm="ortho")
    basis = 255 * pixel_scales[:, None].astype(float) * dct_matrix.reshape(len(impulses), -1)
    spectral_covariance = basis * dct_variances @ basis.T
    axes = codec.axes.astype(float) / 255
    gain = spectral_covariance @ axes.T @ np.linalg.inv(axes @ spectral_covariance @ axes.T)

    unit_parameters = rbm.visible.own[0]
    variances = np.exp(unit_parameters[0]) if unit_parameters else np.ones(len(axes))
    hidden_states = np.array(list(itertools.product((0, 1), repeat=rbm.hidden.width)))
    pre_activations = rbm.visible.bias + hidden_states @ rbm.weights.T.astype(float)
    weights = np.exp(hidden_states @ rbm.hidden.bias + 0.5 * pre_activations**2 @ variances)
    means = codec.scaling.offset + (pre_activations * variances) @ gain.T
    residual_covariance = spectral_covariance - gain @ axes @ spectral_covariance
    return weights / weights.sum(), means, residual_covariance + gain * variances @ gain.T


def compute_conditional_moments(model, row):
    """Return the exact mean and variance of each NaN pixel of `row`, given the others."""
    weights, means, covariance = compute_pixel_mixture(model)
    missing_mask = np.isnan(row)
    known_mask = ~missing_mask
    known_covariance = covariance[np.ix_(known_mask, known_mask)]
    cross_covariance = covariance[np.ix_(known_mask, missing_mask)]
    missing_covariance = covariance[np.ix_(missing_mask, missing_mask)]

    known_gaussian = scipy.stats.multivariate_normal(row[known_mask], known_covariance)
    posterior = weights * known_gaussian.pdf(means[:, known_mask])
    posterior /= posterior.sum()
    coefficients = np.linalg.solve(known_covariance, cross_covariance)
    state_means = means[:, missing_mask] + (row[known_mask] - means[:, known_mask]) @ coefficients
    within_state_variance = np.diag(missing_covariance - cross_covariance.T @ coefficients)
    mean = posterior @ state_means
    return mean, within_state_variance + posterior @ (state_means - mean) ** 2


parametrize_unit_types = pytest.mark.parametrize(
    ("shape", "units"), [((4, 5), "gaussian"), ((3, 2, 3), "learned-variance")]
)


@parametrize_unit_types
def test_the_likelihood_is_that_of_a_density_over_pixels(rng, shape, units):
    images = smooth_pictures(rng, 60, shape)
    test_images = images[50:]
    model = make_random_model(rng, images[:50], visible_units=units)
    weights, means, covariance = compute_pixel_mixture(model)
    rows = test_images.reshape(10, -1)
    densities = [scipy.stats.multivariate_normal(mean, covariance).pdf(rows) for mean in means]
    expected = np.log(weights @ densities)
    scores = rbmcli.evaluate(model, test_images, scores=True)["scores"]
    assert_allclose(scores["log_likelihood"], expected, atol=2e-3)
    rescaled = rbmcli.evaluate(model, test_images / 255)["log_likelihood"]
    assert rescaled == pytest.approx(expected.mean() + rows.shape[1] * np.log(255), abs=2e-3)


def test_the_density_integrates_to_one(rng):
    model = make_random_model(rng, smooth_pictures(rng, 60, (1, 2)), whiten=1)
    spacing = 2.0
    levels = np.arange(-100, 360, spacing)
    grid = np.array(list(itertools.product(levels, levels))).reshape(-1, 1, 2)
    scores = rbmcli.evaluate(model, grid, scores=True, as_is=True)["scores"]
    assert spacing**2 * np.exp(scores["log_likelihood"]).sum() == pytest.approx(1, abs=1e-3)


@parametrize_unit_types
def test_samples_have_the_exact_moments(rng, shape, units):
    model = make_random_model(rng, smooth_pictures(rng, 60, shape), visible_units=units)
    weights, means, covariance = compute_pixel_mixture(model)
    covariance += np.cov(means.T, aweights=weights, ddof=0)
    samples = rbmcli.sample(model, 6000, steps=40).reshape(6000, -1)
    deviations = np.sqrt(covariance.diagonal())
    assert np.abs((samples.mean(0) - weights @ means) / deviations).max() < 0.06
    assert np.abs((np.cov(samples.T) - covariance) / np.outer(deviations, deviations)).max() < 0.08


@pytest.mark.slow
@parametrize_unit_types
@pytest.mark.parametrize("missing_count", [2, 12])
def test_imputed_pixels_follow_the_exact_conditional(rng, shape, units, missing_count):
    images = smooth_pictures(rng, 60, shape)
    model = make_random_model(rng, images, visible_units=units)
    row = images[0].ravel().astype(float)
    row[:missing_count] = np.nan
    mean, variance = compute_conditional_moments(model, row)
    imputed = rbmcli.impute(model, row[None], steps=8000)[0]
    assert_array_equal(imputed[missing_count:], row[missing_count:])
    assert np.abs((imputed[:missing_count] - mean) / np.sqrt(variance)).max() < 0.06
    samples = rbmcli.impute(model, np.tile(row, (4000, 1)), draw=True, steps=60)[:, :missing_count]
    assert np.abs((samples.mean(0) - mean) / np.sqrt(variance)).max() < 0.08
    assert_allclose(samples.var(0), variance, rtol=0.12)


def test_features_reconstructions_and_errors_are_in_pixel_space(rng):
    images = smooth_pictures(rng, 60, (4, 5, 3))
    model = make_random_model(rng, images)
    [rbm] = model.layers
    rows = images.reshape(60, -1)
    mean = images.mean(0).ravel()
    axes = model.codec.axes.astype(float) / 255
    hidden = 1 / (1 + np.exp(-(rows - mean) @ axes.T @ rbm.weights - rbm.hidden.bias))
    expected = mean + (hidden @ rbm.weights.T + rbm.visible.bias) @ np.linalg.pinv(axes).T
    assert_allclose(rbmcli.transform(model, images), hidden, atol=1e-4)
    reconstructions, errors = rbmcli.reconstruct(model, images)
    assert_allclose(reconstructions.reshape(60, -1), expected, atol=0.01)
    assert_allclose(errors, np.square((expected - rows) / 255).sum(1), rtol=1e-3)
    mean_error = rbmcli.evaluate(model, images)["reconstruction_error"]
    assert mean_error == pytest.approx(errors.mean(), rel=1e-4)


def predict_probabilities(model, images):
    return rbmcli.predict(model, images).probabilities


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"patches": 3}], ids=["whitened", "patches"])
def test_model_files_and_exports_give_the_same_outputs(rng, options):
    onnxruntime = needs("onnxruntime", "test")
    images = smooth_pictures(rng, 40, (9, 18, 3))
    labels = np.arange(40) % 3
    pretrained = rbmcli.train(images, "model.h5", hidden=(6, 5), epochs=2, **options)
    classifier = rbmcli.finetune("model.h5", images, "classifier.h5", labels=labels, epochs=3)
    onnx_inputs = {"rows": images.reshape(40, -1).astype(np.float32)}
    for model, run_model in ((pretrained, rbmcli.transform), (classifier, predict_probabilities)):
        expected = run_model(model, images)
        for path in ("export.npz", "export.mat"):
            rbmcli.export(model, path)
            assert_allclose(run_model(rbmcli.import_model(path), images), expected, atol=1e-6)
        rbmcli.export(model, "export.onnx")
        onnx_output = onnxruntime.InferenceSession("export.onnx").run(None, onnx_inputs)[0]
        assert_allclose(onnx_output, expected, atol=2e-4)
    assert_array_equal(
        predict_probabilities("classifier.h5", images), predict_probabilities(classifier, images)
    )


@pytest.mark.slow
def test_training_with_missing_pixels_nearly_matches_training_on_complete_images(rng):
    images = smooth_pictures(rng, 400, (8, 8))
    training_images = images[:300]
    test_images = images[300:]
    incomplete_images = np.where(rng.random(training_images.shape) < 0.2, np.nan, training_images)
    options = {"hidden": 12, "whiten": 3, "epochs": 10, "infer_missing": True}
    reference_model = rbmcli.train(training_images, **options)
    model = rbmcli.train(incomplete_images, **options)
    log_likelihood = rbmcli.evaluate(model, test_images)["log_likelihood"]
    expected = rbmcli.evaluate(reference_model, test_images)["log_likelihood"]
    assert log_likelihood == pytest.approx(expected, abs=1.5)

    metrics = rbmcli.evaluate(model, np.concatenate([incomplete_images[:7], test_images]))
    assert metrics["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-3)
    assert any("leave out 7 rows" in note for note in metrics["notes"])
    incomplete_features = rbmcli.transform(model, incomplete_images)
    assert np.abs(incomplete_features - rbmcli.transform(model, training_images)).mean() < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("image_count", [1, 2, 7, 40])
def test_few_images_with_a_constant_border_give_a_finite_likelihood(rng, image_count):
    images = np.pad(smooth_pictures(rng, image_count, (10, 12)), [(0, 0), (0, 0), (2, 2)])
    model = rbmcli.train(images, epochs=5, hidden=8)
    assert len(model.codec.axes) == max(image_count // 3, 1)
    assert np.isfinite(rbmcli.evaluate(model, images)["log_likelihood"])


@pytest.mark.slow
def test_the_defaults_outperform_probabilistic_pca_on_held_out_faces(real_data):
    from benchmarks import photographs

    real_data("faces/orl")
    training_images, test_images = (images[:, ::2, ::2] for images in photographs.orl())
    pca_log_likelihood, *pca_errors = photographs.probabilistic_pca(training_images, test_images)
    model = rbmcli.train(training_images, epochs=40, hidden=200)
    metrics = rbmcli.evaluate(model, test_images, chains=50, steps=100)
    assert metrics["log_likelihood"] > pca_log_likelihood + 30
    mask = photographs.masks(test_images.shape[1:])[1]
    imputed = rbmcli.impute(model, test_images, mask=mask, steps=40)
    assert photographs.error(imputed, test_images, mask) < pca_errors[1]
    samples = rbmcli.sample(model, 50, steps=50, means=True)
    assert samples.std(0).mean() > 0.7 * training_images.std(0).mean()


@pytest.mark.parametrize(
    ("options", "expected_kind"),
    [
        ({"algorithm": "cd"}, "whitened"),
        ({"whiten": 0}, "picture"),
        ({"hidden_units": "nrelu"}, "picture"),
        ({"hidden_units": "nrelu", "whiten": 5}, "whitened"),
        ({"visible_units": "gaussian"}, "picture"),
        ({"preset": "faces-relu"}, "picture"),
    ],
)
def test_whitening_is_used_only_with_default_units_or_on_request(rng, options, expected_kind):
    model = rbmcli.train(smooth_pictures(rng, 30, (6, 6)), hidden=4, epochs=2, **options)
    assert model.codec.kind == expected_kind


@pytest.mark.parametrize(
    ("options", "error", "pattern"),
    [
        ({"whiten": 11}, rbmcli.OptionError, "`whiten`.* 11.* 10"),
        ({"whiten": 3, "scale": "none"}, rbmcli.OptionError, "`whiten`.*`scale`"),
        ({"whiten": 3, "patches": 3}, rbmcli.InapplicableOptionError, "^`whiten`"),
        ({"grid": 2}, rbmcli.InapplicableOptionError, "^`grid`"),
        ({"patches": 7}, rbmcli.OptionError, "`patches`.* 7.* 6"),
        ({"patches": 3, "grid": 5}, rbmcli.OptionError, "`grid`.* 5.* 4"),
        ({"whiten": 3, "binarize": "threshold"}, rbmcli.RbmError, "binarize"),
        (
            {"visible_units": "learned-variance", "sample_visible": False},
            rbmcli.RbmError,
            "`sample_visible=False`",
        ),
    ],
)
def test_invalid_options_are_rejected_by_name(rng, options, error, pattern):
    with pytest.raises(error, match=pattern):
        rbmcli.train(smooth_pictures(rng, 30, (6, 6)), **options)
