"""Classifying photographs: the presets, the defaults, patches and logistic regression, on the same splits."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rbmcli

from .harness import need_data, table

EXPRESSIONS = "normal,happy,sad,sleepy,surprised,wink"


def orl():
    return rbmcli.read(need_data("faces/orl"), shape="70x64")


def yale():
    options = {"labels": r"\.(\w+)$", "groups": r"^subject\d+", "classes": EXPRESSIONS}
    return rbmcli.prepare_faces(need_data("faces/yale"), **options).dataset


def error_rates(train, test, seed, threads=None):
    def judge(model, **options):
        tuned = rbmcli.finetune(model, train, seed=seed, threads=threads, **options)
        return rbmcli.evaluate(tuned, test)["error_rate"]

    rates = {}
    for name in ("faces-sigmoid", "faces-relu"):
        rates[name] = judge(
            rbmcli.train(train, preset=name, seed=seed, threads=threads), preset=name
        )
    model = rbmcli.train(train, seed=seed, threads=threads)
    slid = rbmcli.train(train, patches=6, seed=seed, threads=threads)
    rates["patches"], rates["patches, from random"] = judge(slid), judge(slid, from_random=True)
    rates["defaults"], rates["defaults, from random"] = judge(model), judge(model, from_random=True)
    regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(
        train.values, train.labels
    )
    return rates | {"logistic regression": 1 - regression.score(test.values, test.labels)}


def main(splits):
    for name, data in (("ORL, who is it", orl()), ("Yale, which expression", yale())):
        runs = [error_rates(*rbmcli.split(data, 0.3, seed=seed), seed) for seed in range(splits)]
        rows = []
        for method in runs[0]:
            rates = 100 * np.array([run[method] for run in runs])
            gaps = rates - 100 * np.array([run["logistic regression"] for run in runs])
            rows.append(
                (
                    method,
                    f"{rates.mean():.1f}%",
                    f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / splits**0.5:.1f}",
                )
            )
        table((name, "Test error", "Against logistic regression"), rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
