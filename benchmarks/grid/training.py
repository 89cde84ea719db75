"""Training. Each side runs the same algorithm for the same steps, and reports how well it fits."""

import logging
from functools import partial

import jax.numpy as jnp
import numpy as np
import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.potts_bernoulli.classes import PBRBM
from sklearn.neural_network import BernoulliRBM

import rbmcli
from rbmcli.backends import select_backend
from rbmcli.sklearn import RBM

from .. import faces, ours, torch_rbm
from ..harness import mnist, need_data
from ..jax_rbm import JaxClassifier, JaxRbm
from .cell import Cell, Race, patterns


def fit_of(rows, w, a, b):
    """The reconstruction error of some rows."""
    v, w, a, b = (torch.as_tensor(x).float() for x in (rows[:200], *map(_on_host, (w, a, b))))
    return float(((((v @ w + b).sigmoid() @ w.T + a).sigmoid() - v) ** 2).mean())


def _on_host(x):
    return x if torch.is_tensor(x) else np.array(x)


def peers(threads, data, *arguments, shuffle=False, **options):
    """For each, a call that trains a new model for an epoch, and gives it with its running error."""

    def run(kind, rows, **more):
        model = kind(*arguments, **options, **more)
        return model, model.epoch(rows, shuffle)

    found = {
        name: partial(run, torch_rbm.TorchRbm, torch.from_numpy(data).to(dtype), dtype=dtype)
        for name, dtype in torch_rbm.variants().items()
    }
    # JAX takes every core.
    return found | ({"JAX": partial(run, JaxRbm, jnp.asarray(data))} if threads > 1 else {})


def parameters_of(result):
    if len(result) == 3:
        return result
    return result[0].w, result[0].a, result[0].b


def rbms_epoch(model, data, batch, k, rate):
    """Its own kernels in a bare loop."""
    chains, weights = model.init_chains(batch), torch.ones(batch)
    optimiser = torch.optim.SGD(model.parameters(), rate, maximize=True, fused=True)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for rows in data.split(batch):
        chains = model.sample_state(chains, k)
        model.compute_gradient(model.init_chains(batch, weights, rows), chains, centered=False)
        optimiser.step()


def pcd(threads, visible, hidden, batch, steps, density):
    """From nothing to a trained model, as a user would call each library."""
    data = (
        rbmcli.read(mnist(), limit=batch * steps).values / np.float32(255)
        if density == "mnist"
        else patterns(batch * steps, visible, density)
    )
    tensor, rate = torch.from_numpy(data), min(0.02, 10 / hidden) * min(batch / 10, 1)

    def estimator(kind, **more):
        fitted = kind(
            hidden, learning_rate=rate, batch_size=batch, n_iter=1, random_state=0, **more
        ).fit(data)
        return fitted.components_.T, fitted.intercept_visible_, fitted.intercept_hidden_

    def rbms():
        model = BBRBM(
            0.01 * torch.randn(visible, hidden), torch.zeros(visible), torch.zeros(hidden)
        )
        rbms_epoch(model, tensor, batch, 1, rate)
        # With single rows its result is far from all the others'.
        return (model.weight_matrix, model.vbias, model.hbias) if batch > 1 else None

    contenders = {
        "rbm": lambda: estimator(RBM, threads=threads, device="cpu"),
        "scikit-learn": lambda: estimator(BernoulliRBM),
        "rbms": rbms,
        **peers(threads, data, visible, hidden, batch, rate, 0, chains=batch),
    }
    tolerance = 0.05 if batch > 10 else 0.2  # tiny batches leave that much noise between any two
    return Race(
        contenders, tolerance, figure=lambda result: result and fit_of(data, *parameters_of(result))
    )


def default_pcd(threads, kind):
    """Our default step with one sweep. It also centers and reports an error, which the peers' does not."""
    if kind == "MNIST":
        pictures = rbmcli.read(mnist(), limit=10_000).values / np.float32(255)
    else:
        pictures = (
            np.load(need_data("cifar/train_first2000.npz"))["images"].mean(3, np.float32) / 255
        )
        pictures = np.tile(pictures.reshape(len(pictures), -1), (5, 1))
    options = {"hidden": 500, "visible_units": "bernoulli", "learning_rate": 0.01, "momentum": 0.8}
    options |= {"k": 1, "chains": 500}
    epochs = ours.epochs(select_backend("cpu", threads=threads), rbmcli.read(pictures), **options)
    shape = pictures.shape[1], 500, 100, 0.01, 0.8
    return Race(
        {"rbm": partial(next, epochs), **going_on(pictures, *shape, chains=500)}, figure=_none
    )


