"""Imports the HDF5 files that `save_rbm` of RestrictedBoltzmannMachines.jl writes.

Julia stores arrays by columns, so h5py shows every array with its axes reversed: `weights` as
(hidden axes, visible axes), and a layer's `par` as (unit axes, parameters). The last unit axis of a
Potts layer has its states. Flattening in this order gives Julia's own linear indices.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.schema import ALPHABETS
from ..errors import ModelFileError
from ..modalities.model import Model
from .foreign_units import ForeignUnits, convert_rbm, describe_spins

_log = logging.getLogger(__name__)

VERSION_DATASET = "rbm_hdf5_file_format_version"
"""The name of a dataset that only these files have."""

_FORMAT_VERSION = "1.0.0"
_RBM_TYPES = ("RBM", "CenteredRBM", "StandardizedRBM")
_POTTS_TYPES = ("Potts", "PottsGumbel")
_LAYER_TYPES = {
    "visible": ("Binary", "Spin", "Gaussian", *_POTTS_TYPES),
    "hidden": ("Binary", "Spin", "Gaussian", "xReLU", "nsReLU", "pReLU", "dReLU"),
}

ArrayReader = Callable[[str], NDArray[Any]]


def import_julia_rbm(read_array: ArrayReader, alphabet: str | None) -> Model:
    """Return the model whose datasets `read_array` gives by name.

    `alphabet` has a letter for each Potts state, or is a name, which puts the gap last.
    """
    _read_choice(read_array, VERSION_DATASET, (_FORMAT_VERSION,))
    rbm_type = _read_choice(read_array, "rbm_type", _RBM_TYPES)
    visible = _read_units(read_array, "visible", rbm_type)
    hidden = _read_units(read_array, "hidden", rbm_type)
    weights = read_array("weights")
    expected_shape = read_array("hidden_par").shape[:-1] + read_array("visible_par").shape[:-1]
    if weights.shape != expected_shape:
        raise ValueError(f"its weights have shape {weights.shape}, not {expected_shape}")
    if letters := ALPHABETS.get((alphabet or "").lower()):
        alphabet = letters[1:] + letters[0]
        _log.info("Taking the states in the order %s", alphabet)
    elif alphabet is None and visible.fields.ndim > 1:
        _log.info(
            "The file does not name its Potts states. For aligned sequences, give `alphabet`."
        )
    return convert_rbm(weights.reshape(hidden.fields.size, -1).T, visible, hidden, alphabet)


def _read_choice(read_array: ArrayReader, name: str, choices: tuple[str, ...]) -> str:
    value = str(read_array(name))
    if value not in choices:
        raise ModelFileError(
            f"This file of RestrictedBoltzmannMachines.jl has the {name} {value!r}. Only"
            f" {', '.join(choices)} can be imported."
        )
    return value


@np.errstate(all="ignore")  # `build_model` rejects what is not finite
def _read_units(read_array: ArrayReader, side: str, rbm_type: str) -> ForeignUnits:
    """Return the "visible" or the "hidden" layer."""
    layer_type = _read_choice(read_array, f"{side}_type", _LAYER_TYPES[side])
    stacked_parameters = read_array(f"{side}_par").astype(float)
    parameters = stacked_parameters.reshape(-1, stacked_parameters.shape[-1]).T
    if layer_type in _POTTS_TYPES:
        [theta] = parameters
        units = ForeignUnits("categorical", theta.reshape(-1, stacked_parameters.shape[-2]))
    else:
        units = _convert_scalar_units(layer_type, parameters)
    if rbm_type != "RBM":
        units = units._replace(center=read_array(f"offset_{side[0]}").ravel().astype(float))
    if rbm_type == "StandardizedRBM":
        deviations = read_array(f"scale_{side[0]}").ravel().astype(float)
        if not deviations.all():
            raise ValueError(f"scale_{side[0]} has zeros")
        units = units._replace(deviation=deviations)
    return units


def _convert_scalar_units(layer_type: str, parameters: NDArray[Any]) -> ForeignUnits:
    """`parameters` has a row for each of the layer type's own. Julia's energies use |γ|."""
    match layer_type, list(parameters):
        case "Binary", [theta]:
            return ForeignUnits("bernoulli", theta)
        case "Spin", [theta]:
            return describe_spins(theta)
        case "Gaussian", [theta, gamma]:
            if not gamma.all():
                raise ValueError("a Gaussian unit has γ = 0")
            return ForeignUnits("gaussian", theta, scale=np.abs(gamma) ** -0.5)
        case "xReLU", [theta, gamma, delta, xi]:
            pass
        case (("xReLU" | "nsReLU"), [theta, delta, xi]):
            gamma = np.ones(len(theta))
        case "pReLU", [theta, gamma, delta, eta]:
            if not (np.abs(eta) < 1).all():
                raise ValueError("a pReLU unit has η outside (-1, 1)")
            xi = eta / (1 - np.abs(eta))
        case "dReLU", [positive_theta, negative_theta, positive_gamma, negative_gamma]:
            # Solves γ± = γ/(1 ± η) and θ± = θ ± Δ/(1 ± η).
            positive_gamma, negative_gamma = np.abs(positive_gamma), np.abs(negative_gamma)
            eta = (negative_gamma - positive_gamma) / (negative_gamma + positive_gamma)
            gamma = positive_gamma * (1 + eta)
            delta = (positive_theta - negative_theta) * (1 - eta**2) / 2
            theta = positive_theta - delta / (1 + eta)
            xi = eta / (1 - np.abs(eta))
        case _:
            raise ValueError(f"its {layer_type} units have {len(parameters)} parameters each")
    return ForeignUnits("xrelu", theta, parameters={"gamma": abs(gamma), "delta": delta, "xi": xi})
