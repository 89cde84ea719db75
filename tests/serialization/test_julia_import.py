"""Imports from RestrictedBoltzmannMachines.jl, against its documented energies in float64.

Arrays here have Julia's axes: (parameters, unit axes) for a layer, with a Potts layer's states as the
first unit axis, and (visible axes, hidden axes) for the weights.
"""

from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import rbmcli

GRID = np.linspace(-40, 40, 16_001)
HIDDEN_STATES = {"Binary": np.array([0, 1]), "Spin": np.array([-1, 1])}
PARAMETER_NAMES = {
    "Gaussian": "θγ",
    "xReLU": "θγΔξ",
    "nsReLU": "θΔξ",
    "pReLU": "θγΔη",
    "dReLU": "θθγγ",
}
HIDDEN_SHAPE = (2, 2)


def write_julia_file(datasets):
    """As HDF5.jl does: strings of fixed length in UTF-8, and arrays with their axes reversed."""
    with h5py.File("julia.h5", "w") as file:
        for name, values in datasets.items():
            if isinstance(values, str):
                file.create_dataset(
                    name, (), h5py.string_dtype("utf-8", len(values)), values.encode()
                )
            else:
                file[name] = values.T


def make_datasets(rng, rbm_type, visible_type, hidden_type, visible_shape=(3, 2)):
    def make_layer(layer_type, shape):
        ranges = {"γ": (1, 2), "η": (-0.7, 0.7)}
        names = PARAMETER_NAMES.get(layer_type, "θ")
        signs = [rng.choice([-1, 1], shape) for _ in names]
        return np.array([rng.uniform(*ranges.get(name, (0, 1)), shape) for name in names]) * signs

    datasets = {
        "rbm_hdf5_file_format_version": "1.0.0",
        "rbm_type": rbm_type,
        "visible_type": visible_type,
        "hidden_type": hidden_type,
        "visible_par": make_layer(visible_type, visible_shape),
        "hidden_par": make_layer(hidden_type, HIDDEN_SHAPE),
        "weights": rng.normal(0, 0.4, visible_shape + HIDDEN_SHAPE),
    }
    for suffix, shape in (("v", visible_shape), ("h", HIDDEN_SHAPE)):
        if rbm_type != "RBM":
            datasets[f"offset_{suffix}"] = rng.uniform(-1, 1, shape)
        if rbm_type == "StandardizedRBM":
            datasets[f"scale_{suffix}"] = rng.uniform(0.7, 2, shape)
    return datasets


def compute_potential(layer_type, parameters, states):
    if layer_type == "dReLU":
        theta, gamma = (np.where(states >= 0, *pair) for pair in (parameters[:2], parameters[2:]))
    elif layer_type.endswith("ReLU"):
        theta, *gammas, delta, asymmetry = parameters
        eta = asymmetry if layer_type == "pReLU" else asymmetry / (1 + abs(asymmetry))
        sign = np.where(states >= 0, 1, -1)
        gamma = (gammas[0] if gammas else 1) / (1 + sign * eta)
        theta = theta + sign * delta / (1 + sign * eta)
    else:
        theta, gamma = parameters if layer_type == "Gaussian" else (parameters[0], 0)
    return abs(gamma) * states**2 / 2 - theta * states


def compute_free_energy(datasets, visible):
    """Of one state, whose shape is that of the visible layer."""
    standardized = (visible - datasets.get("offset_v", 0)) / datasets.get("scale_v", 1)
    inputs = np.tensordot(standardized, datasets["weights"], 2)
    hidden = HIDDEN_STATES.get(datasets["hidden_type"], GRID)[:, None, None]
    log_terms = inputs * (hidden - datasets.get("offset_h", 0)) / datasets.get("scale_h", 1)
    log_terms -= compute_potential(datasets["hidden_type"], datasets["hidden_par"], hidden)
    energy = compute_potential(datasets["visible_type"], datasets["visible_par"], visible).sum()
    return energy - logsumexp(log_terms, 0).sum()


def make_state(rng, visible_type):
    if visible_type.startswith("Potts"):
        return np.eye(3)[:, rng.integers(3, size=2)]
    if visible_type == "Gaussian":
        return rng.normal(size=(3, 2))
    return rng.choice(HIDDEN_STATES[visible_type], (3, 2))


@pytest.mark.parametrize("rbm_type", ["RBM", "CenteredRBM", "StandardizedRBM"])
@pytest.mark.parametrize(
    ("visible_type", "hidden_type"),
    [
        ("Binary", "Binary"),
        ("Spin", "Spin"),
        ("Gaussian", "Binary"),
        ("Spin", "Gaussian"),
        ("Potts", "xReLU"),
        ("Binary", "nsReLU"),
        ("Binary", "pReLU"),
        ("PottsGumbel", "dReLU"),
    ],
)
def test_free_energies_differ_from_julias_by_a_constant(rng, rbm_type, visible_type, hidden_type):
    datasets = make_datasets(rng, rbm_type, visible_type, hidden_type)
    write_julia_file(datasets)
    rbmcli.import_model("julia.h5", "model.h5")
    model = rbmcli.load("model.h5")
    states = [make_state(rng, visible_type) for _ in range(6)]
    rows = np.array([state.ravel("F") for state in states])
    energies = model.compute_free_energy((rows - model.scaling.offset) / model.scaling.divisor)
    expected = np.array([compute_free_energy(datasets, state) for state in states])
    assert np.ptp(expected) > 0.1
    assert_allclose(energies - energies[0], expected - expected[0], atol=1e-4)


@pytest.mark.parametrize("alphabet", ["rna", "ACGU-"])
def test_an_alphabet_makes_a_potts_model_one_of_sequences(rbm, rng, alphabet):
    datasets = make_datasets(rng, "StandardizedRBM", "Potts", "xReLU", visible_shape=(5, 3))
    write_julia_file(datasets)
    rbm(f"import julia.h5 --alphabet {alphabet}")
    Path("wild.fasta").write_text(">wild\nAG-\n")
    [score] = rbmcli.mutations("model.h5", "wild.fasta", mutants=["A1U"])["score"].to_pylist()
    wild_type, mutant = (np.eye(5)[:, indices] for indices in ([0, 2, 4], [3, 2, 4]))
    expected = compute_free_energy(datasets, wild_type) - compute_free_energy(datasets, mutant)
    assert score == pytest.approx(expected, abs=1e-4)
    with pytest.raises(rbmcli.InapplicableOptionError, match="21 states"):
        rbmcli.import_model("julia.h5", alphabet="protein")


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"rbm_hdf5_file_format_version": "2.0.0"}, "'2.0.0'"),
        ({"hidden_type": "ReLU"}, "'ReLU'"),
        ({"hidden_type": "Gaussian"}, "4 parameters"),
        ({"weights": np.zeros((2, 2, 3, 2))}, "shape"),
        ({"hidden_par": np.zeros((4, 2, 2))}, "normalized"),
        ({"scale_h": np.zeros((2, 2))}, "scale_h"),
        ({"offset_v": np.full((3, 2), np.nan)}, "not finite"),
    ],
)
def test_an_invalid_file_is_rejected(rng, changes, pattern):
    write_julia_file(make_datasets(rng, "StandardizedRBM", "Binary", "xReLU") | changes)
    with pytest.raises(rbmcli.ModelFileError, match=pattern):
        rbmcli.import_model("julia.h5")
