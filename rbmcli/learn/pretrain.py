"""Trains a stack greedily: each RBM learns from the activations of the one below (Hinton et al., 2006)."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend, Draws, Team
from ..limits import require_memory
from ..measure.clusters import mixture_of, sampled
from ..measure.moments import output_moments, top_variance
from ..measure.reconstruction import error_weights, reconstruction_errors
from ..model.network import Stack
from ..model.rbm import RBM
from ..model.units import UNITS, Bernoulli, Block, Gaussian
from ..progress import track_stage
from ..rows import fits_in_memory, spread_sample
from ..sampling.forward import ForwardPass, Inputs
from . import copula, rates
from .activity import add_zero_row_detector
from .budget import Budget
from .feed import Feed
from .finish import complete_rows, finish_layer
from .loop import Tick, descend, diverged, total_work
from .monitor import Monitor
from .plan import LayerPlan, Plan, Record, TrainingState
from .recipes import Profile
from .sample_check import check_and_repair
from .standardization import compute_visible_scales
from .step import RbmLearner

_PROBE_ROWS = 300
_RUNAWAY_ERROR = 2  # times that of the untrained model, or of column means
_RUNAWAY_WEIGHT = 100
_BYTES_PER_WEIGHT = 24


def work(plan: Plan, profile: Profile) -> float:
    """The run's floating-point operations. It refuses a run that could not fit in memory."""
    widths = [profile.columns, *plan.hidden]
    weights = sum(below * above for below, above in itertools.pairwise(widths))
    size = _BYTES_PER_WEIGHT * (weights + max(plan.batch_size, plan.chain_rows) * max(widths))
    require_memory(size, "This model", "Use fewer `hidden` units or a smaller batch.")
    budget = Budget(plan, plan.updates(profile.rows), tuple(widths[-2:]))
    return total_work(plan, profile.rows, weights) + budget.finishing_flop_count


