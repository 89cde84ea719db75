"""The defaults that follow the data: a codec's recipe completes the settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import OptionError
from ..model.units import UNITS, Block, Unit
from ..model.units.base import unit_count, units_of
from .plan import FineTuningPlan, Plan

_USUAL_CHAINS = 100
_BINARY_HIDDEN = 200


class Profile(NamedTuple):
    recipe: "Recipe"
    """The codec's default hyperparameters."""
    rows: int
    visible: Sequence[Block]
    weights: Any = None
    """Of the rows, if they have any."""
    weight_mask: Any = None
    """That of the first layer, if it has one."""

    @property
    def effective_rows(self) -> float:
        """The heaviest row counts as one."""
        return self.rows if self.weights is None else float(self.weights.sum() / self.weights.max())

    @property
    def columns(self) -> int:
        return sum(block.width for block in self.visible)

    @property
    def has_ordered(self) -> bool:
        return any(block.unit.is_ordered for block in self.visible)

    @property
    def has_close(self) -> bool:
        return any(block.unit.is_close for block in self.visible)

    @property
    def has_own_parameters(self) -> bool:
        return any(block.unit.parameters for block in self.visible)

    @property
    def is_continuous(self) -> bool:
        return not all(block.unit.is_discrete for block in self.visible)


class DecaySearch(NamedTuple):
    """The candidates among which `learn.search` selects a decay and a run length."""

    setting: str
    """"weight_decay" or "motif_decay"."""
    priors: tuple[float, ...]
    """For each stage, in decreasing order. See `compute_decay`."""
    default_prior: float
    """For a run that is too small or too short for a pilot."""
    pilot_updates: int
    """In each stage."""
    updates_per_stage: int
    """The updates that each passed stage adds to the real run."""
    max_updates: int
    min_epochs: int = 0
    """For data that passes more than two stages. It may lengthen a run to three times `max_updates`."""

    def compute_decay(self, prior: float, profile: Profile, hidden_count: int) -> float:
        """Return the value of `setting` for a prior whose strength does not depend on the row count."""
        if self.setting == "motif_decay":
            # Fewer units need larger weights each, and the penalty is quadratic in their sum.
            return _compute_motif_decay(prior * min(hidden_count / _BINARY_HIDDEN, 1), profile)
        return float(f"{prior / profile.rows:.2g}")


class Recipe(NamedTuple):
    algorithm: str
    cd_sweeps: int
    persistent_sweeps: int
    updates: int
    """Small data gets more epochs, to reach this many."""
    most_epochs: int
    hidden: int | None = None
    """With None, the number follows the columns and the rows."""
    max_hidden: int = 500
    cd_hidden_units: str = "bernoulli"
    optimizer: str = "sgd"
    reweight: float = 0.0
    features_use_cd: bool = False
    """Whether settings that suit only features, such as NReLU units, bring CD with them."""
    priors: tuple[float, float] | None = None
    """For persistent chains: the L2 and L1 decays, times the rows."""
    small_data_prior: float = 0.0
    """A lower bound on the L2 decay of a run of the default length, times the rows."""
    has_near_modes: bool = False
    """Whether chains cross between modes easily, and so keep up with a high rate."""
    renewed_rate: float = 0.06
    """Or else, the most that they keep up with if they are renewed, for 500 hidden units."""
    adam_rate: float | None = None
    """Without it, Adam's follows that of SGD."""
    max_adam_rate: float = math.inf
    """An upper bound on the rate that follows from `adam_rate`."""
    chains: int = _USUAL_CHAINS
    """For `persistent_sweeps`."""
    motif_prior: float = 0.0
    """The motif decay, times the effective rows, over the root of the visible units."""
    most_work: float = math.inf
    """The most updates times weights, however many the rows."""
    prefers_large_batches: bool = False
    """Whether small data gets batches of up to 100 rows, however few the `epochs`."""
    search: DecaySearch | None = None
    adam_variant: "Recipe | None" = None
    """Replaces this recipe unless the given settings imply SGD. See `adapt_recipe`."""
    active_units: int = 0
    """How many hidden units a sparsity target keeps on."""
    has_zero_hidden_bias: bool = False
    """Whether the hidden biases start at zero."""
    starts_even: bool = False
    """Whether its columns are uncorrelated, so that the first layer can start near their Gaussian."""


