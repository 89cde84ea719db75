"""Families of sequences. `tuning` compares settings on held-out sequences; `results` judges the defaults.

`mutations` judges `MUTATION_SETTINGS` against measured fitness.
"""

import contextlib
import itertools
import json
import sys
import time

import numpy as np
import pandas
from scipy.stats import spearmanr

import rbmcli
from rbmcli.backends import select_backend
from rbmcli.modalities.sequence.identity import compute_nearest_identities

from .harness import ROOT, need_data, rbm, table

FAMILIES = {
    "PF00014": "PF00014_mgap6.fasta.gz",
    "RF00379": "RF00379.fasta.gz",
    "TEM-1": "BLAT_ECOLX.a2m.gz",
}
_SHORT_RUN = {"hidden": 200, "epochs": 30, "balance": False}
MUTATION_SETTINGS = {
    "bernoulli": _SHORT_RUN | {"learning_rate": 0.008, "weight_decay": 0.005, "motif_decay": 0.01},
    "xrelu": _SHORT_RUN | {"learning_rate": 0.006, "weight_decay": 0.025, "motif_decay": 0.03},
}
"""For each unit type, those tried that gave held-out sequences of TEM-1 the best pseudo-likelihood."""


def family(name):
    return need_data(f"proteins/{FAMILIES[name]}")


def held_out(name, threads=None, **settings):
    """Of sequences with no near relative in training: the log-likelihood, the pseudo-likelihood; and time."""
    train, test = rbmcli.split(family(name), 0.15)
    start = time.perf_counter()
    model = rbmcli.train(train, threads=threads, **settings)
    seconds = time.perf_counter() - start
    complete = test.select(np.flatnonzero(~np.isnan(test.values[:]).any(1)))
    scores = rbmcli.evaluate(model, complete, scores=True, chains=200, steps=1000, threads=threads)
    weights = model.codec.compute_row_weights(select_backend("cpu", threads=threads), complete, 0.8)
    likelihood = np.average(scores["scores"]["log_likelihood"], weights=weights)
    return likelihood, scores["pseudo_log_likelihood"], seconds


def tuning(*names):
    """The motif decay, as multiples of its default."""
    rows = []
    for name in names or FAMILIES:
        usual = rbmcli.train(rbmcli.split(family(name), 0.15)[0], epochs=1, balance=False)
        for times in (0, 0.5, 1, 2):
            figures = held_out(name, motif_decay=times * usual.settings["motif_decay"])
            rows.append((name, times, *(f"{figure:.1f}" for figure in figures)))
    table(("Family", "Decay", "Held-out log-likelihood", "Pseudo-likelihood", "Seconds"), rows)


def precisions(model):
    distances = need_data("proteins/PF00014_distances.csv")
    rbm("contacts", "-m", model, "-o", "contacts.csv")
    rbm("visualize", "contacts", "-m", model, "--distances", distances)
    ranked = pandas.read_csv("contacts.csv").merge(pandas.read_csv(distances), "left", ["i", "j"])
    return {f"contact precision at rank {n}": (ranked.distance[:n] < 8).mean() for n in (53, 106)}


def fitness(model):
    measured = need_data("proteins/BLAT_ECOLX_fitness.csv")
    rbm(
        "mutations",
        family("TEM-1"),
        "-m",
        model,
        "--mutants",
        measured,
        "--picture",
        "mutations.png",
    )
    both = pandas.read_csv("mutations.csv").merge(pandas.read_csv(measured)).dropna()
    return {f"Spearman's ρ, {len(both):,} mutants": spearmanr(both.score, both.fitness)[0]}


def samples(name, model):
    """Copies are compared with those in a random tenth of the family, of the other nine."""
    rbm("sample", "-m", model, "-n", 20_000, "--steps", 500, "-o", "new.fasta")
    words = (
        "visualize",
        "correlations",
        family(name),
        "-m",
        model,
        "--samples",
        "new.fasta",
        "--json",
    )
    natural, drawn = (rbmcli.read(data, model=model) for data in (family(name), "new.fasta"))
    rest, held = rbmcli.split(natural, 0.1, groups=np.arange(len(natural)))
    backend, sites = select_backend("cpu"), len(natural.schema.columns)
    own, theirs = (
        compute_nearest_identities(backend, x.values, y.values, sites)
        for x, y in ((drawn, natural), (held, rest))
    )
    return {
        "pair correlations": json.loads(rbm(*words)[2])["pearson"],
        "samples that are copies": (own == 1).mean(),
        "held-out sequences that are": (theirs == 1).mean(),
    }


def results(*names):
    rows = []
    (ROOT / "out").mkdir(exist_ok=True)
    for name in names or FAMILIES:
        with contextlib.chdir(ROOT / "out"):
            model = f"{name}.h5"
            rows.append(
                (
                    name,
                    "seconds to train",
                    f"{rbm('train', family(name), '-o', model, '--force')[0]:.0f}",
                )
            )
            rbm("visualize", "logos", "-m", model, "-o", f"{name}-logos.png")
            figures = fitness(model) if name == "TEM-1" else samples(name, model)
            figures |= precisions(model) if name == "PF00014" else {}
        rows += [(name, figure, f"{value:.3f}") for figure, value in figures.items()]
    table(("Family", "Figure", "Value"), rows)


def report_mutations(*unit_types):
    """Train on TEM-1 with three seeds, and compare the mutants' scores with their fitness."""
    rows = []
    (ROOT / "out").mkdir(exist_ok=True)
    with contextlib.chdir(ROOT / "out"):
        for unit_type, seed in itertools.product(unit_types or MUTATION_SETTINGS, range(3)):
            model = f"TEM-1-{unit_type}-{seed}.h5"
            settings = MUTATION_SETTINGS[unit_type] | {"hidden_units": unit_type, "seed": seed}
            start = time.process_time()
            rbmcli.train(family("TEM-1"), model, force=True, **settings)
            seconds = time.process_time() - start
            [correlation] = fitness(model).values()
            rows.append((unit_type, seed, f"{seconds:.0f}", f"{correlation:.3f}"))
    table(("Hidden units", "Seed", "CPU seconds to train", "Spearman's ρ"), rows)


if __name__ == "__main__":
    part, *names = sys.argv[1:] or ["results"]
    {"tuning": tuning, "results": results, "mutations": report_mutations}[part](*names)
