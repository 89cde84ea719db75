"""A Chow-Liu tree (Chow and Liu, 1968): the most likely distribution whose graph is a tree."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

_PSEUDOCOUNTS = 0.03, 0.3, 3
"""For each pair of columns, divided evenly among its joint states."""


def compute_log_likelihood(training_codes, test_codes, weights=None):
    """Return the mean log-likelihood of the test rows, under a tree fitted to the training rows.

    Both are integer arrays of shape (rows, columns). The pseudocount is the best one for the test
    rows, which favors this baseline.
    """
    state_count = int(max(training_codes.max(), test_codes.max())) + 1
    row_count, column_count = training_codes.shape
    weights = np.ones(row_count) if weights is None else weights
    one_hot = np.eye(state_count, dtype=np.float32)[training_codes].reshape(row_count, -1)
    counts = (one_hot.T * weights.astype(np.float32)) @ one_hot
    counts = counts.reshape(column_count, state_count, column_count, state_count)
    return max(
        _score_tree(counts.astype(float) + pseudocount / state_count**2, test_codes)
        for pseudocount in _PSEUDOCOUNTS
    )


def _score_tree(counts, test_codes):
    joint = counts / counts.sum((1, 3), keepdims=True)
    marginals = joint.sum(3)[:, :, 0]
    log_ratios = np.log(joint / marginals[:, :, None, None] / marginals)
    information = (joint * log_ratios).sum((1, 3))
    tree = minimum_spanning_tree(np.triu(information.max() + 1 - information, 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    children = order[1:]
    parents = parents[children]
    columns = np.arange(test_codes.shape[1])
    independent = np.log(marginals[columns, test_codes]).sum(1)
    edges = log_ratios[children, test_codes[:, children], parents, test_codes[:, parents]].sum(1)
    return float((independent + edges).mean())
