"""Tests that a row's result does not depend on the other rows of its data set."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli

from ...files import write

FAST_OPTIONS = {"epochs": 2, "hidden": 6, "algorithm": "cd"}


def make_subsets(rng, row_count):
    """Return lists of row indices: the last 20, which the tests make atypical, and random ones."""
    random_subsets = [rng.permutation(row_count)[:size] for size in (1, 2, 3, 12, 25)]
    return [np.arange(row_count - 20, row_count), [row_count - 1], *random_subsets]


@pytest.mark.parametrize(
    ("maximum", "dark_factor", "options"),
    [
        (255, 0.1, {}),
        (65535, 0.0035, {}),
        (16, 0.9 / 16, {}),
        (4095, 0.9 / 4095, {}),
        (1, 0.1, {}),
        (255, 0.9 / 255, {"scale": 255}),
        (900, 0.9 / 900, {"scale": 1000}),
    ],
)
def test_dark_images_have_the_same_features_in_any_subset(
    digits, rng, maximum, dark_factor, options
):
    images = (digits.values[:80] / 255 * maximum).reshape(-1, 28, 28)
    images[-20:] *= dark_factor
    model = rbmcli.train(images[:60], **FAST_OPTIONS, **options)
    expected = rbmcli.transform(model, images)
    assert_allclose(expected, rbmcli.transform(model, images, as_is=True))
    for indices in make_subsets(rng, 80):
        assert_allclose(rbmcli.transform(model, images[indices]), expected[indices], atol=1e-5)


def test_images_on_two_scales_are_rejected_unless_the_training_data_had_both(digits, digit_model):
    mixed = np.vstack([digits.values[:30], digits.values[:5] / 255])
    with pytest.raises(rbmcli.DataMismatchError, match=r"row 31 .* 0-1 .* row 1 .* 0-255"):
        rbmcli.transform(digit_model, mixed)
    model = rbmcli.train(mixed, **FAST_OPTIONS)
    assert_allclose(
        rbmcli.transform(model, mixed[30:]), rbmcli.transform(model, mixed)[30:], atol=1e-6
    )


def test_an_out_of_range_cell_is_reported_and_does_not_change_the_scale(
    rbm, rng, digits, digit_model
):
    write("bits.csv", [list("abcde"), *rng.integers(0, 2, (50, 5))])
    write("later.csv", [list("abcde"), [1, 1, 1, 1, ""], [0, 0, 99, 0, 0]])
    rbm("train bits.csv --epochs 1 --algorithm cd")
    message = rbm.fails("impute later.csv -o imputed.csv", error=rbmcli.DataMismatchError)
    assert "99 in row 2, column c" in message
    pixels = digits.values[:3].astype(float)
    pixels[1, 4] = 60_000
    with pytest.raises(rbmcli.DataMismatchError, match="60000 in row 2, column 5"):
        rbmcli.transform(digit_model, pixels)


def test_similar_measurements_are_accepted_and_only_scoring_accepts_extreme_outliers(rng, caplog):
    data = rng.normal(50, 5, (100, 4))
    data[-20:] = rng.normal(64, 0.01, (20, 4))
    model = rbmcli.train(data[:80], **FAST_OPTIONS)
    expected = rbmcli.transform(model, data)
    for indices in make_subsets(rng, 100):
        assert_allclose(rbmcli.transform(model, data[indices]), expected[indices], atol=1e-5)
    data[7] *= 1000
    with pytest.raises(rbmcli.DataMismatchError, match="row 8, column 1,"):
        rbmcli.transform(model, data)
    scores = rbmcli.evaluate(model, data, scores=True)["scores"]
    assert np.argmin(scores["log_likelihood"]) == 7
    assert "row 8, column 1," in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("has_header", [True, False])
def test_table_rows_have_the_same_features_in_any_subset(rng, has_header):
    def make_row(index):
        is_atypical = index >= 60
        price = f"{rng.integers(500, 4000):,}".replace(",", ".")
        size = rng.choice(["1,50", "2,0", "xl", "small", "large"][: 2 if is_atypical else 5])
        zip_code = rng.choice(["10001", "94110", "02139"][: 2 if is_atypical else 3])
        area = "" if is_atypical else f"{rng.uniform(20, 150):.1f}".replace(".", ",")
        sold = rng.choice(["TRUE", "FALSE", "maybe"][: 2 if is_atypical else 3])
        return [price, area, size, zip_code, sold]

    header = [["price", "area", "size", "zip", "sold"]] if has_header else []
    rows = [make_row(index) for index in range(80)]
    write("all.csv", header + rows, ";")
    model = rbmcli.train("all.csv", **FAST_OPTIONS)
    assert len(model.codec.schema.columns) == 5
    expected = rbmcli.transform(model, "all.csv")
    for indices in make_subsets(rng, 80):
        write("subset.csv", header + [rows[index] for index in indices], ";")
        assert_allclose(rbmcli.transform(model, "subset.csv"), expected[indices], atol=1e-5)


def test_a_model_of_an_array_keeps_a_column_that_is_empty_in_later_rows(rng):
    model = rbmcli.train(rng.integers(0, 2, (40, 3)), **FAST_OPTIONS)
    Path("a.csv").write_text("1,,0\n0,,1\n")
    rbmcli.impute(model, "a.csv", "imputed.csv", steps=5)
    assert re.fullmatch(r"1,[\d.]+,0\n0,[\d.]+,1\n", Path("imputed.csv").read_text())
