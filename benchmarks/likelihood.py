"""Test likelihoods under `--preset generative`, samples, and imputation."""

import sys
import time

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import rbmcli

from .harness import ROOT, mnist, need_data, table


def measure(name, train, test, **options):
    start = time.perf_counter()
    model = rbmcli.train(train, preset="generative", optimizer="sgd", **options)
    seconds = time.perf_counter() - start
    figures = rbmcli.evaluate(model, test, reverse=True)
    text = f"{figures['log_likelihood']:.3f}, exact"
    if interval := figures.get("log_likelihood_interval"):
        text = (
            f"{figures['log_likelihood']:.2f} by AIS ({interval[0]:.2f} to {interval[1]:.2f});"
            f" reverse {figures['reverse_log_likelihood']:.2f}"
        )
    return model, (name, text, f"{figures['independent_log_likelihood']:.2f}", f"{seconds:.0f}")


def samples(model, train, name):
    (ROOT / "out").mkdir(exist_ok=True)
    rbmcli.sample(model, 100, ROOT / f"out/{name}.png")
    drawn = rbmcli.sample(model, 1000, means=True).reshape(1000, -1)
    nearest = (
        KNeighborsClassifier().fit(train.values.astype(np.float32), train.labels).predict(drawn)
    )
    print(
        f"Of 1,000 {name}, model-labelled by 5 nearest neighbours, digits 0 to 9:",
        np.bincount(nearest, minlength=10),
    )


def imputation(model, train, test):
    hidden = np.random.default_rng(0).random(test.values.shape).argsort(1) < test.width // 2
    filled = rbmcli.impute(model, test, mask=hidden).reshape(hidden.shape)
    ours, means = (
        np.square((guess - test.values) / 255)[hidden].mean()
        for guess in (filled, train.values.mean(0))
    )
    print(
        f"Squared error on the removed half of the pixels: {ours:.4f}; column means {means:.4f}"
        f" ({ours / means:.0%})"
    )


def chosen(name, suffix, is_careful):
    """The decay is chosen on validation rows with a short run, and then the length and the size.

    If it `is_careful`, a model whose estimate reverse AIS doubts comes last.
    """
    train, valid, test = (
        rbmcli.read(need_data(f"tables/{name}.{part}.data{suffix}"))
        for part in ("train", "valid", "test")
    )

    def attempt(updates, hidden, decays):
        options = {"epochs": round(updates * 100 / len(train)), "hidden": hidden, **decays}
        model = rbmcli.train(train, preset="generative", optimizer="sgd", **options)
        figures = rbmcli.evaluate(
            model, valid, chains=400 if is_careful else None, steps=1500, reverse=is_careful
        )
        print(f"{name}, {options}: {figures['log_likelihood']:.2f} on validation rows")
        return (
            (is_careful and figures["reliable"], figures["log_likelihood"]),
            decays,
            options,
            model,
        )

    sparse = [{"weight_decay": 0.2 / len(train), "l1_decay": l1 / len(train)} for l1 in (0.3, 1.5)]
    short = max((attempt(20_000, 256, decays) for decays in [{}, *sparse]), key=lambda run: run[0])
    longer = [attempt(60_000, 500, decays) for decays in [{}, short[1]][: 1 + bool(short[1])]]
    (_, on_valid), _, options, model = max(short, *longer, key=lambda run: run[0])
    figures = rbmcli.evaluate(model, test, reverse=True)
    nats = (figures[f"{way}log_likelihood"] for way in ("", "reverse_", "independent_"))
    settings = ", ".join(f"{key} {value:.4g}" for key, value in options.items())
    return name, settings, *(f"{x:.2f}" for x in (on_valid, *nats)), figures["reliable"]


def tables(names=("mushrooms", "plants", "accidents")):
    header = "Data", "Chosen", "Validation", "Test", "Reverse", "Independent columns", "Reliable"
    for name in names:
        is_mushrooms = name == "mushrooms"  # its sharpest models have modes that AIS misses
        table(header, [chosen(name, "" if is_mushrooms else ".gz", is_mushrooms)])


def digits():
    train, test = rbmcli.read(mnist()), rbmcli.read(mnist("test"))
    rows = [
        measure("nltcs", need_data("tables/nltcs.train.data"), need_data("tables/nltcs.test.data"))[
            1
        ],
        measure(
            "Thresholded MNIST, 16 hidden", train, test, hidden=16, epochs=50, binarize="threshold"
        )[1],
    ]
    model, row = measure(
        "Drawn MNIST, 500 hidden", train, test, hidden=500, epochs=650, binarize="sample"
    )
    wider = {"hidden": 1000, "epochs": 300, "binarize": "sample"}
    rows += [row, measure("Drawn MNIST, 1,000 hidden", train, test, **wider)[1]]
    table(("Data", "Nats per test row", "Independent columns", "Training seconds"), rows)
    samples(model, train, "samples")
    imputation(model, train, test)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("tables", "digits"):
        globals()[part]()
