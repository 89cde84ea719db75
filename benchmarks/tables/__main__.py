"""Run it with the names of the parts that are wanted, or with none for all.

The peers' scores are kept in out/, since they take long and do not change with our code.
"""

import json
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import rbmcli

from ..harness import ROOT, need_data, rbm, table
from . import data, peers, scores

SEEDS = range(3)


def kept(key, measure):
    path = ROOT / "out" / "table-peers" / f"{' '.join(map(str, key))}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def peers_errors(name, seed, by_column):
    """For each: on numbers once they are rounded as their columns are, on categories, and unrounded."""
    truth, gappy = data.apply_mask(name, seed, by_column)

    def measure():
        fills = (fill(gappy, seed) for fill in peers.IMPUTERS.values())
        return [
            [
                *scores.errors(data.rounded(x, truth), truth, gappy),
                scores.errors(x, truth, gappy)[0],
            ]
            for x in fills
        ]

    return kept(("filled", name, seed, by_column), measure)


def our_errors(name, seed, by_column, **options):
    truth, gappy = data.apply_mask(name, seed, by_column)
    filled = rbmcli.impute(
        rbmcli.train(gappy, seed=seed, **options), gappy, seed=seed, complete=True
    )
    return scores.errors(filled, truth, gappy)


def peers_detection(name, seed):
    train, held_out = data.halves(name, seed)
    drawn = (make(train, len(train), seed) for make in peers.SYNTHESISERS.values())
    return kept(("detect", name, seed), lambda: [scores.detection(x, held_out) for x in drawn])


def our_samples(name, seed, **options):
    train, held_out = data.halves(name, seed)
    drawn = rbmcli.sample(
        rbmcli.train(train, seed=seed, **options), len(train), seed=seed, complete=True
    )
    figures = [scores.detection(drawn, held_out), scores.nearer_to_training(drawn, train, held_out)]
    if name == "adult":
        figures += [scores.usefulness(rows, held_out, "income") for rows in (drawn, train)]
    return figures


def imputation(names=data.TUNED, seeds=SEEDS, by_column=False):
    rows = []
    for name in names:
        ours = np.mean([our_errors(name, seed, by_column) for seed in seeds], 0)
        theirs, row = np.mean([peers_errors(name, seed, by_column) for seed in seeds], 0), [name]
        for own, others in zip(ours, theirs.T, strict=False):
            best = f"{others.min():.3f} ({list(peers.IMPUTERS)[others.argmin()]})"
            row += ["", ""] if np.isnan(own) else [f"{own:.3f}", best]
        rows.append([*row, f"{theirs[:, 2].min():.3f}"])
    table(("Table", "Numbers", "Best peer", "Categories", "Best peer", "Numbers, unrounded"), rows)


def by_column():
    imputation(seeds=[0], by_column=True)


def synthesis(names=data.TUNED, seeds=SEEDS):
    rows = []
    for name in names:
        auc, nearer, *useful = np.mean([our_samples(name, seed) for seed in seeds], 0)
        theirs = np.mean([peers_detection(name, seed) for seed in seeds], 0)
        rows.append((name, *(f"{x:.2f}" for x in (auc, *theirs, nearer))))
        if useful:
            print(
                "Income's AUC from synthetic adults: {:.3f}; from real ones: {:.3f}".format(*useful)
            )
    table(("Detection AUC", "rbm", *peers.SYNTHESISERS, "Nearer to a training row"), rows)


def usefulness():
    """From all the complete rows of the training file, on those of the test file."""
    train = data.complete_rows("adult", 0)
    test = pd.read_csv(need_data("tables/adult_test.csv.gz")).dropna()
    test = test.assign(income=test.income.str.rstrip(".")).astype(train.dtypes)
    models = ((rbmcli.train(train, seed=seed), seed) for seed in SEEDS)
    tables = [
        train,
        *(rbmcli.sample(model, len(train), seed=seed, complete=True) for model, seed in models),
    ]
    real, *ours = (f"{scores.usefulness(rows, test, 'income'):.3f}" for rows in tables)
    print(f"Income's AUC from real adults: {real}; from synthetic ones: {', '.join(ours)}")


def untuned():
    imputation(data.UNTUNED, [0])
    synthesis(data.UNTUNED, [0])


def _simulated(seed, rows=300):
    """y = x + g/2 + noise, where x is missing more often in one group, and y where w is high."""
    generator = np.random.default_rng(seed)
    group, w = generator.random(rows) < 0.4, generator.normal(size=rows)
    x = 0.5 * w + 0.5 * group + generator.normal(size=rows)
    y = x + 0.5 * group + generator.normal(size=rows)
    frame = pd.DataFrame({"group": group, "w": w, "x": x, "y": y})
    frame.loc[generator.random(rows) < np.where(group, 0.4, 0.2), "x"] = np.nan
    frame.loc[generator.random(rows) < np.where(w > 0, 0.25, 0.05), "y"] = np.nan
    return frame


def _slope(frame):
    """x's coefficient and its variance, by least squares."""
    x = np.column_stack([frame.x, frame.group, np.ones(len(frame))])
    slopes, squares, *_ = np.linalg.lstsq(x, frame.y)
    return slopes[0], squares[0] / (len(x) - 3) * np.linalg.inv(x.T @ x)[0, 0]


def coverage(seeds=range(100), draws=20):
    """By Rubin's rules."""
    covered, estimates = 0, []
    for seed in seeds:
        frame = _simulated(seed)
        filled = rbmcli.impute(rbmcli.train(frame, seed=seed), frame, draws=draws, seed=seed)
        slopes, variances = np.transpose([_slope(one) for one in filled])
        within, between = variances.mean(), (1 + 1 / draws) * slopes.var(ddof=1)
        freedom = (draws - 1) * (1 + within / between) ** 2
        covered += abs(slopes.mean() - 1) < stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
        estimates.append(slopes.mean())
    print(
        f"{covered} of {len(seeds)} intervals cover 1; the mean estimate is {np.mean(estimates):.3f}"
    )


def speed():
    adults, rows = pd.read_csv(need_data("tables/adult_train.csv.gz")), []
    gappy = adults.mask(np.random.default_rng(0).random(adults.shape) < 0.2)
    with tempfile.TemporaryDirectory() as folder:
        for count in (4000, 4000, len(gappy)):  # the first run compiles
            gappy[:count].to_csv(f"{folder}/a.csv", index=False)
            commands = ("train", "a.csv", "--force"), ("impute", "a.csv", "-o", "b.csv")
            seconds = [rbm(*command, folder=folder)[0] for command in commands]
            start = time.perf_counter()
            rbmcli.impute(rbmcli.train(gappy[:count]), gappy[:count])
            rows.append((count, *(f"{x:.1f}" for x in (*seconds, time.perf_counter() - start))))
    table(("Adults", "rbm train", "rbm impute", "Both, in Python"), rows[1:])


if __name__ == "__main__":
    parts = "imputation", "by_column", "synthesis", "usefulness", "untuned", "coverage", "speed"
    for part in sys.argv[1:] or parts:
        globals()[part]()
