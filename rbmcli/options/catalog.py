"""The list of all declared options."""

import functools

from .arguments import CALL_ARGUMENTS
from .compute import Compute
from .reading import TableOrRatings, WeightedReading
from .spec import OptionSpec, get_option_specs
from .training import FineTuning, Settings

_OPTION_TYPES = (Settings, FineTuning, WeightedReading, TableOrRatings, Compute)


@functools.cache
def list_option_specs() -> tuple[tuple[str, OptionSpec], ...]:
    """Return every option's name and spec. A name occurs once for each declaration that has it."""
    tables = [*map(get_option_specs, _OPTION_TYPES), *CALL_ARGUMENTS.values()]
    return tuple(item for table in tables for item in table.items())
