from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Race(NamedTuple):
    contenders: dict[str, Callable]
    """By name, "rbm" among them. Each returns what it computed, or None."""
    tolerance: float = 1e-3
    """How far a peer's result may be from ours, as a share of our largest value."""
    rounds: int = 3
    figure: Callable = lambda result: result
    """Turns a result into what is compared, outside the timing."""


class Cell(NamedTuple):
    name: str
    build: Callable[..., Race]
    """Takes the thread count, then `arguments`."""
    arguments: tuple = ()
    threads: int = 2
    short: bool = False


def patterns(rows, columns, density):
    """Noisy copies of a few binary prototypes; or, at density 1, the same as grey values."""
    generator = np.random.default_rng(columns)
    prototypes = generator.random((10, columns)) < min(density, 0.5)
    values = prototypes[generator.integers(10, size=rows)] ^ (
        generator.random((rows, columns), np.float32) < 0.02
    )
    return (values if density < 1 else 0.05 + 0.9 * values).astype(np.float32)
