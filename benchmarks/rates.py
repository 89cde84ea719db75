"""Each library's raw rate on a large dense product, which shows whether a peer is set up well."""

import jax.numpy as jnp
import numpy as np
import torch

from rbmcli.backends import select_backend

from . import torch_rbm
from .harness import THREADS, race, rounded

_SIZE = 2048


def product_rates():
    """In GFLOP/s, by library."""
    a = np.random.default_rng(0).random((_SIZE, _SIZE), np.float32)
    out, on_jax, backend = np.empty_like(a), jnp.asarray(a), select_backend("cpu", threads=THREADS)
    products = {
        "rbm": lambda: backend.mult(a, a, out),
        "rbm, 16-bit": lambda: backend.mult(a, a, out, coarse=True),
        "NumPy": lambda: np.matmul(a, a, out=out),
        "JAX": lambda: (on_jax @ on_jax).block_until_ready(),
    }
    for name, dtype in torch_rbm.variants().items():
        tensor = torch.from_numpy(a).to(dtype)
        products[name] = lambda tensor=tensor: tensor @ tensor
    return {name: 2e-9 * _SIZE**3 / seconds for name, seconds in race(products, 3)[0].items()}


def described(rates):
    return "GFLOP/s: " + ", ".join(f"{name} {rounded(rate)}" for name, rate in rates.items())
