"""How good a filled or a synthetic table is."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from .data import as_matrix, categories, numbers


def errors(filled, truth, gappy):
    """The squared error of the hidden numbers, in variances, and the share of wrong categories."""
    names, kinds = numbers(truth), categories(truth)
    squares = np.square((filled[names].astype(float) - truth[names]) / truth[names].std())
    wrong = filled[kinds].astype(str) != truth[kinds].astype(str)
    picked = squares.to_numpy()[gappy[names].isna()], wrong.to_numpy()[gappy[kinds].isna()]
    return [float(x.mean()) if x.size else np.nan for x in picked]


def _typed(frame, like):
    return frame[like.columns].astype(dict.fromkeys(numbers(like), float) | _kinds(like))


def _kinds(like):
    return {name: like[name].dtype for name in categories(like)}


def detection(drawn, held_out):
    """The AUC of boosted trees that tell the two apart, over three folds. 0.5 is ideal."""
    both = pd.concat([_typed(drawn, held_out), _typed(held_out, held_out)])
    is_drawn = np.arange(len(both)) < len(drawn)
    trees, folds = HistGradientBoostingClassifier(random_state=0), StratifiedKFold(3)
    chances = cross_val_predict(trees, both, is_drawn, cv=folds, method="predict_proba")
    return float(roc_auc_score(is_drawn, chances[:, 1]))


def nearer_to_training(drawn, train, held_out):
    """The share of the samples whose nearest real row is a training row. 0.5 is ideal."""
    x = as_matrix(drawn, train)
    own, other = (
        pairwise_distances_argmin_min(x, as_matrix(rows, train))[1].round(6)
        for rows in (train, held_out)
    )
    return float(np.mean(own < other) + np.mean(own == other) / 2)


def usefulness(train, test, label):
    """The AUC on `test` of boosted trees that were fitted to `train`."""
    train, trees = _typed(train, test), HistGradientBoostingClassifier(random_state=0)
    trees.fit(train.drop(columns=label), train[label])
    return roc_auc_score(test[label], trees.predict_proba(test.drop(columns=label))[:, 1])
