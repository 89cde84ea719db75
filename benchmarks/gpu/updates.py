"""Time per update and per kernel, for rbm and for compiled PyTorch and JAX.

Each contender compiles in a process of its own, all at once. They are then timed one at a time.
"""

import argparse
import collections
import importlib
import multiprocessing
import os
import statistics
import time
import traceback

from ..harness import require, table
from .workloads import WORKLOADS, make_rows

TIMED_EPOCH_COUNT = 5
PEAK_MATMUL_COUNT = 10
SETUP_TIMEOUT = 120  # seconds
MEASUREMENT_TIMEOUT = 30  # seconds
MAX_ERROR_DIFFERENCE = 0.1
TOY_WORKLOADS = "singa", "table"
TRAINER_MODULES = {"rbm": "rbm_trainer", "torch": "torch_peer", "jax": "jax_peer"}


def list_variants(workload, is_toy):
    """Return the contenders' names. Each is a library, followed by its non-default settings."""
    peers = ["torch", "jax"] if is_toy else ["torch", "torch autotune", "jax", "jax rbg"]
    return ["rbm", *peers, *(["torch gumbel", "jax gumbel"] if workload.category_count else [])]


def build_trainer(workload, variant):
    module = importlib.import_module(f".{TRAINER_MODULES[variant.split()[0]]}", __package__)
    return module.build_trainer(workload, *make_rows(workload), variant)


def time_updates(train_epoch, workload):
    """Return the median microseconds per update, and the last epoch's reconstruction error."""
    seconds = []
    for _ in range(TIMED_EPOCH_COUNT):
        start = time.perf_counter()
        error = train_epoch()
        seconds.append(time.perf_counter() - start)
    return {"microseconds": 1e6 * statistics.median(seconds) / workload.batch_count, "error": error}


def profile_kernels(train_epoch, workload):
    """Return (name, launches per update, microseconds per launch) for each kernel, by first launch.

    PyTorch's profiler records every kernel of the process, whichever library launched it.
    """
    import torch

    if not torch.cuda.is_available():
        return {}
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        train_epoch()
    durations = collections.defaultdict(list)
    for event in sorted(profiler.events(), key=lambda event: event.time_range.start):
        if event.device_type == torch.autograd.DeviceType.CUDA:
            durations[event.name].append(event.time_range.elapsed_us())
    kernels = [
        (name[:70], len(times) / workload.batch_count, statistics.median(times))
        for name, times in durations.items()
        if len(times) >= workload.batch_count
    ]
    return {"kernels": kernels}


