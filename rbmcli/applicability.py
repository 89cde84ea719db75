"""Which options apply to which data, models and algorithms.

Each option's requirements are declared in its `OptionSpec`. Codecs and training plans report which
requirements they satisfy, and `reject_inapplicable_options` compares the two.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InapplicableOptionError
from .options.catalog import list_option_specs
from .options.requirements import Requirement, Satisfied


def find_inapplicable_options(satisfied: Satisfied) -> dict[str, Requirement]:
    """Return each option that does not apply, with a requirement of it that does not hold.

    Options are matched by name, so options of different calls that share a name (`steps`, `chains`)
    share their requirements. A call must therefore report only the requirements that concern it.
    """
    return {
        name: requirement
        for requirement, holds in satisfied.items()
        if not holds
        for name, spec in list_option_specs()
        if requirement in spec.requires
    }


def reject_inapplicable_options(options: Mapping[str, Any], satisfied: Satisfied) -> None:
    """Raise `InapplicableOptionError` if the caller gave an option that would have no effect."""
    inapplicable = find_inapplicable_options(satisfied)
    for name in list_given_options(options, inapplicable):
        spelling = f"{name}=False" if options[name] is False else name
        raise InapplicableOptionError(
            f"`{spelling}` applies only to {inapplicable[name].value}. Remove it.", name
        )


def list_given_options(options: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Return those of `names` whose value in `options` is not a default: None, {} or "auto"."""

    def is_default(value: Any) -> bool:
        return isinstance(value, dict | str | None) and value in (None, {}, "auto")

    return [name for name in names if not is_default(options.get(name))]
