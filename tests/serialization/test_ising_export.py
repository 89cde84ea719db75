"""The Ising export, as dimod reads it."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.serialization import ising_export

from ..conftest import needs
from ..enumeration import Truth
from ..support import MIXED, as_model, random_rbm


@pytest.mark.filterwarnings("ignore::SyntaxWarning")  # from compiling dimod's docstrings
def test_dimod_gives_our_energies_less_the_offset(rbm, rng, monkeypatch):
    coo = needs("dimod.serialization.coo", "test")
    monkeypatch.setattr(ising_export, "_WEIGHTS_PER_BATCH", 6)
    layer = random_rbm(NumpyBackend(), rng, 5, 3, spread=2)
    layer.weights[0] = 0, 3e-6, 2e4  # absent, and two that would be printed with an exponent
    rbmcli.save(as_model(layer), "model.h5")
    rbm("export -o model.coo")

    with open("model.coo") as file:
        ising_model = coo.load(file)
    assert ising_model.vartype.name == "SPIN"
    assert ising_model.num_interactions == 14
    truth = Truth(layer)
    states = np.array([[*visible, *hidden] for visible in truth.v for hidden in truth.h])
    energies = ising_model.energies((2 * states.astype(np.int8) - 1, range(8)))
    offset = float(re.search(r"# offset=(\S+)", Path("model.coo").read_text())[1])
    expected = -truth.compute_log_terms(truth.v, truth.h).ravel()
    assert_allclose(energies + offset, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("shapes", "pattern"),
    [([(MIXED, 2)], "categorical and gaussian"), ([(4, 3), (3, 2)], "one layer")],
)
def test_a_model_that_is_not_one_binary_rbm_is_rejected(rng, shapes, pattern):
    model = as_model(*(random_rbm(NumpyBackend(), rng, *shape) for shape in shapes))
    with pytest.raises(rbmcli.UnsupportedOperationError, match=pattern):
        rbmcli.export(model, "model.coo")
    assert not Path("model.coo").exists()
