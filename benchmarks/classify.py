"""MNIST's labels, on default settings: all of them, 1,000 of them, and as part of the model.

The defaults were chosen on the last 10,000 training rows.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

import rbmcli

from .harness import mnist, table


def stacks(train, test):
    runs = {}
    for seed in range(3):
        start = time.perf_counter()
        stack = rbmcli.train(train, hidden=(500, 500, 2000), seed=seed)
        pretraining = time.perf_counter() - start
        few = train.select(np.sort(np.random.default_rng(seed).permutation(len(train))[:1000]))
        for name, rows, options in (
            ("1,000", few, {}),
            ("1,000, --shift 0", few, {"shift": 0}),
            ("1,000, --from-random", few, {"from_random": True}),
            ("1,000, --from-random --shift 0", few, {"from_random": True, "shift": 0}),
            ("all", train, {}),
        ):
            start = time.perf_counter()
            classifier = rbmcli.finetune(stack, rows, seed=seed, **options)
            seconds = time.perf_counter() - start
            error = 100 * rbmcli.evaluate(classifier, test)["error_rate"]
            runs.setdefault(name, []).append((error, pretraining, seconds))
    rows = [
        (name, f"{x.mean():.2f}%", ", ".join(f"{one:.2f}" for one in x), *np.mean(s, 1).round())
        for name, (x, *s) in ((name, np.transpose(own)) for name, own in runs.items())
    ]
    table(("Labels", "Test error", "By seed", "Train, s", "Fine-tune, s"), rows)


def joint(train, test):
    model = rbmcli.train(train, joint=True)
    wrong = (rbmcli.predict(model, test).labels != test.labels).mean()
    print(f"With no fine-tuning, p(label | row) is wrong for {wrong:.2%} of the test rows")
    drawn = [rbmcli.sample(model, 200, given={"label": n}, means=True) for n in range(10)]
    real, rows = [test.values[test.labels == n] for n in range(10)], []
    for judge in (MLPClassifier((300,), max_iter=12, random_state=0), KNeighborsClassifier()):
        judge.fit(train.values / np.float32(255), train.labels)
        for name, groups in (("samples", drawn), ("test digits", real)):
            picks = (judge.predict(x.reshape(len(x), -1) / np.float32(255)) for x in groups)
            right = [(x == n).mean() for n, x in enumerate(picks)]
            rows.append(
                (type(judge).__name__, name, *(f"{x:.1%}" for x in (*right, np.mean(right))))
            )
    table(("Judge", "", *range(10), "Mean"), rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    for part in sys.argv[1:] or ("joint", "stacks"):
        {"joint": joint, "stacks": stacks}[part](*map(rbmcli.read, (mnist(), mnist("test"))))
