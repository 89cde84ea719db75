"""Published sets of hyperparameters, by name. A preset fixes every setting that its source does."""

from typing import Any

_CONSTANT_RATE_SGD = {
    "optimizer": "sgd",
    "schedule": "constant",
    "weight_decay": 0.0,
    "shuffle": True,
    "l1_decay": 0.0,
}
_UNCENTERED_CD1 = _CONSTANT_RATE_SGD | {
    "algorithm": "cd",
    "k": 1,
    "sample_visible": False,
    "center": False,
    "balance": False,
    "init_std": 0.01,
    "init_visible_bias": "zero",
    "init_hidden_bias": 0.0,
    "visible_units": "bernoulli",
    "hidden_units": "bernoulli",
}
_FACES_PRETRAINING = _UNCENTERED_CD1 | {
    "hidden": (200, 300, 500),
    "epochs": 100,
    "batch_size": 25,
    "momentum": 0.5,
}
_FACES_FINE_TUNING = _CONSTANT_RATE_SGD | {
    "batch_size": 100,
    "learning_rate": 0.05,
    "momentum": 0.5,
    "dropout": 0.0,
    "input_dropout": 0.0,
    "label_smoothing": 0.0,
    "shift": 0,
}

PRETRAINING: dict[str, dict[str, Any]] = {
    # The Apache SINGA tutorial. Its weight decay of 0.0002 is on the gradient summed over 100 rows.
    "singa": {
        **_UNCENTERED_CD1,
        "hidden": (1000,),
        "epochs": 10,
        "batch_size": 100,
        "learning_rate": 0.01,
        "momentum": 0.8,
        "weight_decay": 2e-6,
        "decay_biases": True,
        "shuffle": False,
        "limit": 50_000,
        "init_std": 0.1,
    },
    "faces-sigmoid": _FACES_PRETRAINING | {"learning_rate": 0.02},
    "faces-relu": {
        **_FACES_PRETRAINING,
        "learning_rate": 0.0001,
        "visible_units": "gaussian",
        "hidden_units": "nrelu",
        "scale": "standard",
    },
    "generative": {"algorithm": "pcd", "k": 5, "epochs": 400, "hidden_units": "bernoulli"},
}
FINE_TUNING: dict[str, dict[str, Any]] = {
    "faces-sigmoid": _FACES_FINE_TUNING | {"epochs": 550},
    "faces-relu": _FACES_FINE_TUNING | {"epochs": 50},
}
