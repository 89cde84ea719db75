"""The default model of photographs beside probabilistic PCA, on held-out pictures.

The defaults were chosen among ORL's first 32 people, and among CIFAR's first 1,800 pictures.
"""

import time

import numpy as np

import rbmcli

from .harness import need_data, table

SIZES = (5, 10, 20, 40, 60, 100, 150, 200, 300, 400, 600)


def orl():
    faces = rbmcli.read(need_data("faces/orl"), shape="56x46")
    is_held = np.array([int(label[1:]) > 32 for label in faces.labels])
    pictures = faces.values.reshape(-1, 56, 46)
    return pictures[~is_held], pictures[is_held]


def cifar():
    return np.split(np.load(need_data("cifar/train_first2000.npz"))["images"], [1800])


def masks(shape):
    """The right half, and a random half."""
    right = np.broadcast_to(np.arange(shape[1]) >= shape[1] // 2, shape[:2])
    return right, np.random.default_rng(1).random(shape[:2]) < 0.5


def error(filled, pictures, mask):
    return np.sqrt(np.square(filled - pictures.astype(float))[:, mask].mean())


def probabilistic_pca(train, test):
    """Each figure at the size that is best for it on the test pictures, which favours this peer."""
    mean = train.mean(0)
    rows, held = ((x - mean).reshape(len(x), -1) for x in (train, test))
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    variances, width, figures = values**2 / len(rows), rows.shape[1], []
    for size in (size for size in SIZES if size < len(rows) - 1):
        own, noise = variances[:size], variances[size:].sum() / (width - size)
        z = held @ axes[:size].T
        squares = (z**2 / own).sum(1) + ((held**2).sum(1) - (z**2).sum(1)) / noise
        logs = np.log(own).sum() + (width - size) * np.log(noise) + width * np.log(2 * np.pi)
        figures.append([0.5 * (squares.mean() + logs)])
        loadings = axes[:size].T * np.sqrt(own - noise)
        for mask in masks(mean.shape):
            known = ~mask.ravel().repeat(width // mask.size)
            seen = loadings[known]
            z = np.linalg.solve(seen.T @ seen + noise * np.eye(size), seen.T @ held[:, known].T)
            filled = ((loadings @ z).T.reshape(test.shape) + mean).clip(0, 255)
            figures[-1].append(error(filled, test, mask))
    cost, *errors = np.min(figures, 0)
    return -cost, *errors


def ours(train, test, seed):
    start = time.perf_counter()
    model = rbmcli.train(train, seed=seed)
    seconds, figures = time.perf_counter() - start, rbmcli.evaluate(model, test)
    errors = [error(rbmcli.impute(model, test, mask=m), test, m) for m in masks(test.shape[1:])]
    return figures["log_likelihood"], *errors, figures["independent_log_likelihood"], seconds


def likelihood_and_filling():
    rows = []
    for name, (train, test) in (("ORL", orl()), ("CIFAR", cifar())):
        runs = np.array([ours(train, test, seed) for seed in range(3)])
        for method, (nats, *others) in (
            ("defaults", runs.mean(0)),
            ("probabilistic PCA", (*probabilistic_pca(train, test), np.nan, np.nan)),
        ):
            rows.append((name, method, f"{nats:,.1f}", *(f"{x:,.1f}" for x in others)))
    table(("", "", "Nats", "Right half", "Random half", "No hidden units", "Seconds"), rows)


def samples():
    """From all of ORL at its own size. A near copy would be closer to a picture than its likeness is."""
    faces = rbmcli.read(need_data("faces/orl"))
    start = time.perf_counter()
    model = rbmcli.train(faces)
    print(f"All of ORL, at 112x92: trained in {time.perf_counter() - start:.1f} s")
    figures = rbmcli.compare(model, faces)
    checks = figures["checks"].items()
    table(
        ("Check", "Samples", "Real", "Passes"),
        [(name, f"{x['samples']:.2f}", f"{x['real']:.2f}", x["passes"]) for name, x in checks],
    )
    real = faces.values.astype(float)
    drawn = rbmcli.sample(model, 200, means=True).reshape(200, -1).astype(float)
    for name, rows, rank in (("a sample", drawn, 0), ("another picture", real, 1)):
        squares = (rows**2).sum(1)[:, None] - 2 * rows @ real.T + (real**2).sum(1)
        nearest = np.sqrt(np.sort(squares, 1)[:, rank] / real.shape[1])
        print(f"From {name} to the nearest: {np.median(nearest):.1f}, at least {nearest.min():.1f}")


if __name__ == "__main__":
    likelihood_and_filling()
    samples()
