"""Computing with a trained model."""

import functools

import jax.numpy as jnp
import numpy as np
import scipy.sparse
import torch
from sklearn.neural_network import BernoulliRBM

import rbmcli
from rbmcli.backends import Draws, select_backend
from rbmcli.sampling.annealing import rising_betas
from rbmcli.sampling.population import Population
from rbmcli.sklearn import RBM

from .. import jax_rbm, torch_rbm
from .cell import Cell, Race, patterns


@functools.cache
def digit_model():
    """With no clusters, so that its chains start from one base, as the peer's do."""
    model = rbmcli.train(preset="generative", hidden=500, epochs=10, k=1, binarize="threshold")
    model.layers[0].mixture = None
    return model


def trained(visible, hidden, density):
    model = rbmcli.train(
        patterns(500, visible, density),
        hidden=hidden,
        epochs=1,
        algorithm="cd",
        visible_units="bernoulli",
    )
    rbm = model.layers[0]
    return model, *map(torch.from_numpy, (rbm.weights, rbm.visible.bias, rbm.hidden.bias))


def transform(threads, rows, visible, hidden, density):
    (model, w, _, b), data = trained(visible, hidden, density), patterns(rows, visible, density)
    estimator = BernoulliRBM(hidden)
    estimator.components_, estimator.intercept_hidden_ = w.numpy().T, b.numpy()
    on_jax = jnp.asarray(w.numpy()), jnp.asarray(b.numpy())
    contenders = {
        "rbm": lambda: rbmcli.transform(model, data, threads=threads),
        "scikit-learn": lambda: estimator.transform(data),
        "PyTorch": lambda: torch.addmm(b, torch.from_numpy(data), w).sigmoid_().numpy(),
        "JAX": lambda: np.asarray(jax_rbm.features(*on_jax, data)),
    }
    calls = 1 if rows > 1000 else 50
    repeated = {
        name: lambda run=run: [run() for _ in range(calls)][-1] for name, run in contenders.items()
    }
    return Race(repeated)


def estimator(threads, method, rows, visible, hidden):
    """Many small calls, as a sampling or an online loop makes them."""
    data = patterns(rows, visible, 0.2)
    ours, theirs = (
        kind(hidden, learning_rate=0.01, batch_size=rows, n_iter=1, random_state=0).fit(data)
        for kind in (RBM, BernoulliRBM)
    )

    def calls(fitted):
        result = [getattr(fitted, method)(data) for _ in range(100)]
        if method == "score_samples" and rows == 1:
            return None  # each side flips one column, and not the same one
        return np.mean(fitted.transform(data) if method == "partial_fit" else result)

    return Race({"rbm": lambda: calls(ours), "scikit-learn": lambda: calls(theirs)}, 0.25)


def sparse(threads, method, density):
    data = scipy.sparse.random(4000, 20_000, density, "csr", np.float32, np.random.default_rng(0))
    kinds = {"rbm": RBM, "scikit-learn": BernoulliRBM}
    options = {"learning_rate": 0.01, "batch_size": 100, "n_iter": 1, "random_state": 0}
    fitted = {name: kind(128, **options).fit(data[:100]) for name, kind in kinds.items()}
    contenders = {
        name: functools.partial(getattr(one, method), data) for name, one in fitted.items()
    }

    def mean_feature(result):
        return (result.transform(data[:100]) if method == "fit" else result).mean()

    return Race(contenders, 0.25, figure=mean_feature)


def reconstruct(threads, rows, visible, hidden, density):
    (model, w, a, b), data = trained(visible, hidden, density), patterns(rows, visible, density)

    def pytorch():
        v = torch.from_numpy(data)
        rebuilt = torch.addmm(a, torch.addmm(b, v, w).sigmoid_(), w.T).sigmoid_()
        return (rebuilt - v).square_().sum(1).numpy()

    return Race(
        {
            "rbm": lambda: rbmcli.reconstruct(model, data, threads=threads).errors,
            "PyTorch": pytorch,
        }
    )


def predict(threads):
    data = rbmcli.read("mnist-5k")
    model = rbmcli.finetune(
        rbmcli.train(data, hidden=(500, 500, 2000), epochs=1, algorithm="cd"), data, epochs=1
    )
    layers = [
        (torch.from_numpy(rbm.weights), torch.from_numpy(rbm.hidden.bias)) for rbm in model.layers
    ]

    def pytorch():
        x = torch.from_numpy(data.values) / 255
        for w, b in layers[:-1]:
            x = torch.addmm(b, x, w).sigmoid_()
        return torch.addmm(layers[-1][1], x, layers[-1][0]).softmax(1).numpy()

    return Race(
        {
            "rbm": lambda: rbmcli.predict(model, data.values, threads=threads).probabilities,
            "PyTorch": pytorch,
        }
    )


