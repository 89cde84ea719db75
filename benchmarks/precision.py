"""Whether 16-bit matmul operands change what MNIST's models learn, by more than the seed does."""

from functools import partial

import numpy as np

import rbmcli

from .digits import PUBLISHED
from .harness import mnist, table

_AIS_SIZE = {"chains": 200, "steps": 5000}


def measure_metrics(train, test, **options):
    tutorial = rbmcli.train(train, preset="singa", **options).history
    errors = np.array([record["reconstruction_error"] for record in tutorial])
    model = rbmcli.train(train, binarize="threshold", **options)
    likelihood = rbmcli.evaluate(model, test, precision="float32", **_AIS_SIZE)["log_likelihood"]
    ink = rbmcli.sample(model, 1000, steps=500, **options).mean() / 255
    stack = rbmcli.train(train, hidden=(500, 500, 2000), epochs=2, algorithm="cd", **options)
    classifier = rbmcli.finetune(stack, train, epochs=6, **options)
    return {
        "singa: last error": errors[-1],
        "singa: widest gap from the tutorial, %": 100 * np.abs(errors / PUBLISHED - 1).max(),
        "defaults: test log-likelihood": likelihood,
        "defaults: ink in samples, %": 100 * ink,
        "classifier: test error, %": 100 * rbmcli.evaluate(classifier, test)["error_rate"],
    }


def summarize(runs):
    """Return the mean and the standard deviation of each metric, as text."""
    values = np.array([list(run.values()) for run in runs])
    pairs = zip(values.mean(0), values.std(0, ddof=1), strict=True)
    return [f"{mean:.3f} ± {deviation:.3f}" for mean, deviation in pairs]


def compare_precisions(measure):
    """Print a table of `measure(precision=, seed=)` over three seeds."""
    columns = {}
    for precision in ("bfloat16", "float32"):
        runs = [measure(precision=precision, seed=seed) for seed in range(3)]
        columns[precision] = summarize(runs)
    table(("Three seeds", *columns), zip(runs[0], *columns.values(), strict=True))


def measure_log_z(model, test, **options):
    return {"log Z of one model": rbmcli.evaluate(model, test, **_AIS_SIZE, **options)["log_z"]}


def main():
    train, test = rbmcli.read(mnist(), limit=50_000), rbmcli.read(mnist("test"))
    compare_precisions(partial(measure_metrics, train, test))
    compare_precisions(partial(measure_log_z, rbmcli.train(train, binarize="threshold"), test))


if __name__ == "__main__":
    main()
