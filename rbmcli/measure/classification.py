"""A classifier's predictions, and how good they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.network import Classifier
from ..model.rbm import RBM
from ..sampling.forward import ForwardPass, Inputs
from ..sampling.weighted import log_shares

_SMALLEST_PROBABILITY = 1e-30
_SIDES: Any = "left", "right"


def probabilities(classifier: Classifier, inputs: Inputs) -> NDArray[Any]:
    """A column for each class."""
    return ForwardPass(classifier.backend, inputs, classifier.layers).activations()


def label_probabilities(rbm: RBM, inputs: Inputs) -> NDArray[Any]:
    """p(last visible unit | the others) ∝ exp(-F), exactly. `inputs` are the others."""
    backend, (unit, width) = rbm.backend, rbm.inputs[-1]
    states = unit.states(0, 0)
    shifts = backend.array(states @ backend.to_numpy(rbm.weights[-width:]))
    forward, parts = (
        ForwardPass(backend, inputs, [rbm.without_last_inputs().shared_with(backend)]),
        [],
    )
    for batch in forward.batches():
        product = backend.mult(forward.states[0][: len(batch)], rbm.weights[:-width])
        sums = [rbm.hidden.log_partition(backend.add_row(product, x, batch)) for x in shifts]
        parts.append(np.transpose(sums) + states @ backend.to_numpy(rbm.visible.bias)[-width:])
    return np.exp(log_shares(np.concatenate(parts))).astype(np.float32)


def evaluate(
    classes: Sequence[str], chances: NDArray[Any], truth: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Figures for the set, and for each row. The AUC is the mean of each class's against the rest."""
    names, areas = np.array(classes), [_auc(x, truth == n) for n, x in enumerate(chances.T)]
    picks, of_truth = chances.argmax(1), chances[np.arange(len(truth)), truth]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, picks), 1)
    counts = zip(confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True)
    figures = {
        "error_rate": float(1 - confusion.trace() / len(truth)),
        "errors": int(len(truth) - confusion.trace()),
        "loss": log_loss(chances, truth),
        "auc": float(np.mean(known)) if (known := [x for x in areas if x is not None]) else None,
        "classes": [
            {
                "class": name,
                "rows": int(rows),
                "precision": float(right / chosen) if chosen else None,
                "recall": float(right / rows) if rows else None,
                "auc": area,
            }
            for name, area, (right, rows, chosen) in zip(classes, areas, counts, strict=True)
        ],
        "confusion": confusion.tolist(),
    }
    rows = {"true_class": names[truth], "class": names[picks]}
    return figures, rows | {"probability_of_true_class": of_truth}


def _auc(scores: NDArray[Any], is_positive: NDArray[np.bool_]) -> float | None:
    """How often a positive row outscores a negative one. A tie is a half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not (pairs := len(positives) * len(negatives)):
        return None
    beaten = sum(np.searchsorted(negatives, positives, side).sum() for side in _SIDES)
    return float(beaten / 2 / pairs)


def log_loss(chances: NDArray[Any], truth: Any) -> float:
    of_truth = chances[np.arange(len(chances)), truth]
    return float(-np.log(np.fmax(of_truth, _SMALLEST_PROBABILITY)).mean())
