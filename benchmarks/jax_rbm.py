"""Our algorithms in JAX: a whole epoch or run under one `jit` and `scan`, with one gradient product."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random

from .harness import annealing_terms


def new_key():
    return random.key(0)  # Threefry, the fastest of its generators on a CPU


def coin(key, chances):
    return (random.uniform(key, chances.shape) < chances).astype(jnp.float32)


def up(parameters, v, key, unit):
    """The activations, and a draw."""
    x = v @ parameters["w"] + parameters["b"]
    if unit == "nrelu":
        return nn.relu(x), nn.relu(x + jnp.sqrt(nn.sigmoid(x)) * random.normal(key, x.shape))
    return nn.sigmoid(x), coin(key, nn.sigmoid(x))


def down(parameters, h, key, unit):
    x = lax.dot_general(h, parameters["w"], (((1,), (1,)), ((), ()))) + parameters["a"]
    if unit == "bernoulli":
        return nn.sigmoid(x), coin(key, nn.sigmoid(x))
    if unit == "gaussian":
        return x, x + random.normal(key, x.shape)
    chances = nn.softmax(x.reshape(len(x), -1, unit))
    picks = (chances.cumsum(2)[..., :-1] <= random.uniform(key, (*chances.shape[:2], 1))).sum(2)
    return chances.reshape(x.shape), nn.one_hot(picks, unit).reshape(x.shape)


class JaxRbm:
    """Takes the arguments of `TorchRbm`."""

    def __init__(
        self,
        visible,
        hidden,
        batch,
        rate,
        momentum,
        decay=0.0,
        std=0.01,
        k=1,
        units=("bernoulli", "bernoulli"),
        chains=0,
    ):
        weights = np.random.default_rng(0).standard_normal((visible, hidden), np.float32) * std
        start = {"w": jnp.asarray(weights), "a": jnp.zeros(visible), "b": jnp.zeros(hidden)}
        velocity = jax.tree.map(jnp.zeros_like, start) if momentum else None
        self.state = start, velocity, jnp.zeros((chains, hidden)), new_key()
        self.batch, self.rule = batch, (rate, momentum, decay, k, units)

    w, a, b = (property(lambda self, name=name: self.state[0][name]) for name in "wab")

    def epoch(self, data, shuffle=False):
        """The running reconstruction error."""
        order = np.random.default_rng().permutation(len(data)) if shuffle else np.arange(len(data))
        self.state, error = _epoch(self.state, data, order.reshape(-1, self.batch), self.rule)
        return float(error) / len(data)


@functools.partial(jax.jit, static_argnums=3, donate_argnums=0)
def _epoch(state, data, batches, rule):
    rate, momentum, decay, k, (visible, hidden) = rule

    def step(state, rows):
        parameters, velocity, chains, key = state
        key, first, *keys = random.split(key, 2 + 2 * k)
        v, is_persistent = data[rows], len(chains) > 0
        h, sample = up(parameters, v, first, hidden)
        sample, error = chains if is_persistent else sample, 0.0
        for sweep in range(k):
            mean, drawn = down(parameters, sample, keys[2 * sweep], visible)
            v_model = drawn if is_persistent else mean
            error = error if sweep or is_persistent else ((mean - v) ** 2).sum()
            h_model, sample = up(parameters, v_model, keys[2 * sweep + 1], hidden)
        both_h = jnp.concatenate([-h / len(h), h_model / len(h_model)])
        gradient = {
            "w": jnp.concatenate([v, v_model]).T @ both_h,
            "a": v_model.mean(0) - v.mean(0),
            "b": both_h.sum(0),
        }
        change = jax.tree.map(lambda g, p: rate * (g + decay * p), gradient, parameters)
        if momentum:
            change = velocity = jax.tree.map(lambda m, c: momentum * m + c, velocity, change)
        parameters = jax.tree.map(jnp.subtract, parameters, change)
        return (parameters, velocity, sample if is_persistent else chains, key), error

    state, errors = lax.scan(step, state, batches)
    return state, errors.sum()


class JaxClassifier:
    """Sigmoid layers under a softmax, trained by Adam with dropout and label smoothing."""

    def __init__(self, layers, classes, rule):
        top = 0.01 * random.normal(new_key(), (len(layers[-1][1]), classes)), jnp.zeros(classes)
        parameters = [*(tuple(map(jnp.array, layer)) for layer in layers), top]
        moments = (jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
        self.state, self.rule = (parameters, *moments, jnp.float32(0), new_key()), rule

    def epoch(self, data, labels):
        batches = np.random.default_rng().permutation(len(data)).reshape(-1, 100)
        self.state, loss = _fine_tune(self.state, data, labels, batches, self.rule)
        return float(loss)


@functools.partial(jax.jit, static_argnums=4, donate_argnums=0)
def _fine_tune(state, data, labels, batches, rule):
    rate, momentum, dropout, smoothing = rule

    def loss(parameters, x, y, key):
        for number, ((w, b), own) in enumerate(
            zip(parameters, random.split(key, len(parameters)), strict=True)
        ):
            x = nn.sigmoid(x) if number else x
            x = (x * (random.uniform(own, x.shape) > dropout) / (1 - dropout)) @ w + b
        target = (1 - smoothing) * nn.one_hot(y, len(b)) + smoothing / len(b)
        return -(target * nn.log_softmax(x)).sum(1).mean()

    def step(state, rows):
        parameters, mean, square, t, key = state
        key, own = random.split(key)
        value, gradient = jax.value_and_grad(loss)(parameters, data[rows], labels[rows], own)
        mean = jax.tree.map(lambda m, g: momentum * m + (1 - momentum) * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
        size = rate * jnp.sqrt(1 - 0.999 ** (t + 1)) / (1 - momentum ** (t + 1))
        parameters = jax.tree.map(
            lambda p, m, s: p - size * m / (jnp.sqrt(s) + 1e-8), parameters, mean, square
        )
        return (parameters, mean, square, t + 1, key), value

    state, losses = lax.scan(step, state, batches)
    return state, losses.mean()


@jax.jit
def features(w, b, data):
    return nn.sigmoid(data @ w + b)


def anneal(model, chains, betas, weigh):
    """Binary chains from the base model through `betas`. Returns their states and log-weights."""
    arrays = *annealing_terms(model.layers[0]), betas
    return map(np.asarray, _anneal(*(jnp.asarray(x, jnp.float32) for x in arrays), chains, weigh))


@functools.partial(jax.jit, static_argnums=(6, 7))
def _anneal(w, a, base, lift, hidden_base, betas, chains, weigh):
    def step(state, pair):
        (v, log_weights, key), (before, beta) = state, pair
        key, first, second = random.split(key, 3)
        x = v @ w + lift
        if weigh:
            log_weights += (
                nn.softplus(hidden_base + beta * x) - nn.softplus(hidden_base + before * x)
            ).sum(1)
            log_weights += (beta - before) * (v @ (a - base))
        h = coin(first, nn.sigmoid(hidden_base + beta * x))
        v = coin(second, nn.sigmoid(base + beta * (h @ turned + a - base)))
        return (v, log_weights, key), None

    turned, (key, first) = w.T, random.split(new_key())
    start = (
        coin(first, jnp.broadcast_to(nn.sigmoid(base), (chains, len(a)))),
        jnp.zeros(chains),
        key,
    )
    (v, log_weights, _), _ = lax.scan(step, start, (betas[:-1], betas[1:]))
    return v, log_weights + nn.softplus(base).sum() + nn.softplus(hidden_base).sum()
