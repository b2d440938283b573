"""Layers, their fast forms, and pretrained backbones. Nothing here does I/O but the weight imports."""

from typing import Any

Tree = Any  # nested dicts of arrays
