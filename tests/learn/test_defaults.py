"""The defaults suit the data, and give way to presets and options."""

import numpy as np
import pytest

import rbmcli
from benchmarks.synthetic import Prototypes
from rbmcli.learn import recipes
from rbmcli.modalities.image.defaults import DIGITS, PHOTOGRAPHS
from rbmcli.modalities.sequence.defaults import SEQUENCE_DEFAULTS
from rbmcli.model.units import Bernoulli, Block, Gaussian
from rbmcli.options.training import Settings
from rbmcli.settings import apply_defaults, parse_settings


@pytest.mark.slow
def test_defaults_learn_a_small_table(rng):
    data = np.repeat(rng.random((200, 2)) < 0.5, 4, axis=1)
    assert rbmcli.reconstruct(rbmcli.train(data), data).errors.mean() < 0.1  # column means give 2


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [None, (300, 100)])
def test_default_digit_models_draw_varied_digits(hidden):
    digits = rbmcli.read("mnist-5k")
    model = rbmcli.train(digits, hidden=hidden, limit=2000)
    drawn, real = rbmcli.sample(model, 200, means=True).reshape(200, -1) / 255, digits.values / 255
    distances = (drawn**2).sum(1, keepdims=True) - 2 * drawn @ real.T + (real**2).sum(1)
    assert drawn.mean() == pytest.approx(real.mean(), rel=0.25)
    assert np.median(distances.min(1)) < 30
    assert len(set(digits.labels[distances.argmin(1)])) == 10


@pytest.mark.parametrize(
    "recipe",
    [
        DIGITS,
        PHOTOGRAPHS,
        SEQUENCE_DEFAULTS,
        recipes.DISCRETE,
        recipes.WIDE_BINARY,
        recipes.MEASUREMENTS,
    ],
)
@pytest.mark.parametrize(
    "block", [Block(Bernoulli(), 20), Block(Bernoulli(), 900), Block(Gaussian(), 9)]
)
def test_the_length_of_a_run_never_changes_its_algorithm(recipe, block):
    settings = (apply_defaults(Settings, {"epochs": epochs}) for epochs in (None, 1, 2, 9, 10, 999))
    plans = [recipes.pretraining(one, recipes.Profile(recipe, 5000, [block])) for one in settings]
    assert len({(plan.algorithm, plan.k, plan.sample_visible, plan.balance) for plan in plans}) == 1


def test_an_option_beats_a_preset_which_beats_a_default():
    settings = apply_defaults(
        Settings, parse_settings(Settings, "singa", {"epochs": 3, "momentum": None})
    )
    assert (settings["epochs"], settings["learning_rate"], settings["seed"]) == (3, 0.01, 0)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [(2,), (3000,), (100, 300, 50)])
@pytest.mark.parametrize(
    "options",
    [{}, {"hidden_units": "bernoulli"}, {"visible_units": "bernoulli", "k": 1}, {"center": False}],
)
def test_default_rates_do_not_diverge(real_data, hidden, options):
    data = rbmcli.read(real_data("cifar/train_first2000.npz"), limit=400)
    history = rbmcli.train(data, hidden=hidden, epochs=4, **options).history
    assert history[3]["reconstruction_error"] < history[0]["reconstruction_error"]


@pytest.mark.slow
def test_a_default_model_of_photographs_samples_and_imputes_pixels(real_data):
    train, test = rbmcli.split(rbmcli.read(real_data("cifar/train_first2000.npz"), limit=500), 0.1)
    model, mask = rbmcli.train(train, epochs=40), np.arange(test.width) % 96 >= 72
    drawn = rbmcli.sample(model, 20, means=True)
    assert 0.1 < drawn.std(0).mean() / train.values.std(0).mean() < 1
    filled = rbmcli.impute(model, test, mask=mask).reshape(len(test), -1)
    assert 0 <= filled.min() <= filled.max() <= 255
    assert np.array_equal(filled[:, ~mask], test.values[:, ~mask])
    ours, means = (
        np.square(x - test.values)[:, mask].mean() for x in (filled, train.values.mean(0))
    )
    assert ours < means


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "adam"),
        ({"k": 5, "epochs": 3}, "adam"),
        ({"optimizer": "adam", "weight_decay": 0.1}, "adam"),
        ({"learning_rate": 0.1}, "sgd"),
        ({"weight_decay": 0.1}, "sgd"),
        ({"decay_biases": True}, "sgd"),
        ({"joint": True}, "sgd"),
        ({"algorithm": "cd"}, "sgd"),
        ({"hidden": (20, 10)}, "sgd"),
    ],
)
def test_settings_that_imply_sgd_keep_it_for_binary_data(options, expected):
    blocks = [Block(Bernoulli(), 20)]
    settings = apply_defaults(Settings, options)
    recipe = recipes.adapt_recipe(recipes.select_recipe(blocks), settings)
    plan = recipes.pretraining(settings, recipes.Profile(recipe, 5000, blocks))
    assert plan.optimizer == expected
    assert (plan.motif_decay > 0) == (expected == "adam")


@pytest.mark.slow
def test_the_default_model_of_dna_beats_the_published_tree(real_data):
    model = rbmcli.train(real_data("tables/dna.train.data.gz"))
    metrics = rbmcli.evaluate(model, real_data("tables/dna.test.data.gz"), chains=100, steps=500)
    assert metrics["log_likelihood"] > -82  # a Chow-Liu tree gets -87.7, independent columns -100


@pytest.mark.slow
def test_rows_of_negligible_weight_do_not_decide_the_decay():
    truth = Prototypes(bits=20)
    noise = np.random.default_rng(0).random((200, 20)) < 0.5
    rows = np.vstack([truth.draw(100, 0), noise])
    model = rbmcli.train(rows, weights=np.repeat([1, 1e-4], [100, 200]), hidden=16)
    test_rows = truth.draw(500, 1)
    log_likelihood = rbmcli.evaluate(model, test_rows)["log_likelihood"]
    assert log_likelihood > truth.log_likelihood(test_rows) - 1
