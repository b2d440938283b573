"""An exported model: `model.json` and `weights.safetensors` in a folder."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from forensics_base.errors import UsageError
from forensics_base.locations import write_atomically
from forensics_core.nn import Tree
from forensics_core.versioned import read_versioned, write_json

VERSION = 1
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


def holds_an_export(folder: Path) -> bool:
    return (folder / _DESCRIPTION).is_file() and (folder / _WEIGHTS).is_file()


def check_target(folder: Path) -> None:
    """An export may replace another, and nothing else."""
    if folder.is_file() or (any(folder.glob("[!.]*")) and not holds_an_export(folder)):
        raise UsageError(f"{folder} exists and holds no export. Choose another --out.")


def write_export(folder: Path, description: Mapping[str, Any], weights: Tree) -> None:
    check_target(folder)
    arrays = {name: np.ascontiguousarray(array) for name, array in flatten_dict(weights, sep="/").items()}
    content = safetensors.numpy.save(arrays)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / _WEIGHTS, content)
    digest = hashlib.sha256(content).hexdigest()
    write_json(folder / _DESCRIPTION, {"version": VERSION, "sha256": digest, **description})


def read_export(folder: Path) -> tuple[dict[str, Any], Tree]:
    description, content = read_versioned(folder / _DESCRIPTION, VERSION), (folder / _WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != description.get("sha256"):
        raise UsageError(
            f"{folder / _WEIGHTS} is damaged, or does not belong to the {_DESCRIPTION} beside it."
        )
    return description, unflatten_dict(safetensors.numpy.load(content), sep="/")
