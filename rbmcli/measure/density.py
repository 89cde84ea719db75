"""Every figure that a stack has for some rows, with a note on each that it has not."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws
from ..model.network import Stack
from ..model.rbm import RBM
from ..progress import track_stage
from ..rows import spread_sample
from ..sampling.annealing import part_of
from ..sampling.forward import ForwardPass, Inputs
from ..sampling.population import generator
from . import bound, likelihood
from .clusters import with_mixture
from .moments import column_moments, output_moments
from .partition import Method
from .pseudo_likelihood import PseudoLikelihood
from .reconstruction import reconstruction_errors

_MAX_UNIT_EVALUATIONS = 1e10
"""The limit for the pseudo-likelihood, and for the marginal likelihoods of incomplete rows."""
_UNIT_EVALUATION_FLOP_COUNT = 200
"""The cost of one hidden unit for one state in the pseudo-likelihood, in units of `sweep_work`."""
_PSEUDO_LIKELIHOOD_BUDGET_FRACTION = 0.2
_MAX_PSEUDO_LIKELIHOOD_STATES = 1e6
_MOST_REVERSED = 2000
UNSEEN_COST = 50  # nats: finite, so that rows can be ranked, and more than any seen cell costs
_NO_ENERGY = "No likelihood or free energy: NReLU units have no energy function."
_NO_DISTRIBUTION = "No likelihood: neither an autoencoder nor a model of patches gives a row one."
_STACK = "A stack's likelihood is intractable, and at least its bound. The free energy is the first layer's."
_GREY = (
    "No likelihood: binary units give none to grey values. Train with `binarize`, or give 0/1 data."
)
_LEFT_OUT = "The likelihoods leave out {:,} rows with missing cells; their free energy uses inferred values."
_COMPONENTS = (
    "The columns of the baseline and of the pseudo-likelihood are the whitened components. Each figure"
    " includes the spectrum's share, so all are of pixels."
)
_NO_MOMENTS = (
    "The model holds no training statistics, so independent columns were fitted to this data."
)


class Scored:
    """Rows as an RBM's visible units, which it goes through in batches."""

    def __init__(self, rbm: RBM, inputs: Inputs, draws: Draws) -> None:
        self.rbm, self.inputs, self.draws = rbm, inputs, draws

    def visible(
        self, indices: NDArray[np.intp] | None = None, batch_size: int = 0
    ) -> Iterator[NDArray[Any]]:
        """Batches of the scaled rows, or of those at `indices`, on the host with NaN left in."""
        rows = self.inputs.rows if indices is None else self.inputs.rows[indices]
        scaled = ForwardPass(self.rbm.backend, self.inputs._replace(rows=rows), (), batch_size)
        return map(self.rbm.backend.to_numpy, scaled.batches(self.draws))

    @cached_property
    def has_likelihood(self) -> bool:
        """Not without an energy, nor if a discrete unit is given a value that is none of its states."""
        discrete = [(unit, span) for unit, span, _ in self.rbm.visible.spans() if unit.is_discrete]
        for v, (unit, span) in ((v, block) for v in self.visible() for block in discrete):
            gaps = (v[:, span] - state for state in np.unique(unit.states(0, 0)).tolist())
            if (np.abs(math.prod(gaps)) > 1e-6).any():
                return False
        return self.rbm.hidden_unit.has_energy

    @cached_property
    def log_jacobians(self) -> NDArray[Any]:
        """What each column's scaling takes from a log-density."""
        side, scaling = self.rbm.visible, self.inputs.scaling
        divisors = scaling.divisor if scaling else np.ones(side.width)
        return np.concatenate([unit.log_jacobian(divisors[span]) for unit, span, _ in side.spans()])

    @cached_property
    def log_within(self) -> NDArray[Any] | float:
        return self.inputs.log_within() if self.inputs.log_within else 0.0

    def mean_unnormalised(self) -> float:
        """The complete rows' mean log-likelihood, plus log Z. NaN if there are none."""
        batches = map(self.rbm.backend.array, self.visible())
        energies = (np.concatenate(list(map(self.rbm.free_energy, batches))) - self.log_within)[
            :, None
        ]
        if self.inputs.completed:
            energies[self.inputs.completed()] = np.nan
        if np.isnan(energies).all():
            return math.nan
        return float(
            -column_moments([energies], self.inputs.weights)[0, 0] - self.log_jacobians.sum()
        )


