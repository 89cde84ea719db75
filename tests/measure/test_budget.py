"""The compute budget of `evaluate`: the sizes of its AIS runs, and the order of its outputs."""

import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.measure import likelihood, partition
from rbmcli.measure.partition import Method
from rbmcli.modalities.model import Provenance
from rbmcli.modalities.rows.evaluation import estimate_training_flop_count

from ..support import as_model, random_rbm

SWEEP_FLOP_COUNT = 1e6
BUDGET = 2e12
UNLIMITED_BUDGET = 1e15


@pytest.fixture
def model(rng):
    return as_model(random_rbm(NumpyBackend(), rng, 9, 4, 0.2))


@pytest.fixture
def run_mock_ais(monkeypatch, model):
    """Return a function that gives the run sizes and the note, for scripted log weights."""

    def run(get_log_weights, flop_budget=BUDGET, **options):
        sizes = []

        def make_population(rbm, chains, steps, *arguments):
            sizes.append((chains, steps))
            return SimpleNamespace(log_weights=get_log_weights(chains, steps))

        monkeypatch.setattr(partition, "Population", make_population)
        monkeypatch.setattr(partition, "sweep_work", lambda rbm: SWEEP_FLOP_COUNT)
        method = Method("ais", **options)
        metrics, note = method.compute_log_z(model.layers[0], np.eye(9), Draws.of(0), flop_budget)
        assert (metrics["ais_chains"], metrics["ais_steps"]) == sizes[-1]
        assert metrics["reliable"] == (note is None)
        return sizes, note

    return run


def make_log_weights(chain_count, effective_count, minimum=-50.0):
    return np.where(np.arange(chain_count) < effective_count, 0, minimum)


def get_uniform_weights(chains, steps):
    return np.zeros(chains)


def get_imprecise_weights(chains, steps):
    return make_log_weights(chains, chains // 4)


def get_degenerate_weights(chains, steps):
    return np.linspace(-1e4, 0, chains)


def get_slowly_converging_weights(chains, steps):
    return np.linspace(-1e8 / steps, 0, chains)


def test_a_precise_first_run_is_the_only_run(run_mock_ais):
    assert run_mock_ais(get_uniform_weights) == ([(100, 625)], None)


def test_a_reliable_estimate_is_refined_up_to_the_standard_size(run_mock_ais):
    sizes, note = run_mock_ais(get_imprecise_weights, UNLIMITED_BUDGET)
    assert sizes == [(100, 625), (400, 2500)]
    assert note is None


def test_an_unreliable_estimate_grows_until_it_is_reliable(run_mock_ais):
    sizes, note = run_mock_ais(
        lambda chains, steps: make_log_weights(chains, chains // 30), UNLIMITED_BUDGET
    )
    assert sizes == [(100, 625), (200, 1250), (400, 2500), (800, 5000)]
    assert note is None


def test_an_estimate_that_does_not_converge_stops_early(run_mock_ais):
    sizes, note = run_mock_ais(get_degenerate_weights)
    assert sizes == [(100, 625), (200, 1250)]
    assert "`steps=1250` and `chains=200`" in note


@pytest.mark.parametrize("flop_budget", [1e10, 2e11, 1e12, 2e12, 1e13])
def test_a_converging_estimate_stays_within_the_budget(run_mock_ais, flop_budget):
    sizes, _ = run_mock_ais(get_slowly_converging_weights, flop_budget)
    flop_count = sum(chains * steps * SWEEP_FLOP_COUNT for chains, steps in sizes)
    assert flop_budget / 3 < flop_count <= flop_budget


@pytest.mark.parametrize(
    ("options", "flop_budget", "expected"),
    [
        ({"chains": 5000, "steps": 90_000}, 1, [(5000, 90_000)]),
        ({"chains": 30, "steps": 7}, UNLIMITED_BUDGET, [(30, 7)]),
        ({"chains": 5000}, 1, [(5000, 2500)]),
        ({"steps": 7}, UNLIMITED_BUDGET, [(400, 7), (800, 7), (1600, 7)]),
    ],
)
def test_explicit_sizes_are_never_overridden(run_mock_ais, options, flop_budget, expected):
    sizes, _ = run_mock_ais(get_degenerate_weights, flop_budget, **options)
    assert sizes == expected


@pytest.mark.slow
def test_the_default_estimate_matches_enumeration_or_is_unreliable(model, rng):
    metrics = rbmcli.evaluate(model, np.eye(9), method="ais")
    assert metrics["reliable"]
    assert metrics["log_z"] == pytest.approx(likelihood.exact_log_z(model.layers[0]), abs=0.01)
    sharp_model = as_model(random_rbm(NumpyBackend(), rng, 40, 30, 9))
    metrics = rbmcli.evaluate(sharp_model, np.eye(40)[:9], steps=50)
    assert not metrics["reliable"]
    assert "unreliable" in " ".join(metrics["notes"])


def test_the_training_cost_comes_from_the_recorded_settings(model):
    assert estimate_training_flop_count(model) == 0
    model_path = Path(__file__).parents[1] / "fixtures/format-2/models/array-pcd.h5"
    settings = rbmcli.load(model_path).provenance.settings
    settings |= {"epochs": 10, "batch_size": 50, "algorithm": "pcd", "k": 2, "chains": 20}
    model.provenance = Provenance(settings, {"rows": 500})
    update_count = 10 * 500 / 50
    flops_per_weight = 4 * 50 + (4 * 2 + 2) * 20
    assert estimate_training_flop_count(model) == update_count * 9 * 4 * flops_per_weight


def test_the_budget_limits_the_pseudo_likelihood(monkeypatch, model):
    monkeypatch.setattr(partition, "MIN_FLOP_BUDGET", 3e5)
    notes = rbmcli.evaluate(model, np.eye(9), method="none")["notes"]
    assert "The pseudo-likelihood is over 4 evenly spaced rows." in notes


def read_scores():
    with Path("scores.csv").open() as file:
        return list(csv.DictReader(file))


def test_scores_are_written_before_log_z_is_estimated(model):
    snapshots = []
    rbmcli.evaluate(
        model,
        np.eye(9),
        scores="scores.csv",
        method="ais",
        steps=5,
        report=lambda fraction: snapshots.append(read_scores()),
    )
    assert list(snapshots[0][0]) == ["row", "free_energy", "reconstruction_error"]
    final_scores = read_scores()
    assert all(float(row.pop("log_likelihood")) < 0 for row in final_scores)
    assert final_scores == snapshots[0]


def test_an_infeasible_method_writes_no_scores(rng):
    model = as_model(random_rbm(NumpyBackend(), rng, 30, 30, 0.2))
    with pytest.raises(rbmcli.OptionError, match="too many to sum"):
        rbmcli.evaluate(model, np.eye(30), scores="scores.csv", method="exact")
    assert not Path("scores.csv").exists()


@pytest.mark.parametrize(("name", "value"), [("method", "fast"), ("chains", 1), ("steps", 0)])
def test_an_invalid_option_is_named_with_its_value(model, name, value):
    with pytest.raises(rbmcli.OptionError, match=f"^`{name}` must be .* not {value!r}"):
        rbmcli.evaluate(model, np.eye(9), **{name: value})


@pytest.mark.parametrize("method", ["exact", "none"])
@pytest.mark.parametrize("name", ["chains", "steps"])
def test_ais_sizes_are_rejected_without_ais(model, method, name):
    with pytest.raises(rbmcli.InapplicableOptionError, match=f"^`{name}` applies only to"):
        rbmcli.evaluate(model, np.eye(9), method=method, **{name: 10})
