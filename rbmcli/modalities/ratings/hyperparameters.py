"""The default hyperparameters of a recommender. See benchmarks/ratings.py for their evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import OptionError
from ...learn.plan import Plan
from ...limits import require_memory
from .interactions import Interactions

_DEFAULT_SETTINGS: dict[str, Any] = {
    "algorithm": "cd",
    "k": 1,
    "sample_visible": True,
    "init_std": 0.05,
    "optimizer": "adam",
    "learning_rate": 0.08,
    "momentum": 0.6,
    "schedule": "linear",
}
_DEFAULT_EPOCH_COUNT = 30
_MAX_DEFAULT_IMPLICIT_UNITS = 128
_DEFAULT_EXPLICIT_UNITS = 32
_PRIOR_PRECISION = 3  # the default weight decay times the number of users
_BYTES_PER_WEIGHT = 48
_FLOPS_PER_SPARSE_TERM = 200  # a sparse term takes as long as this many dense operations


def make_plan(
    settings: Mapping[str, Any], interactions: Interactions, has_explicit_ratings: bool
) -> Plan:
    """Return a training plan with a default for each of `settings` that is None."""
    user_count = interactions.user_count
    hidden_sizes = _resolve_hidden_sizes(settings["hidden"], interactions, has_explicit_ratings)
    byte_count = _BYTES_PER_WEIGHT * (interactions.item_count + user_count / 4) * sum(hidden_sizes)
    require_memory(byte_count, "This model", "Use fewer `hidden` units.")

    defaults = _DEFAULT_SETTINGS | {
        "weight_decay": compute_weight_decay(user_count),
        "epochs": _DEFAULT_EPOCH_COUNT if has_explicit_ratings else 1,
    }
    applied_defaults = {name: value for name, value in defaults.items() if settings[name] is None}
    fixed_settings = {
        "hidden": hidden_sizes,
        "hidden_units": "gaussian",
        "batch_size": user_count,  # a full batch amortizes the cost of updating every weight
        "center": False,
        "shuffle": False,
    }
    return Plan.of({**settings, **applied_defaults, **fixed_settings})


def _resolve_hidden_sizes(
    requested_sizes: Sequence[int] | None, interactions: Interactions, has_explicit_ratings: bool
) -> tuple[int, ...]:
    """Return the number of hidden units for implicit feedback, and then for any explicit ratings."""
    layer_count = 2 if has_explicit_ratings else 1
    max_rank = min(interactions.user_count, interactions.item_count)
    if requested_sizes:
        sizes = tuple(requested_sizes)
    else:
        implicit_size = min(max(max_rank // 3, 1), _MAX_DEFAULT_IMPLICIT_UNITS)
        sizes = (implicit_size, _DEFAULT_EXPLICIT_UNITS)[:layer_count]
    if len(sizes) > layer_count or sizes[0] >= max_rank:
        raise OptionError(
            f"`hidden` is {','.join(map(str, sizes))}. Give the number of units for implicit feedback,"
            f" which must be fewer than {max_rank} for this data, and a second number only if there"
            " are explicit ratings."
        )
    return sizes if len(sizes) == layer_count else (sizes[0], sizes[0])


def compute_weight_decay(user_count: int, multiplier: float = 1) -> float:
    """Return `multiplier` times the default weight decay, rounded to two significant digits."""
    return float(f"{multiplier * _PRIOR_PRECISION / user_count:.2g}")


def estimate_flop_count(entry_count: int, hidden_count: int) -> float:
    """Return the cost of one pass over the entries in dense operations, for choosing a backend."""
    return float(_FLOPS_PER_SPARSE_TERM * entry_count * hidden_count)
