"""Models imported from other programs have the same free energies as the originals."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

import rbmcli

from ..conftest import needs
from ..fixtures.make import HERE

RNA_ALPHABET = "-ACGU"


def compute_free_energies(model, data):
    rbmcli.evaluate(model, data, scores="scores.csv", method="none")
    scores = np.genfromtxt("scores.csv", delimiter=",", names=True, usecols="free_energy")
    return scores["free_energy"]


def write_rna_alignment(path, rows):
    """Write rows of indices into `RNA_ALPHABET` as a FASTA file."""
    sequences = ("".join(RNA_ALPHABET[int(index)] for index in row) for row in rows)
    Path(path).write_text("".join(f">sequence\n{sequence}\n" for sequence in sequences))


@pytest.mark.slow
def test_sklearn_model_imports_and_works_in_every_command(rbm, digits):
    neural_network = needs("sklearn.neural_network", "sklearn")
    rows = (digits.values[:1000] > 127).astype(np.float32)
    estimator = neural_network.BernoulliRBM(12, n_iter=2, random_state=0).fit(rows)
    attribute_names = ("components_", "intercept_visible_", "intercept_hidden_")
    np.savez("sklearn.npz", **{name: getattr(estimator, name) for name in attribute_names})
    np.savez("rows.npz", images=rows[:50], labels=digits.labels[:50])

    rbm("import sklearn.npz")

    expected_energies = estimator._free_energy(rows)
    assert_allclose(
        compute_free_energies("model.h5", rows), expected_energies, rtol=1e-4, atol=1e-3
    )
    assert json.loads(rbm("evaluate rows.npz --json").stdout)["log_z_method"] == "exact"
    digit_path = HERE.parents[1] / "docs/pictures/seven.png"
    assert "inverted" in rbm("reconstruct image", digit_path).stderr
    for command in (
        "info",
        "visualize weights",
        "visualize activations rows.npz",
        "sample --steps 5",
        "transform mnist-5k -o result.npy",
        "impute rows.npz -o result.npy",
        "finetune rows.npz --epochs 1",
        "export -o exported.mat",
    ):
        rbm(command)
    assert "--force" in rbm.fails("import sklearn.npz", error=rbmcli.OutputError)


@pytest.mark.parametrize("model_type", ["BBRBM", "PBRBM", "IIRBM"])
def test_rbms_archive_imports_with_same_free_energies(model_type):
    model = rbmcli.import_model(HERE / f"rbms/{model_type}.h5")
    with np.load(HERE / f"rbms/{model_type}.npz") as reference:
        data = reference["rows"]
        expected_energies = reference["energies"]
    if model_type == "PBRBM":
        write_rna_alignment("rows.fasta", data)
        data = "rows.fasta"

    differences = compute_free_energies(model, data) - expected_energies

    # Rescaling the units adds one constant to every free energy.
    is_rescaled = model_type == "IIRBM"
    assert_allclose(differences, differences.mean() if is_rescaled else 0, atol=1e-4)


def test_gaussian_rbms_archive_imports_with_same_conditionals():
    model = rbmcli.import_model(HERE / "rbms/BGRBM.h5")
    with np.load(HERE / "rbms/BGRBM.npz") as reference:
        hidden_means = rbmcli.transform(model, reference["rows"])
        assert_allclose(hidden_means, reference["hidden_means"], atol=1e-5)
        assert_allclose(
            rbmcli.decode(model, reference["hidden"]), reference["visible_means"], atol=1e-5
        )
        assert reference["hidden_variance"] == pytest.approx(1, abs=0.02)  # as Gaussian units have
    assert model.layers[0].hidden_unit.name == "gaussian"


@pytest.fixture
def matlab_arrays(rng):
    """The arrays of an RBM with 9 visible and 4 hidden units, by Hinton and Salakhutdinov's names."""
    return {
        "vishid": rng.standard_normal((9, 4)),
        "visbiases": rng.standard_normal((1, 9)),
        "hidbiases": rng.standard_normal((1, 4)),
    }


def test_matlab_rbm_imports_with_same_free_energies(matlab_arrays, rng):
    scipy.io.savemat("rbm.mat", matlab_arrays)
    visible = rng.random((5, 9)) < 0.5
    pre_activations = visible @ matlab_arrays["vishid"] + matlab_arrays["hidbiases"]
    visible_terms = visible @ matlab_arrays["visbiases"][0]
    expected = -visible_terms - np.logaddexp(0, pre_activations).sum(axis=1)
    model = rbmcli.import_model("rbm.mat")
    assert_allclose(compute_free_energies(model, visible), expected, atol=1e-5)


def test_matlab_stack_imports_if_layer_widths_match(matlab_arrays):
    matlab_arrays["hidrecbiases"] = matlab_arrays.pop("hidbiases")
    matlab_arrays["hidpen"] = np.ones((4, 2))
    matlab_arrays["hidgenbiases"] = np.zeros(4)
    matlab_arrays["penrecbiases"] = np.zeros(2)
    scipy.io.savemat("stack.mat", matlab_arrays)
    assert rbmcli.import_model("stack.mat").network.widths == [9, 4, 2]

    scipy.io.savemat("mismatched.mat", matlab_arrays | {"hidpen": np.ones((5, 2))})
    with pytest.raises(rbmcli.ModelFileError, match="hidpen has 5 rows"):
        rbmcli.import_model("mismatched.mat")


def test_transposed_matlab_weights_are_rejected(matlab_arrays):
    scipy.io.savemat("transposed.mat", matlab_arrays | {"vishid": matlab_arrays["vishid"].T})
    with pytest.raises(rbmcli.ModelFileError, match=r"\(4, 9\)"):
        rbmcli.import_model("transposed.mat")


@pytest.mark.slow
def test_gaussian_model_imports_with_image_shape(rng):
    model = rbmcli.train(rng.normal(size=(30, 6)), epochs=1, visible_units="gaussian")
    rbmcli.export(model, "model.npz")
    assert rbmcli.info(rbmcli.import_model("model.npz", shape="2x3"))["image_shape"] == (2, 3)
    with pytest.raises(rbmcli.RbmError, match="shape='5x5'"):
        rbmcli.import_model("model.npz", shape="5x5")
