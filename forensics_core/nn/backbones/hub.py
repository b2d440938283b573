"""Where pretrained weights come from: a folder that the user names, or the Hugging Face hub."""

import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from forensics_base.downloads import REVISIONS, from_hub
from forensics_base.errors import UsageError

VARIABLE = "MAGJAX_BACKBONES"
_FILE = "model.safetensors"


def read_weights(repository: str, file: str = "") -> tuple[Path, dict[str, np.ndarray]]:
    """A repository's file and its arrays. `file` or `$MAGJAX_BACKBONES/<repository>/` replaces the hub."""
    path = Path(file) if file else _locate(repository)
    if not path.is_file():
        raise UsageError(f"{path} does not exist. Get it from {_address(repository)}")
    try:
        return path, safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"{path} is damaged, or not safetensors. Get it from {_address(repository)}"
        ) from error


def _address(repository: str) -> str:
    return f"https://huggingface.co/{repository}/resolve/{REVISIONS.get(repository, 'main')}/{_FILE}"


def _locate(repository: str) -> Path:
    if folder := os.environ.get(VARIABLE):
        path = Path(folder, repository, _FILE)
        if not path.is_file():
            raise UsageError(f"{VARIABLE} is set, but {path} is missing. Get it from {_address(repository)}")
        return path
    way_round = f"Get {_address(repository)} on any machine, save it as DIR/{repository}/{_FILE}"
    return Path(from_hub(repository, _FILE, f"{way_round}, and set {VARIABLE}=DIR."))