# Wide rows, such as haplotypes, are few for their weights, and each column bears on few others. So
# the weights get a prior that keeps them small and sparse. See benchmarks/clusters.py.
WIDE_BINARY = Recipe("pcd", 1, 3, 6000, 200, hidden=200, features_use_cd=True, priors=(15, 3))
# A variance moves by its own small gradient, which suits Adam. As it shrinks, CD leaves false modes.
LEARNED_VARIANCES = Recipe("pcd", 10, 5, 6000, 300, optimizer="adam", adam_rate=0.01)
# Tables are mostly sampled and imputed, which needs a well-fitted distribution. See
# benchmarks/likelihood.py.
DISCRETE = Recipe("pcd", 20, 10, 10_000, 500, renewed_rate=0.2)
# With Gaussian units persistent chains tend to get stuck, and long runs of CD do better. See
# benchmarks/tables.py.
MEASUREMENTS = DISCRETE._replace(algorithm="cd")
_BINARY_SEARCH = DecaySearch(
    "motif_decay",
    priors=(15, 5, 1.5, 0.5, 0.15),
    default_prior=1.5,
    pilot_updates=800,
    updates_per_stage=2000,
    max_updates=10_000,
    min_epochs=15,
)
# With a weaker decay, wide data gets spurious modes, which a conditional score cannot detect.
_WIDE_BINARY_SEARCH = _BINARY_SEARCH._replace(
    priors=(15, 6), default_prior=6, updates_per_stage=3000
)
# Adam learns rare columns, and the motif decay regularizes without switching units off, as an L1
# decay does. Many chains keep the weights of many clusters. See benchmarks/corpus.
_BINARY_WITH_ADAM = Recipe(
    algorithm="pcd",
    cd_sweeps=1,
    persistent_sweeps=2,
    chains=200,
    updates=4000,
    most_epochs=500,
    max_hidden=_BINARY_HIDDEN,
    optimizer="adam",
    adam_rate=0.035,
    has_zero_hidden_bias=True,
    search=_BINARY_SEARCH,
)
# Units that learn their shape need a high rate and a motif decay to separate the data's causes from
# each other. Fewer of them suffice, since each is graded. See benchmarks/assemblies.py.
_SHAPED_UNITS = Recipe(
    algorithm="pcd",
    cd_sweeps=2,
    persistent_sweeps=2,
    updates=4000,
    most_epochs=500,
    max_hidden=100,
    optimizer="adam",
    adam_rate=0.1,
    max_adam_rate=0.01,
    motif_prior=20,
)
_SGD_SETTINGS = "learning_rate", "momentum", "weight_decay", "l1_decay"
"""Their values mean something else under Adam, or beside a motif decay."""
# Units with no energy have no distribution for long chains to fit, whatever the data.
_WITHOUT_ENERGY: Any = {"cd_sweeps": 1, "persistent_sweeps": 1, "updates": 3000, "most_epochs": 100}


class Invariances(NamedTuple):
    """The perturbations of a network's input that are known to leave its label unchanged."""

    to_dropout: bool = False
    to_shift: bool = False


class Tuning(NamedTuple):
    updates: int
    most_epochs: int
    dropout: float = 0.0
    input_dropout: float = 0.0
    shift: int = 0
    """It and `input_dropout` apply only to inputs that have those `Invariances`."""
    pace: float = 1
    """Times the usual rate."""
    pace_for_bins: float = 1
    """Times that again, for a table, whose inputs are few and sparse."""
    momentum: float = 0.8
    prior: float = 0
    """The L2 decay, times the rows."""