@dataclass
class Pretraining:
    """Goes on with the stack's last layer if there is a checkpoint, then adds the layers that it lacks."""

    backend: Backend
    team: Team
    stack: Stack
    state: TrainingState
    plan: Plan
    profile: Profile
    train: Inputs
    valid: Inputs | None = None
    first: Sequence[RBM] = ()
    """Layers whose parameters take the place of random ones."""
    doubling: bool = False
    """See `descend`."""
    finishes: bool = True
    """A pilot run is neither balanced nor watched."""

    def __iter__(self) -> Iterator[Tick]:
        if self.state.checkpoint:
            yield from self._train(len(self.stack.layers) - 1)
        for number in range(len(self.stack.layers), len(self.plan.hidden)):
            self.state.checkpoint = None
            yield from self._train(number)

    def _train(self, number: int) -> Iterator[Tick]:
        inputs, below = self.train, self.stack.layers[:number]
        is_fixed = not inputs.scaling or inputs.scaling.binarize != "sample"
        if below and is_fixed and fits_in_memory(len(inputs.rows) * below[-1].hidden.width):
            # Otherwise the layers below run again for each batch.
            features = ForwardPass(self.backend, inputs, below).activations()
            inputs, below = Inputs(features, weights=inputs.weights, people=inputs.people), []
        if not self.state.checkpoint:
            self._add_layer(ForwardPass(self.backend, inputs, below))
        forward = ForwardPass(self.backend, inputs, below, self.plan.batch_size)
        feed = Feed(forward, self.plan, number, self.team)
        rate = self.state.layers[-1].learning_rate
        learner = RbmLearner(self.stack.layers[-1], feed, self.plan, rate)
        learner.negative.start()
        rbm = learner.rbm
        budget = Budget(self.plan, feed.steps, rbm.weights.shape)
        monitor = Monitor(rbm, self.plan, budget, None if number else self.valid)
        is_top = number + 1 == len(self.plan.hidden)

        def review(record: Record) -> Record:
            self._check(record)
            if not self.finishes:
                return {}
            outcome: Record = {}
            # Before the last tick, so that its checkpoint and its figures are the finished model's.
            if record["epoch"] == self.plan.epochs and is_top and self.plan.fits_distribution:
                bias, outcome = self.team.from_leader(
                    lambda: self._finish(ForwardPass(self.backend, inputs, below), budget)
                )
                self.backend.write(rbm.visible.bias, bias)
            return self.team.from_leader(
                lambda: self._validate() | monitor.figures(record["epoch"]) | outcome
            )

        yield from descend(
            learner,
            self.state,
            number + 1,
            len(self.plan.hidden),
            review,
            doubling=self.doubling,
            last_review_ratio=budget.finishing_ratio if is_top and self.finishes else 0,
        )

    def _check(self, record: Record) -> None:
        chosen = self.state.layers[-1]
        if (error := record["reconstruction_error"]) > chosen.runaway_error:
            evidence = f"in epoch {record['epoch']} (its reconstruction error reached {error:.3g})"
            raise diverged(chosen.learning_rate, evidence)
        if record["epoch"] == self.plan.epochs:
            largest = np.abs(self.backend.on_host(self.stack.layers[-1].weights)).max()
            if not largest < _RUNAWAY_WEIGHT:
                raise diverged(chosen.learning_rate, f"(a weight reached {largest:.3g})")

    @track_stage("Checking the model")
    def _finish(self, top_inputs: ForwardPass, budget: Budget) -> tuple[NDArray[Any], Record]:
        """Balance and check the model. Return its top layer's visible bias, and any sample check."""
        plan = self.plan
        top = self.stack.layers[-1]
        unbalanced_bias = self.backend.to_numpy(top.visible.bias)
        rows, weights = sampled(top_inputs)
        finish_layer(top, plan, Inputs(rows, weights=weights), budget)
        check = None
        if sweep_budget := budget.sample_check_sweep_count:
            rows, weights = sampled(ForwardPass(self.backend, self.train))
            real = Inputs(rows, weights=weights)
            real = complete_rows(self.stack.layers[0], real, plan.seed, as_means=False)
            check = check_and_repair(self.stack, real, unbalanced_bias, plan.seed, sweep_budget)
        return self.backend.to_numpy(top.visible.bias), {"sample_check": check} if check else {}

    def _validate(self) -> Record:
        if self.valid is None:
            return {}
        errors = reconstruction_errors(
            self.stack.layers, self.valid, down_to=len(self.stack.layers) - 1
        )
        mean = np.average(errors.astype(float), weights=self.valid.weights)
        return {"valid_reconstruction_error": float(mean)}

    @track_stage("Initializing the layer")
    def _add_layer(self, inputs: ForwardPass) -> None:
        plan, layers, number = self.plan, self.stack.layers, len(self.stack.layers)
        hidden, visible = UNITS[plan.hidden_units](), self.profile.visible
        if hidden.needs_discrete_neighbors() and number + 1 < len(plan.hidden):
            hidden = Bernoulli()  # the layer above would be continuous on both sides
        if layers:
            visible = [Block(layers[-1].hidden_unit.as_visible(), inputs.width)]
        blocks: Sequence[Block] = [Block(hidden, plan.hidden[number] - plan.linear)]
        if plan.linear:
            blocks = [*blocks, Block(Gaussian(), plan.linear)]
        if number < len(self.first):
            visible, blocks = self.first[number].inputs, self.first[number].hidden.blocks
        moments = means, variances = self.team.from_leader(lambda: output_moments(inputs))
        rbm = RBM(self.backend, visible, blocks, None, moments)
        if self.first and not self.finishes:  # the rows are the same
            rbm.mixture = self.first[0].mixture
        elif plan.fits_distribution:
            rbm.mixture = self.team.from_leader(lambda: mixture_of(inputs, means))

        some = self.train._replace(rows=spread_sample(self.train.rows, _PROBE_ROWS))
        probe = ForwardPass(self.backend, some, layers).activations()
        probe = np.where(np.isnan(probe), means, probe).astype(np.float32)
        deviations = probe - means.astype(np.float32) if plan.center else probe
        if plan.standardize:
            deviations = deviations * compute_visible_scales(variances).astype(np.float32)
        variance = top_variance(deviations)
        chosen = rates.for_layer(plan, rbm, self.profile.rows, variance, self.profile.recipe)
        self._initialise(rbm, chosen, inputs, probe)
        if not number:
            rbm.weight_mask = self.profile.weight_mask
            rbm.apply_weight_mask()

        weights = error_weights(self.train, inputs.width, number)
        untrained = reconstruction_errors([rbm], Inputs(probe), weights=weights).mean(dtype=float)
        if not any(block.unit.is_discrete for block in visible):
            variances = variances.clip(1)  # their own noise
        worst = _RUNAWAY_ERROR * max(untrained, variances @ weights) + 0.01 * weights.sum()
        layers.append(rbm)
        self.state.layers.append(chosen._replace(runaway_error=float(worst)))

    def _initialise(
        self, rbm: RBM, chosen: LayerPlan, inputs: ForwardPass, probe: NDArray[Any]
    ) -> None:
        if (number := len(self.stack.layers)) < len(self.first):
            return rbm.parameters.take_from(self.first[number].parameters)
        draws = Draws.of(self.plan.seed, "weights", number)
        self.backend.gaussian(rbm.weights, draws, 0, chosen.init_std)
        self.backend.write(rbm.hidden.bias, np.full(rbm.hidden.width, chosen.init_hidden_bias or 0))
        if self.plan.init_visible_bias == "data":
            self.backend.write(rbm.visible.bias, rbm.base_bias())
        is_free = not number and self.plan.settings["init_std"] is None
        if self.profile.recipe.starts_even and is_free and rbm.hidden_unit.is_binary:
            variances = np.asarray(rbm.data_moments)[1]
            weights = rates.even_start(self.backend.to_numpy(rbm.weights), variances)
            self.backend.write(rbm.weights, weights)
            self.backend.write(rbm.visible.bias, rbm.base_bias() - weights.sum(1) / 2)
        # A pilot has none, since it would favor the early stages, and so too strong a decay.
        has_default_start = is_free and self.plan.settings["init_hidden_bias"] is None
        if has_default_start and self.plan.balance and self.finishes:
            add_zero_row_detector(rbm, probe)
        if self.plan.linear:
            solved = self.team.from_leader(lambda: copula.solved(rbm, sampled(inputs)[0]))
            for name, values in solved.items():
                self.backend.write(rbm.parameters[name], values)
