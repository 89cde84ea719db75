"""Time and memory where the work should follow a small part of the input: few gaps, or many categories."""

import contextlib
import tempfile
import time

import numpy as np
import pandas

import rbmcli

from .harness import mnist, rbm, rounded, table


def few_gaps():
    rows = rbmcli.read(mnist(), limit=10_000).values.astype(np.float32)
    model = rbmcli.train(rows, epochs=2, infer_missing=True)
    rows[::500, 400] = np.nan
    for call in (rbmcli.impute, rbmcli.transform):
        for name, some in (("10,000 digits", rows), ("those 20 alone", rows[::500])):
            call(model, some)
            start = time.perf_counter()
            call(model, some)
            yield f"{call.__name__}, 20 gaps: {name}", rounded(time.perf_counter() - start), ""


def commands():
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(97_000, 3)) @ generator.normal(size=(3, 8))
    numbers += generator.normal(size=numbers.shape)
    pandas.DataFrame(numbers.round(3), columns=list("abcdefgh")).to_csv("tall.csv", index=False)
    shops = generator.permutation(np.arange(10_000) % 3000)
    frame = pandas.DataFrame(
        {"shop": [f"shop {n}" for n in shops], "x": shops % 7 + numbers[:10_000, 0]}
    )
    frame.to_csv("wide.csv", index=False)
    frame.mask(generator.random(frame.shape) < 0.1).to_csv("gaps.csv", index=False)
    training = "--epochs", 1, "--weight-decay", 0.001, "--no-balance", "--force"
    for name, setting_up, line in (
        ("evaluate 97,000 rows of 8 columns", ["tall.csv"], "evaluate tall.csv --method none"),
        (
            "impute 10,000 rows with 3,000 categories",
            ["wide.csv", "--column", "shop=categorical"],
            "impute gaps.csv -o filled.csv",
        ),
    ):
        rbm("train", *setting_up, *training)
        rbm(*line.split())  # compiles
        seconds, megabytes, _ = rbm(*line.split())
        yield name, rounded(seconds), f"{megabytes:.0f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table(("Call", "Seconds", "Peak MB"), [*few_gaps(), *commands()])
