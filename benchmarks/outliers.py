"""Measures `detect_outliers` against IsolationForest and LocalOutlierFactor.

    python -m benchmarks.outliers [tuning] [test] [tumors] [speed] [transformer] [--seeds N]

Defaults may be chosen on "tuning" only. "tumors" needs `--tumors FILE.csv`, beside FILE_is_outlier.npy.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rbmcli
from rbmcli.sklearn import RBMTransformer

from .harness import machine, need_data, race, table
from .outlier_sets import TEST_SETS, TUNING_SETS, build_set

PARTS = "tuning", "test", "tumors", "speed", "transformer"
TYPO_ROW_FRACTION = 0.03
DETECTOR_NAMES = "rbm", "IsolationForest", "LocalOutlierFactor"


def compute_aucs(frame, is_outlier, seed):
    """Return the AUC of each of `DETECTOR_NAMES`, all fitted to the rows that they score."""
    matrix = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit_transform(frame)
    with warnings.catch_warnings(action="ignore"):  # about duplicate rows
        neighbor_scores = -LocalOutlierFactor().fit(matrix).negative_outlier_factor_
    all_scores = (
        rbmcli.detect_outliers(frame, seed=seed)["score"],
        -IsolationForest(random_state=seed).fit(matrix).score_samples(matrix),
        neighbor_scores,
    )
    return [roc_auc_score(is_outlier, scores) for scores in all_scores]


def plant_typos(frame, seed):
    """Multiply one nonzero cell by 10 in a few rows. Return the frame, and each row's column."""
    generator = np.random.default_rng(seed)
    frame = frame.astype(float)
    is_eligible = (frame.fillna(0) != 0) & (frame.nunique() > 2)
    candidates = np.flatnonzero(is_eligible.any(axis=1))
    rows = generator.choice(candidates, round(TYPO_ROW_FRACTION * len(frame)), replace=False)
    columns = {row: generator.choice(frame.columns[is_eligible.loc[row]]) for row in rows}
    for row, column in columns.items():
        frame.loc[row, column] *= 10
    return frame, pd.Series(columns)


def score_typos(name, seed):
    """Return a frame that says whether each row has a typo, is flagged, and has that typo blamed."""
    frame, columns = plant_typos(build_set(name, seed, outlier_fraction=0)[0], seed)
    result = rbmcli.detect_outliers(frame, explain_all=True, seed=seed)
    columns = columns.reindex(frame.index)
    return pd.DataFrame(
        {
            "has_typo": columns.notna(),
            "is_flagged": result["is_outlier"],
            "is_blamed": result["column"] == columns,
            "is_beyond_range": frame.gt(frame[columns.isna()].max()).any(axis=1),
        }
    )


def report_aucs(names, seeds):
    rows = []
    means = []
    for name in names:
        aucs = np.array([compute_aucs(*build_set(name, seed), seed) for seed in seeds])
        means.append(aucs.mean(0))
        lead = means[-1][0] - means[-1][1:].max()
        worst_lead = (aucs[:, 0] - aucs[:, 1:].max(1)).min()
        shape = "{:,} x {}".format(*build_set(name, 0)[0].shape)
        cells = [f"{auc:.3f}" for auc in means[-1]]
        rows.append([name, shape, *cells, f"{lead:+.3f}", f"{worst_lead:+.3f}"])
    rows.append(["mean", "", *(f"{auc:.3f}" for auc in np.mean(means, 0)), "", ""])
    table(["set", "shape", *DETECTOR_NAMES, "lead", "worst seed's lead"], rows)


def report_typos(names, seeds):
    results = {name: pd.concat([score_typos(name, seed) for seed in seeds]) for name in names}
    results["all"] = pd.concat(results.values())
    rows = []
    for name, result in results.items():
        typos = result[result["has_typo"]]
        is_found = typos["is_flagged"] & typos["is_blamed"]
        fractions = (
            typos["is_blamed"].mean(),
            is_found.mean(),
            typos["is_beyond_range"].mean(),
            is_found[typos["is_beyond_range"].to_numpy()].mean(),
            result.loc[~result["has_typo"], "is_flagged"].mean(),
        )
        rows.append([name, len(typos), *(f"{fraction:.1%}" for fraction in fractions)])
    header = "blamed", "flagged too", "beyond the range", "of those, flagged and blamed"
    table(["set", "typos", *header, "other rows flagged"], rows)


def report_tumors(path, seeds):
    is_outlier = np.load(path.with_name(f"{path.stem}_is_outlier.npy"))
    rows = []
    for seed in seeds:
        start_time = time.perf_counter()
        scores = rbmcli.detect_outliers(path, seed=seed)["score"]
        seconds = time.perf_counter() - start_time
        rows.append([seed, f"{roc_auc_score(is_outlier, scores):.3f}", f"{seconds:.1f}"])
    table(["seed", "AUC", "seconds"], rows)


def report_speed():
    """Time scoring with a given model, including blame, against `transform`."""
    diamonds = pd.read_csv(need_data("tables/diamonds.csv.gz"))
    datasets = {
        "tumors": build_set("tumors", 0)[0],
        "spam": build_set("spam", 0)[0],
        "diamonds": diamonds,
        "mnist-5k": rbmcli.read("mnist-5k").values[:].reshape(-1, 28, 28),
    }
    rows = []
    for name, data in datasets.items():
        model = rbmcli.train(data[:: max(len(data) // 2000, 1)], algorithm="cd", k=1, epochs=20)
        contenders = {
            "transform": lambda model=model, data=data: rbmcli.transform(model, data),
            "outliers": lambda model=model, data=data: rbmcli.detect_outliers(data, model=model),
        }
        seconds, results = race(contenders, rest=0)
        milliseconds = [f"{1000 * value:.0f}" for value in seconds.values()]
        ratio = seconds["outliers"] / seconds["transform"]
        flagged_fraction = np.mean(np.asarray(results["outliers"]["is_outlier"]))
        rows.append(
            [name, f"{len(data):,}", f"{flagged_fraction:.1%}", *milliseconds, f"{ratio:.1f}"]
        )
    table(["data", "rows", "flagged", "transform, ms", "detect_outliers, ms", "ratio"], rows)


def report_transformer(seeds):
    """Cross-validate logistic regression on the unscaled wine data, after each transformer."""
    features, classes = load_wine(return_X_y=True)
    transformers = {"StandardScaler": StandardScaler()}
    transformers |= {
        f"RBMTransformer, seed {seed}": RBMTransformer(random_state=seed) for seed in seeds
    }
    rows = []
    for name, transformer in transformers.items():
        pipeline = make_pipeline(transformer, LogisticRegression(max_iter=1000))
        rows.append([name, f"{cross_val_score(pipeline, features, classes).mean():.3f}"])
    table(["transformer", "5-fold accuracy"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tumors", type=Path)
    arguments = parser.parse_args()
    if "tumors" in arguments.parts and not arguments.tumors:
        parser.error("the part 'tumors' needs --tumors")
    seeds = range(arguments.seeds)
    print(machine(), end="\n\n")
    for part, names in {"tuning": TUNING_SETS, "test": TEST_SETS}.items():
        if part in arguments.parts:
            report_aucs(names, seeds)
            report_typos(names, seeds)
    if "transformer" in arguments.parts:
        report_transformer(seeds)
    if "tumors" in arguments.parts:
        report_tumors(arguments.tumors, seeds)
    if "speed" in arguments.parts:
        report_speed()


if __name__ == "__main__":
    main()
