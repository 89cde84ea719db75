"""A classifier two-sample test: the cross-validated AUC of trees that tell samples from real rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .comparison import Check

MAX_ROW_COUNT = 1000
"""For each of the two sets."""
MAX_COLUMN_COUNT = 64

_MIN_PERSON_COUNT = 6
_FOLD_COUNT = 3
_TREE_COUNT = 30
_LEAF_COUNT = 8
_LEARNING_RATE = 0.2
_CHANCE_AUC = 0.5
_TOLERANCE = 0.1
# In standard errors of a fixed classifier's AUC. Cross-validation adds to the variance.
_DEVIATION_COUNT = 5


def check_detection(
    real: NDArray[Any],
    samples: NDArray[Any],
    real_people: NDArray[np.intp],
    sample_people: NDArray[np.intp],
) -> Check | None:
    """Return the check of the AUC, or None without scikit-learn or with too few people.

    The rows are in a random order, and NaN is an empty cell. Each person's rows stay in one fold, so
    that recognizing a person does not help.
    """
    try:
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.metrics import roc_auc_score
        from sklearn.model_selection import PredefinedSplit, cross_val_predict
        from threadpoolctl import threadpool_limits
    except ImportError:
        return None
    row_count = min(len(real), len(samples), MAX_ROW_COUNT)
    people = [_renumber_people(indices[:row_count]) for indices in (real_people, sample_people)]
    person_counts = [int(indices.max()) + 1 for indices in people]
    if min(person_counts) < _MIN_PERSON_COUNT:
        return None
    features = _rank_cells(np.vstack([real[:row_count], samples[:row_count]]))
    is_sample = np.arange(len(features)) >= row_count
    folds = np.concatenate(people) % _FOLD_COUNT
    classifier = HistGradientBoostingClassifier(
        learning_rate=_LEARNING_RATE,
        max_iter=_TREE_COUNT,
        max_leaf_nodes=_LEAF_COUNT,
        min_samples_leaf=min(20, max(row_count // 5, 1)),
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # more threads are slower at this size
        scores = cross_val_predict(
            classifier, features, is_sample, cv=PredefinedSplit(folds), method="decision_function"
        )
    fold_masks = (folds == fold for fold in range(_FOLD_COUNT))
    auc = np.mean([roc_auc_score(is_sample[mask], scores[mask]) for mask in fold_masks])
    standard_error = math.sqrt(sum(1 / count for count in person_counts) / 12)
    return Check(float(auc), _CHANCE_AUC, max(_DEVIATION_COUNT * standard_error, _TOLERANCE))


def _renumber_people(people: NDArray[np.intp]) -> NDArray[np.intp]:
    """Number the people from 0, in the order of their first rows."""
    _, first_rows, indices = np.unique(people, return_index=True, return_inverse=True)
    return np.asarray(first_rows.argsort().argsort()[indices])


def _rank_cells(values: NDArray[Any]) -> NDArray[np.intp]:
    """Replace each cell by its rank among its column's distinct values. NaN ranks last."""
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
