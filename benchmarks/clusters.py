"""Default models of clustered data: the samples' shares, and the likelihood. Name parts to run only those."""

import sys
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

import rbmcli

from .harness import mnist, need_data, table
from .synthetic import Prototypes, ising, ising_energies

SEEDS, SAMPLES = range(5), 3000
HEADER = "Data", "Seed", "Seconds", "Samples' shares, %", "Largest gap", "Test nats"
UNTUNED = {
    "2 of 30 bits, 90:10": Prototypes((0.9, 0.1), 30, 0.05, 1),
    "12 of 300 bits, 10% noise": Prototypes(tuple(np.arange(1, 13) / 78), 300, 0.1, 2),
    "30 of 64 bits, 2% noise": Prototypes(tuple(np.tile([1, 2, 3], 10) / 60), 64, 0.02, 3),
}


def runs(name, train, shares_of, wanted, test=None, seeds=SEEDS):
    rows = [(name, "real", "", percent(wanted), "", "")]
    for seed in seeds:
        start = time.perf_counter()
        model = rbmcli.train(train, seed=seed)
        seconds = time.perf_counter() - start
        shares = shares_of(rbmcli.sample(model, SAMPLES, seed=seed).reshape(SAMPLES, -1))
        nats = "" if test is None else likelihood(model, test)
        gap = 100 * np.abs(shares - wanted).max()
        rows.append(("", seed, f"{seconds:.0f}", percent(shares), f"{gap:.1f}", nats))
    table(HEADER, rows)


def percent(shares):
    return " ".join(f"{100 * share:.1f}" for share in shares[:12]) + " ..." * (len(shares) > 12)


def likelihood(model, test):
    figures = rbmcli.evaluate(model, test, steps=1000)
    return f"{figures['log_likelihood']:.2f}" + " (unreliable)" * (
        not figures.get("reliable", True)
    )


def prototypes(sets=None):
    for name, truth in (sets or {"5 of 100 bits": Prototypes()}).items():
        train, test = truth.draw(3000, 0), truth.draw(2000, 1)
        name += f" (the truth gets {truth.log_likelihood(test):.2f})"
        runs(name, train, truth.shares_of, truth.shares_of(train), test)


def untuned():
    prototypes(UNTUNED)


def _haplotypes():
    with np.load(need_data("genomes/haplotypes805.npz")) as file:
        return file["x_train"], file["x_test"]


def haplotypes():
    train, test = _haplotypes()
    groups = KMeans(4, n_init=10, random_state=0).fit(train.astype(float))

    def shares_of(rows):
        return np.bincount(groups.predict(rows.astype(float)), minlength=4) / len(rows)

    runs("Haplotypes", train, shares_of, shares_of(train), test)


def collapses():
    """The other fifteen of twenty seeds. A run that collapsed would raise."""
    train, test = _haplotypes()
    models = (rbmcli.train(train, seed=seed) for seed in range(len(SEEDS), 20))
    nats = [rbmcli.evaluate(model, test, steps=300)["log_likelihood"] for model in models]
    print(f"Haplotypes, seeds 5 to 19: {min(nats):.2f} to {max(nats):.2f} nats\n")


def _digit_shares(labelled):
    """Model-labelled, by five nearest neighbours."""
    neighbours = KNeighborsClassifier().fit(labelled.values.astype(np.float32), labelled.labels)
    count = len(neighbours.classes_)
    return lambda rows: np.bincount(neighbours.predict(rows), minlength=count) / len(rows)


def zeros_and_ones():
    train = rbmcli.read(mnist(), classes="0,1")
    runs("Zeros and ones", train, _digit_shares(train), np.bincount(train.labels) / len(train))


def digits():
    train, shares_of = rbmcli.read("mnist-5k"), _digit_shares(rbmcli.read(mnist(), limit=20_000))
    runs("The shipped digits", train, shares_of, np.bincount(train.labels) / len(train))


def _signs(rows):
    up = (np.sign(rows.mean(1) - 0.5).mean() + 1) / 2
    return np.array([up, 1 - up])


def spins():
    train = ising(5000)
    runs("Ising, up and down", train, _signs, _signs(train))


def spins_generative():
    train, start = ising(10_000), time.perf_counter()
    model = rbmcli.train(train, preset="generative")
    seconds, drawn = time.perf_counter() - start, rbmcli.sample(model, SAMPLES).reshape(SAMPLES, -1)
    rows = [
        (
            name,
            f"{ising_energies(x).mean():.3f}",
            f"{ising_energies(x).std():.3f}",
            percent(_signs(x)),
        )
        for name, x in (("Real", train), (f"--preset generative, {seconds:.0f} s", drawn))
    ]
    table(("Ising", "Energy", "Its deviation", "Up and down, %"), rows)


def _with_shares(rows, groups, shares):
    """As many of the rows as can have these shares."""
    total = min((groups == n).sum() / share for n, share in enumerate(shares) if share)
    return np.concatenate([rows[groups == n][: int(total * x)] for n, x in enumerate(shares)])


def comparisons():
    """Held-out real rows, and the same with shares as wrong as unweighted chains can make them."""
    truth, (train, test) = Prototypes(), _haplotypes()
    groups = (
        KMeans(4, n_init=10, random_state=0).fit(train.astype(float)).predict(test.astype(float))
    )
    pictures, others = (rbmcli.read(mnist(split), classes="0,1") for split in ("train", "test"))
    lattices, wrong = ising(6000), truth._replace(shares=(0.93, 0.05, 0, 0.02, 0))
    held_out = lattices[4000:]
    cases = {
        "Prototypes": (truth.draw(3000, 0), truth.draw(1500, 1), wrong.draw(1500, 1)),
        "Haplotypes": (train, test, _with_shares(test, groups, (0.04, 0.32, 0.32, 0.32))),
        "Zeros and ones": (
            pictures,
            others,
            _with_shares(others.values, others.labels, (0.63, 0.37)),
        ),
        "Ising, 70% up": (
            lattices[:4000],
            held_out,
            _with_shares(held_out, held_out.mean(1) > 0.5, (0.3, 0.7)),
        ),
        "Ising, too warm": (lattices[:4000], held_out, ising(2000, 1, 2.45)),
    }
    rows = [
        (name, *(rbmcli.compare(None, real, samples=some)["verdict"] for some in samples))
        for name, (real, *samples) in cases.items()
    ]
    table(("Data", "Held-out rows", "Wrong rows"), rows)


PARTS = prototypes, untuned, haplotypes, collapses, zeros_and_ones, digits, spins
PARTS += spins_generative, comparisons

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
