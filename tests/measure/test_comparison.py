"""`compare` passes real rows, and fails each way of being wrong by the check that is for it."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp

import rbmcli
from benchmarks.synthetic import Prototypes
from rbmcli import rows
from rbmcli.formats import endings
from rbmcli.measure import neighbors
from rbmcli.measure.comparison import Comparison
from rbmcli.measure.halves import sample_splits

from ..draw.pixels import panels
from ..files import write

TRUTH = Prototypes(bits=40)
REAL, OTHERS = TRUTH.draw(1600, 0), TRUTH.draw(800, 1)


def failures(real, samples, **options):
    figures = rbmcli.compare(None, real, samples=samples, **options)
    failed = {name for name, check in figures["checks"].items() if not check["passes"]}
    assert figures["passes"] == (not failed) == ("do not" not in figures["verdict"])
    return failed


@pytest.mark.parametrize("seed", range(6))
def test_other_real_rows_pass(seed):
    rng, count = np.random.default_rng(seed), (30, 100, 500)[seed % 3]
    assert not failures(TRUTH.draw(2 * count, seed), TRUTH.draw(count, 100 + seed))
    skewed = rng.lognormal(size=(3 * count, 3)) @ rng.random((3, 5))
    assert not failures(skewed[count:], skewed[:count])


@pytest.mark.parametrize("trial_count", [1, 20])
def test_true_samples_pass_for_a_slow_recording_and_independent_columns_fail(rng, trial_count):
    recording = TRUTH.draw(100, 0).repeat(6, 0).reshape(trial_count, -1, 40)
    recording = recording ^ (rng.random(recording.shape) < 0.01)
    samples = OTHERS ^ (rng.random(OTHERS.shape) < 0.01)
    assert "adversarial_accuracy" in failures(recording.reshape(-1, 40), samples)
    assert not failures(recording, samples, column_axis=2)
    assert "lost_covariance" in failures(recording, rng.permuted(samples, axis=0), column_axis=2)


def test_wrong_shares_fail():
    assert "cluster_shares" in failures(
        REAL, TRUTH._replace(shares=(0.25, 0.3, 0.15, 0.1, 0.2)).draw(800, 1)
    )


def test_independent_columns_fail_on_pairs_but_not_on_marginals(rng):
    failed = failures(REAL, rng.permuted(OTHERS, axis=0))
    assert {"pair_correlations", "adversarial_accuracy"} <= failed
    assert "marginals" not in failed


def sample_assemblies(row_count, column_count, seed):
    """Return sparse bits in which 20 groups of columns are rarely and weakly active together."""
    generator = np.random.default_rng(seed)
    is_active = generator.random((row_count, 20)) < 0.01
    rates = np.where(is_active, 0.15, 0.002)[:, np.arange(column_count) % 20]
    return generator.random(rates.shape) < rates


@pytest.mark.slow
@pytest.mark.parametrize("name", ["assemblies", "retina"])
def test_sparse_real_rows_pass_and_independent_columns_fail(rng, real_data, name):
    if name == "retina":  # nearly half of its rows repeat
        spikes = rbmcli.read(real_data("neurons/retina.mat"), column_axis=1).values
        values = spikes[rng.choice(len(spikes), 3000, replace=False)]
    else:
        values = sample_assemblies(3000, 1100, 0)
    real, held_out = np.split(values, [2000])
    assert not failures(real, held_out)
    assert "lost_covariance" in failures(real, rng.permuted(held_out, axis=0))


@pytest.mark.parametrize("column_count", [1, 2, 5, 40])
def test_uncorrelated_real_rows_lose_no_covariance(cpu, rng, column_count):
    for seed in range(20):
        real, samples = np.split(rng.standard_normal((150, column_count), np.float32), [100])
        assert Comparison(cpu, real, samples, seed).check_lost_covariance().passes


def test_clusters_in_many_dimensions_do_not_favor_the_real_rows(cpu, rng):
    real, samples = np.split((rng.random((600, 1000)) < 0.3).astype(np.uint8), [400])
    assert Comparison(cpu, real, samples, 0).check_cluster_shares().passes


def test_progress_rises_to_one_and_array_samples_stay_in_memory(monkeypatch):
    model = rbmcli.train(REAL[:100], hidden=2, epochs=1, algorithm="cd")
    monkeypatch.delattr(endings, "write_array")
    fractions = []
    rbmcli.compare(model, REAL[:100], steps=5, report=fractions.append)
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 5
    assert fractions[-1] == 1


def test_one_wrong_column_fails_and_is_named(rng):
    real, samples = rng.standard_normal((1000, 9)), rng.standard_normal((500, 9))
    samples[:, 6] = rng.choice([-1, 1], 500)  # the right mean and variance
    figures = rbmcli.compare(None, real, samples=samples)
    assert not figures["checks"]["marginals"]["passes"]
    assert figures["worst_column"] == "7"
    assert figures["worst_columns"][0]["column"] == "7"
    gaps = [column["gap"] for column in figures["worst_columns"]]
    assert len(gaps) == 3
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] == pytest.approx(ks_2samp(real[:, 6], samples[:, 6]).statistic, abs=0.07)


def test_the_worst_pair_is_named_with_its_covariances(rng):
    real = rng.standard_normal((1000, 5))
    real[:, 3] = real[:, 1]
    samples = rng.standard_normal((500, 5))
    write("real.csv", [list("abcde"), *real.round(4)])
    write("samples.csv", [list("abcde"), *samples.round(4)])
    pair = rbmcli.compare(None, "real.csv", samples="samples.csv")["worst_pairs"][0]
    assert pair["columns"] == ["b", "d"]
    assert pair["real"] == pytest.approx(1, abs=0.01)
    assert pair["samples"] == pytest.approx(0, abs=0.15)
    assert pair["gap"] == pytest.approx(pair["real"] - pair["samples"])


@pytest.mark.parametrize(
    ("shape", "index", "expected"),
    [
        ((8, 10), (1, 4), "pixel (row 2, column 5)"),
        ((8, 10, 3), (1, 4, 2), "pixel (row 2, column 5, channel 3)"),
    ],
)
def test_a_pixel_is_named_by_its_position(rng, shape, index, expected):
    real = rng.integers(256, size=(200, *shape), dtype=np.uint8)
    samples = rng.integers(256, size=(100, *shape), dtype=np.uint8)
    samples[:, *index] = 255
    metrics = rbmcli.compare(real, samples=samples, shape=shape)
    assert metrics["worst_columns"][0]["column"] == expected
    assert metrics["worst_column"] == str(np.ravel_multi_index(index, shape) + 1)


def test_a_single_column_has_no_worst_pairs(rng):
    metrics = rbmcli.compare(None, rng.random((200, 1)), samples=rng.random((100, 1)))
    assert metrics["worst_pairs"] == []


@pytest.mark.slow
def test_the_check_flag_sets_the_exit_status(rbm):
    np.save("real.npy", REAL[:200])
    np.save("good.npy", OTHERS[:100])
    np.save("bad.npy", 1 - OTHERS[:100])
    assert "Next steps" not in rbm("compare real.npy --samples good.npy --check").stdout
    report = rbm("compare real.npy --samples bad.npy").stdout
    result = rbm.run(["compare real.npy --samples bad.npy --check --json"])
    assert result.exit_code == 1
    metrics = json.loads(result.stdout)
    for check in metrics["checks"].values():
        assert f"{check['threshold']:.3f}" in report
        assert check["passes"] == (check["samples"] <= check["threshold"])
        assert check["passes"] or check["next_step"] in report
        assert check["passes"] == (check["next_step"] is None)
    worst_column = metrics["worst_columns"][0]
    assert f"{worst_column['gap']:.3f}  {worst_column['column']}\n" in report


def test_copies_fail_unless_real_rows_repeat_as_often(rng):
    real = rng.standard_normal((900, 4))
    samples = np.vstack([real[:45], rng.standard_normal((405, 4))])
    check = rbmcli.compare(None, real, samples=samples)["checks"]["copied_rows"]
    assert (check["samples"], check["real"], check["passes"]) == (0.1, 0, False)
    assert not failures(REAL[:, :4], OTHERS[:, :4])


def test_slightly_moved_copies_fail_too(rng):
    real = rng.standard_normal((900, 12))
    assert failures(real, real[:450] + rng.normal(0, 0.01, (450, 12))) == {"adversarial_accuracy"}
    check = rbmcli.compare(None, real, samples=real[:450])["checks"]["adversarial_accuracy"]
    assert check["samples"] < check["lower_threshold"]
    assert "near copies" in check["next_step"]


@pytest.mark.parametrize(("level_count", "dtype"), [(5, np.float32), (2, np.uint8)])
def test_metrics_match_their_definitions(cpu, rng, monkeypatch, level_count, dtype):
    monkeypatch.setattr(rows, "_VALUES_PER_CHUNK", 300)
    monkeypatch.setattr(neighbors, "_COLUMNS_PER_CHUNK", 4)
    real = rng.integers(level_count, size=(200, 9))
    samples = rng.integers(level_count + 1, size=(100, 9)).clip(max=level_count - 1)
    comparison = Comparison(cpu, real.astype(dtype), samples.astype(dtype), 0)
    checks = comparison.compute_checks()
    assert comparison.compute_column_distances() == pytest.approx(ks_2samp(real, samples).statistic)
    assert comparison.covariances.samples == pytest.approx(list_covariances(samples), abs=1e-5)
    masks = sample_splits(len(real), np.random.default_rng(0))
    distances = {
        "marginals": lambda *sets: ks_2samp(*sets, method="asymp").statistic.max(),
        "pair_correlations": compute_covariance_error,
        "adversarial_accuracy": compute_adversarial_accuracy,
    }
    for name, distance in distances.items():
        expected_real = np.mean([distance(real[~mask], real[mask]) for mask in masks])
        expected_samples = np.mean([distance(samples, real[mask]) for mask in masks[:3]])
        assert checks[name][:2] == pytest.approx((expected_samples, expected_real), abs=1e-5)


def list_covariances(values):
    return np.cov(values.T, ddof=0)[np.triu_indices(values.shape[1], 1)]


def compute_covariance_error(values, reference):
    expected = list_covariances(reference)
    return np.linalg.norm(list_covariances(values) - expected) / np.linalg.norm(expected)


def compute_adversarial_accuracy(first, second):
    margins = [
        cdist(own, other).min(1) - np.sort(cdist(own, own))[:, 1]
        for own, other in ((first, second), (second, first))
    ]
    return np.heaviside(margins, 0.5).mean()


def test_gaps_and_weights_in_the_real_rows_do_not_count_against_samples(rng):
    real, samples = (
        rng.standard_normal((count, 1)) + rng.normal(0, 0.3, (count, 4)) for count in (1200, 600)
    )
    cells = np.where(rng.random(real.shape) < 0.3, "", real.round(4).astype(str))
    write("real.csv", [list("abcd"), *cells])
    write("samples.csv", [list("abcd"), *samples.round(4)])
    assert failures("real.csv", "samples.csv") == {"missing_patterns"}
    is_first = TRUTH.flips(REAL).argmin(1) == 0
    rest = TRUTH._replace(shares=(0, 0.5, 0.25, 1 / 6, 1 / 12)).draw(400, 1)
    assert failures(REAL, rest)
    assert not failures(REAL, rest, weights=1.0 - is_first)


@pytest.mark.slow
@pytest.mark.parametrize("data", ["animals.csv", "family.fasta", "some.npy"])
def test_the_command_draws_and_judges_every_kind_of_data(rbm, animals, family, digits, data):
    np.save("some.npy", digits.values[:90].reshape(-1, 28, 28))
    rbm("train --hidden 8 --epochs 3", data)
    figures = json.loads(rbm("compare --json --steps 20", data).stdout)
    is_table = data == "animals.csv"
    assert (len(figures["checks"]) > 6) == ("columns" in figures) == is_table
    assert figures["rows"] == 2 * figures["samples"] > 40
    with Image.open("comparison.png") as image:
        assert (len(panels(image)[0]) > 6) == (data != "family.fasta")
    lines = rbm("compare", data, "--samples", data).stdout.splitlines()
    assert lines[-1].startswith("The samples do not pass")


def test_mistakes_are_named(rbm):
    np.save("real.npy", REAL), np.save("few.npy", REAL[:9]), np.save("thin.npy", REAL[:, :9])
    assert "20 samples" in rbm.fails("compare real.npy --samples few.npy")
    assert "9 columns" in rbm.fails("compare real.npy --samples thin.npy")
    assert "--steps applies only to" in rbm.fails("compare real.npy --samples real.npy --steps 5")
    assert "at least 20" in rbm.fails("compare real.npy --samples real.npy -n 10")


def test_values_that_a_binary_column_cannot_hold_fail():
    assert "marginals" in failures(REAL, OTHERS * 14.0 - 5)


def test_gaps_on_either_side_change_no_verdict(rng):
    real, samples = (
        np.where(rng.random(x.shape) < 0.04, "", x.astype(str)) for x in (REAL, OTHERS)
    )
    one_gap = OTHERS.astype(str)
    one_gap[0, 0] = ""
    write("real.csv", real)
    for cells in (samples, one_gap, OTHERS):
        write("samples.csv", cells)
        assert not failures("real.csv", "samples.csv")


def test_samples_that_repeat_one_sequence_fail(rng):
    def save(name, sequences):
        Path(name).write_text("".join(f">s\n{''.join(row)}\n" for row in sequences))

    real, samples = (rng.choice(list("ACDEFGHIKL"), (count, 12)) for count in (400, 200))
    save("real.fasta", real), save("fresh.fasta", samples)
    samples[20:] = samples[0]
    save("collapsed.fasta", samples)
    assert not failures("real.fasta", "fresh.fasta")
    assert "marginals" in failures("real.fasta", "collapsed.fasta")
