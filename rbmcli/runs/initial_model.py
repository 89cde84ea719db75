"""Continues training from an initial model: the `init` option."""

from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..model.rbm import RBM

_CODEC_SETTING_DEFAULTS = {
    "visible_units": "auto",
    "scale": "auto",
    "binarize": None,
    "whiten": None,
    "patches": None,
    "grid": None,
    "joint": None,
}
"""The settings that a codec is fitted with, and their values for an imported model."""
_NEW_MODEL_OPTIONS = (
    "columns",
    "alphabet",
    "init_std",
    "init_hidden_bias",
    "linear",
    "constraints",
)
"""The options that apply only when a model is created."""


def apply_initial_model(
    initial_model: Model, settings: dict[str, Any], options: Mapping[str, Any]
) -> list[RBM]:
    """Return the initial model's layers, and update `settings` in place with those that it fixes.

    The `hidden` setting may list more layers, to add on top. `options` are the keywords as the
    caller gave them. Raises `OptionError` if one of them conflicts with the initial model.
    """
    initial_model.codec.require_operation("train", "`init`", "Remove it, and train from the start.")
    stack = initial_model.get_stack("be pre-trained")
    top_layer = stack.layers[-1]
    hidden_widths = tuple(stack.widths[1:])

    fixed_settings = {
        name: initial_model.settings.get(name, default)
        for name, default in _CODEC_SETTING_DEFAULTS.items()
    }
    fixed_settings["hidden_units"] = top_layer.hidden_unit.name
    fixed_settings["binarize"] = initial_model.scaling.binarize
    _reject_conflicting_options(fixed_settings, settings, options)

    settings |= fixed_settings
    settings["hidden"] = settings["hidden"] or hidden_widths
    settings["linear"] = sum(block.width for block in top_layer.hidden.blocks[1:])
    is_final = top_layer.hidden_unit.needs_discrete_neighbors() or settings["linear"] > 0
    _check_hidden_widths(settings["hidden"], hidden_widths, is_final)
    settings["infer_missing"] = (
        settings["infer_missing"] or initial_model.get_codec(RowCodec).infer_missing or None
    )
    return stack.layers


def _reject_conflicting_options(
    fixed_settings: Mapping[str, Any], settings: Mapping[str, Any], options: Mapping[str, Any]
) -> None:
    conflicting_names = [
        name
        for name, value in fixed_settings.items()
        if settings[name] not in (None, "auto", value)
    ]
    conflicting_names += [name for name in _NEW_MODEL_OPTIONS if options.get(name)]
    if conflicting_names:
        raise OptionError(
            f"`{conflicting_names[0]}` is determined by the `init` model, and cannot be changed."
            " Remove it."
        )


def _check_hidden_widths(
    requested_widths: tuple[int, ...], initial_widths: tuple[int, ...], is_final: bool
) -> None:
    """Raise `OptionError` unless the requested layers are the initial ones, or can extend them."""
    if requested_widths[: len(initial_widths)] != initial_widths:
        initial_text = ",".join(map(str, initial_widths))
        requested_text = ",".join(map(str, requested_widths))
        raise OptionError(
            f"The `init` model has {initial_text} hidden units, but `hidden` is {requested_text}."
            " Remove `hidden`, or list the model's layers first and then the layers to add."
        )
    if is_final and len(requested_widths) > len(initial_widths):
        raise OptionError(
            "The top layer of the `init` model has linear or xReLU units, so no layer can be added"
            " above it. Remove `hidden`."
        )
