"""Unit types. A new one is a subclass of `Unit`, in a file here."""

import importlib
import pkgutil

from .base import UNITS, Block, Input, Unit
from .bernoulli import Bernoulli
from .categorical import Categorical
from .gaussian import Gaussian
from .learned_variance import LearnedVariance
from .nrelu import NoisyRelu
from .ordered import Ordered
from .xrelu import XRelu

__all__ = [
    "UNITS",
    "Bernoulli",
    "Block",
    "Categorical",
    "Gaussian",
    "Input",
    "LearnedVariance",
    "NoisyRelu",
    "Ordered",
    "Unit",
    "XRelu",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{_module.name}", __name__)


def names_for(side: str) -> list[str]:
    """Of the units that can be "visible", or "hidden"."""
    return sorted(name for name, unit in UNITS.items() if side in unit.sides)


def needs_categories(name: str) -> bool:
    """Whether such a unit takes a group of columns, one for each of a value's categories."""
    return name in UNITS and UNITS[name].over(2).size > 1
