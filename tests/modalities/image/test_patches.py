"""Models of patches. Convolution is compared with a reference that processes one patch at a time."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rbmcli
from rbmcli.modalities.image import convolution
from rbmcli.modalities.image.patches import PatchExtractor

from ...support import smooth_pictures

PATCH_SIZE = 4


def run_reference_model(model, image):
    """Yield (y, x, top activations, reconstruction) for each patch position, computed in float64."""
    axes = model.codec.axes.astype(float)
    for y, x in np.ndindex(*(length - PATCH_SIZE + 1 for length in image.shape[:2])):
        patch = image[y : y + PATCH_SIZE, x : x + PATCH_SIZE].astype(float)
        contrast = np.sqrt(patch.var() + 10)
        state = axes @ (patch.ravel() - patch.mean()) / contrast
        for layer in model.layers:
            state = 1 / (1 + np.exp(-state @ layer.weights - layer.hidden.bias))
        top_activations = state
        for layer in reversed(model.layers):
            pre_activations = layer.weights @ state + layer.visible.bias
            state = 1 / (1 + np.exp(-pre_activations))
        normalized = (np.linalg.pinv(axes) @ pre_activations).reshape(patch.shape)
        yield y, x, top_activations, normalized * contrast + patch.mean()


def compute_cell_weights(position, image_length):
    """Return the weight of a patch position in each of 3 pooling cells along one axis."""
    position_in_cells = 3 * (position + 0.5) / (image_length - PATCH_SIZE + 1)
    return (1.5 - np.abs(position_in_cells - np.array([0.5, 1.5, 2.5]))).clip(0)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "hidden"), [((11, 19), 7), ((17, 9, 3), (7, 5))])
@pytest.mark.parametrize("values_per_band", [1, 10**6])
def test_convolution_matches_the_reference(rng, monkeypatch, shape, hidden, values_per_band):
    monkeypatch.setattr(convolution, "_MAX_VALUES_PER_BAND", values_per_band)
    images = smooth_pictures(rng, 10, shape)
    model = rbmcli.train(images, patches=PATCH_SIZE, grid=3, hidden=hidden, epochs=5)
    weighted_sums = 0
    weight_totals = 0
    for y, x, activations, _ in run_reference_model(model, images[2]):
        weights = np.outer(compute_cell_weights(y, shape[0]), compute_cell_weights(x, shape[1]))
        weighted_sums += weights.reshape(9, 1) * activations
        weight_totals += weights.reshape(9, 1)
    expected_features = np.sqrt(weighted_sums / weight_totals).ravel()
    assert_allclose(rbmcli.transform(model, images)[2], expected_features, atol=1e-5)

    [larger_image] = smooth_pictures(rng, 1, (23, 14, *shape[2:]))
    total = np.zeros(larger_image.shape)
    overlap_counts = np.zeros(larger_image.shape)
    for y, x, _, reconstruction in run_reference_model(model, larger_image):
        window = np.s_[y : y + PATCH_SIZE, x : x + PATCH_SIZE]
        channel_offsets = (larger_image[window] - reconstruction).mean((0, 1))
        total[window] += reconstruction + channel_offsets
        overlap_counts[window] += 1
    expected = total / overlap_counts
    values, errors = rbmcli.reconstruct(model, larger_image[None])
    assert_allclose(values[0], expected, atol=0.01)
    assert errors[0] == pytest.approx(np.square((expected - larger_image) / 255).sum(), rel=1e-3)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_accumulation_is_the_transpose_of_extraction(rng, stride):
    extractor = PatchExtractor(patch_size=4, axes=np.zeros((1, 48)))
    image = rng.normal(size=(10, 16, 3))
    extracted = extractor.extract_patches(image, stride)
    patches = rng.normal(size=extracted.shape)
    accumulated = np.zeros(image.shape)
    extractor.accumulate_patches(patches, accumulated, stride)
    assert (extracted * patches).sum() == pytest.approx((image * accumulated).sum())


@pytest.fixture(scope="module")
def cifar(real_data):
    return rbmcli.read(real_data("cifar/train_first2000.npz"))


@pytest.fixture(scope="module")
def cifar_model(cifar):
    return rbmcli.train(cifar, patches=6, hidden=150, epochs=2, limit=500)


@pytest.mark.slow
def test_learned_filters_classify_better_than_random_ones(cifar, cifar_model):
    def compute_error_rate(from_random):
        classifier = rbmcli.finetune(cifar_model, cifar.select(slice(700)), from_random=from_random)
        return rbmcli.evaluate(classifier, cifar.select(slice(700, 1300)))["error_rate"]

    learned_error_rate = compute_error_rate(from_random=False)
    assert learned_error_rate < 0.55
    assert learned_error_rate < compute_error_rate(from_random=True) - 0.02


def test_a_photograph_is_imputed_and_reconstructed_at_its_own_size(rbm, rng, cifar, cifar_model):
    from scipy.interpolate import griddata

    tiles = cifar.values[1000:1006].reshape(2, 3, 32, 32, 3)
    photograph = np.hstack(np.hstack(tiles))[:63]
    mask = rng.random(photograph.shape[:2]) < 0.5
    Image.fromarray(photograph * ~mask[..., None]).save("masked.png")
    Image.fromarray(mask).save("mask.png")
    rbmcli.save(cifar_model, "model.h5")
    rbm("impute masked.png --mask mask.png -o imputed.png")
    imputed = np.asarray(Image.open("imputed.png"))
    assert_array_equal(imputed[~mask], photograph[~mask])

    interpolated = griddata(np.argwhere(~mask), photograph[~mask].astype(float), np.argwhere(mask))
    model_error = np.mean((imputed[mask].astype(float) - photograph[mask]) ** 2)
    interpolation_error = np.nanmean((interpolated - photograph[mask]) ** 2)
    assert model_error < 0.9 * interpolation_error
    imputed_array = rbmcli.impute(cifar_model, np.where(mask[..., None], np.nan, photograph))
    assert np.abs(imputed_array[0] - imputed).max() < 0.51

    Image.fromarray(tiles[0, 0, :20, :, 0]).save("grayscale.png")
    result = rbmcli.reconstruct_images(cifar_model, ["imputed.png", "grayscale.png"], "plot.png")
    assert [image.shape for image in result.values] == [(63, 96, 3), (20, 32, 3)]
    assert np.abs(result.values[0] - result.originals[0]).mean() < 0.06


@pytest.mark.slow
def test_a_directory_trains_a_classifier_and_unsupported_calls_are_rejected(rbm, colours):
    rbm("train photos --patches 4 --hidden 20 --epochs 3 --valid 0.2")
    rbm("finetune photos --valid 0.2 --flip")
    assert "error rate 0.00%" in rbm("evaluate photos -m classifier.h5").stdout
    assert "patches" in rbm("evaluate photos").stdout
    rbm("visualize activations photos")

    assert "patches" in rbm.fails("sample", error=rbmcli.UnsupportedOperationError)
    command = "impute photos/blue/1.png --mask photos/blue/2.png --draw -o imputed.png"
    assert "--draw" in rbm.fails(command, error=rbmcli.OptionError)
    command = "reconstruct data photos -o reconstruction.npy"
    assert "40x30" in rbm.fails(command, error=rbmcli.DataError)
    command = "finetune photos --shift 1 --force"
    assert "--shift" in rbm.fails(command, error=rbmcli.InapplicableOptionError)


def assert_resumes_exactly(train_function, path, *arguments, **options):
    """Interrupt and resume a run, compare it with an uninterrupted one, and return its model."""

    def interrupt_run(progress):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(rbmcli.Interrupted):
        train_function(*arguments, path, callback=interrupt_run, **options)
    resumed = train_function(*arguments, path, resume=True, **options)
    expected = train_function(*arguments, **options)
    assert_array_equal(resumed.layers[-1].parameters.flat, expected.layers[-1].parameters.flat)
    return resumed


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"patches": 3}], ids=["whitened", "patches"])
def test_pretraining_and_fine_tuning_resume_exactly(rng, options):
    images = smooth_pictures(rng, 40, (8, 8))
    labels = np.arange(40) % 2
    model = assert_resumes_exactly(
        rbmcli.train, "model.h5", images, hidden=5, epochs=3, batch_size=50, **options
    )
    assert_resumes_exactly(rbmcli.finetune, "tuned.h5", model, images, labels=labels, epochs=3)


def test_a_uniform_color_is_kept_in_reconstructions_and_large_missing_regions(cifar_model):
    uniform_image = np.broadcast_to([190.0, 120.0, 70.0], (40, 50, 3))
    Image.fromarray(uniform_image.astype(np.uint8)).save("uniform.png")
    reconstruction = rbmcli.reconstruct_images(cifar_model, "uniform.png").values * 255
    assert np.abs(reconstruction - uniform_image).max() < 8
    incomplete = uniform_image.copy()
    incomplete[8:32, 10:40] = np.nan
    assert np.abs(rbmcli.impute(cifar_model, incomplete)[0] - uniform_image).max() < 8


def test_a_mismatched_mask_size_or_channel_count_is_rejected(rbm, rng, cifar_model):
    rbmcli.save(cifar_model, "model.h5")
    rbmcli.train(smooth_pictures(rng, 9, (12, 12)), "grayscale.h5", patches=4, hidden=4, epochs=1)
    Image.fromarray(rng.integers(0, 255, (20, 30, 3), np.uint8)).save("photo.png")
    Image.fromarray(np.eye(30, 20, dtype=bool)).save("transposed.png")
    command = "impute photo.png --mask transposed.png -o imputed.png"
    message = rbm.fails(command, error=rbmcli.DataMismatchError)
    assert "transposed.png is 30x20" in message
    assert "20x30" in message
    message = rbm.fails(command, "-m", "grayscale.h5", error=rbmcli.DataMismatchError)
    assert "photo.png is a color image" in message


def test_an_image_smaller_than_a_patch_is_rejected(cifar_model):
    with pytest.raises(rbmcli.DataMismatchError, match="5x20"):
        rbmcli.reconstruct(cifar_model, np.full((1, 5, 20, 3), 200, np.uint8))
