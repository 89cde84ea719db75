"""Small models, learners and data that several folders of tests share."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.ndimage

import rbmcli
from rbmcli.learn.backprop import Backpropagation
from rbmcli.learn.feed import Feed
from rbmcli.learn.losses import CrossEntropy, Matching
from rbmcli.learn.plan import FineTuningPlan, Plan
from rbmcli.learn.step import RbmLearner
from rbmcli.modalities.array.codec import ArrayCodec
from rbmcli.modalities.image.augmentation import ImageAugmenter
from rbmcli.model.layer import Layer
from rbmcli.model.mixture import Mixture
from rbmcli.model.network import Autoencoder, Stack
from rbmcli.model.rbm import RBM
from rbmcli.model.scaling import Scaling
from rbmcli.model.units import (
    Bernoulli,
    Block,
    Categorical,
    Gaussian,
    LearnedVariance,
    NoisyRelu,
    XRelu,
)
from rbmcli.model.untied import Untied
from rbmcli.options.training import FineTuning, Settings
from rbmcli.sampling.forward import ForwardPass, Inputs
from rbmcli.settings import apply_defaults, parse_settings

from .enumeration import Truth
from .fixtures.make import HERE


def random_rbm(backend, rng, visible, hidden, spread=0.5):
    """A number stands for that many Bernoulli units."""
    visible = [Block(Bernoulli(), visible)] if isinstance(visible, int) else visible
    hidden = Block(Bernoulli(), hidden) if isinstance(hidden, int) else hidden
    rbm = RBM(backend, visible, [hidden] if isinstance(hidden, Block) else hidden)
    for part in (rbm.weights, rbm.visible.bias, rbm.hidden.bias):
        backend.write(part, (spread * rng.standard_normal(part.shape)).astype(np.float32))
    for own in itertools.chain(*rbm.visible.own):
        backend.write(own, rng.uniform(-0.9, 0.1, own.shape))
    for gamma, delta, xi in filter(None, rbm.hidden.own):
        backend.write(gamma, rng.uniform(1.5, 2.5, gamma.shape))
        backend.write(delta, rng.uniform(-1, 0.5, delta.shape))
        backend.write(xi, rng.uniform(-2, 2, xi.shape))
    return rbm


def plan_for(preset=None, **options):
    plain = {"optimizer": "sgd", "algorithm": "cd", "k": 1, "sample_visible": False}
    plain |= {"hidden": (1,), "hidden_units": "bernoulli", "batch_size": 10, "learning_rate": 0.05}
    plan = Plan.of(
        apply_defaults(Settings, plain | DESCENT | parse_settings(Settings, preset, options))
    )
    return replace(plan, jumps=plan.renews_chains)


def learner_for(rbm, data, preset=None, **options):
    data, plan = data.astype(np.float32), plan_for(preset, **options)
    rbm.data_moments = np.array([np.nanmean(data, 0), np.nanvar(data, 0)], float)
    inputs = Inputs(data, has_missing=np.isnan(data).any())
    feed = Feed(ForwardPass(rbm.backend, inputs, (), plan.batch_size), plan)
    learner = RbmLearner(rbm, feed, plan, plan.settings["learning_rate"])
    learner.negative.start()
    return learner


def run_steps(learner, count):
    """Without capture."""
    for steps, rows in learner.feed.stretches(0):
        for _ in range(steps):
            learner.statistics(rows)
            learner.update()
            learner.feed.advance(rows)
            if not (count := count - 1):
                return


def random_rows(rbm, rng, count, missing=0.0):
    parts = []
    for unit, width in rbm.visible.blocks:
        shape = count, width // unit.size
        if unit.is_discrete:
            states = unit.states(0, 0)
            cells = states[rng.integers(len(states), size=shape)]
        else:
            cells = rng.standard_normal((*shape, 1))
        cells[rng.random(shape) < missing] = np.nan
        parts.append(cells.reshape(count, width))
    return np.hstack(parts).astype(np.float32)


def as_model(*layers, scaling=None, **codec):
    visible = layers[0].visible
    codec = ArrayCodec(scaling or Scaling.identity(visible.width), visible.blocks, **codec)
    return rbmcli.Model(codec, Stack(list(layers)))


DESCENT = {"epochs": 2, "schedule": "linear", "momentum": 0.8, "weight_decay": 0.0}


def small_learner(backend, visible=19, hidden=11, missing=0.0, **options):
    rng = np.random.default_rng(0)
    rbm = random_rbm(backend, rng, visible, hidden, spread=0.2)
    return learner_for(rbm, random_rows(rbm, rng, 47, missing), **options)


def small_classifier(backend, unit, rows=47, **options):
    rng = np.random.default_rng(0)
    blocks = [Block(Gaussian(), 20), Block(unit, 9), Block(unit, 7), Block(Categorical(3), 3)]
    layers = [Layer(backend, [below], [above]) for below, above in itertools.pairwise(blocks)]
    for values in (values for layer in layers for values in layer.parameters.values()):
        backend.write(values, 0.5 * rng.standard_normal(values.shape, np.float32))
    plan = tuning_plan(**options)
    inputs = Inputs(rng.standard_normal((rows, 20), np.float32), labels=np.arange(rows) % 3)
    forward = ForwardPass(backend, inputs, (), 10)
    if plan.shift:
        forward.augment = ImageAugmenter(backend, 10, (4, 5), plan.shift, plan.flip)
    feed = Feed(forward, plan)
    return Backpropagation(layers, feed, plan, CrossEntropy(layers[-1], feed, plan.label_smoothing))


def small_autoencoder(backend, rows=47, **options):
    rng = np.random.default_rng(0)
    middle = [Block(Bernoulli(), 5), Block(Gaussian(), 2)]
    layers = [Untied(backend, MIXED, middle), Untied(backend, middle, [Block(Gaussian(), 2)])]
    for values in (values for layer in layers for values in layer.parameters.values()):
        backend.write(values, 0.5 * rng.standard_normal(values.shape, np.float32))
    chain, plan = Autoencoder(layers).chain, tuning_plan(task="reconstruct", **options)
    feed = Feed(ForwardPass(backend, Inputs(random_rows(layers[0], rng, rows)), (), 10), plan)
    return Backpropagation(chain, feed, plan, Matching(chain[-1], feed, np.ones(9)))


def tuning_plan(**options):
    plain = {"task": "classify", "learning_rate": 0.01, "optimizer": "sgd", "batch_size": 10}
    plain |= {"dropout": 0.2, "input_dropout": 0.1, "shift": 0, "patience": 1}
    return FineTuningPlan.of(apply_defaults(FineTuning, DESCENT | plain | options))


MIXED = [Block(Bernoulli(), 2), Block(Categorical(3), 6), Block(Gaussian(), 1)]
PERSISTENT = {"chains": 13, "k": 2, "sample_visible": True}


def jumping_learner(backend):
    rng = np.random.default_rng(0)
    rbm = random_rbm(backend, rng, MIXED, 11, spread=0.2)
    rbm.mixture = Mixture(np.array([0.3, 0.7]), random_rows(rbm, rng, 2) * 0.8 + 0.2 / 3)
    return learner_for(rbm, random_rows(rbm, rng, 47), algorithm="pcd", balance=True, **PERSISTENT)


LEARNERS = {
    "cd": small_learner,
    "cd-3, drawn": partial(
        small_learner, k=3, sample_visible=True, center=False, schedule="cosine"
    ),
    "adam": partial(
        small_learner,
        optimizer="adam",
        l1_decay=0.01,
        learning_rate=0.001,
        sparsity=0.1,
        standardize=True,
    ),
    "nrelu": partial(
        small_learner,
        visible=[Block(Gaussian(), 9)],
        hidden=Block(NoisyRelu(), 5),
        learning_rate=0.01,
    ),
    "learned variance": partial(
        small_learner, visible=[Block(LearnedVariance(), 3)], sample_visible=True
    ),
    "linear hidden": partial(small_learner, hidden=Block(Gaussian(), 5), learning_rate=0.01),
    "pcd, mixed, missing": partial(
        small_learner, visible=MIXED, missing=0.2, algorithm="pcd", **PERSISTENT
    ),
    "pcd, jumping": jumping_learner,
    "pt, mixed": partial(
        small_learner, visible=MIXED, algorithm="pt", temperatures=5, **PERSISTENT
    ),
    "fine-tuning": partial(small_classifier, unit=Bernoulli()),
    "autoencoder": small_autoencoder,
    "fine-tuning, shifted": partial(small_classifier, unit=NoisyRelu(), shift=1, flip=True),
}


KINDS = {
    "binary": (5, 3),
    "gaussian": ([Block(Gaussian(), 2)], 3),
    "linear hidden": (4, Block(Gaussian(), 1)),
    "xrelu": (4, Block(XRelu(), 2)),
    "learned variance": ([Block(Bernoulli(), 1), Block(LearnedVariance(), 2)], 2),
    "categorical": ([Block(Categorical(3), 9)], 2),
    "mixed": ([Block(Bernoulli(), 1), Block(Categorical(3), 3), Block(Gaussian(), 1)], 2),
}


every_kind = pytest.mark.parametrize("kind", KINDS)


def build(backend, rng, kind, spread=0.7):
    return random_rbm(backend, rng, *KINDS[kind], spread=spread)


def assert_distributed_as(v, rbm):
    products = v[:, :, None] * v[:, None, :]
    margin = 4.5 * products.std(0) / np.sqrt(len(v)) + 1e-3
    assert (np.abs(products.mean(0) - Truth(rbm).second_moments()) < margin).all()


def smooth_pictures(rng, count, shape):
    """Like photographs in that neighbouring pixels agree. They stay well within 0 to 255."""
    waves = scipy.ndimage.gaussian_filter(rng.standard_normal((count, *shape)), 1, axes=(1, 2))
    return (128 + 15 * waves / waves.std() + rng.normal(0, 3, waves.shape)).astype(np.float32)


def awkward_measurements(rng, rows=300):
    factor = rng.standard_normal((rows, 1))
    values = (factor + 0.2 * rng.standard_normal((rows, 6))) * [1e-9, 1, -5, 1e12, 1, 3] + [
        0,
        -40,
        0,
        0,
        1e10,
        7,
    ]
    nearly_constant = np.where(np.arange(rows) == 5, 2.0, 1.0)
    return np.column_stack([values, np.full(rows, 3.3), np.zeros(rows), nearly_constant])


SAVED = sorted(HERE.glob("format-*/*.h5"))


every_model = pytest.mark.parametrize(
    "path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


def with_data(path):
    model = rbmcli.load(path)
    return model, path.with_name(model.provenance.trained_on["data"])


def ratings_rows(seed=0, users=90, items=30):
    """A user chooses mostly from their own half of the items, and likes either the odd or the even."""
    rng, rows = np.random.default_rng(seed), []
    for user, item in np.ndindex(users, items):
        if rng.random() < (0.75 if (user % 2) == (2 * item < items) else 0.08):
            rating = (4.5 if user // 2 % 2 == item % 2 else 2) + rng.integers(-1, 2) / 2
            rows.append([f"u{user}", f"{item:03}", rating, int(rng.integers(10**9, 2 * 10**9))])
    return [["user", "item", "rating", "timestamp"], *(rows[n] for n in rng.permutation(len(rows)))]
