"""Converts a model to the current format. Release 0.1.0 wrote format 1, and 0.2.0 format 2."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..data.schema import Column
from ..file_keys import get_required
from ..modalities.rows.scale_matching import find_convertible_scales
from ..model.side import Side
from ..model.units import UNITS, Block

_Description = dict[str, Any]
_Arrays = dict[str, NDArray[Any]]

_DEFAULT_DIALECT = {
    "encoding": "utf-8",
    "has_byte_order_mark": False,
    "newline": "\n",
    "delimiter": ",",
    "quote": '"',
    "decimal": "",
    "has_header": True,
    "missing": None,
    "names": [],
    "texts": [],
    "spellings": [],
    "turned": 0,
    "ending": "",
}
_ADDED_PRETRAINING_SETTINGS = {
    "balance": False,
    "linear": 0,
    "motif_decay": 0.0,
    "whiten": None,
    "patches": None,
    "grid": None,
    "joint": None,
}
_ADDED_FINETUNING_SETTINGS = {"task": "classify", "class_weights": None}
_BUFFER_ALIGNMENT = 16
"""In a flat checkpoint buffer, each parameter was padded to a multiple of this many floats."""


def migrate_from_format_2(description: _Description) -> None:
    """Convert a model's JSON description to format 3, in place."""
    if get_required(description, "codec") == "table":
        lookups = [{"kind": "lookup", **link} for link in get_required(description, "links")]
        # Format 2 recorded no tolerance, so these equations are solved and never checked.
        added_keys = {"kind": "equation", "is_product": False, "rounding_errors": [], "slack": None}
        equations = [equation | added_keys for equation in get_required(description, "sums")]
        description |= {"constraints": lookups + equations, "missingness": []}
    if get_required(description, "codec") != "ratings":
        description["layout"] = None
    network = get_required(description, "network")
    if network == "regressor":
        description["minima"] = [None] * len(get_required(description, "targets"))
    settings = get_required(description, "settings")
    is_finetuned = get_required(description, "pretraining_epochs") is not None
    if pretraining_settings := settings.get("pretraining") if is_finetuned else settings:
        pretraining_settings |= {"constraints": None, "standardize": False}


def migrate_from_format_1(description: _Description, arrays: _Arrays) -> None:
    """Convert a model's JSON description and its datasets to format 2, in place."""
    # Later steps read the "codec" and "network" keys.
    description["codec"] = _infer_codec_kind(description)
    description["network"] = "classifier" if description["classes"] else "stack"
    _add_keys_with_constant_values(description)
    _move_column_bounds(description)
    _add_dialect(description)
    _add_label_and_missing_value_keys(description)
    _add_other_scales(description)
    _add_new_settings(description)
    _add_pretraining_epochs(description)
    _remove_incomparable_checksums(description)
    _add_classifier_moments(description, arrays)
    _split_checkpoint_buffers(description, arrays)


def _infer_codec_kind(description: _Description) -> str:
    schema = description["schema"]
    if schema and schema["columns"][0]["unit"] != "block":
        return "sequence" if schema["alphabet"] else "table"
    return "picture" if description["image_shape"] else "array"


def _add_keys_with_constant_values(description: _Description) -> None:
    """Add the keys of features that format 1 lacked, with the values that disable them."""
    description |= {
        "label_type": None,
        "label_classes": [],
        "bins": [],
        "interpolates": False,
        "form": None,
        "links": [],
        "sums": [],
        "spectrum": None,
    }
    if schema := description["schema"]:
        schema["label"] = None
        for column in schema["columns"]:
            column |= {"style": None, "kept": None, "is_open": False}
    for layer in description["layers"]:
        layer |= {"more_hidden": [], "origin": None}


def _move_column_bounds(description: _Description) -> None:
    """Move the columns' bounds to one list of [first visible column, minimum, maximum]."""
    schema = description["schema"]
    columns = schema["columns"] if schema else []
    description["bounds"] = []
    visible_index = 0
    for column in columns:
        if bounds := column.pop("bounds"):
            description["bounds"].append([visible_index, *bounds])
        visible_index += Column(column["name"], column["unit"], column["categories"]).width


