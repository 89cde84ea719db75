"""Trains an RBM whose parameters and chains a caller holds, on rows that are used as they are."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array
from ..measure.moments import output_moments
from ..model.rbm import RBM
from ..rows import Rows
from ..sampling.forward import ForwardPass, Inputs
from .feed import Feed
from .loop import Tick, descend
from .plan import Checkpoint, Plan, TrainingState
from .step import RbmLearner


class Trainer:
    def __init__(
        self, rbm: RBM, chains: Array, rows: Rows, plan: Plan, earlier: Checkpoint | None = None
    ) -> None:
        """`chains` are the hidden states to start from. `earlier` gives the optimiser its past."""
        backend, inputs = rbm.backend, Inputs(rows)
        if plan.center or plan.algorithm == "pt":
            rbm.data_moments = output_moments(ForwardPass(backend, inputs))
        self._feed = feed = Feed(ForwardPass(backend, inputs, (), plan.batch_size), plan)
        learner = RbmLearner(rbm, feed, plan, plan.settings["learning_rate"], reports=False)
        self.rbm, self.chains = rbm, learner.negative.chains.h
        if chains.shape == self.chains.shape:
            backend.write(self.chains, chains)
        if earlier:
            earlier = earlier._replace(
                arrays=earlier.arrays | {"chains": backend.to_numpy(self.chains)}
            )
        self._state = TrainingState(checkpoint=earlier)
        self.ticks: Iterator[Tick] = descend(learner, self._state)


class OnlineTrainer(Trainer):
    """One update for each batch that it is given."""

    def __init__(self, rbm: RBM, chains: Array, batch: NDArray[Any], *rest: Any) -> None:
        self.checkpoint: Callable[[], Checkpoint | None] = lambda: self._state.checkpoint
        self._batch = batch.astype(np.float32, "C")  # or the feed would take a copy
        super().__init__(rbm, chains, self._batch, *rest)

    def load_state(self, source: RBM, chains: NDArray[Any]) -> None:
        """Replace the parameters by those of `source`, and the chains' hidden states by `chains`."""
        self.rbm.parameters.take_from(source.parameters)
        self.rbm.backend.write(self.chains, chains)

    def update(self, batch: NDArray[Any]) -> None:
        self._batch[...] = batch
        self._feed.reload_rows()
        self._state.history.clear()
        self.checkpoint = next(self.ticks).checkpoint
