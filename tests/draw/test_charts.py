"""Charts put the right values in the right places."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import rbmcli
from rbmcli.model.units import Bernoulli, Block, Gaussian

from ..files import write
from ..support import as_model, random_rbm
from .pixels import assert_curves, assert_histogram, is_coloured, panels, planted, sigmoid

DNA = "-ACGT"


def write_fasta(path, codes):
    Path(path).write_text("".join(f">s\n{''.join(DNA[n] for n in row)}\n" for row in codes))


def test_a_tables_weight_map_has_columns_down_and_units_across(rng):
    names = ["m" * length for length in (5, 1, 9, 3, 7)]  # told apart by width in any font
    write("table.csv", [names, *rng.standard_normal((30, 5))])
    model = rbmcli.train("table.csv", hidden=8, epochs=1)
    weights = rng.uniform(-1, 2, (5, 8))  # lopsided, yet zero belongs in the middle of the bar
    weights[0, :2] = 2
    # A number's bins are drawn as one slope, whatever they have in common.
    scores = [
        one.compute_scores() / (one.probabilities @ one.compute_scores() ** 2)
        for one in model.codec.bins
    ]
    model.layers[0].weights[...] = np.vstack(list(map(np.outer, scores, weights))) + 3
    [panel], [bar] = panels(rbmcli.draw_weights(model))
    assert_allclose(4 * bar.levels(panel.cells((5, 8))) - 2, weights, atol=0.05)
    assert_array_equal(panel.label_widths(5).argsort(), np.argsort(names))


@pytest.mark.slow
def test_site_maps_show_the_strongest_units_by_letter_and_site(rng):
    write_fasta("family.fasta", rng.integers(0, 5, (30, 7)))
    model = rbmcli.train("family.fasta", hidden=5, epochs=1)
    maps = rng.uniform(-1, 1, (5, 5, 7))  # unit, letter, site
    maps -= maps.mean(1, keepdims=True)
    maps *= (np.array([2, 4, 1, 5, 3]) / np.linalg.norm(maps, axis=(1, 2)))[:, None, None]
    shifted = maps + rng.normal(0, 3, (5, 1, 7))  # which the zero-sum gauge must undo
    model.layers[0].weights[...] = shifted.transpose(2, 1, 0).reshape(35, 5)
    found, [bar] = panels(rbmcli.draw_weights(model, count=4))
    shown = [2 * bar.levels(panel.cells((5, 7))) - 1 for panel in found]
    assert_allclose(shown, maps[[3, 1, 4, 0]] / np.abs(maps).max(), atol=0.04)


def plant(records, **curves):
    for name, values in curves.items():
        for record, value in zip(records, values, strict=True):
            record[name] = float(value)


@pytest.mark.slow
def test_each_layer_has_panels_of_its_errors_likelihood_and_spectrum(rng):
    model = rbmcli.train(rng.random((30, 7)) < 0.5, hidden=(4, 3), epochs=5, valid=0.2)
    errors = [([9, 5, 6, 2, 1], [12, 8, 7, 4, 5]), ([40, 22, 15, 18, 10], [35, 30, 11, 12, 20])]
    for layer, (training, valid) in enumerate(errors, 1):
        records = [record for record in model.history if record["layer"] == layer]
        plant(records, reconstruction_error=training, valid_reconstruction_error=valid)
        if layer == 1:
            plant(records, valid_log_likelihood=valid[::-1])
        for record, first, second in zip(records, valid, training, strict=True):
            record["singular_values"] = [first + 30, second]
    [first, likelihood, first_spectrum, second, spectrum], _ = panels(rbmcli.draw_curves(model))
    assert_curves(likelihood, {"C0": errors[0][1][::-1]})
    layers = (first, first_spectrum), (second, spectrum)
    for (panel, spectrum), (training, valid) in zip(layers, errors, strict=True):
        assert_curves(panel, {"C0": training, "C1": valid})
        assert_curves(spectrum, {"C0": np.add(valid, 30), "C1": training})


@pytest.mark.slow
def test_fine_tuning_has_a_panel_of_its_losses_and_error_rate(rng):
    data, labels = rng.random((30, 7)) < 0.5, np.arange(30) % 2
    model = rbmcli.train(data, hidden=4, epochs=3)
    tuned = rbmcli.finetune(model, data, labels=labels, epochs=5, valid=0.2)
    loss, valid_loss, rates = [9, 5, 6, 2, 1], [12, 8, 7, 4, 5], [0.3, 0.5, 0.1, 0.12, 0.15]
    plant(tuned.history[:3], reconstruction_error=[5, 2, 1])
    plant(tuned.history[3:], loss=loss, valid_loss=valid_loss, valid_error_rate=rates)
    [before, _, after, error_rate], _ = panels(rbmcli.draw_curves(tuned))
    assert_curves(before, {"C0": [5, 2, 1]})
    assert_curves(after, {"C0": loss, "C1": valid_loss})
    assert_curves(error_rate, {"C0": rates})


@pytest.mark.slow
def test_activations_are_mapped_by_row_and_unit_and_counted(rng):
    weights, bias = rng.standard_normal((7, 11)), np.linspace(-4, 1, 11)
    data = rng.random((20, 7)) < 0.5
    h = sigmoid(data @ weights + bias)
    picture = rbmcli.draw_activations(planted(weights, hidden_bias=bias), data)
    [rows, means, everything], [bar] = panels(picture)
    assert_allclose(h.min() + np.ptp(h) * bar.levels(rows.cells(h.shape)), h, atol=0.02)
    assert_histogram(means, h.mean(0))
    assert_histogram(everything, h)


@pytest.mark.slow
def test_each_type_of_hidden_unit_has_its_own_color_scale(cpu, rng):
    rbm = random_rbm(cpu, rng, 7, [Block(Bernoulli(), 6), Block(Gaussian(), 3)])
    rbm.weights[:, 6:] *= [0.1, 5, 200]
    data = rng.random((20, 7)) < 0.5
    pre_activations = data @ rbm.weights + rbm.hidden.bias
    binary = sigmoid(pre_activations[:, :6])
    linear = pre_activations[:, 6:]
    normalized = (linear / np.sqrt(np.square(linear).mean(0))).clip(-3, 3)
    axes, [binary_bar, linear_bar] = panels(rbmcli.draw_activations(as_model(rbm), data))
    binary_levels = binary_bar.levels(axes[0].cells(binary.shape))
    assert_allclose(binary.min() + np.ptp(binary) * binary_levels, binary, atol=0.02)
    assert_allclose(6 * linear_bar.levels(axes[1].cells(linear.shape)) - 3, normalized, atol=0.1)


def connected_frequencies(codes):
    one_hot = np.eye(5)[codes].reshape(len(codes), -1)
    site = np.arange(one_hot.shape[1]) // 5
    return np.cov(one_hot.T, bias=True)[site[:, None] < site]


@pytest.mark.slow
def test_pair_correlations_have_the_data_across_and_the_samples_up(rng):
    real, sampled = rng.integers(0, 5, (2, 60, 3))
    real[:, 1], sampled[:30, 1] = real[:, 0], sampled[:30, 0]  # the samples are half as coupled
    real = np.unique(real, axis=0)
    write_fasta("samples.fasta", sampled)
    write_fasta("family.fasta", [*real, *[real[0]] * 20])  # reweighting counts the copies as one
    model = rbmcli.train("family.fasta", hidden=2, epochs=1)
    picture, pearson = rbmcli.draw_correlations(model, "family.fasta", samples="samples.fasta")

    x, y = connected_frequencies(real), connected_frequencies(sampled)
    assert pearson == pytest.approx(np.corrcoef(x, y)[0, 1], abs=1e-4)
    [panel], _ = panels(picture)
    ends = min(*x, *y), max(*x, *y)
    expected, marks = panel.place(x, y, ends, ends), np.argwhere(is_coloured(panel.inside))
    assert KDTree(marks).query(expected)[0].max() < 4  # every pair is marked
    assert KDTree(expected).query(marks)[0].max() < 8  # and nothing else is


def test_the_confusion_matrix_has_true_classes_down_and_shades_each_rows_shares():
    counts = np.array([[7, 3, 0], [0, 18, 2], [2, 1, 2]])
    true, predicted = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices((3, 3)))
    names = np.array(["ammmm", "b", "cmmmmmmmm"])  # told apart by width in any font
    data = np.eye(3)[predicted]
    model = rbmcli.train(data, hidden=3, epochs=1)
    classifier = rbmcli.finetune(model, data, labels=names[true], epochs=1)
    for layer in classifier.layers:  # so that it predicts the column that is on
        layer.weights[...] = 40 * np.eye(3) - 20
    rbmcli.evaluate(classifier, data, labels=names[true], confusion="confusion.png")
    with Image.open("confusion.png") as picture:
        [panel], _ = panels(picture)

    shades = panel.cells((3, 3), at=0.2)  # clear of the printed count
    shares = counts / counts.sum(1, keepdims=True)
    darkness = -shades.sum(2)
    assert_array_equal(*(np.unique(x.ravel(), return_inverse=True)[1] for x in (darkness, shares)))
    middles = panel.cells((150, 150)).reshape(3, 50, 3, 50, 3)[:, 15:35, :, 15:35]
    assert_array_equal(np.ptp(middles, axis=(1, 3)).any(2), counts > 0)
    assert panel.label_widths(3).argsort().tolist() == [1, 0, 2]


@pytest.mark.slow
def test_a_comparison_shows_where_samples_lie_among_real_rows(rng):
    real = rng.standard_normal((600, 4)) + 30 * rng.choice([-1, 1], (600, 1))
    rbmcli.compare(None, real, "comparison.png", samples=real[real[:, 0] > 0] + 0.1)
    with Image.open("comparison.png") as image:
        components, _, cluster_bars, *_ = panels(image)[0]

    points = components.inside[len(components.inside) // 5 :]  # below the legend
    red_minus_blue = points[..., 0] - points[..., 2]
    # Count pixels in the left and right thirds, since the legend may lie between the two modes.
    sample_counts, real_counts = (
        [third.sum() for third in np.array_split(mask.sum(0), 3)[::2]]
        for mask in (red_minus_blue > 60, red_minus_blue < -60)
    )
    unsampled_side = np.argmin(sample_counts)
    assert sample_counts[unsampled_side] < 0.05 * max(sample_counts)
    assert real_counts[unsampled_side] > max(500, 0.8 * sum(real_counts))

    # Each cluster has a bar for the real rows and, if it is in the sampled mode, a taller one.
    real_heights, sample_heights = (
        (np.abs(cluster_bars.inside - 255 * np.array(to_rgb(color))).max(2) < 10).sum(0)
        for color in ("C0", "C1")
    )
    has_samples = sample_heights > 0
    bar_width = has_samples.sum() // ndimage.label(has_samples)[1]
    bar_columns = np.flatnonzero(ndimage.binary_erosion(has_samples))
    real_fraction = real_heights[bar_columns - bar_width].sum() / sample_heights[bar_columns].sum()
    assert real_fraction == pytest.approx((real[:, 0] > 0).mean(), abs=0.08)
