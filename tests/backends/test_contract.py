"""Every backend, against float64."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli.backends import Draws, NumpyBackend, Ops, Pattern, get_array_device
from rbmcli.backends.random import threefry

SHAPES = [
    (1, 1, 1),
    (1, 70, 3),
    (7, 1, 65),
    (5, 17, 16),
    (13, 129, 81),
    (100, 784, 200),
    (1100, 9, 5),
    (3, 2200, 18),
]


def operand(backend, values, transposed):
    return backend.array(values.T).T if transposed else backend.array(values)


def sparse(rng, shape, density):
    return (rng.standard_normal(shape) * (rng.random(shape) < density)).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("density", [0, 0.1, 0.45, 1])
def test_mult(backend, rng, shape, density):
    m, k, n = shape
    a, b, c = sparse(rng, (m, k), density), sparse(rng, (k, n), 1), sparse(rng, (m, n), 1)
    for flip_a, flip_b, alpha, beta in [
        (0, 0, 1, 0),
        (1, 0, -0.5, 1),
        (0, 1, 2, 0.25),
        (1, 1, 0.1, 0),
    ]:
        out = backend.array(c)
        backend.mult(operand(backend, a, flip_a), operand(backend, b, flip_b), out, alpha, beta)
        exact = alpha * (a.astype(float) @ b) + beta * c
        assert_allclose(backend.to_numpy(out), exact, rtol=1e-5, atol=2e-5 * math.sqrt(k))


def round_to_bfloat16(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(33, 35, 32), (100, 785, 200), (1100, 40, 50), (40, 4301, 90)])
@pytest.mark.parametrize(("density", "is_binary"), [(0.1, False), (1, False), (0.5, True)])
def test_a_coarse_product_is_as_accurate_as_one_of_bfloat16_operands(
    default_backend, rng, shape, density, is_binary
):
    backend, (m, k, n) = default_backend, shape
    a, b, c = sparse(rng, (m, k), density), sparse(rng, (k, n), 1), sparse(rng, (m, n), 1)
    a = np.float32(a != 0) if is_binary else a
    exact = 2 * a.astype(float) @ b + 0.5 * c
    rounded = 2 * round_to_bfloat16(a) @ round_to_bfloat16(b) + 0.5 * c
    for flip_a, flip_b in [(0, 0), (1, 0), (0, 1), (1, 1)]:
        operands = operand(backend, a, flip_a), operand(backend, b, flip_b), backend.array(c)
        out = backend.to_numpy(backend.mult(*operands, 2, 0.5, coarse=True))
        if backend.device == "cpu":
            assert np.linalg.norm(out - exact) < 0.6 * np.linalg.norm(rounded - exact)
        else:
            assert_allclose(out, rounded, rtol=1e-5, atol=2e-5 * math.sqrt(k))


@pytest.mark.slow
@pytest.mark.parametrize("coarse", [False, True])
def test_replayed_products_see_every_change_to_an_operand_that_they_share(default_backend, coarse):
    backend = default_backend

    def run(together):
        rng = np.random.default_rng(0)
        x, fixed, changing = (backend.array(rng.random((n, 301)) - 0.5) for n in (40, 301, 301))
        out = backend.zeros(x.shape)

        def step():
            for b in (fixed, fixed.T, changing, changing.T):
                for number in range(7):
                    backend.mult(x, b, out, 1, 1, coarse)
                    if number == 3:
                        backend.sigmoid(changing[200:], changing[200:])

        replay = backend.capture(step) if together else lambda n: [step() for _ in range(n)]
        replay(2)
        backend.write(fixed, rng.random(fixed.shape))
        replay(1)
        return backend.to_numpy(out)

    assert_array_equal(run(together=True), run(together=False))


@pytest.mark.slow
@pytest.mark.parametrize("coarse", [False, True])
def test_sum_products(default_backend, rng, coarse):
    backend = default_backend
    x = rng.integers(128, size=(12, 5)) / 128  # exact in bfloat16
    y = rng.integers(128, size=(12, 7)) / 128
    out = backend.array(np.full((5, 7), np.nan))
    parts = (slice(9), 0.5), (slice(0), 3), (slice(9, 12), -2)
    phases = [(backend.array(x[rows]), backend.array(y[rows]), weight) for rows, weight in parts]
    backend.sum_products(phases, out, coarse)
    assert_allclose(backend.to_numpy(out), 0.5 * x[:9].T @ y[:9] - 2 * x[9:].T @ y[9:], atol=1e-5)


def test_a_result_for_the_caller_is_on_the_device_and_is_filled_by_write(backend):
    values = np.arange(6).reshape(2, 3)
    backend.wait_for_caller()
    result = backend.allocate_result(values.shape)
    backend.write(result, backend.array(values))
    assert get_array_device(result) == backend.device
    assert backend.to_numpy(result).tolist() == values.tolist()


def test_mult_on_random_views_touches_nothing_else(backend, rng):
    for _ in range(60):
        m, k, n = rng.integers(1, 150, 3)
        a = sparse(rng, (m + 2, k + 3), rng.random((m + 2, 1)))
        b, c = sparse(rng, (n + 1, k + 5), 1), sparse(rng, (m + 2, n + 4), 1)
        out = backend.array(c)
        backend.mult(backend.array(a)[1:-1, 3:], backend.array(b)[1:, :k].T, out[1:-1, 2:-2], 1, 1)
        c[1:-1, 2:-2] += a[1:-1, 3:].astype(float) @ b[1:, :k].T
        assert_allclose(backend.to_numpy(out), c, atol=2e-4)


def test_mult_ignores_out_when_beta_is_zero_and_honours_alpha_without_out(backend):
    ones = backend.array(np.ones((3, 3)))
    out = backend.mult(ones, ones, backend.array(np.full((3, 3), np.nan)))
    assert_array_equal(backend.to_numpy(out), 3)
    assert_array_equal(backend.to_numpy(backend.mult(ones, ones, alpha=2)), 6)


def test_mult_keeps_a_nan_among_zeros(backend):
    a = np.zeros((8, 40))
    a[2, 5] = np.nan
    out = backend.to_numpy(backend.mult(backend.array(a), backend.array(np.ones((40, 3)))))
    assert_array_equal(np.isnan(out).any(1), np.arange(8) == 2)


def test_wrong_shapes_are_refused(backend):
    a = backend.zeros((3, 4))
    with pytest.raises(ValueError, match="cannot multiply"):
        backend.mult(a, a)
    with pytest.raises(ValueError, match="out has shape"):
        backend.mult(a, a.T, a)
    with pytest.raises(ValueError, match="broadcast"):
        backend.add_row(a, backend.zeros(3))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1), (3, 33), (70, 1), (1, 100_003), (257, 129)])
def test_add_row_sigmoid_and_gt(backend, rng, shape):
    x, y = 8 * sparse(rng, shape, 0.8), sparse(rng, shape, 0.5)
    on_x, get = backend.array(x), backend.to_numpy
    assert_array_equal(get(backend.add_row(on_x, backend.array(y[0]))), x + y[0])
    assert_allclose(get(backend.sigmoid(on_x)), 1 / (1 + np.exp(-x.astype(float))), rtol=1e-6)
    assert_array_equal(get(backend.gt(on_x, backend.array(y))), x > y)
    assert_array_equal(get(backend.gt(on_x, 0)), x > 0)


def test_elementwise_primitives_take_transposes(backend, rng):
    x = sparse(rng, (5, 37), 1)
    assert_array_equal(backend.to_numpy(backend.gt(backend.array(x).T, 0)), x.T > 0)


def test_sigmoid_saturates_cleanly(backend):
    x = backend.array([-np.inf, -1e30, -104, -88.5, 0, 88.5, 1e30, np.inf, np.nan])
    assert_allclose(
        backend.to_numpy(backend.sigmoid(x)), [0, 0, 0, 0, 0.5, 1, 1, 1, np.nan], atol=1e-37
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "exact", "x", "atol"),
    [
        (Ops.exp, np.exp, np.linspace(-87, 88, 100_001), 0),
        (Ops.log, np.log, np.geomspace(1e-37, 1e38, 100_001), 0),
        (Ops.log, np.log, np.linspace(0.5, 2, 100_001), 0),
        (Ops.sqrt, np.sqrt, np.geomspace(1e-30, 1e30, 1001), 0),
        (Ops.sin, np.sin, np.linspace(-np.pi / 2, np.pi / 2, 100_001), 0),
        (Ops.softplus, lambda x: np.logaddexp(0, x), np.linspace(-200, 200, 100_001), 2e-7),
    ],
)
def test_functions_are_accurate_to_float32(backend, formula, exact, x, atol):
    on_x = backend.array(x)
    backend.fuse(formula)(on_x, out=on_x)
    assert_allclose(backend.to_numpy(on_x), exact(x.astype(np.float32).astype(float)), 5e-7, atol)


def mixture(ops, matrix, row, column, single, number, flag):
    return matrix * row - column / single + (number if flag else 0.0), matrix


def test_fuse_broadcasts_and_works_in_place(backend, rng):
    x, row, column = sparse(rng, (9, 37), 1), sparse(rng, 37, 1), sparse(rng, (9, 1), 1)
    on_x, copy = backend.array(x), backend.zeros(x.shape)
    operands = backend.array(row), backend.array(column), backend.array([4])
    backend.fuse(mixture)(on_x, *operands, -3, True, out=(on_x, copy))
    assert_allclose(backend.to_numpy(on_x), x * row - column / 4 - 3, atol=1e-6)
    assert_array_equal(backend.to_numpy(copy), x)


@pytest.mark.parametrize("shape", [(1, 1), (100, 784), (3, 65), (500, 7), (900, 1), (5000, 9)])
@pytest.mark.parametrize("transposed", [False, True])
def test_sum_rows(backend, rng, shape, transposed):
    x, weights, start = sparse(rng, shape, 1), sparse(rng, shape[0], 1), sparse(rng, shape[1], 1)
    matrix = operand(backend, x, transposed)
    assert_allclose(backend.to_numpy(backend.sum_rows(matrix)), x.sum(0, dtype=float), 1e-5, 1e-4)
    out = backend.sum_rows(matrix, backend.array(start), -2, 0.5, backend.array(weights))
    assert_allclose(backend.to_numpy(out), -2 * weights.astype(float) @ x + 0.5 * start, 1e-5, 3e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_take_rows(backend, rng, dtype):
    source, index = rng.integers(0, 256, (50, 77)).astype(dtype), rng.integers(0, 50, 400)
    out, start = backend.zeros((300, 77)), backend.array([11], np.uint32)
    backend.take_rows(backend.share(source), backend.array(index, np.uint32), out, start)
    assert_array_equal(backend.to_numpy(out), source[index[11:311]])


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # from Random123's known-answer tests
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_published_words(key, counter, expected):
    words = threefry(np.array(key, np.uint32)[:, None], np.array(counter, np.uint32)[:, None])
    assert (words[0][0], words[1][0]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("coarse", [False, True])
def test_uniform_draws_are_uniform_and_independent(default_backend, coarse):
    backend = default_backend

    def draw(draws):
        draws = draws._replace(coarse=coarse)
        return backend.to_numpy(backend.uniform(backend.zeros((500, 401)), draws, -1, 3)).astype(
            float
        )

    u = draw(Draws.of(1))
    assert u.min() >= -1
    assert u.max() < 3
    counts = np.histogram(u, 100, (-1, 3))[0]
    assert 55 < ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 155  # χ², 99 degrees
    others = [
        draw(Draws.of(2)),
        draw(Draws.of(1).branch("x")),
        draw(Draws.of(1, step=np.uint32(1))),
    ]
    for other in (*others, np.roll(u, 1, 0), np.roll(u, 1, 1)):
        assert abs(np.corrcoef(u.ravel(), other.ravel())[0, 1]) < 4 / math.sqrt(u.size)


def compute_philox(key, counter):
    """Philox-4x32-10 on Python integers."""
    for _ in range(10):
        first_high, first_low = divmod(0xD2511F53 * counter[0], 2**32)
        second_high, second_low = divmod(0xCD9E8D57 * counter[2], 2**32)
        counter = (
            second_high ^ counter[1] ^ key[0],
            second_low,
            first_high ^ counter[3] ^ key[1],
            first_low,
        )
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return counter


@pytest.mark.parametrize("backend", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("column_count", [3, 11, 150])
def test_coarse_uniform_samples_are_philox(default_backend, column_count):
    backend = default_backend
    known_answer = 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8  # from Random123's tests
    assert compute_philox((0, 0), (0, 0, 0, 0)) == known_answer

    draws = Draws.of(3, step=np.uint32(17)).from_row(40)._replace(coarse=True)
    key = int(draws.stream), 17
    words = [
        [
            compute_philox(key, (column // 4, row, 0, 0))[column % 4]
            for column in range(column_count)
        ]
        for row in range(40, 45)
    ]
    samples = backend.uniform(backend.zeros((5, column_count)), draws)
    assert_array_equal(backend.to_numpy(samples), np.right_shift(words, 8) / 2**24)


def test_gaussian_draws_follow_the_normal_distribution(backend):
    z = (backend.to_numpy(backend.gaussian(backend.zeros((1000, 500)), Draws.of(0), 3, 2)) - 3) / 2
    for point in (-3.5, -2, -1, -0.3, 0, 0.5, 1.5, 3):
        p = (1 + math.erf(point / math.sqrt(2))) / 2
        assert abs((z < point).mean() - p) < 4 * math.sqrt(p * (1 - p) / z.size)


def test_a_row_gets_the_same_draws_on_any_backend_and_in_any_batch(default_backend):
    backend = default_backend
    whole = NumpyBackend().uniform(np.zeros((40, 70), np.float32), Draws.of(5))
    part = backend.uniform(backend.zeros((15, 70)), Draws.of(5).from_row(25))
    assert_array_equal(backend.to_numpy(part), whole[25:])


def add(ops, x, y):
    return x + y


def test_a_captured_step_runs_only_when_replayed_and_sees_changed_arrays(backend):
    step, total, u = backend.zeros(1, np.uint32), backend.zeros((4, 50)), backend.zeros((4, 50))

    def accumulate():
        backend.uniform(u, Draws.of(0, step=step))
        backend.fuse(add)(total, u, out=total)
        backend.fuse(add)(step, np.uint32(1), out=step)

    replay = backend.capture(accumulate)
    assert backend.to_numpy(step) == [0]
    replay(2)
    replay(35)
    each = [
        NumpyBackend().uniform(np.zeros((4, 50)), Draws.of(0, step=np.uint32(n))) for n in range(37)
    ]
    assert_allclose(backend.to_numpy(total), sum(each), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes", [(1,) * 3, (21,) * 3, (21,) * 300, (2, 33, 1, 10), (100, 600, 7, 400, 32), (12_001, 2)]
)
def test_softmax_and_its_draws(backend, rng, sizes):
    x, uniforms = 5 * sparse(rng, (40, sum(sizes)), 1), rng.random((40, len(sizes)), np.float32)
    x[0] += 1e4
    x[1] -= 1e4
    parts = np.split(x.astype(float), np.cumsum(sizes)[:-1], 1)
    exact_sums = np.column_stack([np.logaddexp.reduce(part, 1) for part in parts])
    exact = [np.exp(part - sums[:, None]) for part, sums in zip(parts, exact_sums.T, strict=True)]
    picks = [(p.cumsum(1) > u[:, None]).argmax(1) for p, u in zip(exact, uniforms.T, strict=True)]
    one_hot = np.hstack([np.eye(size)[own] for size, own in zip(sizes, picks, strict=True)])

    tolerance = 1e-5 * max(max(sizes) / 1000, 1)  # a float32 sum's error grows with its length
    wide = backend.array(np.pad(x, ((0, 0), (1, 1)), constant_values=7))
    groups, log_sums, chosen = wide[:, 1:-1], backend.zeros(uniforms.shape), backend.array(x)
    backend.softmax(groups, sizes[0] if len(set(sizes)) == 1 else sizes, groups, log_sums)
    assert_allclose(backend.to_numpy(groups), np.hstack(exact), rtol=tolerance)
    assert_allclose(backend.to_numpy(log_sums), exact_sums, rtol=tolerance / 10, atol=1e-6)
    assert_array_equal(backend.to_numpy(wide)[:, [0, -1]], 7)
    backend.softmax(chosen, sizes, None, uniforms=backend.array(uniforms), chosen=chosen)
    assert_array_equal(backend.to_numpy(chosen), one_hot)


def test_take_columns(backend, rng):
    x, index, out = sparse(rng, (9, 50), 1), rng.integers(0, 50, (9, 70)), backend.zeros((9, 70))
    backend.take_columns(backend.array(x), backend.array(index), out)
    assert_array_equal(backend.to_numpy(out), np.take_along_axis(x, index, 1))


@pytest.mark.slow
def test_or_else_and_to_word(backend):
    x, words = backend.array([np.nan, 2.9, 0, 70000.5]), backend.zeros(4, np.uint32)
    backend.fuse(Ops.or_else)(x, 5, out=x)
    backend.fuse(Ops.to_word)(x, out=words)
    assert_array_equal(backend.to_numpy(words), [5, 2, 0, 70000])


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns", "depth"), [(1, 1, 1), (300, 40, 32), (23, 90, 139)])
def test_sparse_products(backend, rng, rows, columns, depth):
    is_entry = rng.random((rows, columns)) < rng.random((rows, 1)) ** 3 + (rows == 1)
    places = rng.permutation(is_entry.sum())
    parts = np.r_[0, is_entry.sum(1).cumsum()], is_entry.nonzero()[1], places
    pattern = Pattern(*(backend.array(x, np.uint32) for x in parts))
    a, b, values = (rng.normal(size=n) for n in ((rows, depth), (columns, depth), len(places)))
    dense, out = np.zeros(is_entry.shape), backend.array(np.full(a.shape, np.nan))
    dense[is_entry] = values[places]
    for beta, times in ((0, 1), (2, 3)):
        backend.sparse_mult(pattern, backend.array(values), backend.array(b), out, beta)
        assert_allclose(backend.to_numpy(out), times * dense @ b, atol=1e-4)
    backend.sampled_mult(pattern, backend.array(a), backend.array(b), out := backend.array(values))
    assert_allclose(backend.to_numpy(out)[places], (a @ b.T)[is_entry], atol=1e-4)


def make_exclusion_pattern(backend, rng, is_excluded):
    """Return the pattern of a Boolean matrix, with each row's columns in random order."""
    starts = np.r_[0, is_excluded.sum(1).cumsum()]
    columns = np.concatenate([rng.permutation(np.flatnonzero(row)) for row in is_excluded])
    arrays = starts, columns, np.arange(len(columns))
    return Pattern(*(backend.array(array, np.uint32) for array in arrays))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column_count", "k"), [(1, 1), (5, 8), (255, 10), (256, 1), (300, 40), (1031, 10), (50_001, 5)]
)
def test_top_k_matches_stable_argsort(backend, rng, column_count, k):
    matrix = rng.integers(-3, 4, (9, column_count)).astype(np.float32)  # with many ties
    matrix[0] = rng.normal(size=column_count)
    matrix[1] = -2
    matrix[2] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], column_count)
    matrix[3] = rng.choice([np.nan, -1.0, 0.0, -0.0], column_count)
    matrix[4] = np.arange(column_count)
    matrix[5, ::256] = 9  # on a GPU, one thread has all of these
    is_excluded = rng.random(matrix.shape) < 0.3
    is_excluded[4:6] = False
    is_excluded[6] = True
    is_excluded[7] = rng.permutation(column_count) >= k // 2  # fewer than k columns remain

    masked = np.where(is_excluded | np.isnan(matrix), -np.inf, matrix)
    masked = np.pad(masked, [(0, 0), (0, k)], constant_values=-np.inf)
    order = np.argsort(-masked, axis=1, kind="stable")[:, :k]
    expected_values = np.take_along_axis(masked, order, 1)
    expected_indices = np.where(expected_values > -np.inf, order, 0)

    padded = backend.array(np.pad(matrix, [(0, 0), (1, 2)], constant_values=99))
    excluded = make_exclusion_pattern(backend, rng, is_excluded)
    values, indices = backend.top_k(padded[:, 1:-2], k, excluded)
    assert indices.dtype == np.uint32
    assert_array_equal(backend.to_numpy(values), expected_values)
    assert_array_equal(backend.to_numpy(indices), expected_indices)
    assert_array_equal(backend.to_numpy(padded)[:, 1:-2], matrix)


def test_top_k_accepts_an_empty_pattern_and_rejects_invalid_arguments(backend, rng):
    matrix = backend.array([[1, 3, 3], [2, 1, 2]])
    excluded = make_exclusion_pattern(backend, rng, np.zeros((2, 3), bool))
    _, indices = backend.top_k(matrix, 2, excluded)
    assert_array_equal(backend.to_numpy(indices), [[1, 2], [0, 2]])
    with pytest.raises(ValueError, match="k=0"):
        backend.top_k(matrix, 0, excluded)
    with pytest.raises(ValueError, match="excluded has 2 rows"):
        backend.top_k(matrix[:1], 2, excluded)
