"""Trains a feed-forward net: a classifier, a regressor or an autoencoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..backends import Backend, Team
from ..measure.classification import log_loss
from ..measure.reconstruction import error_weights, reconstruction_errors
from ..model.layer import Layer
from ..model.network import Network
from ..rows import fits_in_memory
from ..sampling.forward import Augmenter, ForwardPass, Inputs
from ..sampling.missing import Filler
from .backprop import Backpropagation
from .feed import Feed
from .loop import Tick, descend, diverged
from .losses import CrossEntropy, Loss, Matching
from .plan import FineTuningPlan, Record, TrainingState

_RUNAWAY_LOSS = 3  # times the loss of guessing

AugmenterFactory = Callable[[Backend, int], Augmenter]
"""Takes a backend and the batch size."""


def finetune(
    network: Network[Any],
    state: TrainingState,
    plan: FineTuningPlan,
    team: Team,
    make_augmenter: AugmenterFactory | None,
    train: Inputs,
    valid: Inputs | None = None,
) -> Iterator[Tick]:
    """With validation rows, it ends as it was in the last epoch that did best on them."""
    backend, layers = network.backend, network.chain
    # Prediction sees probabilities where pre-training saw draws, so fine-tuning does too.
    if train.scaling and train.scaling.binarize == "sample":
        train = train._replace(scaling=replace(train.scaling, binarize=None))
    if train.pooling:
        train, valid, layers = train.pooling.precompute(layers, plan, train, valid)
        make_augmenter = None
    weights = error_weights(train, layers[-1].hidden.width, train.labels is not None)
    feed = Feed(_forward(layers[0], plan, make_augmenter, train), plan, len(layers), team)
    if plan.task == "classify":
        loss: Loss = CrossEntropy(layers[-1], feed, plan.label_smoothing)
        guessing = float(np.log(len(weights)))
    else:
        loss, guessing = Matching(layers[-1], feed, weights), float(weights.sum())
    learner = Backpropagation(layers, feed, plan, loss)
    best = [(one.parameters, one.parameters.zeros_like()) for one in layers if valid]
    for number, (_, copy) in enumerate(best):
        learner.state |= {f"{number}/best/{name}": array for name, array in copy.items()}
    scores = [_score(record) for record in state.history if "valid_loss" in record]

    def review(record: Record) -> Record:
        # Unscaled input can have any size, so there the first epoch gives the measure.
        first = next((one for one in state.history if "loss" in one), record)["loss"]
        usual = max(guessing, first) if plan.task == "reconstruct" else guessing
        if record["epoch"] == plan.epochs and record["loss"] > _RUNAWAY_LOSS * usual:
            raise diverged(plan.learning_rate, f"(its loss ended at {record['loss']:.3g})")
        if valid is None:
            return {}
        figures = team.from_leader(lambda: _validate(network, layers, plan, valid))
        scores.append(_score(figures))
        if scores[-1] == min(scores):
            for parameters, copy in best:
                backend.copy(parameters.flat, copy.flat)
        return figures

    def is_out_of_patience() -> bool:
        return bool(scores) and len(scores) - 1 - scores.index(min(scores)) >= plan.patience

    yield from descend(learner, state, len(network.layers), 1, review, is_out_of_patience)
    for parameters, copy in best:
        backend.copy(copy.flat, parameters.flat)


def _forward(
    first: Layer, plan: FineTuningPlan, make_augmenter: AugmenterFactory | None, train: Inputs
) -> ForwardPass:
    backend = first.backend
    can_cache = not make_augmenter and fits_in_memory(len(train.rows) * len(first.weights))
    if train.has_missing and can_cache:
        once = ForwardPass(backend, train)
        once.filler = Filler(first, once.batch_size)
        train = Inputs(once.activations(), weights=train.weights, labels=train.labels)
    forward = ForwardPass(backend, train, (), plan.batch_size)
    if train.has_missing:
        forward.filler = Filler(first, forward.batch_size)
    if make_augmenter:
        forward.augment = make_augmenter(backend, forward.batch_size)
    return forward


def _validate(
    network: Network[Any], layers: Sequence[Layer], plan: FineTuningPlan, valid: Inputs
) -> Record:
    if valid.labels is None:
        return {"valid_loss": float(reconstruction_errors(network.layers, valid).mean(dtype=float))}
    outputs = ForwardPass(network.backend, valid, layers).activations()
    if plan.task == "regress":
        return {"valid_loss": float(np.nansum(np.square(outputs - valid.labels), 1).mean())}
    wrong = float(np.average(outputs.argmax(1) != valid.labels, weights=valid.weights))
    return {"valid_loss": log_loss(outputs, valid.labels), "valid_error_rate": wrong}


def _score(record: Record) -> float:
    """An error rate goes on improving after the loss turns upward."""
    return float(record["valid_error_rate" if "valid_error_rate" in record else "valid_loss"])
