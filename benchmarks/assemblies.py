"""Recovers planted cell assemblies from a synthetic recording, with xReLU units on default settings.

    python -m benchmarks.assemblies [CELL_COUNT [ASSEMBLY_COUNT [SEED]]]

Each cell has a log-normal baseline rate and belongs to one assembly on average, so assemblies overlap.
In each frame an assembly is active independently, with a random strength, and adds its weights to its
cells' log-odds of a spike.
"""

import sys
import time
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

import rbmcli

from .harness import table

FRAME_COUNT = 5000
ACTIVE_FRACTION = 0.05
MIN_CORRELATION = 0.9


class Recording(NamedTuple):
    spikes: np.ndarray
    """Shape (frames, cells)."""
    weights: np.ndarray
    """Shape (cells, assemblies)."""


def generate_recording(cell_count, assembly_count, seed, frame_count=FRAME_COUNT):
    generator = np.random.default_rng(seed)
    shape = cell_count, assembly_count
    is_member = generator.random(shape) < generator.uniform(0.5, 1.5, shape[1]) / assembly_count
    weights = (is_member * generator.uniform(1.5, 3.5, shape)).astype(np.float32)
    baselines = generator.normal(-3.5, 0.5, cell_count).astype(np.float32)
    shape = frame_count, assembly_count
    strengths = (generator.random(shape) < ACTIVE_FRACTION) * generator.uniform(0.6, 1.4, shape)
    batches = []
    for batch in np.array_split(strengths.astype(np.float32), 20):
        rates = expit(batch @ weights.T + baselines)
        batches.append(generator.random(rates.shape, np.float32) < rates)
    return Recording(np.vstack(batches).view(np.uint8), weights)


def match_assemblies(planted_weights, learned_weights):
    """Return each assembly's absolute weight correlation with its unit, in a one-to-one matching."""
    count = planted_weights.shape[1]
    correlations = np.abs(np.corrcoef(planted_weights.T, learned_weights.T)[:count, count:])
    return correlations[linear_sum_assignment(correlations, maximize=True)]


def report_recovery(cell_count=20_000, assembly_count=50, seed=1):
    recording = generate_recording(cell_count, assembly_count, seed)
    start = time.process_time()
    model = rbmcli.train(recording.spikes, hidden_units="xrelu", hidden=assembly_count * 3 // 2)
    seconds = time.process_time() - start
    correlations = match_assemblies(recording.weights, model.layers[0].weights)
    rows = [
        ("Assemblies", assembly_count),
        (f"Recovered at r > {MIN_CORRELATION}", (correlations > MIN_CORRELATION).sum()),
        ("Median r", f"{np.median(correlations):.3f}"),
        ("Lowest r", f"{correlations.min():.3f}"),
        ("CPU seconds to train", f"{seconds:.0f}"),
    ]
    table(("Figure", "Value"), rows)


if __name__ == "__main__":
    report_recovery(*map(int, sys.argv[1:]))
