"""Long Gibbs chains on binary data: PCD-10, AIS and sampling, on sparse and on half-full rows."""

import functools

import numpy as np

import rbmcli
from rbmcli.backends import Draws, select_backend
from rbmcli.sampling.annealing import rising_betas
from rbmcli.sampling.population import Population

from .. import jax_rbm, ours, torch_rbm
from .cell import Cell, Race, patterns
from .training import going_on

_CHAIN_COUNT = 100
_SWEEP_COUNT = 10
_LEARNING_RATE, _MOMENTUM = 0.002, 0.8


def race_pcd(threads, visible_count, hidden_count, density, update_count):
    """Our default step also centers, reports an error and jumps between clusters; the peers' does not."""
    data = patterns(_CHAIN_COUNT * update_count, visible_count, density)
    epochs = ours.epochs(
        select_backend("cpu", threads=threads),
        rbmcli.read(data),
        hidden=hidden_count,
        k=_SWEEP_COUNT,
        chains=_CHAIN_COUNT,
        batch_size=_CHAIN_COUNT,
        learning_rate=_LEARNING_RATE,
        momentum=_MOMENTUM,
    )
    arguments = visible_count, hidden_count, _CHAIN_COUNT, _LEARNING_RATE, _MOMENTUM
    peers = going_on(data, *arguments, k=_SWEEP_COUNT, chains=_CHAIN_COUNT)
    return Race({"rbm": functools.partial(next, epochs), **peers}, figure=lambda result: None)


@functools.cache
def build_random_model(visible_count, hidden_count, density):
    """Return a model with about this fraction of visible ones, and half of its hidden units on."""
    generator = np.random.default_rng(0)
    shape = visible_count, hidden_count
    weights = generator.standard_normal(shape, np.float32) / np.sqrt(visible_count)
    visible_bias = np.log(density / (1 - density)) - weights.sum(1) / 2
    hidden_bias = -density * weights.sum(0)
    model = rbmcli.build_model(weights, visible_bias, hidden_bias)
    model.layers[0].data_moments = np.tile([[density], [density * (1 - density)]], visible_count)
    return model


def race_ais(threads, visible_count, hidden_count, density, sweep_count):
    model = build_random_model(visible_count, hidden_count, density)
    rbm = model.layers[0].copy_to(select_backend("cpu", threads=threads))
    arguments = model, _CHAIN_COUNT, rising_betas(sweep_count), True
    contenders = {
        "rbm": lambda: Population(rbm, _CHAIN_COUNT, sweep_count, Draws.of(0)).log_weights,
        "JAX": lambda: list(jax_rbm.anneal(*arguments))[1],
        "PyTorch": lambda: torch_rbm.anneal(*arguments)[1].numpy(),
    }
    return Race(contenders, 0.003, figure=lambda log_weights: log_weights.mean(dtype=float))


def race_sampling(threads, visible_count, hidden_count, density, sweep_count):
    model = build_random_model(visible_count, hidden_count, density)
    annealing = rising_betas(sweep_count // 5)
    betas = np.concatenate([annealing, np.ones(sweep_count - sweep_count // 5)])
    arguments = model, _CHAIN_COUNT, betas, False
    contenders = {
        "rbm": lambda: rbmcli.sample(model, _CHAIN_COUNT, steps=sweep_count, threads=threads),
        "JAX": lambda: next(jax_rbm.anneal(*arguments)),
    }
    for name, dtype in torch_rbm.variants().items():
        contenders[name] = lambda dtype=dtype: (
            torch_rbm.anneal(*arguments, dtype)[0].float().numpy()
        )
    return Race(contenders, 0.05, figure=lambda samples: np.mean(samples, dtype=float))


CELLS = [
    Cell(
        f"binary {task} {visible_count}x{hidden_count}, {density:.0%} ones",
        build,
        (visible_count, hidden_count, density, count),
    )
    for task, build, counts in (
        ("PCD-10", race_pcd, (30, 3)),
        ("AIS", race_ais, (400, 40)),
        ("sampling", race_sampling, (400, 40)),
    )
    for (visible_count, hidden_count), count in zip(
        ((784, 500), (10_000, 1000)), counts, strict=True
    )
    for density in (0.05, 0.5)
]
