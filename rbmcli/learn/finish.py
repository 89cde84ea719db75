"""The end of a run that fits a distribution: balance the clusters, and check that it beats no model."""

import numpy as np

from ..backends import Draws
from ..errors import DivergedError
from ..measure import likelihood
from ..measure.moments import column_moments
from ..model.rbm import RBM
from ..progress import track_stage
from ..sampling.forward import Inputs
from ..sampling.impute import Imputer
from ..sampling.population import Population
from .activity import is_sparse_binary, match_mean_count
from .balance import are_chains_mixing, balance, region_shares
from .budget import Budget
from .plan import Plan

_IMPUTATION_SWEEPS = 64
_MAX_LOG_Z_CHAINS = 400
_MIXING_TEST_FRACTION = 0.5  # the most, of the work that balancing would take
# These allow for the noise in data whose columns are independent.
_ABSOLUTE_TOLERANCE = 0.1
_RELATIVE_TOLERANCE = 0.01


def complete_rows(rbm: RBM, sample: Inputs, seed: int, as_means: bool) -> Inputs:
    """Return `sample`, which holds visible units, with the model's values in place of any NaN."""
    rows = sample.rows[:]
    is_incomplete = np.isnan(rows).any(1)
    if not is_incomplete.any():
        return sample
    known = rows[is_incomplete]
    imputer = Imputer(rbm, len(known), _IMPUTATION_SWEEPS, Draws.of(seed, "finish"))
    imputed = imputer(rbm.backend.array(known), 0, as_means)
    completed = rows.astype(np.result_type(rows, imputed))
    completed[is_incomplete] = np.where(np.isnan(known), imputed, known)
    return sample._replace(rows=completed)


def finish_layer(rbm: RBM, plan: Plan, sample: Inputs, budget: Budget) -> None:
    """Balance `rbm` if it needs that, and raise `DivergedError` if independent columns beat it.

    `sample` holds some of its input rows.
    """
    draws = Draws.of(plan.seed, "finish")
    weights = sample.weights
    completed = complete_rows(rbm, sample, plan.seed, as_means=True)
    rows = completed.rows[:]
    # The known cells' means are not the columns' when what is missing depends on the rest.
    means = rbm.input_means() if completed is sample else column_moments([rows], weights)[0]

    chain_count = budget.annealing_chain_count
    step_count = budget.annealing_step_count
    coarse_rbm = rbm.coarsened()
    needs_balancing = plan.balance
    if needs_balancing and plan.algorithm != "cd":
        # Persistent chains that mix have already given the clusters their weights.
        sweep_budget = _MIXING_TEST_FRACTION * budget.balancing_sweep_count
        needs_balancing = not are_chains_mixing(coarse_rbm, rows, draws, sweep_budget)
    if needs_balancing:
        shares = region_shares(rbm, rows, weights)
        with track_stage("Balancing the weights of the clusters") as stage:
            report = stage.report_fraction
            log_z = balance(coarse_rbm, means, shares, chain_count, step_count, draws, report)
    else:
        if plan.balance and is_sparse_binary(rbm):
            with track_stage("Matching the mean activity") as stage:
                report = stage.report_fraction
                match_mean_count(
                    coarse_rbm, rows, means, budget.activity_sweep_count, draws, report
                )
        chain_count = min(chain_count // 8, _MAX_LOG_Z_CHAINS)
        with track_stage("Estimating the likelihood") as stage:
            population = Population(rbm, chain_count, step_count, draws, stage.report_fraction)
        # The interval's lower end, so that the estimate's noise does not reject a model.
        log_z = likelihood.pool(population.log_weights).interval[0]

    free_energy = float(np.average(rbm.free_energy(rbm.backend.array(rows)), weights=weights))
    log_likelihood = -free_energy - log_z
    baselines = rbm.visible.log_chances(rows, rbm.base_bias()[None])[:, 0]
    baseline = float(np.average(baselines, weights=weights))
    if not log_likelihood > baseline - _ABSOLUTE_TOLERANCE - _RELATIVE_TOLERANCE * abs(baseline):
        raise DivergedError(
            f"Training ended worse than independent columns ({log_likelihood:,.1f} nats a row against"
            f" {baseline:,.1f}), so no model was saved. Try a lower `learning_rate`, a higher `k`"
            " or more `epochs`."
        )
