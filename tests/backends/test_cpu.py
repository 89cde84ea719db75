"""What is particular to the tuned CPU path: its threads and its kernel cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rbmcli
from benchmarks.harness import ROOT
from rbmcli.backends import parallel_map, select_backend
from rbmcli.backends.cpu import cache, layout

SIGMOID = """
import logging, sys
from rbmcli.backends import select_backend
logging.basicConfig(level=logging.INFO)
backend = select_backend("cpu")
print(backend.sigmoid(backend.zeros(1))[0], "rbmcli.backends.cpu.kernels" in sys.modules)
"""


def python(code, **env):
    env = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in env.items()}
    return subprocess.run(
        [sys.executable, "-c", code],
        env=env,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )


def weights(digits, threads):
    return rbmcli.train(digits, hidden=70, epochs=2, threads=threads).layers[0].weights


@pytest.mark.slow
def test_results_do_not_depend_on_the_thread_count(digits):
    assert_array_equal(weights(digits, 1), weights(digits, 5))


@pytest.mark.slow
def test_two_python_threads_can_train_at_once(digits):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(weights, [digits] * 2, [2, 2])
    assert_array_equal(first, second)


@pytest.mark.slow
def test_the_precision_option_affects_training_but_not_features_or_free_energies(digits):
    def train(**options):
        return rbmcli.train(digits, preset="singa", hidden=100, epochs=1, **options)

    model, exact = train(), train(precision="float32")
    assert_array_equal(train(precision="tf32").layers[0].weights, exact.layers[0].weights)
    errors = [one.history[0]["reconstruction_error"] for one in (model, exact)]
    assert errors[0] != errors[1] == pytest.approx(errors[0], rel=0.003)
    for call in (
        lambda **options: rbmcli.transform(model, np.tile(digits.values, (3, 1)), **options),
        lambda **options: rbmcli.evaluate(model, digits, method="none", **options),
    ):
        np.testing.assert_equal(call(), call(precision="float32"))


def test_inputs_far_from_zero_are_never_rounded(rng):
    rows = rng.normal(1000, 1, (1000, 200))
    options = {"hidden": 200, "epochs": 2, "visible_units": "gaussian", "scale": "none"}
    options |= {"algorithm": "cd", "k": 1, "sample_visible": False, "learning_rate": 1e-4}
    first, second = (rbmcli.train(rows, precision=x, **options) for x in ("bfloat16", "float32"))
    assert_array_equal(first.layers[0].weights, second.layers[0].weights)


def test_the_callers_denormals_survive():
    backend = select_backend("cpu")
    backend.sigmoid(backend.zeros(1))
    assert np.float32(1e-40) * np.float32(2) > 0


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_train():
    code = """
import os, rbmcli
def train():
    return rbmcli.train(hidden=64, epochs=1, algorithm="cd", threads=2).layers[0].weights
first = train()
if os.fork() == 0:
    os._exit(0 if (train() == first).all() else 1)
print(os.wait()[1])
"""
    assert python(code).stdout == "0\n"


@pytest.mark.slow
def test_kernels_compile_once_with_a_notice_and_again_if_damaged(tmp_path):
    cold, warm = (python(SIGMOID, RBM_CACHE_DIR=tmp_path) for _ in range(2))
    assert (cold.stdout, warm.stdout) == ("0.5 True\n", "0.5 False\n")
    assert (cold.stderr.count("Compiling"), warm.stderr) == (1, "")
    for file in tmp_path.rglob("*.gz"):
        file.write_bytes(file.read_bytes()[:-40])
    assert python(SIGMOID, RBM_CACHE_DIR=tmp_path).stdout == "0.5 True\n"


def test_a_home_that_cannot_be_written_still_works(tmp_path):
    (tmp_path / "home").write_text("a file, so that not even root can make a folder here")
    assert (
        python(SIGMOID, HOME=tmp_path / "home", XDG_CACHE_HOME="", RBM_CACHE_DIR="").stdout
        == "0.5 True\n"
    )


def test_help_imports_nothing_heavy():
    assert python("import sys, rbmcli.cli; print('numpy' in sys.modules)").stdout == "False\n"


@pytest.mark.slow
@pytest.mark.skipif(not layout.FEATURES.get("avx2"), reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize(("processor", "bits"), [("avx2", 256), ("generic", 128)])
def test_the_contract_holds_when_built_for_a_lesser_processor(processor, bits):
    paths = [
        str(ROOT / "tests/backends" / name) for name in ("test_contract.py", "test_cpu_matmul.py")
    ]
    code = f"""
import pytest
from rbmcli.backends import select_backend
print(select_backend("cpu").description)
raise SystemExit(pytest.main([*{paths!r}, "-q", "-k", "cpu", "-p", "no:cacheprovider"]))
"""
    assert f"{bits}-bit vectors" in python(code, RBM_PROCESSOR=processor).stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_compiles_can_compile(tmp_path):
    code = """
import os, signal, threading
from rbmcli.backends import select_backend
from rbmcli.backends.cpu import cache, layout
backend = select_backend("cpu")
threading.Thread(target=backend.sigmoid, args=[backend.zeros(1)]).start()
while not cache._lock.locked():
    pass
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(backend.gt(backend.zeros(1), 1.0)[0]))
print(os.wait()[1])
"""
    assert python(code, RBM_CACHE_DIR=tmp_path).stdout == "0\n"


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_can_train():
    code = """
import threading, numpy as np, rbmcli
np.save("large.npy", np.tile(rbmcli.read("mnist-5k").values, (18, 1)))  # so that it streams
def train():
    threading.main_thread().join()
    print(len(rbmcli.train("large.npy", "model.h5", hidden=64, epochs=1, threads=2).history))
threading.Thread(target=train).start()
"""
    done = python(code)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_another_compiler_gets_other_kernels(monkeypatch):
    monkeypatch.setattr(cache.llvmlite, "__version__", "0.1")
    other = cache._fingerprint.__wrapped__()
    monkeypatch.undo()
    assert other != cache._fingerprint.__wrapped__() == cache._fingerprint()


@pytest.mark.slow
def test_compiling_deletes_only_the_kernels_that_have_long_gone_unused(tmp_path):
    python(SIGMOID, RBM_CACHE_DIR=tmp_path)
    used = set(tmp_path.rglob("*.gz"))
    unused, foreign = tmp_path / "kernels/work-0123.o.gz", tmp_path / "kernels/notes.txt"
    for path in (*used, unused, foreign):
        path.touch()
        os.utime(path, (0, 0))
    python(SIGMOID + "backend.gt(backend.zeros(1), 1.0)", RBM_CACHE_DIR=tmp_path)
    assert used < set(tmp_path.rglob("*.gz"))
    assert (unused.exists(), foreign.exists()) == (False, True)


@pytest.mark.parametrize("count", [0, 1, 5, 1000])
def test_a_parallel_map_keeps_the_order_and_passes_on_a_failure(count):
    assert parallel_map(str, range(count), 3) == list(map(str, range(count)))
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(count, -1, -1), 3)
