"""Settings once nothing is left to decide, and what a run has done so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from ..model.units import UNITS
from ..options.requirements import Requirement, Satisfied

Record = dict[str, Any]
"""One epoch of history."""


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Fields mean what the settings of the same names do."""

    settings: Mapping[str, Any]
    """All that it was made from, for the model's provenance."""
    epochs: int
    batch_size: int
    optimizer: str
    schedule: str
    momentum: float
    weight_decay: float
    l1_decay: float = 0
    decay_biases: bool
    shuffle: bool
    seed: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        names = (one.name for one in fields(cls) if settings.get(one.name) is not None)
        return cls(settings=settings, **{name: settings[name] for name in names})

    def updates(self, rows: int) -> float:
        return self.epochs * rows / self.batch_size

    @property
    def satisfied_requirements(self) -> Satisfied:
        """The facts about the run that decide which options apply."""
        has_decay = bool(self.weight_decay or self.l1_decay)
        return {Requirement.DECAY: has_decay or not self.decay_biases}


@dataclass(frozen=True, kw_only=True)
class Plan(Descent):
    """For every layer of a stack."""

    hidden: tuple[int, ...]
    hidden_units: str
    algorithm: str
    k: int
    temperatures: int
    sample_visible: bool
    center: bool
    sparsity_cost: float
    init_visible_bias: str
    linear: int = 0
    chains: int = 0  # CD keeps none
    sparsity: float = 0  # no target
    motif_decay: float = 0
    standardize: bool = False
    balance: bool = False
    jumps: bool = False
    """Whether persistent chains try a jump between clusters at each step."""

    @property
    def fits_distribution(self) -> bool:
        """Whether it aims at a likelihood, and not only at features."""
        return UNITS[self.hidden_units].has_energy and (self.sample_visible or self.balance)

    @property
    def renews_chains(self) -> bool:
        return self.balance and self.algorithm == "pcd"

    @property
    def chain_rows(self) -> int:
        """The rows of the negative phase."""
        rungs = self.temperatures if self.algorithm == "pt" else 1
        return (self.chains or self.batch_size) * rungs

    @property
    def satisfied_requirements(self) -> Satisfied:
        is_tempered = self.algorithm == "pt"
        return {
            **super().satisfied_requirements,
            Requirement.TEMPERING: is_tempered,
            Requirement.VISIBLE_MEANS: self.sample_visible or not is_tempered,
            Requirement.CENTERING: self.center or not self.standardize,
            Requirement.SPARSITY: bool(self.sparsity),
            Requirement.ENERGY: self.fits_distribution or not self.balance,
        }

    def work_per_step(self, weights: int) -> float:
        """In floating-point operations."""
        return weights * (4.0 * self.batch_size + (4 * (self.k + self.jumps) + 2) * self.chain_rows)


class LayerPlan(NamedTuple):
    """What is chosen for one layer, once its input has been seen."""

    learning_rate: float
    init_hidden_bias: float
    init_std: float
    runaway_error: float = float("inf")
    """The reconstruction error past which training has diverged."""


@dataclass(frozen=True, kw_only=True)
class FineTuningPlan(Descent):
    learning_rate: float
    dropout: float
    input_dropout: float
    label_smoothing: float
    shift: int
    flip: bool
    patience: int
    from_random: bool
    task: str
    meets_gaps: bool = False
    """Whether later rows may have missing cells for the first layer to infer."""
    pooled: bool = False
    """Whether it trains only the layer above some pooled features."""

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {
            **super().satisfied_requirements,
            Requirement.WHOLE_ROWS: not self.pooled,
            Requirement.CLASSIFICATION: self.task == "classify",
        }

    def work_per_step(self, weights: int) -> float:
        return 6.0 * self.batch_size * weights


class Checkpoint(NamedTuple):
    """What training needs, besides the parameters, to go on from where its last stage stands."""

    step: int
    seconds: float  # spent on the unfinished epoch
    finished: bool
    arrays: dict[str, NDArray[Any]]


@dataclass
class TrainingState:
    history: list[Record] = field(default_factory=list)
    layers: list[LayerPlan] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
