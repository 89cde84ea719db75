"""Restricted Boltzmann machines and deep belief nets. docs/python.md is the guide to this API."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rbm --help` does not wait for NumPy.
    is_module = name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")
    if name == "__all__" or not is_module:
        api = importlib.import_module(".api", __name__)
        if name == "__all__" or name in api.__all__:
            return globals().setdefault(name, getattr(api, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