TUNINGS = {
    "classify": Tuning(
        36_000, 60, dropout=0.2, input_dropout=0.2, shift=1
    ),  # benchmarks/classify.py
    "regress": Tuning(20_000, 150, prior=1, pace_for_bins=5),  # see benchmarks/regression.py
    "reconstruct": Tuning(
        48_000, 200, shift=1, pace=1.5, momentum=0.9
    ),  # benchmarks/autoencoder.py
}

_WIDE, _MOST_IN_COPULA = 200, 160  # columns
_USUAL_BATCH = 100
_FEWEST_EPOCHS, _FEWEST_ROWS_FOR_PRIORS, _MOST_DECAY = 10, 500, 0.05
_MAX_SMALL_DATA_DECAY = 0.003
_RATE_TIMES_FEATURES = 0.5
_FINE_TUNING_RATES = {True: {"adam": 0.002, "sgd": 0.05}, False: {"adam": 0.0005, "sgd": 0.003}}
"""By whether the hidden units are discrete."""


def select_recipe(blocks: Sequence[Block]) -> Recipe:
    """Return the defaults that suit these visible units, for data that has none of its own."""
    if any(block.unit.parameters for block in blocks):
        return LEARNED_VARIANCES
    if not all(block.unit.is_discrete for block in blocks):
        return MEASUREMENTS
    if sum(block.width for block in blocks) <= _WIDE:
        return DISCRETE._replace(adam_variant=_BINARY_WITH_ADAM)
    return WIDE_BINARY._replace(adam_variant=_BINARY_WITH_ADAM._replace(search=_WIDE_BINARY_SEARCH))


def adapt_recipe(recipe: Recipe, given: Mapping[str, Any]) -> Recipe:
    """Return the variant of the data's recipe that suits the `given` settings."""
    if UNITS[given["hidden_units"] or "bernoulli"].parameters:
        motif_prior = 0 if given["joint"] else _SHAPED_UNITS.motif_prior
        return _SHAPED_UNITS._replace(reweight=recipe.reweight, motif_prior=motif_prior)
    if given["joint"]:  # a motif decay would erase the weights of a label that few rows have
        return recipe
    uses_persistent_chains = given["algorithm"] != "cd" and given["sample_visible"] is not False
    is_single_layer = len(given["hidden"] or ()) <= 1
    is_binary = given["hidden_units"] in (None, "bernoulli")
    implies_sgd = given["decay_biases"] or any(given[name] is not None for name in _SGD_SETTINGS)
    optimizer = given["optimizer"] or ("sgd" if implies_sgd else "adam")
    if uses_persistent_chains and is_single_layer and is_binary and optimizer == "adam":
        return recipe.adam_variant or recipe
    return recipe