def gaussian_cd(threads):
    data = patterns(5000, 3072, 0.2)
    data = (data - data.mean(0)) / data.std(0)
    options = {"hidden": 500, "batch_size": 100, "scale": "none"}
    epochs = ours.epochs(
        select_backend("cpu", threads=threads), rbmcli.read(data), "faces-relu", **options
    )
    others = going_on(data, 3072, 500, 100, 1e-4, 0.5, units=("gaussian", "nrelu"))
    return Race({"rbm": lambda: next(epochs)["reconstruction_error"], **others}, 0.03)


def going_on(data, *arguments, **options):
    """For each peer, a call that trains its model for one more epoch."""
    found = {"JAX": partial(JaxRbm(*arguments, **options).epoch, jnp.asarray(data), True)}
    for name, dtype in torch_rbm.variants().items():
        model = torch_rbm.TorchRbm(*arguments, **options, dtype=dtype)
        found[name] = partial(model.epoch, torch.from_numpy(data).to(dtype), True)
    return found


def _none(result):
    return None


def contrastive(threads, visible, hidden, batch, steps, units):
    from learnergy.models.bernoulli import RBM as LearnergyRbm
    from learnergy.models.gaussian import GaussianReluRBM

    logging.disable(logging.INFO)
    data, is_binary = patterns(batch * steps, visible, 0.2), units[0] == "bernoulli"
    data = data if is_binary else (data - data.mean(0)) / data.std(0)
    tensor, rate = torch.from_numpy(data), 0.05 if is_binary else 1e-4
    options = {
        "hidden": hidden,
        "batch_size": batch,
        "learning_rate": rate,
        "epochs": 1,
        "scale": "none",
    }
    preset = "faces-sigmoid" if is_binary else "faces-relu"

    def learnergy():
        kind, more = (
            (LearnergyRbm, {})
            if is_binary
            else (GaussianReluRBM, {"normalize": False, "input_normalize": False})
        )
        kind(visible, hidden, learning_rate=rate, momentum=0.5, **more).fit(
            torch.utils.data.TensorDataset(tensor, tensor[:, 0]), batch, 1
        )

    contenders = {
        "rbm": (
            lambda: rbmcli.train(
                data, preset=preset, threads=threads, device="cpu", **options
            ).history[-1]["reconstruction_error"]
        ),
        "learnergy": learnergy,
        **peers(threads, data, visible, hidden, batch, rate, 0.5, units=units, shuffle=True),
    }
    return Race(contenders, 0.03, figure=lambda x: x[1] if isinstance(x, tuple) else x)


def proteins(threads):
    data = rbmcli.read(need_data("proteins/PF00014_mgap6.fasta.gz"), limit=3000)
    one_hot = torch.from_numpy(data.values[:]).float()
    codes, (sites, letters), hidden = (
        one_hot.view(len(data), 53, 21).argmax(2).float(),
        (53, 21),
        100,
    )
    epochs = ours.epochs(
        select_backend("cpu", threads=threads), data, hidden=hidden, k=10, batch_size=100
    )
    model = PBRBM(
        0.01 * torch.randn(sites, letters, hidden), torch.zeros(sites, letters), torch.zeros(hidden)
    )
    options = {"k": 10, "units": (letters, "bernoulli"), "chains": 100}
    contenders = {
        "rbm": lambda: next(epochs),
        "rbms": lambda: rbms_epoch(model, codes, 100, 10, 0.05),
        **going_on(one_hot.numpy(), sites * letters, hidden, 100, 0.05, 0.8, **options),
    }
    return Race(contenders, figure=_none)


def tempering(threads):
    """No peer tempers in training. PyTorch runs as many plain chains, and swaps nothing."""
    data = rbmcli.read(patterns(2000, 784, 0.2))
    epochs = ours.epochs(
        select_backend("cpu", threads=threads),
        data,
        hidden=200,
        algorithm="pt",
        k=1,
        batch_size=100,
    )
    peer, v = torch_rbm.TorchRbm(784, 200, 1000, 0.05, 0.8), torch.empty(1000, 784)
    learner, tensor = (
        torch_rbm.TorchRbm(784, 200, 100, 0.05, 0.8, k=0),
        torch.from_numpy(data.values),
    )

    def pytorch():
        for rows in tensor.split(100):
            peer.up(peer.down(peer.sample, v, True), peer.h[:1000], peer.sample)
            learner.step(rows)

    return Race({"rbm": lambda: next(epochs), "PyTorch": pytorch}, figure=_none)


