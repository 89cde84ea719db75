"""Reads and writes config files: the options of a training call, in TOML."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any

from ..applicability import find_inapplicable_options
from ..data.options import PER_ROW_OPTIONS
from ..errors import OptionError, UnsupportedOperationError
from ..formats.targets import PathLike
from ..formats.text import read as read_text
from ..learn.plan import FineTuningPlan, Plan
from ..modalities.model import Model
from ..options.reading import TableOrRatings, WeightedReading
from ..options.requirements import Requirement
from ..options.training import FineTuning, Settings
from ..settings import get_setting_specs

_CALL_ONLY_OPTIONS = ("config", "callback", "force", "resume")
"""The options that a config file cannot set."""
_OPTION_TYPES: dict[str, type | UnionType] = {
    "threads": int,
    "header": bool,
    "as_is": bool,
    "ratings": bool,
    "user": str | int,
    "item": str | int,
    "rating": str | int,
    "time": str | int,
    "transpose": bool,
    "column_axis": int,
    "trial_axis": int,
    "missing": str | list | int | float,
    "columns": dict,
    "valid": str | float,
    "shape": str | list,
    "classes": str | list,
}
"""The types of the options that are neither strings nor settings, which have their own validation."""
_PER_LAYER_SETTINGS = ("learning_rate", "init_hidden_bias", "init_std")
"""The settings that are chosen separately for each layer, unless the caller gives them."""


def read_config(file: PathLike, option_names: Sequence[str]) -> dict[str, Any]:
    """Return the options that a config file sets, or raise `OptionError` if it is invalid.

    `option_names` are the keywords that the call accepts. A key in the file may have hyphens in
    place of underscores, as on the command line.
    """
    path = Path(file).expanduser()
    try:
        document = tomllib.loads(read_text(path).content.decode())
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"Cannot read {path} as TOML: {error}. Fix that line.") from None
    except RecursionError:
        raise OptionError(f"{path} has values that are nested too deeply. Remove them.") from None
    options = {key.replace("-", "_"): value for key, value in document.items()}
    allowed_names = [name for name in option_names if name not in _CALL_ONLY_OPTIONS]
    setting_names = get_setting_specs(Settings).keys() | get_setting_specs(FineTuning).keys()
    for name, value in options.items():
        if name not in allowed_names:
            suggestions = difflib.get_close_matches(name, allowed_names, n=1)
            remedy = f"Did you mean {suggestions[0]!r}?" if suggestions else "Remove it."
            raise OptionError(
                f"{path} has the key {name!r}, which a config file for this command cannot set."
                f" {remedy}"
            )
        if name not in setting_names and not isinstance(value, _OPTION_TYPES.get(name, str)):
            raise OptionError(
                f"In {path}, {name} = {value!r} has the wrong type. Check the value and its quotes."
            )
    return options


def record_data_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the given options that are not settings and that a resumed run repeats, as JSON.

    An option that was given as a Python object, or as a value for each row, is recorded as None.
    """
    names = (*WeightedReading.__annotations__, *TableOrRatings.__annotations__, "init", "keep")
    recorded_options = {}
    for name in (*names, "weight_mask"):
        value = options.get(name)
        if value is None or (isinstance(value, dict) and not value):
            continue
        recorded_options[name] = _convert_to_json(value)
    for name in (*PER_ROW_OPTIONS, "weight_mask"):
        has_value_per_row = not isinstance(options.get(name), str | os.PathLike | None)
        if has_value_per_row:
            recorded_options[name] = None
    return recorded_options


def format_config(model: Model) -> str:
    """Return the text of a config file that repeats the model's last training run.

    Settings that had no effect are omitted, because giving them is an error. Values that were
    chosen for each layer, and options that were Python objects, appear as comments.
    """
    if not model.provenance.settings:
        raise UnsupportedOperationError(
            "This model was imported, so it has no training settings. Remove `toml`."
        )
    settings = _select_applicable_settings(model)
    trained_on = model.provenance.trained_on
    options = settings | {"valid": trained_on.get("valid")}
    lines = [_format_entry(name, value) for name, value in options.items() if value is not None]
    for name in _PER_LAYER_SETTINGS:
        if name in settings and settings[name] is None:
            layer_values = ", ".join(str(layer[name]) for layer in model.settings["layers"])
            lines.append(f"# {name} follows the data, and was {layer_values}")
    for name, value in trained_on.get("options", {}).items():
        if name == "keep":  # a repeated run would replace the snapshots
            continue
        if value is None:
            lines.append(f"# {name} was given as an object")
        else:
            lines.append(_format_entry(name, value))
    return "".join(f"{line}\n" for line in lines)


def _select_applicable_settings(model: Model) -> dict[str, Any]:
    """Return the preset and the settings that had an effect on the model's last run."""
    settings = model.settings
    is_finetuned = model.provenance.pretraining_epochs is not None
    if is_finetuned:
        names = get_setting_specs(FineTuning)
        satisfied = {
            **FineTuningPlan.of(settings).satisfied_requirements,
            Requirement.VALIDATION: bool(model.provenance.trained_on.get("valid")),
        }
    else:
        names = get_setting_specs(Settings)
        satisfied = {
            **Plan.of(settings).satisfied_requirements,
            **model.codec.satisfied_requirements,
        }
    inapplicable = find_inapplicable_options(satisfied)
    return {name: settings[name] for name in ("preset", *names) if name not in inapplicable}


def _convert_to_json(value: Any) -> Any:
    """Return `value` with paths as strings and tuples as lists, or None if JSON cannot hold it."""
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except TypeError:
        return None


def _format_entry(name: str, value: Any) -> str:
    # With " = " after an object's keys, the JSON for these values is valid TOML.
    toml_value = json.dumps(value, ensure_ascii=False, separators=(", ", " = "))
    return f"{name} = {toml_value}"
