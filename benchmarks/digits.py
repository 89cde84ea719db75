"""Quality on MNIST, and what the commands cost as whole processes."""

import itertools
import sys
import tempfile
import time

import numpy as np

import rbmcli

from .harness import ROOT, mnist, rbm, rounded, table

PUBLISHED = (17.920, 10.966, 9.599, 8.900, 8.477, 8.188, 7.975, 7.823, 7.691, 7.588)


def quality():
    from sklearn.linear_model import LogisticRegression

    train, test = rbmcli.read(mnist(), limit=50_000), rbmcli.read(mnist("test"))
    tutorial = [rbmcli.train(train, preset="singa", seed=seed) for seed in range(5)]
    curves = [[record["reconstruction_error"] for record in model.history] for model in tutorial]
    rows = [("Published", *PUBLISHED), ("Seed 0", *(f"{error:.3f}" for error in curves[0]))]
    table(("Epoch", *range(1, 11)), rows)
    worst = max(abs(e / p - 1) for curve in curves for e, p in zip(curve, PUBLISHED, strict=True))
    print(f"Largest difference over 5 seeds: {worst:.2%}\n")

    rows = []
    quick = rbmcli.train(train, hidden=1000, epochs=2, algorithm="cd")
    models = {
        "--preset singa": tutorial[0],
        "--hidden 1000 --epochs 2 --algorithm cd": quick,
        "defaults": rbmcli.train(train),
    }
    for name, model in models.items():
        features = rbmcli.transform(model, train)
        classifier = LogisticRegression(max_iter=1000).fit(features, train.labels)
        accuracy = classifier.score(rbmcli.transform(model, test), test.labels)
        rows.append(
            (name, f"{rbmcli.reconstruct(model, test).errors.mean():.3f}", f"{accuracy:.2%}")
        )
    table(("Settings", "Test reconstruction error", "Logistic regression"), rows)


def estimators():
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import BernoulliRBM

    from rbmcli.sklearn import RBM

    train, test = rbmcli.read(mnist(), limit=20_000), rbmcli.read(mnist("test"))
    x, held_out, rows = train.values / np.float32(255), test.values / np.float32(255), []
    for batch, kind in itertools.product((10, 100), (RBM, BernoulliRBM)):
        runs = []
        for seed in range(3):
            start = time.perf_counter()
            fitted = kind(batch_size=batch, n_iter=3, random_state=seed).fit(x)
            seconds = time.perf_counter() - start
            classifier = LogisticRegression(max_iter=100, tol=1e-3).fit(
                fitted.transform(x), train.labels
            )
            runs.append((seconds, 100 * classifier.score(fitted.transform(held_out), test.labels)))
        seconds, accuracy = np.transpose(runs)
        rows.append(
            (
                batch,
                kind.__name__,
                f"{np.median(seconds):.2f}",
                f"{accuracy.mean():.2f}% ± {accuracy.std(ddof=1) / 3**0.5:.2f}",
            )
        )
    table(("Batch", "Estimator", "Seconds to fit", "Logistic regression"), rows)


def commands():
    with tempfile.TemporaryDirectory() as folder:
        one_epoch = "train", "--epochs", 1, "--force"
        cases = {
            "rbm train --epochs 1, compiling": one_epoch,
            "rbm train --epochs 1": one_epoch,
            "rbm sample, compiling": ("sample",),
            "rbm sample": ("sample",),
            "rbm train mnist --preset singa": ("train", mnist(), "--preset", "singa", "--force"),
            "rbm --help": ("--help",),
            "rbm info": ("info",),
            "rbm reconstruct image seven.png": (
                "reconstruct",
                "image",
                ROOT / "docs/pictures/seven.png",
            ),
        }
        rows = []
        for name, arguments in cases.items():
            seconds, memory, _ = rbm(*arguments, folder=folder, env={"RBM_CACHE_DIR": folder})
            rows.append((name, rounded(seconds), f"{memory:.0f}"))
    table(("Command", "Seconds", "Peak MB"), rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("commands", "quality", "estimators"):
        globals()[part]()
