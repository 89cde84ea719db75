"""The interface of a modality: one kind of data, from its detection to its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from ..backends import Backend, Team
from ..data.sources import Data
from ..formats.targets import PathLike
from ..learn.loop import Tick
from ..measure.partition import Method
from ..model.network import Network
from ..model.rbm import RBM
from .codec import Codec
from .model import Model
from .prediction import Prediction


class ReadRequest(NamedTuple):
    """How to read data for which there is no model yet."""

    data: Data
    """As the caller gave it."""
    options: Any
    """The call's keyword options, which include the fields of `Reading`."""
    visible_units: str = "auto"
    """The unit type of the columns for which the options choose none."""
    includes_label: bool = False
    """Whether a table's label column is among the values."""
    needs_rows: bool = True
    """Whether the result must be a `Dataset`."""


class TrainingRequest(NamedTuple):
    """The arguments of `rbmcli.train` that a modality needs."""

    settings: dict[str, Any]
    """Every field of `Settings`. None leaves the choice to the modality."""
    options: Any
    """The keyword options as the caller gave them."""
    valid: Any
    """Validation data, the fraction of the data to hold out, or None."""
    team: Team
    resumed_model: Model | None = None
    initial_model: Model | None = None
    """The `init` model, or the model that is fine-tuned."""
    known_codec: Codec | None = None
    """The codec of the `init` or resumed model, if the data was read with it."""
    initial_layers: Sequence[RBM] = ()
    """The layers of the `init` model."""
    weight_mask: Any = None
    """The values of that option, as a matrix."""
    reports_doubling_steps: bool = False
    """Whether progress must be reported at steps 1, 2, 4 and so on."""


class TrainingJob(NamedTuple):
    """A run that has been checked and planned, and has not started."""

    training_data: Any
    """It has a length, a `checksum()`, `files`, a `source` and a `label_column`."""
    validation_data: Any
    """Like `training_data`, or None."""
    valid: Any
    """The `valid` option that the run uses."""
    row_count: int
    epoch_count: int
    flop_count: float
    """An estimate, for choosing a device."""
    start: Callable[[Backend], tuple[Model, Iterable[Tick]]]
    """Returns the model on that backend, and an iterable that trains it in place."""
    uses_labels: bool = False
    """Whether a resumed run must have the same labels too."""
    saved_split: Any = None
    """A JSON record of the rows that are held out, if a later run can inherit them."""


class SplitRequest(NamedTuple):
    """The arguments of `rbmcli.split`."""

    data: Data
    test_fraction: float
    outputs: Sequence[PathLike]
    seed: int
    options: Any


class EvaluationRequest(NamedTuple):
    """The arguments of `rbmcli.evaluate`."""

    data: Data
    scores: PathLike | bool | None
    confusion: PathLike | None
    method: Method
    seed: int
    options: Any


class Modality(ABC):
    """One kind of data. It has no state: what is learned from the data is in a `Codec`."""

    codec_types: ClassVar[tuple[type[Codec], ...]]
    """The codecs that it fits."""
    network_types: ClassVar[tuple[type[Network[Any]], ...]]
    """The networks that its models may have."""

    def decode_source(self, source: Any, request: ReadRequest) -> Any:
        """Return an opened file as data, if this modality reads it, and otherwise unchanged."""
        return source

    @abstractmethod
    def matches(self, data: Any) -> bool:
        """Return whether decoded data is of this kind."""

    @abstractmethod
    def plan_training(self, data: Any, request: TrainingRequest) -> TrainingJob:
        """Hold out validation data, fit a codec, and complete the settings."""

    @abstractmethod
    def split_data(self, data: Any, request: SplitRequest) -> tuple[Any, Any]:
        """Return the training and test parts, and write them to any outputs."""

    @abstractmethod
    def predict(self, model: Model, data: Data, options: Any) -> Prediction:
        """Return the model's prediction for each case in `data`."""

    @abstractmethod
    def evaluate(self, model: Model, request: EvaluationRequest) -> dict[str, Any]:
        """Return the model's metrics on the request's data, ready for JSON."""