def faces_relu(threads):
    train, test = rbmcli.split(faces.orl(), 0.3)
    classes = sorted(set(train.labels))
    labels, truth = (
        torch.tensor([classes.index(name) for name in half.labels]) for half in (train, test)
    )

    def rbm():
        options = {"preset": "faces-relu", "threads": threads, "device": "cpu"}
        return (
            1
            - rbmcli.evaluate(
                rbmcli.finetune(rbmcli.train(train, **options), train, **options), test
            )["error_rate"]
        )

    def pytorch():
        pixels, held_out = torch.from_numpy(train.values), torch.from_numpy(test.values)
        mean, deviation, layers = pixels.mean(0), pixels.std(0), []
        x = rows = (pixels - mean) / deviation
        for hidden in (200, 300, 500):
            layer = torch_rbm.TorchRbm(
                x.shape[1], hidden, 25, 1e-4, 0.5, units=("gaussian", "nrelu")
            )
            for _ in range(100):
                layer.epoch(x, shuffle=True)
            x = layer.features(x)
            layers.append((layer.w, layer.b))
        net = torch_rbm.network(layers, 40, torch.nn.ReLU)
        optimiser = torch.optim.SGD(net.parameters(), 0.05, 0.5, fused=True)
        for _ in range(50):
            torch_rbm.fine_tuning_epoch(net, optimiser, rows, labels)
        return float((net((held_out - mean) / deviation).argmax(1) == truth).float().mean())

    return Race({"rbm": rbm, "PyTorch": pytorch}, 0.05, rounds=2)


def fine_tuning(threads):
    data = rbmcli.read(mnist(), limit=10_000)
    model = rbmcli.train(data, hidden=(500, 500, 2000), epochs=1, algorithm="cd")
    epochs = ours.fine_tuning_epochs(
        select_backend("cpu", threads=threads), model, data, learning_rate=0.001
    )
    layers = [(rbm.weights, rbm.hidden.bias) for rbm in model.layers]
    arrays = data.values / np.float32(255), data.labels.astype(int)
    on_jax = JaxClassifier(layers, 10, (0.001, 0.8, 0.2, 0.05))
    contenders = {
        "rbm": lambda: next(epochs)["loss"],
        "JAX": partial(on_jax.epoch, *map(jnp.asarray, arrays)),
    }
    for name, dtype in torch_rbm.variants().items():
        net = torch_rbm.network(layers, 10, torch.nn.Sigmoid, 0.2, 0.2)
        optimiser = torch.optim.Adam(net.parameters(), 0.001, (0.8, 0.999), fused=True)
        tensors = map(torch.from_numpy, arrays)
        contenders[name] = partial(
            torch_rbm.fine_tuning_epoch, net, optimiser, *tensors, 0.05, dtype
        )
    return Race(contenders, 0.03)


def _pcd(*arguments, threads=2, short=False):
    visible, hidden, batch, steps, density = arguments
    kind = {1: "dense", "mnist": "MNIST"}.get(density) or f"{density:.0%} ones"
    return Cell(
        f"PCD {visible}x{hidden}, batch {batch}, {batch * steps:,} rows, {kind}",
        pcd,
        arguments,
        threads,
        short,
    )


CELLS = [
    _pcd(20, 10, 1, 3000, 0.5),
    _pcd(20, 10, 10, 2000, 0.5, short=True),
    _pcd(127, 65, 32, 1000, 1),
    _pcd(784, 256, 1, 500, "mnist"),
    _pcd(784, 256, 10, 600, "mnist"),
    _pcd(784, 256, 100, 200, "mnist"),
    _pcd(784, 256, 100, 200, "mnist", threads=1),
    _pcd(300, 101, 100, 200, 0.1, short=True),
    _pcd(300, 101, 100, 2000, 0.1),
    _pcd(1001, 513, 257, 30, 1),
    _pcd(1001, 513, 257, 30, 1, threads=1),
    _pcd(4096, 4096, 64, 6, 0.1),
    _pcd(4096, 4096, 4096, 1, 1),
    Cell("PCD-1 784x500, 500 chains, MNIST", default_pcd, ("MNIST",)),
    Cell("PCD-1 1024x500, 500 chains, grey CIFAR", default_pcd, ("CIFAR",)),
    Cell(
        "CD 555x333, batch 50, Bernoulli",
        contrastive,
        (555, 333, 50, 200, ("bernoulli", "bernoulli")),
        short=True,
    ),
    Cell(
        "CD 3072x500, batch 100, Gaussian and NReLU, a whole call of 50 steps",
        contrastive,
        (3072, 500, 100, 50, ("gaussian", "nrelu")),
    ),
    Cell("CD 3072x500, batch 100, Gaussian and NReLU, a later epoch", gaussian_cd),
    Cell("PCD-10 1113x100, protein family", proteins),
    Cell("Tempering 784x200, 10 temperatures", tempering),
    Cell("faces-relu on ORL, whole run", faces_relu),
    Cell("Fine-tuning 784-500-500-2000-10", fine_tuning),
]