def pretraining(given: Mapping[str, Any], profile: Profile) -> Plan:
    recipe, settings = profile.recipe, dict(given)
    may_use_cd = given["algorithm"] in (None, "cd")
    _fill(settings, hidden_units=recipe.cd_hidden_units if may_use_cd else "bernoulli")
    hidden = UNITS[settings["hidden_units"]]
    if not hidden.has_energy:
        recipe = recipe._replace(**_WITHOUT_ENERGY)

    # Small data needs steady gradients more than many updates, unless `epochs` limits those.
    if recipe.prefers_large_batches or (recipe.search and given["epochs"] is None):
        _fill(settings, batch_size=math.ceil(profile.rows / math.ceil(profile.rows / _USUAL_BATCH)))
    _fill(settings, hidden=(recipe.hidden or _hidden_width(profile),))
    if recipe.active_units and hidden.is_binary:
        _fill(
            settings, sparsity=float(f"{min(recipe.active_units / settings['hidden'][0], 0.1):.2g}")
        )
        _fill(settings, init_hidden_bias=round(math.log(settings["sparsity"]), 1))
    affordable = recipe.most_work / (profile.columns * settings["hidden"][0])
    updates = _fill_length(settings, profile.rows, recipe.updates, recipe.most_epochs, affordable)
    suits_cd = not hidden.is_binary or given["sample_visible"] is False
    uses_cd = recipe.features_use_cd and suits_cd and not given["chains"]
    _fill(settings, algorithm="cd" if uses_cd else recipe.algorithm, optimizer=recipe.optimizer)

    if search := recipe.search:
        decay = search.compute_decay(search.default_prior, profile, settings["hidden"][0])
        _fill(settings, **{search.setting: decay})
        _fill(settings, weight_decay=0.0)
    if settings["algorithm"] == "cd":
        # A unit's own parameters, such as a variance, can be learned only from draws.
        draws = recipe.cd_sweeps > 1 or profile.has_own_parameters
        _fill(settings, k=recipe.cd_sweeps, sample_visible=draws)
    else:
        is_usual = given["k"] or settings["algorithm"] == "pt"
        chains = _USUAL_CHAINS if is_usual else recipe.chains
        _fill(settings, k=recipe.persistent_sweeps, chains=chains, sample_visible=True)
        if profile.is_continuous:
            if recipe.priors:
                l2 = min(recipe.priors[0] / profile.rows, _MOST_DECAY)
                _fill(settings, weight_decay=float(f"{l2:.2g}"))
            _fill(settings, weight_decay=0.01)
        elif hidden.is_binary and settings["optimizer"] == "sgd":
            # A long, slow end to the run lets the chains even out the weights of the modes.
            l2, l1 = min(3 / updates, 1e-3), 0.0
            if given["epochs"] is None:
                l2 = max(l2, min(recipe.small_data_prior / profile.rows, _MAX_SMALL_DATA_DECAY))
            if recipe.priors:
                l2, l1 = (
                    prior / max(profile.rows, _FEWEST_ROWS_FOR_PRIORS) for prior in recipe.priors
                )
                _fill(settings, init_hidden_bias=0.0)
            decays = {"weight_decay": float(f"{l2:.2g}"), "l1_decay": float(f"{l1:.2g}")}
            _fill(settings, schedule="cosine", momentum=0.5, **decays)
    _fill(settings, schedule="linear", momentum=0.8, weight_decay=2e-4, reweight=recipe.reweight)
    _fill(settings, motif_decay=_compute_motif_decay(recipe.motif_prior, profile))
    _fill(settings, l1_decay=0.0, balance=hidden.has_energy and settings["sample_visible"])
    _fill(settings, standardize=bool(hidden.parameters) and settings["center"])
    _fill_linear(settings, profile, hidden)
    plan = checked(Plan.of(settings), profile.is_continuous)
    if profile.has_own_parameters and not plan.sample_visible:
        raise OptionError(
            "A variance can be learned only from samples. Remove `sample_visible=False`."
        )
    # Jumps weigh their proposals by the units as they were at the start.
    may_jump = not (recipe.has_near_modes or profile.has_own_parameters)
    return replace(plan, jumps=plan.renews_chains and plan.sample_visible and may_jump)


