"""The training workloads that rbm and its peers are timed on."""

from typing import NamedTuple

import numpy as np

import rbmcli

from ..harness import find_data, mnist

PROTOTYPE_COUNT = 16
MUTATION_RATE = 0.1


class Workload(NamedTuple):
    """A model size and its hyperparameters. Every contender trains with SGD at a constant rate."""

    name: str
    visible_count: int
    hidden_count: int
    batch_size: int
    chain_count: int
    """The number of persistent chains. With 0, the algorithm is CD on the visible means."""
    sweep_count: int
    batch_count: int
    """The number of batches in an epoch."""
    category_count: int = 0
    """The size of each one-hot group of visible columns. With 0, the columns are binary."""
    is_mnist: bool = False
    is_centered: bool = False
    learning_rate: float = 0.01
    momentum: float = 0.8
    weight_decay: float = 2e-6
    init_std: float = 0.01

    @property
    def row_count(self):
        return self.batch_size * self.batch_count

    @property
    def flop_count(self):
        """The matmul operations in one update, without padding."""
        negative_rows = self.chain_count or self.batch_size
        positive_rows = self.batch_size * (3 if self.chain_count else 2)
        row_count = positive_rows + negative_rows * (2 * self.sweep_count + 1)
        return 2 * row_count * self.visible_count * self.hidden_count

    def shrink(self):
        """Return a toy version that takes the same code paths."""
        return self._replace(
            visible_count=784 if self.is_mnist else 3 * (self.category_count or 14),
            hidden_count=12,
            batch_size=10,
            chain_count=min(self.chain_count, 10),
            sweep_count=min(self.sweep_count, 2),
            batch_count=3,
        )


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("singa", 784, 1000, 100, 0, 1, 500, is_mnist=True, init_std=0.1),
        Workload("digits", 784, 500, 100, 500, 1, 500, is_mnist=True, is_centered=True),
        Workload("table", 180, 128, 100, 100, 5, 300, category_count=10),
        Workload("protein", 5313, 400, 1024, 1024, 10, 16, category_count=21, learning_rate=0.002),
        Workload("genome", 10_000, 2000, 1024, 1024, 50, 5, learning_rate=0.0002),
        Workload("brain", 44_055, 200, 256, 256, 15, 21, learning_rate=0.0002),
    )
}


def make_rows(workload):
    """Return the training rows as uint8, and the divisor that scales them to [0, 1].

    Synthetic rows are copies of a few random prototypes, with some units resampled.
    """
    if workload.is_mnist:
        images = rbmcli.read(mnist() if find_data("mnist") else "mnist-5k").values
        return np.resize(images, (workload.row_count, images.shape[1])), 255
    generator = np.random.default_rng(0)
    state_count = workload.category_count or 2
    shape = workload.row_count, workload.visible_count // (workload.category_count or 1)
    prototypes = generator.integers(state_count, size=(PROTOTYPE_COUNT, shape[1]), dtype=np.uint8)
    states = prototypes[generator.integers(PROTOTYPE_COUNT, size=workload.row_count)]
    is_mutated = generator.integers(256, size=shape, dtype=np.uint8) < 256 * MUTATION_RATE
    states = np.where(
        is_mutated, generator.integers(state_count, size=shape, dtype=np.uint8), states
    )
    if workload.category_count:
        states = np.eye(state_count, dtype=np.uint8)[states].reshape(workload.row_count, -1)
    return states, 1
