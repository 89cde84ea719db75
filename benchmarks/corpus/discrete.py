"""Trains on discrete data sets, and compares the test likelihood with a Chow-Liu tree's."""

import time

import numpy as np
import scipy.io

import rbmcli

from ..harness import need_data
from . import chow_liu

_DENSITY_SUFFIXES = {
    "nltcs": "",
    "mushrooms": "",
    "plants": ".gz",
    "accidents": ".gz",
    "dna": ".gz",
    "nips": ".gz",
}
_ALIGNMENT_FILES = {"PF00014": "PF00014_mgap6.fasta.gz", "RF00379": "RF00379.fasta.gz"}
DATA_SET_NAMES = (
    *_DENSITY_SUFFIXES,
    "haplotypes805",
    "haplotypes1000",
    "retina",
    "digits",
    *_ALIGNMENT_FILES,
)
_SAMPLE_COUNT = 2000
_RETINA_TRAINING_REPEATS = 240


def load_data_set(name):
    """Return the training rows and the test rows: arrays of 0 and 1, or data sets of sequences."""
    if name in _DENSITY_SUFFIXES:
        paths = (
            f"tables/{name}.{part}.data{_DENSITY_SUFFIXES[name]}" for part in ("train", "test")
        )
        return [np.loadtxt(need_data(path), np.uint8, delimiter=",") for path in paths]
    if name in _ALIGNMENT_FILES:
        return rbmcli.split(need_data(f"proteins/{_ALIGNMENT_FILES[name]}"), 0.1)
    if name == "retina":
        repeats = scipy.io.loadmat(need_data("neurons/retina.mat"))["bint"].transpose(0, 2, 1)
        parts = np.split(repeats, [_RETINA_TRAINING_REPEATS])
        return [part.reshape(-1, repeats.shape[2]) for part in parts]
    if name == "digits":
        parts = rbmcli.split("mnist-5k", 0.2)
        return [(part.values > 127).astype(np.uint8) for part in parts]
    file_name = "haplotypes805.npz" if name == "haplotypes805" else "haplotypes10k.npz"
    with np.load(need_data(f"genomes/{file_name}")) as file:
        return file["x_train"][:, :1000], file["x_test"][:, :1000]


def score_data_set(name, seed, **options):
    """Train with `options`, and return the test likelihood and the samples' errors."""
    training_data, test_data = load_data_set(name)
    start_time = time.perf_counter()
    model = rbmcli.train(training_data, seed=seed, **options)
    seconds = time.perf_counter() - start_time
    metrics = rbmcli.evaluate(model, test_data)
    result = {
        "seconds": seconds,
        "log_likelihood": metrics["log_likelihood"],
        "is_reliable": metrics.get("reliable", True),
        "tree": chow_liu.compute_log_likelihood(*map(_get_codes, (training_data, test_data))),
        "failed_checks": model.sample_check["failed"],
    }
    if isinstance(training_data, np.ndarray):
        samples = rbmcli.sample(model, _SAMPLE_COUNT, seed=seed).reshape(_SAMPLE_COUNT, -1)
        real_covariances = _compute_pair_covariances(training_data)
        errors = _compute_pair_covariances(samples) - real_covariances
        result["covariance_error"] = np.linalg.norm(errors) / np.linalg.norm(real_covariances)
        result["real_means"] = training_data.mean(0)
        result["sample_means"] = samples.mean(0)
    return result


def _get_codes(data):
    """Return an integer array with one column for each site."""
    if isinstance(data, np.ndarray):
        return data.astype(int)
    return data.schema.levels(data.values[:]).astype(int)


def _compute_pair_covariances(rows):
    return np.cov(rows.T, dtype=np.float32)[np.triu_indices(rows.shape[1], 1)]
