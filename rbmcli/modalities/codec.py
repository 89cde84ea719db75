"""The part of a model that converts between a user's data and visible units."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from numpy.typing import NDArray
from PIL.Image import Image

from ..errors import UnsupportedOperationError
from ..file_keys import Key, Keys, make_record_type, make_tuple_type
from ..formats.dialect import Dialect, Spelling
from ..model.scaling import Scaling
from ..model.units import Block
from ..options.requirements import Satisfied

_SPELLING_TYPE = make_record_type(
    Spelling,
    {
        "column": Key("column"),
        "before": Key("before"),
        "after": Key("after"),
        "thousands": Key("thousands"),
        "digits": Key("digits"),
        "negative": Key("negative"),
    },
)
_DIALECT_TYPE = make_record_type(
    Dialect,
    {
        "encoding": Key("encoding"),
        "has_byte_order_mark": Key("has_byte_order_mark"),
        "newline": Key("newline"),
        "delimiter": Key("delimiter"),
        "quote": Key("quote"),
        "decimal": Key("decimal"),
        "has_header": Key("has_header"),
        "missing": Key("missing"),
        "names": Key("names"),
        "texts": Key("texts"),
        "spellings": Key("spellings", make_tuple_type(_SPELLING_TYPE)),
        "turned": Key("turned"),
        "ending": Key("ending"),
    },
)


@dataclass(frozen=True)
class Codec(ABC):
    """Everything that was detected in the training data, or given with it."""

    scaling: Scaling
    blocks: tuple[Block, ...]
    """The visible units, as runs of columns of one unit type."""
    dialect: Dialect | None = field(default=None, kw_only=True)
    """How the training table was formatted, if the data was a table."""

    kind: ClassVar[str]
    """The codec's name in a model file."""
    data_name: ClassVar[str]
    """Completes "a model of ..." in messages."""
    operations: ClassVar[frozenset[str]]
    """The public calls that its models support, besides those that every model does."""
    default_extension: ClassVar[str] = ".csv"
    """That of an output file for which the user gives no name."""
    file_keys: ClassVar[Keys] = {"dialect": Key("dialect", _DIALECT_TYPE)}
    """Its attributes in the model file's JSON description."""
    file_arrays: ClassVar[Mapping[str, str]] = {}
    """For each dataset under codec/ in the model file, its attribute. None is a null key in the JSON."""

    def require_operation(self, operation: str, request: str, remedy: str) -> None:
        """Raise `UnsupportedOperationError` unless `operation` is among `operations`.

        The message names the `request` that needs the operation, and ends with the `remedy`.
        """
        if operation not in self.operations:
            raise UnsupportedOperationError(
                f"{request} is not supported for a model of {self.data_name}. {remedy}"
            )

    def get_fields(self, **changes: Any) -> dict[str, Any]:
        """Return the dataclass fields by name, with `changes` applied."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | changes

    def get_metadata(self) -> dict[str, Any]:
        """Return the codec's entries in `rbmcli.info`. Those that do not apply are None."""
        return {
            "image_shape": None,
            "scaling": self.describe(),
            "columns": None,
            "alphabet": None,
            "preparation": None,
        }

    @property
    def unit_count(self) -> int:
        """The number of visible columns that the data gives, without any label unit."""
        return len(self.scaling.offset)

    @property
    def visible_width(self) -> int:
        """The number of visible columns that the first layer must have."""
        return self.unit_count

    @property
    def modeled_classes(self) -> tuple[str, ...]:
        """The classes of the last visible unit, if that unit is a label."""
        return ()

    @property
    @abstractmethod
    def satisfied_requirements(self) -> Satisfied:
        """The facts about the data that decide which options apply."""

    @abstractmethod
    def describe(self) -> str:
        """Return a phrase that says how the data is encoded, for log messages."""

    @abstractmethod
    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        """Plot the first `count` hidden units. `weights` has shape (visible columns, hidden units)."""
