"""The headline: an epoch of `--preset singa` on two threads, beside the peers."""

import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

import rbmcli
from rbmcli.backends import NumpyBackend, select_backend

from . import jax_rbm, ours, rates, torch_rbm
from .harness import THREADS, find_data, machine, mnist, race, require, rounded, table


def main(short):
    source = "mnist-5k" if short and not find_data("mnist") else mnist()
    data = rbmcli.read(source, limit=5000 if short else 50_000)
    pixels = data.values / np.float32(255)
    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)

    tuned = ours.epochs(select_backend("cpu", threads=THREADS), data, "singa")
    exact = ours.epochs(select_backend("cpu", threads=THREADS, precision="float32"), data, "singa")
    plain = ours.epochs(NumpyBackend(), data, "singa")
    on_jax, peer = jnp.asarray(pixels), jax_rbm.JaxRbm(784, 1000, 100, 0.01, 0.8, 2e-6, std=0.1)
    estimator = BernoulliRBM(1000, batch_size=100, learning_rate=0.01, n_iter=1, random_state=0)
    contenders = {
        "rbm": lambda: next(tuned)["reconstruction_error"],
        "rbm, float32": lambda: next(exact)["reconstruction_error"],
        "JAX": lambda: peer.epoch(on_jax),
        **{
            name: partial(torch_rbm.singa(dtype=dtype).epoch, torch.from_numpy(pixels).to(dtype))
            for name, dtype in torch_rbm.variants().items()
        },
        "rbm, plain NumPy backend": lambda: next(plain)["reconstruction_error"],
        "scikit-learn BernoulliRBM": lambda: estimator.fit(pixels) and None,
    }
    with threadpool_limits(THREADS):
        seconds, errors = race(contenders, rounds=2 if short else 5)
        speeds = "" if short else rates.described(rates.product_rates())

    print(f"One epoch of {len(data):,} rows; {machine()}\n{speeds}\n")
    rows = [
        (
            name,
            rounded(time),
            f"{rounded(time / seconds['rbm'])}x",
            f"{errors[name]:.2f}" if errors[name] else "",
        )
        for name, time in seconds.items()
    ]
    table(("Program", "Seconds", "Against rbm", "Last error"), rows)
    fastest = min((name for name in seconds if not name.startswith("rbm")), key=seconds.get)
    print(
        f"rbm is {rounded(seconds[fastest] / seconds['rbm'])}x as fast as the fastest peer, {fastest}."
    )
    for name, error in errors.items():
        require(
            error is None or abs(error / errors["rbm"] - 1) < 0.015, f"{name} trained differently"
        )


if __name__ == "__main__":
    main("--short" in sys.argv)
