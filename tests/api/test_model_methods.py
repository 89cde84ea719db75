"""`build_model` and the methods of `Model`, against sums over every state."""

import doctest
import gc
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import NumpyBackend, get_array_device
from rbmcli.modalities import layer_calls
from rbmcli.model.units import Block, NoisyRelu

from ..enumeration import Truth
from ..support import MIXED, as_model, build, every_kind, random_rbm, random_rows

CHAIN_COUNT = 4000


def assert_mean_is(samples, expected):
    """Within 4.5 standard errors."""
    margin = 4.5 * samples.std(0) / np.sqrt(len(samples)) + 2e-3
    assert (np.abs(samples.mean(0) - expected) < margin).all()


def add_products(states):
    """Append the product of each pair of columns, so that a mean includes the second moments."""
    return np.hstack([states, (states[:, :, None] * states[:, None]).reshape(len(states), -1)])


def normalize(log_weights):
    return np.exp(log_weights - np.logaddexp.reduce(log_weights))


@pytest.fixture
def model(rng):
    return as_model(random_rbm(NumpyBackend(), rng, MIXED, 3))


@pytest.fixture
def rows(model, rng):
    return random_rows(model.layers[0], rng, 7)


@every_kind
def test_free_energies_and_conditionals_match_enumeration(kind, rng):
    rbm = build(NumpyBackend(), rng, kind)
    model, truth = as_model(rbm), Truth(rbm)
    visible = random_rows(rbm, rng, 6)
    assert_allclose(model.compute_free_energy(visible), -truth.log_f(visible), atol=2e-3)

    probabilities = normalize(truth.compute_log_terms(visible[:1], truth.h)[0])
    assert_allclose(model.compute_hidden_means(visible)[0], probabilities @ truth.h, atol=2e-3)
    hidden = model.sample_hidden(visible[:1].repeat(CHAIN_COUNT, 0), seed=rng)
    assert_mean_is(add_products(hidden), probabilities @ add_products(truth.h))

    hidden = truth.h[[probabilities.argmax()]]
    probabilities = normalize(truth.compute_log_terms(truth.v, hidden)[:, 0])
    assert_allclose(model.compute_visible_means(hidden)[0], probabilities @ truth.v, atol=2e-3)
    samples = model.sample_visible(hidden.repeat(CHAIN_COUNT, 0), seed=rng)
    assert_mean_is(add_products(samples), probabilities @ add_products(truth.v))


