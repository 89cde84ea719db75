"""The public calls, one for each command. They print nothing, and log to the "rbmcli" logger."""

import logging

from ..backends import DeviceError
from ..backends import list_devices as devices
from ..data.dataset import Dataset
from ..errors import (
    DataError,
    DataMismatchError,
    DivergedError,
    InapplicableOptionError,
    Interrupted,
    ModelFileError,
    OptionError,
    OutputError,
    RbmError,
    ResourceError,
    ResumeError,
    UnsupportedOperationError,
)
from ..modalities.building import build_model
from ..modalities.model import Model
from ..options.compute import Compute
from ..options.reading import Reading
from ..options.training import FineTuning, Settings
from ..runs.run import Progress
from ..serialization.model_file import load, save
from .alignments import contacts, draw_contacts, draw_logos, mutations
from .comparing import compare
from .datasets import read, split
from .evaluating import evaluate
from .generating import impute, sample
from .images import prepare_faces, reconstruct_images
from .models import as_config, export, import_model, info
from .outliers import detect_outliers
from .pairs import compute_couplings, draw_correlations
from .passes import decode, reconstruct, transform
from .plotting import draw_activations, draw_codes, draw_curves, draw_units, draw_weights
from .predicting import predict
from .recommending import recommend
from .training import train
from .tuning import finetune

logging.getLogger("rbmcli").addHandler(logging.NullHandler())

__all__ = [
    "Compute",
    "DataError",
    "DataMismatchError",
    "Dataset",
    "DeviceError",
    "DivergedError",
    "FineTuning",
    "InapplicableOptionError",
    "Interrupted",
    "Model",
    "ModelFileError",
    "OptionError",
    "OutputError",
    "Progress",
    "RbmError",
    "Reading",
    "ResourceError",
    "ResumeError",
    "Settings",
    "UnsupportedOperationError",
    "as_config",
    "build_model",
    "compare",
    "compute_couplings",
    "contacts",
    "decode",
    "detect_outliers",
    "devices",
    "draw_activations",
    "draw_codes",
    "draw_contacts",
    "draw_correlations",
    "draw_curves",
    "draw_logos",
    "draw_units",
    "draw_weights",
    "evaluate",
    "export",
    "finetune",
    "import_model",
    "impute",
    "info",
    "load",
    "mutations",
    "predict",
    "prepare_faces",
    "read",
    "recommend",
    "reconstruct",
    "reconstruct_images",
    "sample",
    "save",
    "split",
    "train",
    "transform",
]
