"""Builds an untrained model from arrays of parameters, with the codec that its units imply."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..backends import NumpyBackend
from ..data.schema import Column, Schema, sites_of
from ..errors import InapplicableOptionError, OptionError
from ..model.network import Stack
from ..model.rbm import RBM
from ..model.scaling import Scaling
from ..model.units import UNITS, Block, Unit, names_for, needs_categories
from ..options.spec import OptionSpec
from .array.codec import ArrayCodec
from .array_arguments import convert_to_array
from .model import Model
from .rows.codec import RowCodec
from .sequence.codec import SequenceCodec
from .sequence.reading import parse_alphabet
from .tabular.codec import TableCodec


def build_model(
    weights: Any,
    visible_bias: Any = None,
    hidden_bias: Any = None,
    *,
    visible_units: str = "bernoulli",
    hidden_units: str = "bernoulli",
    alphabet: str | None = None,
    **unit_parameters: Any,
) -> Model:
    """Return an RBM with the energy Σ base_energy(v) + Σ base_energy(h) - v·a - h·b - v·W·h.

    The arrays are copied, as float32. If any is a CuPy array, the model is on its GPU.

    Parameters
    ----------
    weights : array of shape (visible units, hidden units)
        W. For categorical units, the shape is (visible units, states, hidden units).
    visible_bias : array with the shape of `weights` less its last axis, optional
        a, which is zero by default.
    hidden_bias : array of shape (hidden units,), optional
        b, which is zero by default.
    visible_units : {"bernoulli", "categorical", "gaussian", "learned-variance"}
        Bernoulli units are 0 or 1, and Gaussian units have variance 1.
    hidden_units : {"bernoulli", "gaussian", "nrelu", "xrelu"}
        Gaussian and xReLU units need discrete visible units.
    alphabet : str, optional
        For categorical units, "protein", "dna", "rna" or a letter for each state, which makes this a
        model of aligned sequences. Otherwise it is of a table, whose values are the states' indices.
    **unit_parameters : arrays
        Any further parameters, under their names in `Model.get_parameters`.

    Returns
    -------
    Model
        It takes data without scaling, and works with every call that needs no training history.

    Examples
    --------
    >>> rbmcli.build_model(np.zeros((5, 21, 8)), visible_units="categorical", alphabet="protein")
    <Model: sequence stack; values used as they are
      5 categorical (of 21) -> 8 bernoulli>
    """
    weights = convert_to_array("weights", weights)
    visible_unit, hidden_unit = _create_units(visible_units, hidden_units, weights.shape)
    *visible_shape, hidden_count = weights.shape
    width = weights.size // hidden_count
    parameters = {"weights": weights.reshape(width, hidden_count)}
    for name, values, shape in (
        ("visible_bias", visible_bias, tuple(visible_shape)),
        ("hidden_bias", hidden_bias, (hidden_count,)),
    ):
        if values is not None:
            bias = convert_to_array(name, values)
            if bias.shape not in (shape, (math.prod(shape),)):
                raise OptionError(
                    f"`weights` has shape {weights.shape}, so `{name}` must have shape {shape}, not"
                    f" {bias.shape}."
                )
            parameters[name] = bias.reshape(-1)
    rbm = RBM(NumpyBackend(), [Block(visible_unit, width)], [Block(hidden_unit, hidden_count)])
    model = Model(_create_codec(rbm.inputs[0], alphabet), Stack([rbm]))
    model.set_parameters(**parameters, **unit_parameters)
    return model


def stack_models(models: Sequence[Model]) -> Model:
    """Return one model with the layers of `models`, from the input up."""
    return replace(models[0], network=Stack([layer for model in models for layer in model.layers]))


def _create_units(visible_name: str, hidden_name: str, shape: tuple[int, ...]) -> tuple[Unit, Unit]:
    """Return the visible and the hidden unit type, for weights of this `shape`."""
    # Ordered units stand for bins, which only training data defines.
    visible_names = tuple(name for name in names_for("visible") if not UNITS[name].is_ordered)
    OptionSpec("", choices=visible_names).validate_value("visible_units", visible_name)
    OptionSpec("", unit_layer="hidden").validate_value("hidden_units", hidden_name)
    is_categorical = needs_categories(visible_name)
    if len(shape) != 2 + is_categorical or 0 in shape or (is_categorical and shape[1] < 2):
        state_axis = "at least 2 states, " if is_categorical else ""
        raise OptionError(
            f"With `visible_units={visible_name!r}`, `weights` must have shape (visible units,"
            f" {state_axis}hidden units), not {shape}."
        )
    visible_unit = UNITS[visible_name].over(shape[1])
    hidden_unit = UNITS[hidden_name]()
    if hidden_unit.needs_discrete_neighbors() and not visible_unit.is_discrete:
        raise OptionError(
            f"`hidden_units={hidden_name!r}` needs discrete `visible_units`, not {visible_name!r},"
            " or the energy may have no lower bound."
        )
    return visible_unit, hidden_unit


def _create_codec(block: Block, alphabet: str | None) -> RowCodec:
    unit, width = block
    scaling = Scaling.of_range(width, 0.0, 1.0) if unit.is_discrete else Scaling.identity(width)
    column_count = width // unit.size
    if alphabet is not None:
        letters = parse_alphabet(alphabet)
        if unit.size == 1 or len(letters) != unit.size:
            raise InapplicableOptionError(
                f"`alphabet={alphabet!r}` needs categorical visible units of {len(letters)} states.",
                "alphabet",
            )
        return SequenceCodec(scaling, (block,), sites_of(letters, column_count))
    if unit.size == 1:
        return ArrayCodec(scaling, (block,))
    names = tuple(f"column {index + 1}" for index in range(column_count))
    categories = tuple(map(str, range(unit.size)))
    columns = tuple(Column(name, unit.name, categories) for name in names)
    return TableCodec(scaling, (block,), Schema(columns, names))
