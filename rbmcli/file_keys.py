"""Declares how Python attributes map to the keys of a model file.

Every key is named explicitly, so renaming an attribute cannot change the format. Every key is
required: reading one that is absent raises `MissingKeyError`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class MissingKeyError(ValueError):
    """A model file lacks a required key."""

    def __init__(self, key: str) -> None:
        super().__init__(f"the required key {key!r} is missing")


class ValueType(NamedTuple):
    """Converts one value to and from JSON. None passes through unconverted."""

    to_json: Callable[[Any], Any]
    from_json: Callable[[Any], Any]


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value


IMMUTABLE = ValueType(lambda value: value, _convert_lists_to_tuples)
"""A number, a string, a Boolean, or nested tuples of those."""
JSON = ValueType(lambda value: value, lambda value: value)
"""A value that is made of lists and dictionaries in Python too."""


class Key(NamedTuple):
    """The attribute that a key of the file holds."""

    attribute: str
    value_type: ValueType = IMMUTABLE


Keys = Mapping[str, Key]
"""By the name that each key has in the file."""


def write_keys(keys: Keys, instance: Any) -> dict[str, Any]:
    """Return the JSON object that holds the attributes of `instance`."""
    return {
        name: _convert(key.value_type.to_json, getattr(instance, key.attribute))
        for name, key in keys.items()
    }


def read_keys(keys: Keys, description: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that a JSON object holds, by attribute name."""
    return {
        key.attribute: _convert(key.value_type.from_json, get_required(description, name))
        for name, key in keys.items()
    }


def get_required(mapping: Mapping[str, Any], key: str) -> Any:
    """Return `mapping[key]`, or raise `MissingKeyError`."""
    if key not in mapping:
        raise MissingKeyError(key)
    return mapping[key]


def make_record_type(constructor: Callable[..., Any], keys: Keys) -> ValueType:
    """Return the type of an object that is stored as a JSON object with these keys."""
    return ValueType(
        lambda instance: write_keys(keys, instance),
        lambda description: constructor(**read_keys(keys, description)),
    )


def make_tuple_type(item_type: ValueType) -> ValueType:
    """Return the type of a tuple that is stored as a JSON list."""
    return ValueType(
        lambda items: list(map(item_type.to_json, items)),
        lambda items: tuple(map(item_type.from_json, items)),
    )


def _convert(function: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else function(value)