def sample(threads, count, steps):
    """Ours also resamples its chains by their weights, so the peers' ink is a little different."""
    model, betas = (
        digit_model(),
        np.concatenate([rising_betas(steps // 5), np.ones(steps - steps // 5)]),
    )
    contenders = {
        "rbm": lambda: rbmcli.sample(model, count, steps=steps, threads=threads).mean() / 255,
        "JAX": lambda: next(jax_rbm.anneal(model, count, betas, weigh=False)).mean(),
    }
    for name, dtype in torch_rbm.variants().items():
        run = functools.partial(torch_rbm.anneal, model, count, betas, False, dtype)
        contenders[name] = lambda run=run: float(run()[0].float().mean())
    return Race(contenders, 0.08 + 0.6 / count**0.5)


def ais(threads, chains, steps):
    model = digit_model()
    rbm = model.layers[0].copy_to(select_backend("cpu", threads=threads))
    betas = rising_betas(steps)
    contenders = {
        "rbm": lambda: Population(rbm, chains, steps, Draws.of(0)).log_weights,
        "JAX": lambda: list(jax_rbm.anneal(model, chains, betas, weigh=True))[1],
        "PyTorch": lambda: torch_rbm.anneal(model, chains, betas, weigh=True)[1].numpy(),
    }
    # The mean log-weight is far steadier than log Z itself.
    return Race(contenders, 0.003, figure=lambda weights: weights.mean(dtype=float))


def impute(threads, rows, steps):
    model, truth = digit_model(), rbmcli.read("mnist-5k", limit=rows).values > 127
    hidden = np.random.default_rng(0).random(truth.shape) < 0.5
    gappy, peer = (
        np.where(hidden, np.nan, truth).astype(np.float32),
        torch_rbm.TorchRbm(784, 500, rows, 1, 0),
    )
    peer.w, peer.a, peer.b = (
        torch.from_numpy(x)
        for x in (
            model.layers[0].weights,
            model.layers[0].visible.bias,
            model.layers[0].hidden.bias,
        )
    )

    def pytorch():
        known, gaps = torch.from_numpy(gappy), torch.from_numpy(hidden)
        v, total, means = known.nan_to_num(0.13), torch.zeros(truth.shape), torch.empty(truth.shape)
        for step in range(steps):
            peer.up(v, peer.h[:rows], peer.sample)
            peer.down(peer.sample, means, False)
            if step >= steps // 4:
                total += means
            torch.where(gaps, means.gt_(peer.v_noise.uniform_()), known, out=v)
        return total.numpy() / (steps - steps // 4)

    contenders = {
        "rbm": lambda: rbmcli.impute(model, gappy, steps=steps, threads=threads),
        "PyTorch": pytorch,
    }
    return Race(
        contenders,
        0.03,
        figure=lambda filled: np.square(filled - truth)[hidden].mean(),
    )


CELLS = [
    Cell("transform 100 rows, 20x10, 50 times", transform, (100, 20, 10, 0.5), short=True),
    Cell("transform 1 row, 784x500, 50 times", transform, (1, 784, 500, 0.2)),
    Cell(
        "transform 20,000 rows, 777x333, 20% ones", transform, (20_000, 777, 333, 0.2), short=True
    ),
    Cell("transform 2,000 rows, 4096x4096, dense", transform, (2000, 4096, 4096, 1)),
    *(
        Cell(
            f"estimator: {method}, {visible}x{hidden}, batch {rows}, 100 times",
            estimator,
            (method, rows, visible, hidden),
            short=rows > 1,
        )
        for method in ("transform", "gibbs", "score_samples", "partial_fit")
        for rows, visible, hidden in ((1, 600, 300), (50, 40, 15))
    ),
    Cell("estimator: fit, 20,000x128, 4,000 CSR rows, 0.2% full", sparse, ("fit", 0.002)),
    Cell("estimator: transform, the same", sparse, ("transform", 0.002)),
    Cell("estimator: transform, the same, 5% full", sparse, ("transform", 0.05)),
    Cell("reconstruct 20,000 rows, 777x333, 20% ones", reconstruct, (20_000, 777, 333, 0.2)),
    Cell("predict 5,000 digits, 784-500-500-2000-10", predict),
    Cell("sample 100 chains, 784x500", sample, (100, 400), short=True),
    Cell("sample 2,000 chains, 784x500", sample, (2000, 30)),
    Cell("AIS 120 chains, 784x500", ais, (120, 400), short=True),
    Cell("impute 500 digits, 784x500", impute, (500, 96)),
]
