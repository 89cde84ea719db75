"""Figures that cost too much to take at every epoch: the validation likelihood, and the spectrum."""

import math

import numpy as np

from ..backends import Draws
from ..measure import likelihood
from ..measure.density import Scored
from ..model.rbm import RBM
from ..numerics.svd import estimate_leading_axes
from ..sampling.forward import Inputs
from ..sampling.population import Population
from .budget import Budget
from .plan import Plan, Record

_MOST_LIKELIHOODS, _MOST_SPECTRA = 20, 20
_CHAINS, _FEWEST_STEPS, _ENOUGH_STEPS = 100, 20, 100


class Monitor:
    """Which epochs it looks at follows from the work, never from the clock, so a run repeats."""

    def __init__(self, rbm: RBM, plan: Plan, budget: Budget, valid: Inputs | None) -> None:
        """`valid` is the RBM's own input."""
        self.rbm, self._draws = rbm, Draws.of(plan.seed, "monitor")
        self._spectra = set(
            np.geomspace(1, plan.epochs, _MOST_SPECTRA).round().astype(int).tolist()
        )
        self._valid = valid and Scored(rbm, valid, self._draws)
        # The costs are in steps of one annealed chain. Summing over one state costs about the same.
        step_budget = budget.monitoring_step_count
        state_count = likelihood.fewest_states(rbm)
        cost = min(state_count, _ENOUGH_STEPS * _CHAINS)
        count = np.clip(step_budget // cost, 1, _MOST_LIKELIHOODS)
        shares = np.linspace(0, 1, int(count) + 1)[1:] ** 2  # closer where the curve is steep
        self._likelihoods = {math.ceil(plan.epochs * share) for share in shares}
        step_count = step_budget / len(self._likelihoods) / _CHAINS
        self._steps = int(np.clip(step_count, _FEWEST_STEPS, 2000))
        self._is_exact = state_count <= self._steps * _CHAINS

    def figures(self, epoch: int) -> Record:
        figures: Record = {}
        if epoch in self._likelihoods and self._valid and self._valid.has_likelihood:
            mean = self._valid.mean_unnormalised()
            if math.isfinite(mean):
                figures["valid_log_likelihood"] = mean - self._log_z()
        if epoch in self._spectra:
            figures["singular_values"] = estimate_leading_axes(
                self.rbm.backend, self.rbm.weights, 5
            )[0]
        return figures

    def _log_z(self) -> float:
        if self._is_exact:
            return likelihood.exact_log_z(self.rbm)
        return likelihood.pool(
            Population(self.rbm, _CHAINS, self._steps, self._draws).log_weights
        ).value