@every_kind
@pytest.mark.parametrize(
    ("inverse_temperature", "is_clamped"), [(1, False), (1, True), (0.6, False), (1.7, True)]
)
def test_gibbs_chains_reach_the_enumerated_distribution(kind, inverse_temperature, is_clamped, rng):
    rbm = build(NumpyBackend(), rng, kind, spread=0.5)
    truth = Truth(rbm)
    start = truth.v[len(truth.v) * 4 // 7]
    mask = np.arange(len(start)) < rbm.inputs[0].unit.size * is_clamped
    states = truth.v[(truth.v == start)[:, mask].all(1)]
    log_terms = truth.compute_log_terms(states, truth.h, inverse_temperature)
    expected = normalize(np.logaddexp.reduce(log_terms, 1)) @ add_products(states)

    samples = as_model(rbm).run_gibbs(
        np.tile(start, (CHAIN_COUNT, 1)),
        20,
        clamp_mask=mask if is_clamped else None,
        inverse_temperature=inverse_temperature,
        seed=rng,
    )
    assert_mean_is(add_products(samples), expected)


def test_one_sweep_has_the_enumerated_transition_probabilities(rng):
    rbm = build(NumpyBackend(), rng, "binary", spread=1.5)
    truth = Truth(rbm)
    terms = np.exp(truth.compute_log_terms(truth.v, truth.h))
    transitions = (terms / terms.sum(1, keepdims=True)) @ (terms / terms.sum(0)).T
    start = np.tile(truth.v[5], (CHAIN_COUNT, 1))
    assert_mean_is(as_model(rbm).run_gibbs(start, seed=0), transitions[5] @ truth.v)
    assert_mean_is(as_model(rbm).run_gibbs(start, inverse_temperature=0, seed=0), 0.5)


def test_a_mask_for_each_row_keeps_exact_values_and_the_input_is_unchanged(model, rows, rng):
    mask = (rng.random((7, 5)) < 0.5).repeat([1, 1, 3, 3, 1], 1)
    original = rows.copy()
    result = model.run_gibbs(rows, 3, clamp_mask=mask, inverse_temperature=0.7, seed=0)
    assert_array_equal(result[mask], rows[mask])
    assert (result != rows)[~mask[:, -1], -1].all()
    assert_array_equal(rows, original)


def call_every_method(model, visible, hidden, mask):
    return [
        model.compute_free_energy(visible),
        model.compute_hidden_means(visible),
        model.compute_visible_means(hidden),
        model.sample_hidden(visible, seed=1),
        model.sample_visible(hidden, seed=1),
        model.run_gibbs(visible, 2, seed=1),
        model.run_gibbs(visible, 2, clamp_mask=mask, inverse_temperature=1.3, seed=1),
    ]


@pytest.fixture
def arguments(rows, rng):
    """For `call_every_method`."""
    return rows, rng.random((7, 3)) < 0.5, (rng.random((7, 5)) < 0.5).repeat([1, 1, 3, 3, 1], 1)


def test_results_do_not_depend_on_batches(model, arguments, monkeypatch):
    expected = call_every_method(model, *arguments)
    monkeypatch.setattr(layer_calls, "chains_at_once", lambda rbm: 3)
    results = call_every_method(pickle.loads(pickle.dumps(model)), *arguments)
    for result, expected_result in zip(results, expected, strict=True):
        assert_array_equal(result, expected_result)


def test_concurrent_threads_get_their_own_results(model, rng):
    batches = [random_rows(model.layers[0], rng, 50) for _ in range(20)]

    def run_chains(batch):
        return model.run_gibbs(batch, 50, clamp_mask=np.arange(9) == 8, seed=0)

    with ThreadPoolExecutor(3) as executor:
        assert_array_equal(list(executor.map(run_chains, batches)), list(map(run_chains, batches)))


def test_cached_programs_do_not_keep_a_model_alive(rng):
    model = rbmcli.build_model(rng.normal(size=(3, 2)))
    model.run_gibbs(np.zeros(3))
    layer = weakref.ref(model.layers[0])
    del model
    gc.collect()
    assert layer() is None


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f8", np.longdouble])
def test_any_real_dtype_and_any_leading_axes_give_the_same_values(dtype, rng):
    model = rbmcli.build_model(rng.normal(size=(5, 3)))
    visible = (rng.random((6, 5)) < 0.5).astype(np.float32)
    for method in (model.compute_hidden_means, model.compute_free_energy):
        expected = method(visible)
        result = method(np.asfortranarray(visible.astype(dtype).reshape(2, 3, 5)))
        assert result.dtype == np.float32
        assert_array_equal(result, expected.reshape(2, 3, *expected.shape[1:]))
        assert_array_equal(method(visible[0].tolist()), expected[0], strict=True)
        assert method(visible[:0]).shape == expected[:0].shape


def test_seeds(model, rows):
    def sample_twice(seed):
        return [model.run_gibbs(rows, seed=seed).tolist() for _ in range(2)]

    first, second = sample_twice(None)
    assert first != second
    first, second = sample_twice(3)
    assert first == second != sample_twice(4)[0]
    first, second = sample_twice(np.random.default_rng(0))
    assert first != second
    assert [first, second] == sample_twice(np.random.default_rng(0))


def test_layer_selects_an_rbm_of_a_stack(rng):
    layers = [random_rbm(NumpyBackend(), rng, *shape) for shape in ((5, 4), (4, 2))]
    stack = as_model(*layers)
    states = random_rows(layers[1], rng, 3)
    stack.set_parameters(hidden_bias=[1, 2], layer=2)
    assert stack.get_parameters(layer=2)["hidden_bias"].tolist() == [1, 2]
    assert_allclose(
        stack.compute_free_energy(states, layer=2), -Truth(layers[1]).log_f(states), atol=1e-5
    )
    assert stack.get_parameters()["weights"].shape == (5, 4)


def test_every_call_sees_new_parameters(model, arguments, rng):
    call_every_method(model, *arguments)
    other = as_model(random_rbm(NumpyBackend(), rng, MIXED, 3))
    parameters = other.get_parameters()
    model.layers[0].weights[...] = parameters.pop("weights")
    model.set_parameters(**parameters)
    parameters["hidden_bias"][...] = 9  # neither model shares it
    results = call_every_method(model, *arguments)
    for result, expected in zip(results, call_every_method(other, *arguments), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.slow
def test_cupy_arrays_stay_on_the_gpu(gpu, model, arguments, monkeypatch):
    def call_methods(visible, _hidden, mask):
        """Between them, these have every kind of buffer. Each further kernel is slow to build."""
        return [
            model.compute_free_energy(visible),
            model.compute_hidden_means(visible),
            model.run_gibbs(visible, 2, clamp_mask=mask, inverse_temperature=1.3, seed=1),
        ]

    expected = call_methods(*arguments)
    device_arguments = [gpu.array(values, values.dtype) for values in arguments]
    monkeypatch.setattr(layer_calls, "chains_at_once", lambda rbm: 4)
    results = call_methods(*device_arguments)
    device_weights = gpu.array(model.get_parameters()["weights"])
    model.layers[0].weights[...] = 0
    assert np.ptp(gpu.to_numpy(model.compute_hidden_means(device_arguments[0])), 0).max() == 0

    model.set_parameters(weights=device_weights)
    with monkeypatch.context() as patch:
        patch.delattr(type(gpu), "to_numpy")
        patch.setattr(type(gpu), "on_host", None)
        parameters = model.get_parameters()
        model.set_parameters(**parameters)
        results += call_methods(*device_arguments)
    assert {get_array_device(array) for array in (*results, *parameters.values())} == {gpu.device}
    for result, expected_result in zip(results, 2 * expected, strict=True):
        assert_allclose(gpu.to_numpy(result), expected_result, atol=1e-4)

    for options in ({}, {"device": "cpu"}):
        assert_allclose(model.compute_hidden_means(arguments[0], **options), expected[1], atol=1e-5)
    rbmcli.save(model, "model.h5")
    for source in (model, "model.h5", pickle.loads(pickle.dumps(model))):
        assert_allclose(rbmcli.transform(source, arguments[0]), expected[1], atol=1e-5)
    with pytest.raises(rbmcli.OptionError, match=r"`device` is 'cpu'.*gpu:0"):
        model.compute_hidden_means(device_arguments[0], device="cpu")


@pytest.mark.slow
def test_set_parameters_drops_what_described_the_old_distribution(rbm, rng):
    data = (rng.random((200, 1)) < 0.9) ^ (rng.random((200, 6)) < 0.05)
    model = rbmcli.train(data, hidden=3, epochs=2)
    model.history[-1]["sample_check"] = {"failed": ["cluster_shares"], "cluster_weights": "data"}
    earlier_copy = model.copy_to(NumpyBackend())
    # Two modes, in other proportions than those of the data.
    model.set_parameters(
        weights=np.full((6, 3), 2), visible_bias=np.full(6, -3.2), hidden_bias=np.full(3, -6)
    )
    assert model.sample_check is model.training.checkpoint is model.layers[0].mixture is None
    assert earlier_copy.sample_check and earlier_copy.layers[0].mixture

    rbmcli.save(model, "model.h5")
    assert "changed after training" in rbm("info").stdout
    truth = Truth(model.layers[0])
    assert rbmcli.evaluate("model.h5", data)["log_z"] == pytest.approx(truth.log_z(), abs=1e-3)
    samples = rbmcli.sample("model.h5", 2000, steps=200)
    assert samples.mean() == pytest.approx(truth.second_moments().diagonal().mean(), abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options", "data_file"),
    [
        ((6, 3), {}, "rows.npy"),
        ((6, 3), {"visible_units": "gaussian"}, "rows.npy"),
        ((6, 2), {"hidden_units": "xrelu", "hidden_block_0_xi": [1, -1]}, "rows.npy"),
        ((3, 4, 2), {"visible_units": "categorical"}, "rows.csv"),
        ((3, 4, 2), {"visible_units": "categorical", "alphabet": "ACGT"}, "rows.fasta"),
    ],
)
def test_a_built_model_saves_and_works_with_the_commands(rbm, rng, shape, options, data_file):
    arrays = [rng.normal(0, 0.5, size) for size in (shape, shape[:-1], shape[-1:])]
    rbmcli.save(rbmcli.build_model(*arrays, **options), "model.h5")
    parameters = rbmcli.load("model.h5").get_parameters()
    for values, name in zip(arrays, ("weights", "visible_bias", "hidden_bias"), strict=True):
        assert_allclose(parameters[name].ravel(), values.ravel(), rtol=1e-6)
    for command in (
        f"sample -n 40 --steps 5 -o {data_file}",
        "info",
        f"transform {data_file} -o features.npy",
        f"evaluate {data_file}",
        f"train {data_file} --init model.h5 --epochs 1 --algorithm cd --no-balance -o trained.h5",
    ):
        rbm(command)


@pytest.mark.parametrize(
    ("name", "value", "error_type", "pattern"),
    [
        ("visible", np.zeros((2, 8)), rbmcli.DataMismatchError, r"\(\.\.\., 9\).*\(2, 8\)"),
        ("visible", np.full(9, 255), rbmcli.DataMismatchError, "255 for bernoulli"),
        ("visible", np.full(9, np.nan), rbmcli.DataError, "not finite"),
        ("visible", np.zeros(9, complex), rbmcli.DataError, "complex128"),
        ("visible", scipy.sparse.eye_array(9), rbmcli.DataError, "dense"),
        ("visible", [[0], [0, 1]], rbmcli.DataError, "NumPy or CuPy"),
        ("clamp_mask", [0, 3], rbmcli.OptionError, r"shape \(9,\)"),
        ("clamp_mask", np.arange(9), rbmcli.OptionError, "True and False"),
        ("clamp_mask", np.arange(9) < 3, rbmcli.OptionError, "all 3 columns"),
        ("sweep_count", 0, rbmcli.OptionError, "at least 1"),
        ("inverse_temperature", -1, rbmcli.OptionError, "at least 0"),
        ("inverse_temperature", 0, rbmcli.OptionError, "continuous"),
        ("seed", 0.5, rbmcli.OptionError, "integer"),
        ("layer", 0, rbmcli.OptionError, "from 1 to 1"),
        ("threads", 0, rbmcli.OptionError, "at least 1"),
        ("sweeps", 3, TypeError, "unexpected"),
    ],
)
def test_an_invalid_argument_is_named(model, rows, name, value, error_type, pattern):
    with pytest.raises(error_type, match=pattern) as raised:
        model.run_gibbs(**{"visible": rows, name: value})
    assert name in str(raised.value)


@pytest.mark.parametrize(
    ("parameters", "pattern"),
    [
        ({"hidden_bias": [1, 2, 3]}, r"shape \(2,\)"),
        ({"hidden_bias": [1e300, 0]}, "not finite"),
        ({"bias": [1, 2]}, "no parameter 'bias'.*visible_bias"),
        ({"hidden_block_0_gamma": [1, -1]}, "cannot be normalized"),
    ],
)
def test_an_invalid_parameter_changes_nothing(parameters, pattern):
    model = rbmcli.build_model(np.zeros((3, 2)), hidden_units="xrelu")
    with pytest.raises(rbmcli.OptionError, match=pattern):
        model.set_parameters(weights=np.ones((3, 2)), **parameters)
    assert not model.get_parameters()["weights"].any()


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"visible_bias": np.zeros(2)}, r"\(3, 2\), so `visible_bias`"),
        ({"visible_units": "categorical"}, "states"),
        ({"visible_units": "ordered"}, "`visible_units` must be"),
        ({"hidden_units": "categorical"}, "`hidden_units` must be"),
        ({"visible_units": "gaussian", "hidden_units": "gaussian"}, "lower bound"),
        ({"alphabet": "dna"}, "5 states"),
    ],
)
def test_build_model_rejects_inconsistent_arguments(options, pattern):
    with pytest.raises(rbmcli.OptionError, match=pattern):
        rbmcli.build_model(np.zeros((3, 2)), **options)


