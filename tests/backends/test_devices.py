"""Choosing a device, and saying why one is unusable."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli import rows
from rbmcli.backends import NumpyBackend, devices, select_backend
from rbmcli.learn import order

from .. import cuda_on_host


@pytest.fixture
def no_real_gpu(has_gpu):
    if has_gpu:
        pytest.skip("needs a machine without a GPU")


def test_without_cupy_a_card_is_refused_and_auto_takes_the_cpu(rbm, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "CuPy is not installed" in rbm.fails("train --device gpu")
    assert "CuPy is not installed" in rbm("devices").stdout
    assert select_backend("auto").device == "cpu"


def test_a_missing_driver_or_card_is_named(rbm, no_real_gpu, gpu, monkeypatch):
    def failing(text):
        def count():
            raise cuda_on_host.CudaError(text)

        monkeypatch.setattr(cuda_on_host.CUPY.cuda.runtime, "getDeviceCount", count)
        return rbm.fails("train --device gpu")

    assert "no gpu:3: this machine has gpu:0 to gpu:1" in rbm.fails("train --device gpu:3")
    assert "sees no GPU" in failing("cudaErrorNoDevice: no CUDA-capable device is detected")
    assert "Update the driver" in failing(
        "cudaErrorInsufficientDriver: CUDA driver version is insufficient"
    )
    monkeypatch.setattr(devices, "_has_driver", lambda: False)
    assert "no NVIDIA driver" in rbm.fails("train --device gpu")


def test_auto_takes_the_gpu_only_for_large_jobs(gpu):
    assert select_backend("auto", 1e13).device == "gpu:0"
    assert isinstance(select_backend("auto", 1e6), NumpyBackend)


@pytest.fixture
def stand_in(no_real_gpu, gpu):
    return cuda_on_host.CUPY.cuda


def in_new_thread(call):
    """It has no context and no backend yet."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_a_second_card_opens_no_context_on_the_first_and_the_callers_comes_back(stand_in):
    def work():
        backend = select_backend("gpu:1")
        backend.sigmoid(backend.zeros(3))
        opened = set(cuda_on_host.OPENED)
        stand_in.Device(0).use()
        backend.zeros(3)
        return opened, stand_in.driver.ctxGetCurrent()

    cuda_on_host.OPENED.clear()
    assert in_new_thread(work) == ({1}, 1)


def test_a_threads_handle_is_freed_when_it_ends(stand_in):
    gc.collect()
    before = set(cuda_on_host.HANDLES)
    assert in_new_thread(lambda: select_backend("gpu") and set(cuda_on_host.HANDLES)) > before
    gc.collect()
    assert set(cuda_on_host.HANDLES) == before


def test_a_cache_that_cannot_be_made_is_named_and_auto_goes_on(stand_in, monkeypatch):
    def count():
        raise PermissionError(13, "Permission denied", ".cupy")

    monkeypatch.setattr(stand_in.runtime, "getDeviceCount", count)
    assert select_backend("auto").device == "cpu"
    with pytest.raises(rbmcli.DeviceError, match="CUPY_CACHE_DIR"):
        select_backend("gpu")


def test_a_card_that_cannot_compile_fails_before_the_data_is_read(stand_in, monkeypatch):
    from rbmcli.backends.cuda import compiler, context

    def fail(_):
        raise cuda_on_host.CudaError("libnvrtc not found")

    monkeypatch.setattr(cuda_on_host.RawKernel, "compile", fail)
    monkeypatch.setattr(context, "compile_kernel", compiler.compile_kernel.__wrapped__)
    with pytest.raises(rbmcli.DeviceError, match="cannot compile"):
        in_new_thread(lambda: rbmcli.train("absent.npy", device="gpu"))
    assert not in_new_thread(rbmcli.devices)[1].usable


def test_a_cublas_of_another_cuda_is_named(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in.runtime, "runtimeGetVersion", lambda: 12090)
    with pytest.raises(rbmcli.DeviceError, match=r"CUDA 12, but the cuBLAS.*CUDA 13"):
        in_new_thread(lambda: select_backend("gpu"))


def test_the_hosts_memory_is_not_blamed_on_the_card(gpu):
    class Huge:
        def __array__(self, *_, **__):
            raise MemoryError

    with pytest.raises(MemoryError):
        gpu.write(gpu.zeros(3), Huge())


@pytest.mark.slow
def test_a_streamed_array_stays_on_the_card_if_it_fits(gpu, digits, monkeypatch):
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", 100)
    monkeypatch.setattr(order, "_VALUES_PER_WINDOW", 784 * 20)
    np.save("some.npy", digits.values[:50].astype(float))
    options = {
        "hidden": 4,
        "epochs": 2,
        "algorithm": "cd",
        "batch_size": 10,
        "precision": "float32",
    }
    windows, prefetch = [], gpu.prefetch
    monkeypatch.setattr(gpu, "prefetch", lambda values: windows.append(1) or prefetch(values))
    held = rbmcli.train("some.npy", device="gpu", **options)
    assert not windows
    monkeypatch.setattr(gpu, "has_room", lambda size: False)
    streamed = rbmcli.train("some.npy", device="gpu", **options)
    assert windows
    assert_allclose(held.layers[0].weights, streamed.layers[0].weights, atol=1e-6)


def two_ranks(other):
    """This is the second. `other` gives the first one's part of a gathering, from ours."""
    return SimpleNamespace(size=2, local_size=2, local_rank=1, gather=lambda x: [other(x), x])


def test_two_ranks_on_one_card_are_refused(stand_in):
    def on_card(number):
        def other(value):
            is_card = isinstance(value, tuple) and isinstance(value[1], str)
            return (value[0], stand_in.runtime.deviceGetPCIBusId(number)) if is_card else value

        return devices.share_of_machine(two_ranks(other), "gpu")

    assert on_card(0)["device"] == "gpu:1"
    with pytest.raises(rbmcli.DeviceError, match="share a card"):
        on_card(1)


@pytest.mark.parametrize(
    ("others", "quota", "threads"), [(range(8), 8, 4), (range(8, 16), 16, 8), (range(8), 2, 1)]
)
def test_ranks_divide_the_cores_that_they_share(monkeypatch, others, quota, threads):
    monkeypatch.setattr(devices, "get_allowed_cores", lambda: set(range(8)))
    monkeypatch.setattr(devices, "get_default_thread_count", lambda: 8)
    monkeypatch.setattr(devices, "read_cpu_limit", lambda: quota)
    team = two_ranks(lambda value: (value[0], set(others)))
    assert devices.share_of_machine(team)["threads"] == threads