def of_errors(errors: NDArray[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """All that an autoencoder has; or a model of patches, for whole pictures."""
    figures = {"reconstruction_error": float(errors.mean(dtype=float)), "notes": [_NO_DISTRIBUTION]}
    return figures, {"reconstruction_error": errors}


class Evaluation(Scored):
    """Computes a stack's metrics. The pseudo-likelihood and AIS share `flop_budget`."""

    def __init__(
        self, stack: Stack, inputs: Inputs, method: Method, seed: int, flop_budget: float
    ) -> None:
        super().__init__(stack.layers[0], inputs, Draws.of(seed, "evaluate"))
        self.stack = stack
        self.method = method
        self.notes: list[str] = []
        self._remaining_flop_count = flop_budget

    @track_stage("Scoring rows")
    def compute_metrics(
        self, on_partial_scores: Callable[[dict[str, Any]], None]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the metrics of the data set, and those of each row.

        If a likelihood may follow, `on_partial_scores` first receives the per-row metrics that need
        no log Z.
        """
        errors = reconstruction_errors(self.stack.layers, self.inputs, draws=self.draws)
        errors += self.inputs.left_out() if self.inputs.left_out else 0
        figures: dict[str, Any] = {"reconstruction_error": float(errors.mean(dtype=float))}
        rows = {"reconstruction_error": errors}
        if not self.rbm.hidden_unit.has_energy:
            return figures | {"notes": [_NO_ENERGY]}, rows
        first = ForwardPass(self.rbm.backend, self.inputs, [self.rbm])
        visible = (first.states[0][: len(batch)] for batch in first.batches(self.draws))
        energies = np.concatenate(list(map(self.rbm.free_energy, visible))) - self.log_within
        if (unseen := self.inputs.unseen) is not None:
            energies += UNSEEN_COST * unseen
            figures["unseen_rows"] = int(np.count_nonzero(unseen))
            self.notes.append(
                f"{figures['unseen_rows']:,} rows have a category that training never saw. Each such"
                f" cell costs its row {UNSEEN_COST} nats, which makes it an outlier."
            )
        rows = {"free_energy": energies, **rows}
        figures["free_energy"] = float(energies.mean())
        if not self.has_likelihood:
            self.notes.append(_GREY)
            return figures | {"notes": self.notes}, rows
        is_deep = len(self.stack.layers) > 1
        if not is_deep or bound.has_bound(self.stack):
            self.method.check_feasible(self.stack.layers[-1])  # before any file is written
        on_partial_scores(rows)
        if is_deep:
            figures |= self._bound(rows)
        else:
            figures |= self._likelihoods(rows) | {"unit": "nats per row"}
        return figures | {"notes": self.notes}, rows

    def _likelihoods(self, rows: dict[str, Any]) -> dict[str, Any]:
        """In the data's own units. It adds each row's to `rows`."""
        if (moments := self.rbm.data_moments) is None:
            moments = output_moments(ForwardPass(self.rbm.backend, self.inputs))
            self.rbm = self.rbm.shared_with(self.rbm.backend)  # so that the caller's stays as it is
            self.rbm.data_moments = moments
            self.notes.append(_NO_MOMENTS)
        rbm, by_column = self.rbm, self.log_jacobians
        parts = []
        for v in self.visible():
            baseline = likelihood.independent_log_likelihood(rbm, moments, v)
            is_known = ~np.isnan(v)
            parts.append((baseline, np.einsum("ij,j", is_known, by_column), ~is_known.all(1)))
        independent, jacobian, is_partial = map(np.concatenate, zip(*parts, strict=True))
        unnormalised, within = -rows["free_energy"], self.log_within + np.zeros(len(independent))
        costs = 0 * within if self.inputs.unseen is None else UNSEEN_COST * self.inputs.unseen
        independent += within - costs
        if is_partial.any():
            known = self._marginals(np.flatnonzero(is_partial)) + (within - costs)[is_partial]
            is_outlier = np.isnan(known) & (costs[is_partial] > 0)
            unnormalised[is_partial] = np.where(is_outlier, unnormalised[is_partial], known)
        if self.inputs.completed and (were_filled := self.inputs.completed()).any():
            unnormalised[were_filled], is_partial = np.nan, were_filled
            self.notes.append(_LEFT_OUT.format(were_filled.sum()))
        if self.inputs.left_out:
            self.notes.append(_COMPONENTS)
        counted, complete = ~np.isnan(unnormalised), np.flatnonzero(~is_partial)
        figures = self._compute_pseudo_likelihood(complete, by_column.sum() - within)
        if self.method.name == "none" or not counted.any():
            return figures
        figures |= self._log_z(complete)
        rows["log_likelihood"] = unnormalised - jacobian - figures["log_z"]
        mean = float((unnormalised - jacobian)[counted].mean())
        figures["log_likelihood"] = mean - figures["log_z"]
        if interval := figures.get("log_z_interval"):
            figures["log_likelihood_interval"] = [mean - interval[1], mean - interval[0]]
        if "reverse_log_z" in figures:
            figures["reverse_log_likelihood"] = mean - figures["reverse_log_z"]
        figures["independent_log_likelihood"] = float((independent - jacobian)[counted].mean())
        return figures

    def _bound(self, rows: dict[str, Any]) -> dict[str, Any]:
        self.notes.append(_STACK)
        if self.method.name == "none" or not bound.has_bound(self.stack):
            return {}
        is_partial = np.concatenate([np.isnan(v).any(1) for v in self.visible()])
        is_partial |= self.inputs.completed() if self.inputs.completed else False
        if is_partial.any():
            self.notes.append(_LEFT_OUT.format(is_partial.sum()))
        if is_partial.all():
            return {}
        values = bound.unnormalised(self.stack, self.inputs, self.draws) + self.log_within
        figures = self._log_z(np.flatnonzero(~is_partial))
        values -= self.log_jacobians.sum() + figures["log_z"]
        rows["log_likelihood_bound"] = np.where(is_partial, np.nan, values)
        figures["log_likelihood_bound"] = mean = float(values[~is_partial].mean())
        if "reverse_log_z" in figures:
            figures["reverse_log_likelihood_bound"] = (
                mean + figures["log_z"] - figures["reverse_log_z"]
            )
        return figures | {"unit": "nats per row"}

    @track_stage("Summing over the missing values")
    def _marginals(self, partial: NDArray[np.intp]) -> NDArray[Any]:
        """NaN for a row whose missing cells have too many states to sum."""
        states = likelihood.count_states(self.rbm.hidden)
        evaluations = states * len(partial) * self.rbm.visible.width
        is_small = states <= likelihood.MOST_STATES and evaluations <= _MAX_UNIT_EVALUATIONS
        summed = likelihood.log_marginals if is_small else likelihood.log_marginals_of_one_gap
        found = np.concatenate([summed(self.rbm, v) for v in self.visible(partial)])
        if count := np.count_nonzero(~np.isnan(found)):
            self.notes.append(
                f"{count:,} rows have missing cells: their likelihood is that of their known cells."
            )
        if count < len(found):
            self.notes.append(_LEFT_OUT.format(len(found) - count))
        return found

    def _compute_pseudo_likelihood(
        self, complete_indices: NDArray[np.intp], log_jacobians: NDArray[Any]
    ) -> dict[str, Any]:
        """Return the mean over as many of the complete rows as its fraction of the budget allows."""
        if not len(complete_indices):
            self.notes.append("No pseudo-likelihood: no row is complete.")
            return {}
        pseudo_likelihood = PseudoLikelihood(self.rbm)
        evaluations_per_row = pseudo_likelihood.states * self.rbm.hidden.width
        flop_budget = _PSEUDO_LIKELIHOOD_BUDGET_FRACTION * self._remaining_flop_count
        max_evaluations = min(flop_budget / _UNIT_EVALUATION_FLOP_COUNT, _MAX_UNIT_EVALUATIONS)
        row_count = min(int(max_evaluations / evaluations_per_row), len(complete_indices))
        if not row_count or pseudo_likelihood.states > _MAX_PSEUDO_LIKELIHOOD_STATES:
            self.notes.append("No pseudo-likelihood: one row would exceed the compute budget.")
            return {}
        if row_count < len(complete_indices):
            self.notes.append(f"The pseudo-likelihood is over {row_count:,} evenly spaced rows.")
        self._remaining_flop_count -= row_count * evaluations_per_row * _UNIT_EVALUATION_FLOP_COUNT

        indices = spread_sample(complete_indices, row_count)
        batch_count = math.ceil(len(indices) / pseudo_likelihood.batch_size)
        batches = self.visible(indices, math.ceil(len(indices) / batch_count))
        batch_values = []
        with track_stage("Computing the pseudo-likelihood") as stage:

            def report(fraction: float) -> None:
                stage.report_fraction(fraction)
                # With any other method, the caller gets the progress of AIS.
                if self.method.report and self.method.name == "none":
                    self.method.report(fraction)

            for index, batch in enumerate(batches):
                batch_report = part_of(report, index / batch_count, (index + 1) / batch_count)
                batch_values.append(pseudo_likelihood(self.rbm.backend.array(batch), batch_report))
        values = np.concatenate(batch_values) - log_jacobians[indices]
        return {"pseudo_log_likelihood": float(values.mean())}

    def _log_z(self, complete: NDArray[np.intp]) -> dict[str, Any]:
        """Of the top RBM."""
        *below, top = self.stack.layers
        rbm = top if below else self.rbm
        rows = np.empty((0, 0))
        if not self.method.is_exact(rbm) and rbm.mixture is None:
            rbm = with_mixture(Stack([*below, rbm]), self.inputs).layers[-1]
            found = (
                "these rows are too few to give any"
                if rbm.mixture is None
                else "AIS used these rows'"
            )
            self.notes.append(
                f"The model holds no clusters of its data, and {found}. If it has clusters that they"
                " lack, the likelihood is too high."
            )
        if self.method.reverse and len(complete):
            rows = np.concatenate(list(self.visible(spread_sample(complete, _MOST_REVERSED))))
            if below:
                means = ForwardPass(rbm.backend, Inputs(rows), below).activations()
                rows = (means > generator(self.draws).random(means.shape)).astype(means.dtype)
        metrics, note = self.method.compute_log_z(rbm, rows, self.draws, self._remaining_flop_count)
        if note:
            self.notes.append(note)
        return metrics
