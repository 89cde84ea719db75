"""The keys that a trained model's `settings` and `trained_on` must have.

These lists belong to format 2, and do not follow the current options: a model that was saved
before an option existed must still open. They leave out the keys that are absent from a model that
was first saved in format 1.
"""

from ..file_keys import get_required
from ..modalities.model import Provenance

_COMMON_SETTINGS = (
    "preset epochs batch_size learning_rate optimizer schedule momentum weight_decay l1_decay"
    " decay_biases shuffle limit seed infer_missing"
)
_PRETRAINING_SETTINGS = (
    f"{_COMMON_SETTINGS} hidden linear visible_units hidden_units algorithm k chains temperatures"
    " sample_visible center balance sparsity sparsity_cost motif_decay init_std init_visible_bias"
    " init_hidden_bias scale binarize joint whiten patches grid reweight"
)
_FINETUNING_SETTINGS = (
    f"{_COMMON_SETTINGS} task class_weights dropout input_dropout label_smoothing shift flip"
    " patience from_random pretraining"
)
_TRAINED_ON_KEYS = "data source rows label valid from device"


def check_provenance_keys(provenance: Provenance) -> None:
    """Raise `MissingKeyError` if `settings` or `trained_on` lacks a required key.

    An imported model has neither, so an empty dictionary is valid.
    """
    if provenance.settings:
        is_finetuned = provenance.pretraining_epochs is not None
        setting_names = _FINETUNING_SETTINGS if is_finetuned else _PRETRAINING_SETTINGS
        for name in setting_names.split():
            get_required(provenance.settings, name)
    if provenance.trained_on:
        for name in _TRAINED_ON_KEYS.split():
            get_required(provenance.trained_on, name)