def serve_contender(connection, workload, variant):
    """Compile, report that, and then run each measurement that the parent sends."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "4"
    try:
        start = time.perf_counter()
        train_epoch = build_trainer(workload, variant)
        train_epoch()
        connection.send({"setup_seconds": time.perf_counter() - start})
        while measure := connection.recv():
            connection.send(measure(train_epoch, workload))
    except Exception:
        connection.send({"failure": traceback.format_exc()})


def measure_contenders(contenders, setup_timeout):
    """Yield (workload, variant, result) for each (workload, variant), as soon as it is measured."""
    context = multiprocessing.get_context("spawn")
    workers = []
    for workload, variant in contenders:
        connection, child_connection = context.Pipe()
        process = context.Process(
            target=serve_contender, args=(child_connection, workload, variant)
        )
        process.start()
        child_connection.close()
        workers.append((process, connection))
    deadline = time.monotonic() + setup_timeout
    results = [receive_result(*worker, deadline - time.monotonic()) for worker in workers]
    for contender, (process, connection), result in zip(contenders, workers, results, strict=True):
        for measure in (time_updates, profile_kernels):
            if "failure" not in result:
                connection.send(measure)
                result |= receive_result(process, connection, MEASUREMENT_TIMEOUT)
        process.kill()
        yield *contender, result


def receive_result(process, connection, timeout):
    try:
        if connection.poll(max(timeout, 0)):
            return connection.recv()
    except EOFError:
        return {"failure": "The process exited."}
    process.kill()
    return {"failure": "The process timed out."}


def measure_matmul_peak(size):
    """Return the operations per second of a square bfloat16 matmul of random values in PyTorch."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    left, right = torch.randn(2, size, size, device=device, dtype=torch.bfloat16)
    seconds = []
    for _ in range(TIMED_EPOCH_COUNT):
        start = time.perf_counter()
        for _ in range(PEAK_MATMUL_COUNT):
            product = left @ right
        product[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return PEAK_MATMUL_COUNT * 2 * size**3 / min(seconds)


def print_result(workload, variant, result):
    if "microseconds" in result:
        timing = f"{result['microseconds']:,.1f} µs per update, error {result['error']:.4g}"
        print(f"{workload.name}, {variant}: {timing}, set-up {result['setup_seconds']:.0f} s")
    if "failure" in result:
        print(f"{workload.name}, {variant}: {result['failure']}")


def print_kernels(workload, results, variants):
    for variant in variants:
        kernels = results[variant].get("kernels", [])
        print(f"{workload.name}, {variant}: {sum(count for _, count, _ in kernels):.0f} launches")
        for name, count, microseconds in kernels:
            print(f"  {count:5.1f} x {microseconds:7.1f} µs  {name}")


def summarize_workload(workload, results, peak):
    """Return the workload's row in the summary table, and whether every peer's fit agrees."""
    timed = {variant: result for variant, result in results.items() if "microseconds" in result}
    own = timed.pop("rbm", None)
    if own is None:
        return (workload.name, "failed", "", "", "", ""), False
    peak_fraction = f"{workload.flop_count / (own['microseconds'] * 1e-6) / peak:.0%}"
    fastest = sorted(timed, key=lambda variant: timed[variant]["microseconds"])[:1]
    print_kernels(workload, results, ["rbm", *fastest])
    peer_cells = "", "", ""
    for variant in fastest:
        microseconds = timed[variant]["microseconds"]
        peer_cells = variant, f"{microseconds:,.1f}", f"{microseconds / own['microseconds']:.2f}x"
    differences = [abs(result["error"] / own["error"] - 1) for result in timed.values()]
    agrees = all(difference < MAX_ERROR_DIFFERENCE for difference in differences)
    return (workload.name, f"{own['microseconds']:,.1f}", *peer_cells, peak_fraction), agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="default: all of them")
    parser.add_argument(
        "--toy", action="store_true", help="use sizes that the host stand-in can run"
    )
    parser.add_argument("--no-peers", action="store_true", help="time only rbm")
    options = parser.parse_args()
    names = options.workloads or (TOY_WORKLOADS if options.toy else WORKLOADS)
    workloads = [WORKLOADS[name].shrink() if options.toy else WORKLOADS[name] for name in names]
    contenders = [
        (workload, variant)
        for workload in workloads
        for variant in (["rbm"] if options.no_peers else list_variants(workload, options.toy))
    ]
    results = {workload: {} for workload in workloads}
    for workload, variant, result in measure_contenders(contenders, SETUP_TIMEOUT):
        print_result(workload, variant, result)
        results[workload][variant] = result

    peak = measure_matmul_peak(64 if options.toy else 8192)
    print(f"\nThe matmul peak is {peak / 1e12:,.0f} TFLOP/s in bfloat16.\n")
    summaries = [summarize_workload(workload, results[workload], peak) for workload in workloads]
    print()
    header = "Workload", "rbm, µs", "Fastest peer", "Peer, µs", "Ratio", "Fraction of peak"
    table(header, [row for row, _ in summaries])
    require(all(agrees for _, agrees in summaries), "rbm failed, or a peer's fit differs from it")
    has_failures = any("failure" in one for group in results.values() for one in group.values())
    require(not has_failures, "a contender failed")


if __name__ == "__main__":
    main()
