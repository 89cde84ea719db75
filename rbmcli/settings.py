"""Resolves the settings of a run from the caller's options, a preset and the defaults."""

from collections.abc import Mapping
from typing import Any

from . import presets
from .errors import OptionError
from .options.spec import OptionSpec, get_option_specs
from .options.training import FineTuning, Settings

PRESETS: dict[type, dict[str, dict[str, Any]]] = {
    Settings: presets.PRETRAINING,
    FineTuning: presets.FINE_TUNING,
}
"""The presets of each type of settings, by name."""


def get_setting_specs(settings_type: type) -> dict[str, OptionSpec]:
    """Return the spec of each field of `Settings` or `FineTuning`, by name."""
    return get_option_specs(settings_type)


def parse_settings(
    settings_type: type, preset: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the preset's settings, overridden by the validated settings among `options`.

    `settings_type` is `Settings` or `FineTuning`. An option that is None counts as not given.
    """
    available = PRESETS[settings_type]
    if preset is not None and preset not in available:
        raise OptionError(f"`preset` must be one of {', '.join(available)}, not {preset!r}.")
    settings = dict(available[preset]) if preset else {}
    for name, spec in get_option_specs(settings_type).items():
        if options.get(name) is not None:
            settings[name] = spec.validate_value(name, options[name])
    return settings


def apply_defaults(settings_type: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a value for every field of `settings_type`: from `settings`, or else its default.

    The value is None for a setting that is still to be chosen from the data.
    """
    specs = get_option_specs(settings_type)
    return {name: settings.get(name, spec.default) for name, spec in specs.items()}