def _add_dialect(description: _Description) -> None:
    """Give a table the default CSV dialect, which lists the columns to read as text."""
    description["dialect"] = None
    if description["codec"] == "table":
        text_column_names = [
            column["name"]
            for column in description["schema"]["columns"]
            if not all(map(_is_canonical_number_or_boolean, column["categories"]))
        ]
        description["dialect"] = _DEFAULT_DIALECT | {"texts": text_column_names}


def _is_canonical_number_or_boolean(text: str) -> bool:
    return bool(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?|true|false", text))


def _add_label_and_missing_value_keys(description: _Description) -> None:
    """Copy two values to the codec from the provenance, which is empty for an imported model."""
    description["label"] = description["trained_on"].get("label")
    description["infer_missing"] = bool(description["settings"].get("infer_missing"))


def _add_other_scales(description: _Description) -> None:
    """List the pixel scales from which later data is converted, unless `scale` was given."""
    settings = description["settings"]
    pretraining_settings = settings.get("pretraining", settings)
    value_range = description["value_range"]
    description["other_scales"] = []
    if value_range and pretraining_settings.get("scale", "auto") == "auto":
        is_image = bool(description["image_shape"])
        description["other_scales"] = find_convertible_scales(tuple(value_range), is_image, None)


def _add_new_settings(description: _Description) -> None:
    """Add the settings that format 1 lacked. An imported model has no settings, and gets none."""
    if not description["settings"]:
        return
    if description["network"] == "classifier":
        description["settings"] |= _ADDED_FINETUNING_SETTINGS
    else:
        description["settings"] |= _ADDED_PRETRAINING_SETTINGS


def _add_pretraining_epochs(description: _Description) -> None:
    """Count a classifier's pre-training epochs: the history records that have no loss."""
    description["pretraining_epochs"] = None
    if description["network"] == "classifier":
        records = description["history"]
        description["pretraining_epochs"] = sum("loss" not in record for record in records)


def _remove_incomparable_checksums(description: _Description) -> None:
    """Remove the data checksums that are now computed differently, so that the run can resume."""
    trained_on = description["trained_on"]
    if description["value_range"] and isinstance(trained_on.get("valid"), str):
        # It was computed after any conversion to the training pixels' scale, and now is before.
        trained_on.pop("valid_checksum")
    if description["codec"] == "sequence":
        # They were computed with ambiguous residues read as alignment gaps.
        trained_on.pop("checksum", None)
        trained_on.pop("valid_checksum", None)


def _add_classifier_moments(description: _Description, arrays: _Arrays) -> None:
    """Store the means that a classifier of an imported model used for missing values.

    Format 1 computed them from the visible biases, which a classifier no longer has.
    """
    if description["network"] != "classifier" or "layers/0/data_moments" in arrays:
        return
    blocks = tuple(
        Block(UNITS[block["unit"]].over(block.get("categories", 2)), block["width"])
        for block in description["layers"][0]["visible"]
    )
    visible_units = Side(NumpyBackend(), blocks, arrays["layers/0/visible_bias"].ravel())
    # The first row holds the means, and the second holds variances of zero.
    arrays["layers/0/data_moments"] = np.outer([1, 0], visible_units.free_means())


def _split_checkpoint_buffers(description: _Description, arrays: _Arrays) -> None:
    """Replace each flat buffer of optimizer state by one dataset for each parameter.

    A buffer held one layer's weights and both biases. A classifier had buffers for every layer,
    with the layer's index as a suffix. A stack had them only for its top layer.
    """
    top_layer_index = len(description["layers"]) - 1
    for name in list(arrays):
        match = re.fullmatch(r"checkpoint/(velocity|mean|square|best)(?:_(\d+))?", name)
        if not match:
            continue
        state_name, index_suffix = match.groups()
        if index_suffix:
            layer_index = int(index_suffix)
            group = f"checkpoint/{layer_index}/{state_name}"
        else:
            layer_index = top_layer_index
            group = f"checkpoint/{state_name}"
        buffer = arrays.pop(name)
        offset = 0
        for parameter_name in ("weights", "visible_bias", "hidden_bias"):
            parameter = arrays[f"layers/{layer_index}/{parameter_name}"]
            values = buffer[offset : offset + parameter.size]
            arrays[f"{group}/{parameter_name}"] = values.reshape(parameter.shape)
            padding = -parameter.size % _BUFFER_ALIGNMENT
            offset += parameter.size + padding
