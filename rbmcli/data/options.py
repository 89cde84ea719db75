"""Validates the reading options, and converts them to the types that the readers take."""

from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..formats.dialect import DELIMITERS, Dialect, Parsing
from ..options.reading import Reading
from ..options.spec import Group, get_option_specs
from .column_axis import Axes, Layout

PER_ROW_OPTIONS = {"labels": "the label", "groups": "the groups", "weights": "the weights"}
"""The options that give a value per row, and how messages refer to a column that one names."""

_PARSING_SPECS = get_option_specs(Reading, Group.PARSING)
_AXIS_OPTION_NAMES = "column_axis", "trial_axis"
PARSING_OPTION_NAMES = tuple(name for name in _PARSING_SPECS if name not in _AXIS_OPTION_NAMES)
"""The names of the options that describe a file's format, as opposed to one array's layout."""

_DELIMITERS_BY_NAME = {**DELIMITERS, "\\t": "\t"}


def make_parsing(options: Mapping[str, Any], training_dialect: Dialect | None) -> Parsing:
    """Return the validated parsing options among `options`.

    `training_dialect` is the dialect of a model's training file, which supplies the defaults.
    """
    values: dict[str, Any] = {name: options.get(name) for name in PARSING_OPTION_NAMES}
    values["delimiter"] = _DELIMITERS_BY_NAME.get(values["delimiter"], values["delimiter"])
    for name in ("delimiter", "quote"):
        character = values[name]
        is_character = isinstance(character, str) and len(character) == 1
        if character and not (is_character and character.isascii() and character not in "\r\n"):
            raise OptionError(f"`{name}` must be one ASCII character, not {character!r}.")
    if values["delimiter"] == (values["quote"] or '"'):
        raise OptionError(
            f"`delimiter` and `quote` are both {values['delimiter']!r}. Use different characters."
        )
    if values["decimal"] not in (None, *_PARSING_SPECS["decimal"].choices):
        raise OptionError(f"`decimal` must be a point or a comma, not {values['decimal']!r}.")
    if options.get("column_axis") is not None:
        if values["transpose"]:
            raise OptionError("`column_axis` and `transpose` both set the layout. Remove one.")
        values["transpose"] = False
    if values["missing"] is not None:
        values["missing"] = _parse_missing_tokens(values["missing"])
    elif training_dialect:
        values["missing"] = training_dialect.missing
    return Parsing(**values, usual=training_dialect)


def _parse_missing_tokens(missing: object) -> tuple[str, ...]:
    items = missing if isinstance(missing, list | tuple | set) else str(missing).split(",")
    tokens = (str(item).strip() for item in items)
    return tuple(token for token in tokens if token)


def parse_axes(options: Mapping[str, Any], training_layout: Layout | None) -> Axes:
    """Return the validated axis options. `transpose`, if given, overrides `training_layout`."""
    column_axis, trial_axis = (
        None if options.get(name) is None else _parse_axis(name, options[name])
        for name in _AXIS_OPTION_NAMES
    )
    default = training_layout if options.get("transpose") is None else None
    return Axes(column_axis, trial_axis, default)


def _parse_axis(name: str, value: object) -> int:
    return int(_PARSING_SPECS[name].validate_value(name, value))


def parse_image_shape(options: Reading) -> tuple[int, ...] | None:
    """Return the `shape` option as (height, width) or (height, width, 3), or None if it is absent."""
    shape = options.get("shape")
    if shape is None:
        return None
    sizes = shape.lower().split("x") if isinstance(shape, str) else [str(size) for size in shape]
    channels = sizes[2:]
    are_positive_integers = all(size.isdecimal() and int(size) > 0 for size in sizes)
    if len(sizes) < 2 or channels not in ([], ["1"], ["3"]) or not are_positive_integers:
        raise OptionError(f"`shape` must be HxW or HxWx3, such as 28x28, not {shape!r}.")
    if channels == ["1"]:
        sizes = sizes[:2]
    return tuple(int(size) for size in sizes)
