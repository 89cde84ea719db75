"""What the GPU adds to the contract, and its stand-in."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from benchmarks import ours
from rbmcli.backends import select_backend
from rbmcli.learn.loop import descend
from rbmcli.learn.plan import TrainingState
from rbmcli.model import layer

from .. import cuda_on_host
from ..conftest import unavailable
from ..support import LEARNERS, run_steps


@pytest.mark.slow
def test_the_stand_in_names_only_what_the_real_cupy_has():
    def paths(names, prefix):
        for name, value in vars(names).items():
            yield f"{prefix}.{name}"
            if isinstance(value, cuda_on_host.Names):
                yield from paths(value, f"{prefix}.{name}")

    used = [*paths(cuda_on_host.CUPY, "cupy"), *paths(cuda_on_host.CUPYX, "cupyx")]
    used += [f"cupy.cuda.Stream.{name}" for name in ("begin_capture", "end_capture", "synchronize")]
    used += ["cupy.cuda.Graph.launch", "cupy.RawKernel.compile", "cupy.cuda.Device.mem_info"]
    used += ["cupy.cuda.Device.use"]
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(["import cupy, cupyx", *used])],
        capture_output=True,
        text=True,
    )
    if "No module named 'cupy'" in done.stderr:
        unavailable("needs the cuda-check extra")
    assert done.returncode == 0, done.stderr


def test_gpu_out_of_memory_is_named(gpu):
    with pytest.raises(rbmcli.DeviceError, match="out of memory"):
        gpu.zeros((2**20, 2**20))


@pytest.fixture
def bfloat16_gpu(gpu):
    backend = select_backend("gpu")
    if not backend.bfloat16:
        pytest.skip("needs a GPU with bfloat16 tensor cores")
    return backend


@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", 1e-4), ("tf32", 0.1)])
def test_a_gpu_matmul_that_is_not_coarse_is_float32_unless_tf32_is_requested(
    gpu, rng, precision, tolerance
):
    backend = select_backend("gpu", precision=precision)
    left = rng.random((100, 784), np.float32)
    right = rng.standard_normal((784, 200), np.float32)
    product = backend.mult(backend.array(left), backend.array(right))
    assert_allclose(backend.to_numpy(product), left.astype(float) @ right, atol=tolerance)


def test_nan_and_infinity_survive_rounding_to_bfloat16(bfloat16_gpu):
    backend = bfloat16_gpu
    largest_nan = np.uint32(0x7FFFFFFF).view(np.float32)
    column = np.array(
        [[largest_nan], [np.inf], [-np.inf], [1 + 2**-8], [1 + 3 * 2**-8]], np.float32
    )
    product = backend.mult(backend.array(column), backend.array([[1.0]]), coarse=True)
    assert_array_equal(backend.to_numpy(product)[:, 0], [np.nan, np.inf, -np.inf, 1, 1 + 2**-6])


def test_the_bfloat16_sigmoid_on_the_gpu_is_accurate_and_saturates(bfloat16_gpu):
    x = np.array([*np.linspace(-30, 30, 1001), -np.inf, -200, 200, np.inf, np.nan], np.float32)
    values = bfloat16_gpu.array(x)
    bfloat16_gpu.fuse(lambda ops, x: ops.sigmoid(x))(values, out=values)
    result = bfloat16_gpu.to_numpy(values)
    assert_allclose(result, scipy.special.expit(x.astype(float)), rtol=1e-5, atol=1e-37)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "limit"), [("singa", 11), (None, 14)])
def test_a_step_on_the_gpu_has_few_launches(gpu, digits, preset, limit):
    rows = digits.select(np.arange(200))
    assert ours.count_launches(gpu, rows, preset, hidden=40, batch_size=100, k=1) <= limit


def run_random_program(backend, seed, is_captured):
    """Repeat random primitives on overlapping views of several blocks each, and return the memory."""
    generator = np.random.default_rng(seed)
    memory = backend.array(generator.random((4, 39, 76)))
    index = backend.array(generator.permutation(38), np.uint32)
    overlapping = [memory[0, :38, :38], memory[0, 1:, :38], memory[0, :38, 19:57]]
    disjoint = [memory[1, :38, :38], memory[1, :38, 38:], memory[2, 1:, 1:39], memory[3, :38, :38]]
    primitives = [
        lambda a, b, out: backend.add_row(a, b[5], out),
        lambda a, b, out: backend.sigmoid(a, out),
        lambda a, b, out: backend.sigmoid(out, out),
        lambda a, b, out: backend.take_rows(a, index, out),
        lambda a, b, out: backend.sum_rows(a, out[7], 0.05, 0.5),
        lambda a, b, out: backend.sum_rows(a.T, out[7], 0.05, 0.5),
        lambda a, b, out: backend.softmax(a, (30, 8), out),
        lambda a, b, out: backend.softmax(out, 19, out, a[:, :2], b[:, :2], chosen=disjoint[3]),
        lambda a, b, out: backend.mult(a, b, out, 0.02, 0.5),
        lambda a, b, out: backend.mult(a, b.T, out, 0.02, coarse=True),
        lambda a, b, out: backend.mult(a.T, b, out, 0.02, 0.5, coarse=True),
        lambda a, b, out: backend.sum_products([(a, b, 0.02), (b[:9], a[:9], -0.02)], out, True),
    ]
    program = []
    for choice in generator.integers(len(primitives), size=12):
        matrices = [overlapping[generator.integers(3)], *disjoint[:3]]
        operands = [matrices[position] for position in generator.permutation(4)[:3]]
        program.append(functools.partial(primitives[choice], *operands))

    def step():
        for call in program:
            call()

    replay = backend.capture(step) if is_captured else lambda count: [step() for _ in range(count)]
    replay(1)
    backend.write(memory[1], generator.random((39, 76)))
    replay(3)
    return backend.to_numpy(memory)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_scheduling_on_the_gpu_changes_no_result(bfloat16_gpu, monkeypatch, seed):
    from rbmcli.backends.cuda import context

    monkeypatch.setattr(context, "_MAX_STEPS_PER_GRAPH", 2)
    expected = run_random_program(bfloat16_gpu, seed, is_captured=False)
    assert np.isfinite(expected).all()
    assert_array_equal(run_random_program(bfloat16_gpu, seed, is_captured=True), expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cd", "pcd, jumping"])
def test_a_replayed_bfloat16_step_on_the_gpu_equals_the_uncaptured_one(
    bfloat16_gpu, monkeypatch, kind
):
    monkeypatch.setattr(layer, "_MANY_WEIGHTS", 0)
    uncaptured = LEARNERS[kind](bfloat16_gpu)
    run_steps(uncaptured, uncaptured.feed.steps)
    replayed = LEARNERS[kind](bfloat16_gpu)
    list(descend(replayed, TrainingState()))
    result, expected = (
        bfloat16_gpu.to_numpy(learner.rbm.parameters.flat) for learner in (replayed, uncaptured)
    )
    assert_array_equal(result, expected)
