"""Scores mutants by log p(mutant) - log p(wild type), which is F(wild type) - F(mutant).

Both free energies are large, so their difference would lose precision in float32. Instead, for a
mutant whose visible units differ from the wild type's by Δv,

    score = Δv·a + Σₘ [Γ(xₘ + (Δv·W)ₘ) - Γ(xₘ)],

where a is the visible bias, x is the wild type's hidden pre-activations, and Γ is a hidden unit's
log-partition function. Δv·W is a sum with one row for each substitution.
"""

import itertools
import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Ops, Value
from ...errors import UnsupportedOperationError
from ...model.network import Stack
from ...model.rbm import RBM
from ...model.units import Unit
from ...options.compute import Compute
from ...progress import track_items
from ...rows import chunk_rows
from ..compute import move_to_device
from .mutant_lists import SUBSTITUTION_PATTERN
from .sequences import get_residue_indices
from .wild_type import WildType

_log = logging.getLogger(__name__)

_MAX_LOGGED_NAMES = 8
_FLOPS_PER_HIDDEN_UNIT = 40.0
"""A rough cost for each mutant, for choosing a device."""


class _SubstitutionEffects(NamedTuple):
    """What each substitution changes. A row's index is the visible column of the new residue.

    An extra last row is zero. It pads the mutants that have fewer substitutions than others.
    """

    visible_terms: NDArray[np.float64]
    """Δv·a, with shape (visible columns + 1,)."""
    pre_activation_changes: Array
    """Δv·W on the backend, with shape (visible columns + 1, hidden units)."""
    wild_type_pre_activations: Array
    """x on the backend, with shape (hidden units,)."""


def score_mutants(
    stack: Stack, wild_type: WildType, names: list[str], compute: Compute
) -> NDArray[np.float64]:
    """Return each mutant's score under the first layer, computed on the device that `compute` selects.

    Scores are in nats. A mutant outside the match columns or the alphabet has NaN.
    """
    if not stack.layers[0].hidden_unit.has_energy:
        raise UnsupportedOperationError(
            "A mutant's score is a difference of free energies, and this model's hidden units have no"
            " energy. Train with `hidden_units='bernoulli'`."
        )
    encodings = [_encode_mutant(wild_type, name) for name in track_items(names, "Parsing mutants")]
    is_scored = np.array([columns is not None for columns in encodings], bool)
    _log_unscored_mutants(list(itertools.compress(names, ~is_scored)))
    mutants = [columns for columns in encodings if columns is not None]
    first_layer = Stack(stack.layers[:1])
    flop_count = _FLOPS_PER_HIDDEN_UNIT * len(mutants) * first_layer.widths[1]
    full_precision: Compute = {"precision": "float32"}
    [rbm] = move_to_device(first_layer, flop_count, compute | full_precision).layers
    scores = np.full(len(names), np.nan)
    scores[is_scored] = compute_log_probability_ratios(rbm, wild_type, mutants)
    return scores


def compute_log_probability_ratios(
    rbm: RBM, wild_type: WildType, mutants: list[list[int]]
) -> NDArray[np.float64]:
    """Return log p(mutant) - log p(wild type) for each mutant, computed on the RBM's backend.

    A mutant is the list of the visible columns of its new residues, with at most one for each site.
    """
    effects = _compute_substitution_effects(rbm, wild_type)
    batch_size = chunk_rows(rbm.hidden.width)
    ratios = np.zeros(len(mutants))
    for start in track_items(range(0, len(mutants), batch_size), "Scoring mutants"):
        batch = slice(start, start + batch_size)
        ratios[batch] = _score_batch(rbm, effects, mutants[batch])
    return ratios


def _encode_mutant(wild_type: WildType, name: str) -> list[int] | None:
    """Return the visible column of each new residue of a mutant, or None if one has no column."""
    alphabet = wild_type.alphabet
    residue_indices = get_residue_indices(alphabet)
    columns = []
    for symbol, site in wild_type.parse_mutant(name):
        residue_index = int(residue_indices[ord(symbol)])
        if site is None or residue_index < 0:
            return None
        columns.append(site * len(alphabet) + residue_index)
    return columns