def fine_tuning(
    given: Mapping[str, Any],
    profile: Profile,
    hidden: Unit,
    invariances: Invariances,
    pooled: int = 0,
) -> FineTuningPlan:
    """Complete the `given` fine-tuning settings. `pooled` counts any pooled features."""
    settings, tuning = dict(given), TUNINGS[given["task"]]
    if pooled:  # each of them adds its step to an output; see benchmarks/patches.py
        rate = float(f"{_RATE_TIMES_FEATURES / pooled:.2g}")
        _fill(settings, learning_rate=rate, input_dropout=0.5, shift=0)
        settings["pooled"], tuning = True, TUNINGS["classify"]
    _fill_length(settings, profile.rows, tuning.updates, tuning.most_epochs)
    _fill(settings, optimizer="adam", schedule="linear", momentum=tuning.momentum, l1_decay=0.0)
    _fill(settings, weight_decay=float(f"{tuning.prior / profile.rows:.2g}"))
    rate = _FINE_TUNING_RATES[hidden.is_discrete][settings["optimizer"]]
    rate *= tuning.pace_for_bins if profile.has_ordered and hidden.is_discrete else 1
    _fill(settings, learning_rate=rate * tuning.pace, dropout=tuning.dropout)
    if invariances.to_dropout:
        _fill(settings, input_dropout=tuning.input_dropout)
    if invariances.to_shift:
        _fill(settings, shift=tuning.shift)
    _fill(settings, input_dropout=0.0, shift=0, patience=max(settings["epochs"] // 3, 10))
    return FineTuningPlan.of(settings)


def checked(plan: Plan, is_continuous: bool) -> Plan:
    hidden = UNITS[plan.hidden_units]
    if is_continuous and hidden.needs_discrete_neighbors() and len(plan.hidden) == 1:
        raise OptionError(
            f"With `hidden_units={hidden.name!r}` and Gaussian visible units, the energy has no lower"
            " bound once the weights grow, so training diverges. Use `hidden_units='nrelu'` or"
            " bernoulli."
        )
    if plan.algorithm == "pt" and not hidden.has_energy:
        raise OptionError(
            "Tempering needs an energy, and NReLU units have none. Use other `hidden_units`, or cd."
        )
    if plan.algorithm == "cd" and plan.chains:
        raise OptionError(
            "`chains` counts persistent chains, and cd has none. Add `algorithm='pcd'` or pt."
        )
    return plan


def _compute_motif_decay(prior: float, profile: Profile) -> float:
    decay = prior * math.sqrt(unit_count(profile.visible)) / profile.effective_rows
    return float(f"{decay:.2g}")


def _fill(settings: dict[str, Any], **defaults: Any) -> None:
    """Give these values to the settings that are still None."""
    settings |= {name: value for name, value in defaults.items() if settings[name] is None}


def _fill_length(
    settings: dict[str, Any],
    rows: int,
    updates: int,
    most_epochs: int,
    most_updates: float = math.inf,
) -> float:
    """Returns the updates that the run will make."""
    _fill(settings, batch_size=min(max(rows // 20, 10), 100))
    settings["batch_size"] = batch_size = min(settings["batch_size"], rows)
    each = math.ceil(rows / batch_size)
    wanted = max(math.ceil(updates / each), _FEWEST_EPOCHS)
    _fill(settings, epochs=math.ceil(min(wanted, most_epochs, most_updates / each)))
    return float(settings["epochs"] * rows / batch_size)


def _fill_linear(settings: dict[str, Any], profile: Profile, hidden: type[Unit]) -> None:
    """One fewer than the columns, if some are closely correlated. Binary units learn the rest better."""
    units, [width, *above] = [unit for unit, _ in units_of(profile.visible)], settings["hidden"]
    is_possible = (
        profile.has_ordered and not profile.is_continuous and len(units) <= _MOST_IN_COPULA
    )
    is_possible = is_possible and hidden.is_binary and settings["sample_visible"] and not above
    most = min(len(units), width) - 1 if is_possible else 0
    _fill(settings, linear=min(most, width // 2) if profile.has_close else 0)
    if settings["linear"] > most:
        raise OptionError(
            f"`linear` can be at most {most} here. It needs ordered columns, and one layer of"
            " Bernoulli units with `sample_visible`. It must be less than those units and the columns."
        )


def _hidden_width(profile: Profile) -> int:
    """About four for each column, if there are rows enough. Continuous values need many."""
    by_columns: int = 2 ** round(math.log2(max(4 * profile.columns, 32)))
    width = min(by_columns, max(profile.rows // 2, 32), profile.recipe.max_hidden)
    return max(width, 256) if profile.is_continuous else width
