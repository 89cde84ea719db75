"""The default model of 160 retinal cells: its population activity, and the time to sample it.

Thirty percent of the stimulus's repeats are held out. Arguments are seeds; the default is 0.
"""

import sys
import time

import numpy as np
import scipy.io

import rbmcli

from .harness import THREADS, machine, need_data, table

TEST_REPEAT_COUNT = 89
SAMPLE_COUNT = 100_000
COMPUTE = {"device": "cpu", "threads": THREADS}


def read_retina():
    """Return the training rows and the test rows. Each row is one time bin."""
    repeats = scipy.io.loadmat(need_data("neurons/retina.mat"))["bint"].transpose(0, 2, 1)
    test, train = np.split(np.random.default_rng(0).permutation(len(repeats)), [TEST_REPEAT_COUNT])
    return tuple(repeats[np.sort(indices)].reshape(-1, 160) for indices in (train, test))


def describe_activity(rows):
    counts = rows.sum(1)
    return f"{np.mean(counts == 0):.3f}", f"{counts.mean():.2f}", f"{np.mean(counts >= 20):.4f}"


def main(seeds):
    print(machine())
    train, test = read_retina()
    results = [("Test rows", *describe_activity(test), "", "", "", "")]
    for seed in seeds:
        start = time.perf_counter()
        model = rbmcli.train(train, seed=seed, **COMPUTE)
        training_end = time.perf_counter()
        samples = rbmcli.sample(model, SAMPLE_COUNT, seed=seed, **COMPUTE)
        seconds = f"{training_end - start:.0f}", f"{time.perf_counter() - training_end:.0f}"
        log_likelihood = rbmcli.evaluate(model, test, **COMPUTE)["log_likelihood"]
        verdict = rbmcli.compare(None, test, samples=samples, **COMPUTE)["verdict"]
        activity = describe_activity(samples)
        results.append((f"Seed {seed}", *activity, f"{log_likelihood:.2f}", *seconds, verdict))
    header = "", "P(0)", "Mean count", "P(≥ 20)", "Nats", "Training, s", "Sampling, s", "Comparison"
    table(header, results)


if __name__ == "__main__":
    main(map(int, sys.argv[1:] or [0]))
