"""Stands for PyAV, which is imported at its first use, so that a command on photos does not wait for it."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__version__":  # the import system asks for some
        raise AttributeError(name)
    return getattr(importlib.import_module("av"), name)