def test_masked_weights_cannot_be_set():
    model = rbmcli.build_model(np.zeros((2, 2)))
    model.layers[0].weight_mask = np.eye(2, dtype=bool)
    model.set_parameters(weights=3 * np.eye(2))
    with pytest.raises(rbmcli.OptionError, match="`weight_mask`"):
        model.set_parameters(weights=np.ones((2, 2)))
    assert_array_equal(model.get_parameters()["weights"], 3 * np.eye(2))


def test_nrelu_units_have_chains_but_no_energy(rng):
    model = as_model(random_rbm(NumpyBackend(), rng, 4, Block(NoisyRelu(), 2)))
    assert set(model.run_gibbs(np.zeros((50, 4)), 2).ravel()) == {0, 1}
    with pytest.raises(rbmcli.UnsupportedOperationError, match="nrelu"):
        model.compute_free_energy(np.zeros(4))
    with pytest.raises(rbmcli.UnsupportedOperationError, match="inverse_temperature"):
        model.run_gibbs(np.zeros(4), inverse_temperature=2)


def test_the_docstring_examples_give_their_output():
    functions = [rbmcli.build_model, *(getattr(rbmcli.Model, name) for name in dir(rbmcli.Model))]
    runner = doctest.DocTestRunner()
    for function in functions:
        if inspect.isfunction(function) and ">>>" in (function.__doc__ or ""):
            [test] = doctest.DocTestFinder().find(function, globs={"np": np, "rbmcli": rbmcli})
            runner.run(test)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_several_active_states_of_a_categorical_unit_are_rejected(dtype):
    model = rbmcli.build_model(np.zeros((2, 3, 1)), visible_units="categorical")
    with pytest.raises(rbmcli.DataMismatchError, match="sum to 2"):
        model.compute_free_energy(np.array([1, 1, 0, 0, 0, 0], dtype))


def test_a_curvature_that_is_zero_in_float32_is_rejected():
    with pytest.raises(rbmcli.OptionError, match="cannot be normalized"):
        rbmcli.build_model(np.zeros((2, 1)), hidden_units="xrelu", hidden_block_0_gamma=[1e-50])
