"""Trains a recommender: the implicit-feedback RBM by SVD, and the ratings RBM by gradient descent."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Backend, Draws, Team
from ...learn.feed import Feed
from ...learn.loop import Tick, descend, diverged
from ...learn.plan import Checkpoint, Plan, Record, TrainingState
from ...learn.step import RbmLearner
from ...model.network import Network
from ...model.rbm import RBM
from ...model.units import Block, Gaussian
from ...sampling.forward import ForwardPass, Inputs
from .hyperparameters import compute_weight_decay
from .implicit_feedback import fit_implicit_weights
from .inference import predict_residuals
from .interactions import Interactions
from .network import PerUserRBM, compute_packed_width

_MAX_CROSS_VALIDATED_ENTRIES = 20_000
_DECAY_MULTIPLIERS = 1, 3, 0.3, 0.1  # of the default weight decay
_FOLD_COUNT = 4
_SUFFICIENT_VALIDATION_ENTRIES = 1000  # no more folds are run than it takes to reach this
_MAX_RELATIVE_ERROR = 2  # times the error of the biases alone; above it, training has diverged


def select_weight_decay(backend: Backend, plan: Plan, interactions: Interactions) -> Plan:
    """Return `plan` with a cross-validated weight decay, if there are few explicit ratings.

    No single default suits all small data sets.
    """
    entry_count = interactions.entry_count
    if len(plan.hidden) < 2 or entry_count > _MAX_CROSS_VALIDATED_ENTRIES:
        return plan
    fold_of_entry = np.random.default_rng(plan.seed).permutation(entry_count) % _FOLD_COUNT
    sufficient_fold_count = -(-_SUFFICIENT_VALIDATION_ENTRIES * _FOLD_COUNT // entry_count)
    folds = range(min(sufficient_fold_count, _FOLD_COUNT))

    def compute_squared_error(candidate: Plan, fold: int) -> float:
        training = interactions.select_entries(fold_of_entry != fold)
        validation = interactions.select_entries(fold_of_entry == fold)
        rbm = _initialize_explicit_rbm(backend, candidate, interactions.item_count)
        for _ in descend(_make_learner(rbm, candidate, training, Team()), TrainingState()):
            pass
        predictions = predict_residuals(
            rbm, training, validation.user_indices, validation.item_indices
        )
        return float(np.nansum(np.square(predictions - validation.ratings)))

    def compute_total_error(candidate: Plan) -> float:
        return sum(compute_squared_error(candidate, fold) for fold in folds)

    decays = [compute_weight_decay(plan.batch_size, factor) for factor in _DECAY_MULTIPLIERS]
    candidates = [Plan.of({**plan.settings, "weight_decay": decay}) for decay in decays]
    return min(candidates, key=compute_total_error)


def _make_gaussian_rbm(backend: Backend, visible_count: int, hidden_count: int) -> RBM:
    return RBM(backend, [Block(Gaussian(), visible_count)], [Block(Gaussian(), hidden_count)])


def _initialize_explicit_rbm(backend: Backend, plan: Plan, item_count: int) -> RBM:
    """Return an RBM with random weights for the ratings, and zeros for the implicit feedback."""
    rbm = _make_gaussian_rbm(backend, 2 * item_count, plan.hidden[1])
    draws = Draws.of(plan.seed, "weights")
    backend.gaussian(rbm.weights[:item_count], draws, 0, plan.settings["init_std"])
    return rbm


def _make_learner(
    shared_rbm: RBM, plan: Plan, interactions: Interactions, team: Team
) -> RbmLearner:
    """Return a learner that trains `shared_rbm` on this rank's shard of the users."""
    shard_users = team.share(plan.batch_size)
    shard = interactions.select_users(shard_users)
    packed_width = max(team.gather(compute_packed_width(shard)))
    rbm = PerUserRBM(shared_rbm, shard, packed_width)
    # A rank's loader reads only the rows of its shard, so the others can be zeros.
    row_padding = shard_users.start, plan.batch_size - shard_users.stop
    rows = np.pad(rbm.packed_ratings, [row_padding, (0, 0)])
    loader = Feed(ForwardPass(shared_rbm.backend, Inputs(rows), (), len(rows)), plan, 1, team)
    return RbmLearner(rbm, loader, plan, plan.settings["learning_rate"])


@dataclass
class RecommenderTrainer:
    """An iterable of progress events that trains `network` in place.

    It adds the layers that the network lacks, and resumes from any checkpoint in `state`.
    """

    backend: Backend
    team: Team
    network: Network[RBM]
    state: TrainingState
    plan: Plan
    interactions: Interactions
    item_scales: NDArray[Any]
    compute_validation_metrics: Callable[[], Record]
    """Called on the root rank, once the last layer is trained."""

    def __iter__(self) -> Iterator[Tick]:
        if not self.network.layers:
            yield self._fit_implicit_layer()
        if len(self.plan.hidden) > 1:
            yield from self._train_explicit_layer()

    def _fit_implicit_layer(self) -> Tick:
        start_time = time.perf_counter()
        hidden_count = self.plan.hidden[0]
        layer_count = len(self.plan.hidden)
        is_last_layer = layer_count == 1
        weights, reconstruction_error = self.team.from_leader(
            lambda: fit_implicit_weights(
                self.backend, self.interactions, self.item_scales, hidden_count, self.plan.seed
            )
        )
        rbm = _make_gaussian_rbm(self.backend, self.interactions.item_count, hidden_count)
        self.backend.write(rbm.weights, weights)
        self.network.layers.append(rbm)

        record: Record = {
            "layer": 1,
            "epoch": 1,
            "seconds": time.perf_counter() - start_time,
            "reconstruction_error": reconstruction_error,
        }
        if is_last_layer:
            record |= self.team.from_leader(self.compute_validation_metrics)
        self.state.history.append(record)
        checkpoint = Checkpoint(0, 0.0, is_last_layer, {})
        self.state.checkpoint = checkpoint
        # The fit is reported as one complete epoch of layer 1, with no gradient step.
        return Tick(1, layer_count, 1, 1, 1, 0, record, lambda: checkpoint)

    def _train_explicit_layer(self) -> Iterator[Tick]:
        plan = self.plan
        layers = self.network.layers
        if len(layers) < 2:
            item_count = self.interactions.item_count
            layers.append(_initialize_explicit_rbm(self.backend, plan, item_count))
        learner = _make_learner(layers[1], plan, self.interactions, self.team)
        # The ratings are standardized, so the biases alone have a squared error of 1 for each.
        rating_count = np.count_nonzero(~np.isnan(self.interactions.ratings))
        max_error = _MAX_RELATIVE_ERROR * rating_count / plan.batch_size

        def validate_last_epoch(record: Record) -> Record:
            if record["epoch"] < plan.epochs:
                return {}
            error = record["reconstruction_error"]
            if error > max_error:
                raise diverged(learner.rate, f"(its reconstruction error ended at {error:.3g})")
            return self.team.from_leader(self.compute_validation_metrics)

        layer_number = len(layers)
        yield from descend(learner, self.state, layer_number, len(plan.hidden), validate_last_epoch)