def _compute_substitution_effects(rbm: RBM, wild_type: WildType) -> _SubstitutionEffects:
    """Return the effects of all single substitutions. The wild type's terms are summed in float64."""
    backend = rbm.backend
    shape = (wild_type.sequence.site_count, len(wild_type.alphabet))
    one_hot = wild_type.sequence[:][0]
    # A missing residue of the wild type is replaced by its site's frequencies.
    visible = np.where(np.isnan(one_hot), rbm.input_means(), one_hot).astype(float).reshape(shape)

    bias = backend.on_host(rbm.visible.bias).reshape(shape)
    visible_terms = bias - (visible * bias).sum(1, keepdims=True)

    weights = backend.on_host(rbm.weights).reshape(*shape, rbm.hidden.width)
    site_inputs = np.einsum("ia,iam->im", visible, weights)
    changes = np.zeros((visible.size + 1, rbm.hidden.width), backend.dtype)
    changes_by_site = changes[:-1].reshape(weights.shape)
    np.subtract(weights, site_inputs[:, None].astype(backend.dtype), out=changes_by_site)
    pre_activations = backend.on_host(rbm.hidden.bias) + site_inputs.sum(0)
    return _SubstitutionEffects(
        visible_terms=np.append(visible_terms, 0.0),
        pre_activation_changes=backend.share(changes),
        wild_type_pre_activations=backend.array(pre_activations),
    )


def _score_batch(
    rbm: RBM, effects: _SubstitutionEffects, mutants: list[list[int]]
) -> NDArray[np.float64]:
    """Return the scores of a batch of mutants, each of which is a list of visible columns."""
    backend = rbm.backend
    padding_index = len(effects.visible_terms) - 1
    scores = np.zeros(len(mutants))
    changes = backend.zeros((len(mutants), rbm.hidden.width))
    addends = backend.zeros(changes.shape)
    # Each iteration applies one substitution of every mutant.
    for columns in itertools.zip_longest(*mutants, fillvalue=padding_index):
        indices = np.array(columns, np.uint32)
        scores += effects.visible_terms[indices]
        backend.take_rows(effects.pre_activation_changes, backend.share(indices), addends)
        backend.fuse(_compute_sum)(changes, addends, out=changes)
    for unit, (pre_activations, unit_changes), own in rbm.hidden.split(
        effects.wild_type_pre_activations, changes
    ):
        kernel = backend.fuse(_compute_log_partition_change)
        kernel(unit, pre_activations, unit_changes, *own, out=unit_changes)
    return np.asarray(scores + backend.on_host(backend.sum_rows(changes.T)))


def _compute_sum(ops: Ops, first: Value, second: Value) -> Value:
    return first + second


def _compute_log_partition_change(
    ops: Ops, unit: Unit, x: Value, change: Value, *own: Value
) -> Value:
    """Return Γ(x + change) - Γ(x) for a hidden unit with the pre-activation x."""
    if unit.is_linear:
        # Γ(x) is x²/2 plus a constant. Factoring the difference avoids subtracting large squares.
        return change * (x + 0.5 * change)
    return unit.log_partition(ops, x + change, *own) - unit.log_partition(ops, x, *own)


def tabulate_single_mutants(
    wild_type: WildType, names: list[str], scores: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the single mutants' scores with shape (alphabet size, positions), and NaN elsewhere."""
    alphabet = wild_type.alphabet
    first_position = wild_type.first_position
    matrix = np.full((len(alphabet), len(wild_type.residues)), np.nan)
    for name, score in zip(names, scores, strict=True):
        substitution = SUBSTITUTION_PATTERN.fullmatch(name.upper())
        if substitution and not np.isnan(score):
            _, position, new_symbol = substitution.groups()
            row = alphabet.index(wild_type.normalize_symbol(new_symbol))
            matrix[row, int(position) - first_position] = score
    return matrix


def _log_unscored_mutants(names: list[str]) -> None:
    if not names:
        return
    listed_names = names[:_MAX_LOGGED_NAMES]
    if len(names) > _MAX_LOGGED_NAMES:
        listed_names.append("...")
    _log.warning(
        f"{len(names):,} mutants are outside the match columns or the alphabet, and have no score:"
        f" {', '.join(listed_names)}"
    )
