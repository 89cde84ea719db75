"""What a model's weights say about an alignment: contacts between sites, and motifs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import OptionError
from ...measure import couplings
from ...options.compute import Compute
from ..model import Model
from ..rows.couplings import estimate_hidden_variances
from .codec import SequenceCodec
from .sequences import GAP

_MAX_MOTIF_COUNT = 200


def predict_contacts(
    model: Model, min_separation: int, seed: int, options: Compute
) -> dict[str, NDArray[Any]]:
    """Return the columns i, j and score for all pairs of sites at least `min_separation` apart.

    Sites are numbered from 1, and the most likely contacts come first.
    """
    codec = model.get_codec(SequenceCodec)
    if not 0 < min_separation < codec.site_count:
        raise OptionError(
            f"`separation` must be from 1 to {codec.site_count - 1}, not {min_separation}."
        )
    # The gap is excluded, because runs of gaps couple sites that are not close in space.
    is_residue = np.array([symbol != GAP for symbol in codec.alphabet])
    estimate = estimate_hidden_variances(model, seed, options)
    factors = estimate.compute_factors(np.tile(is_residue, codec.site_count))
    sizes = np.full(codec.site_count, is_residue.sum())
    norms = couplings.compute_coupling_norms(estimate.backend, factors, sizes)
    scores = couplings.subtract_average_product(norms)
    i, j = couplings.rank_pairs(scores, min_separation)
    return {"i": i + 1, "j": j + 1, "score": scores[i, j]}


def select_motifs(
    model: Model, count: int, seed: int, options: Compute
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return the indices and weights of the `count` hidden units with the strongest couplings.

    The weights are in the zero-sum gauge, with shape (sites, alphabet size, selected units).
    """
    if not 0 < count <= _MAX_MOTIF_COUNT:
        raise OptionError(f"`count` must be from 1 to {_MAX_MOTIF_COUNT}, not {count}.")
    alphabet = model.get_codec(SequenceCodec).alphabet
    estimate = estimate_hidden_variances(model, seed, options)
    weights = couplings.to_zero_sum_gauge(estimate.weights, len(alphabet))
    importances = couplings.compute_unit_importances(weights, estimate.variances)
    unit_indices = np.argsort(-importances, kind="stable")[:count]
    return unit_indices, weights[..., unit_indices]
