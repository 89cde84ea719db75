"""`OptionSpec`, the declaration of one option, and the validation that follows from it."""

import enum
import math
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..errors import OptionError
from .requirements import Requirement


class Group(enum.Enum):
    """A set of related options. The value is its heading in `--help`."""

    GENERAL = "Options"
    MODEL = "Model"
    ALGORITHM = "Training algorithm"
    FINE_TUNING = "Fine-tuning"
    OPTIMIZATION = "Optimization"
    PREPROCESSING = "Preprocessing"
    INPUT = "Input data"
    LABELS = "Labels"
    RATINGS = "Ratings"
    PARSING = "File parsing"
    COMPUTE = "Compute"


class OptionSpec(NamedTuple):
    """Everything that is declared about one option, except its name."""

    help: str
    """Other options are named as in Python, in backticks."""
    value_type: type | None = None
    """`bool`, `int`, `float`, `str`, `Path`, `tuple` (of integers), `list` (of strings) or `dict`.

    None means that only the choices are accepted.
    """
    default: Any = None
    """None means that the value is chosen at run time."""
    default_text: str | None = None
    """What `--help` shows as the default, if that is not a fixed value."""
    choices: tuple[str, ...] = ()
    """Strings that are accepted in addition to values of `value_type`."""
    unit_layer: str | None = None
    """"visible" or "hidden" adds the unit types of that layer to the choices."""
    minimum: float = 0
    """Inclusive lower bound of a number, or of each number in a tuple or a dictionary."""
    above: float = -math.inf
    """Exclusive lower bound."""
    below: float = math.inf
    """Exclusive upper bound."""
    metavar: str | None = None
    """The value's placeholder in `--help`, if it does not follow from `value_type`."""
    flags: str | None = None
    """The command-line flags, separated by spaces, if they do not follow from the name."""
    group: Group = Group.GENERAL
    requires: tuple[Requirement, ...] = ()
    """The option is rejected if any of these is known not to hold."""

    @property
    def is_scalar(self) -> bool:
        """Whether the value is a number, a boolean or one of the choices."""
        return self.value_type in (None, bool, int, float)

    def list_choices(self) -> tuple[str, ...]:
        """Return the accepted strings, including any unit types."""
        if self.unit_layer is None:
            return self.choices
        from ..model.units import names_for  # imported late, because it imports NumPy

        return (*self.choices, *names_for(self.unit_layer))

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `parse_value(value)`, or raise an `OptionError` about the option `name`."""
        try:
            return self.parse_value(value)
        except (TypeError, ValueError):
            raise OptionError(
                f"`{name}` must be {self.describe_values()}, not {value!r}."
            ) from None

    def parse_value(self, value: Any) -> Any:
        """Convert `value`, or its command-line text, to a choice, a boolean or numbers.

        An invalid value raises `ValueError` or `TypeError`. Free text and paths are not handled
        here: the code that uses them validates them.
        """
        if isinstance(value, str) and value in self.list_choices():
            return value
        if self.value_type is bool and value in (True, False):
            return bool(value)
        if self.value_type is tuple:
            return self._parse_integers(value)
        if self.value_type is list:
            return self._parse_strings(value)
        if self.value_type is dict and value:
            return self._parse_named_numbers(value)
        if self.value_type is int:
            return self._parse_integer(value)
        if self.value_type is float:
            return self._parse_float(value)
        raise ValueError(value)

    def describe_values(self) -> str:
        """Return the accepted values, as text that completes "`option` must be ..."."""
        is_exclusive = self.above >= self.minimum
        bounds = f"above {self.above:g}" if is_exclusive else f"of at least {self.minimum:g}"
        if self.below < math.inf:
            bounds += f" and below {self.below:g}"
        descriptions: dict[type | None, str] = {
            bool: "true or false",
            int: f"an integer {bounds}",
            float: f"a number {bounds}",
            list: "a string or a list of strings",
            dict: f"pairs such as rare=5,common=1, with numbers {bounds}",
            tuple: f"integers {bounds}, separated by commas",
        }
        alternatives = list(self.list_choices())
        if self.value_type in descriptions:
            alternatives.append(descriptions[self.value_type])
        *leading, last = alternatives
        return f"{', '.join(leading)} or {last}" if leading else last

    def _parse_integers(self, value: Any) -> tuple[int, ...]:
        if isinstance(value, str):
            value = value.split(",")
        elif isinstance(value, Real):
            value = [value]
        integers = tuple(self._parse_integer(item) for item in value)
        if not integers:
            raise ValueError(value)
        return integers

    def _parse_strings(self, value: Any) -> list[str]:
        strings = [value] if isinstance(value, str) else list(value)
        if not all(isinstance(string, str) for string in strings):
            raise TypeError(value)
        return strings

    def _parse_named_numbers(self, value: Any) -> dict[str, float]:
        if isinstance(value, str):
            value = [pair.rsplit("=", 1) for pair in value.split(",")]
        return {str(key).strip(): self._parse_float(item) for key, item in dict(value).items()}

    def _parse_integer(self, value: Any) -> int:
        if not isinstance(value, str | Integral):
            raise TypeError(value)
        number = int(value)
        self._check_bounds(number)
        return number

    def _parse_float(self, value: Any) -> float:
        if not isinstance(value, str | Real):
            raise TypeError(value)
        number = float(value)
        self._check_bounds(number)
        return number

    def _check_bounds(self, number: float) -> None:
        if not (self.minimum <= number and self.above < number < self.below):  # also rejects NaN
            raise ValueError(number)


def get_option_specs(option_type: type, group: Group | None = None) -> dict[str, OptionSpec]:
    """Return the specs of a TypedDict whose fields are `Annotated[type, OptionSpec(...)]`.

    The result is in declaration order. With `group`, it holds only the options of that group.
    """
    specs = {name: hint.__metadata__[0] for name, hint in option_type.__annotations__.items()}
    return {name: spec for name, spec in specs.items() if group in (None, spec.group)}
