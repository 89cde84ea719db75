"""The truth about a small RBM, from its energy summed over every joint state in float64.

It shares no code with the product. A Gaussian unit is a fine grid of states, and an xReLU unit is a
Gauss-Legendre rule on each side of zero.
"""

import itertools

import numpy as np

GRID_STEP = 0.5
_XRELU_RANGE = 14
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)
_XRELU_STATES = np.concatenate([_NODES - 1, _NODES + 1]) * _XRELU_RANGE / 2
_XRELU_LOG_WEIGHTS = np.log(np.tile(_NODE_WEIGHTS, 2) * _XRELU_RANGE / 2)


def compute_xrelu_energy(h, gamma, delta, xi):
    """In the dReLU form, with a curvature and a threshold for each side of zero."""
    eta = xi / (1 + np.abs(xi))
    positive, negative = np.maximum(h, 0), np.minimum(h, 0)
    quadratic = gamma / (1 + eta) * positive**2 + gamma / (1 - eta) * negative**2
    return quadratic / 2 - delta / (1 + eta) * positive + delta / (1 - eta) * negative


def _states(layer):
    """Every state, its base energy, and the log of the volume that it stands for."""
    choices, is_gaussian = [], []
    for unit, width in layer.blocks:
        size = getattr(unit, "categories", 1)
        by_name = {
            "bernoulli": [[0], [1]],
            "categorical": np.eye(size),
            "ordered": np.eye(size),
            "gaussian": np.arange(-9, 9, GRID_STEP)[:, None],
            "xrelu": _XRELU_STATES[:, None],
        }
        name = "gaussian" if unit.name == "learned-variance" else unit.name
        choices += [by_name[name]] * (width // size)
        is_gaussian += [name == "gaussian"] * width
    states = np.array([np.concatenate(parts) for parts in itertools.product(*choices)], float)
    return states, np.array(is_gaussian)


class Truth:
    def __init__(self, rbm):
        get = rbm.backend.to_numpy
        self.w, self.a, self.b = (
            get(x).astype(float) for x in (rbm.weights, rbm.visible.bias, rbm.hidden.bias)
        )
        (self.v, self.v_is_gaussian), (self.h, self.h_is_gaussian) = (
            _states(rbm.visible),
            _states(rbm.hidden),
        )
        # Only the last columns may have a variance other than 1.
        self.own = [get(x).astype(float) for x in rbm.visible.own[-1]]
        # If there are xReLU units, they are all the hidden units.
        self.shapes = [get(x).astype(float) for x in rbm.hidden.own[0]]

    def log_f(self, v):
        """The unnormalised log-density of each row."""
        return np.logaddexp.reduce(self.compute_log_terms(v, self.h), 1)

    def compute_log_terms(self, v, h, inverse_temperature=1):
        """-β·E for each row of v and each of h, plus the log of the volume that h stands for."""
        v = v.astype(float)
        log_volumes = self.h_is_gaussian.sum() * np.log(GRID_STEP)
        precisions = self.v_is_gaussian.astype(float)
        for log_variances in self.own:
            precisions[-len(log_variances) :] = np.exp(-log_variances)
        joint = v @ self.w @ h.T + (v @ self.a - 0.5 * (v**2) @ precisions)[:, None]
        joint += h @ self.b - 0.5 * (h**2) @ self.h_is_gaussian
        if self.shapes:
            joint -= compute_xrelu_energy(h, *self.shapes).sum(1)
            log_volumes = _XRELU_LOG_WEIGHTS[np.searchsorted(_XRELU_STATES, h)].sum(1)
        return inverse_temperature * joint + log_volumes

    def log_z(self):
        return self.completions(np.full(len(self.a), np.nan))[0]

    def completions(self, row):
        """For a row with NaN: log Z·p(known cells), the completed rows, and their probabilities."""
        gaps = np.isnan(row)
        rows = np.unique(np.where(gaps, self.v, row), axis=0)
        logs = self.log_f(rows)
        total = np.logaddexp.reduce(logs)
        return (
            total + (gaps & self.v_is_gaussian).sum() * np.log(GRID_STEP),
            rows,
            np.exp(logs - total),
        )

    def log_likelihoods(self, rows):
        return np.array([self.completions(row)[0] for row in rows]) - self.log_z()

    def conditional_mean(self, row):
        _, rows, probabilities = self.completions(row)
        return probabilities @ rows

    def second_moments(self):
        _, rows, probabilities = self.completions(np.full(len(self.a), np.nan))
        return (rows.T * probabilities) @ rows

    def gradient(self, rows):
        """Of the negative mean log-likelihood for W, a, b and any unit parameters, by central differences."""
        slopes = []
        for parameter in (self.w, self.a, self.b, *self.shapes, *self.own):
            slopes.append(np.zeros(parameter.shape))
            for index in np.ndindex(parameter.shape):
                for change in (1e-4, -1e-4):
                    parameter[index] += change
                    slopes[-1][index] -= self.log_likelihoods(rows).mean() / (2 * change)
                    parameter[index] -= change
        return slopes
