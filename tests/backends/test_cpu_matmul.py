"""The CPU matmul's tile formats and its int16 quantization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli.backends import select_backend


def sample_bits(rng, shape, density):
    return (rng.random(shape) < density).astype(np.float32)


def compute_error_bound(a, b):
    """Return the worst case of rounding both operands, if one scale served the whole depth."""
    a, b = np.abs(a.astype(float)), np.abs(b.astype(float))
    left_steps, right_steps = a.max(1) / 2**14, b.sum(0) / 32_000
    return np.outer(left_steps, b.sum(0)) + np.outer(a.sum(1), right_steps) / 2


@pytest.mark.parametrize("coarse", [False, True])
def test_a_row_has_the_same_product_in_every_tile_format(cpu, rng, coarse):
    b = rng.standard_normal((700, 90), np.float32)
    row = sample_bits(rng, 700, 0.3)
    neighbors = {
        "binary": sample_bits(rng, (40, 700), 0.5),
        "sparse": sample_bits(rng, (40, 700), 0.01) * rng.random(700, np.float32),
        "dense": rng.standard_normal((40, 700), np.float32),
    }
    products = [
        cpu.mult(np.vstack([row, a]), b, alpha=0.3, coarse=coarse)[0] for a in neighbors.values()
    ]
    assert_array_equal(products[0], products[1])
    assert_array_equal(products[0], products[2])


@pytest.mark.parametrize("depth", [33, 224, 256, 1000])
@pytest.mark.parametrize("is_binary", [False, True])
def test_integer_sums_do_not_overflow(cpu, rng, depth, is_binary):
    a = np.ones((36, depth), np.float32)
    a[:, 0] = 1 if is_binary else -1
    b = np.ones((depth, 64), np.float32) * np.float32(np.logspace(-20, 20, 64))
    b[:, 1::2] *= -1
    b[1:, ::4] *= rng.random((depth - 1, 16)) < 0.05  # a few elements take the whole range
    assert_allclose(cpu.mult(a, b, coarse=True), a.astype(float) @ b, rtol=0.005, atol=1e-23)


def test_quantization_adapts_to_the_scale_of_each_row_and_column(cpu, rng):
    a, b = rng.standard_normal((50, 300)), rng.standard_normal((300, 70))
    row_scales, column_scales = np.logspace(-9, 9, 50)[:, None], np.logspace(-9, 9, 70)
    product = cpu.mult(np.float32(a * row_scales), np.float32(b * column_scales), coarse=True)
    assert_allclose(product / row_scales / column_scales, a @ b, atol=0.08)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_non_finite_element_reaches_only_its_row_or_column(cpu, rng, value, order):
    a, b = sample_bits(rng, (40, 300), 0.5), rng.standard_normal((300, 70), np.float32)
    a[7, 250], b[3, 66] = value, value
    product = cpu.mult(np.asarray(a, order=order), np.asarray(b, order=order), coarse=True)
    expected = np.ones(product.shape, bool)
    expected[7], expected[:, 66] = False, False
    assert_array_equal(np.isfinite(product), expected)


def test_a_coarse_product_of_random_views_is_within_its_bound_and_touches_nothing_else(rng):
    backend = select_backend("cpu", threads=3)
    for _ in range(60):
        m, k, n = rng.integers(32, [250, 600, 200])
        a = sample_bits(rng, (m + 2, k + 3), rng.random() * rng.random((m + 2, 1)))
        a[rng.random(m + 2) < 0.05] *= rng.standard_normal(k + 3)
        b, c = rng.standard_normal((k + 5, n + 1)), rng.standard_normal((m + 2, n + 4), np.float32)
        a[0] = a[:, :3] = b[k:] = b[:, 0] = np.nan
        left = np.asarray(a, np.float32, order=rng.choice(["C", "F"]))[1:-1, 3:]
        right = np.asarray(b, np.float32, order=rng.choice(["C", "F"]))[:k, 1:]
        out = c.copy()
        backend.mult(left, right, out[1:-1, 2:-2], 1, 1, coarse=True)
        error = out[1:-1, 2:-2] - (c[1:-1, 2:-2] + left.astype(float) @ right)
        assert (np.abs(error) <= compute_error_bound(left, right) + 1e-4).all()
        assert np.abs(error).mean() < 0.001 * np.sqrt(k)
        out[1:-1, 2:-2] = c[1:-1, 2:-2]
        assert_array_equal(out, c)
