"""Where pretrained weights come from: a folder that the user names, or the Hugging Face hub."""

import logging
import os
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from input_pipeline.errors import UsageError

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
    return f"https://huggingface.co/{repository}/resolve/main/{_FILE}"


def _locate(repository: str) -> Path:
    if folder := os.environ.get(VARIABLE):
        path = Path(folder, repository, _FILE)
        if not path.is_file():
            raise UsageError(f"{VARIABLE} is set, but {path} is missing. Get it from {_address(repository)}")
        return path
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    logging.getLogger("magjax").info("Downloading %s, which is needed once.", repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # the hub's client passes on its transport's errors, which share no base
        raise UsageError(
            f"The pretrained weights could not be downloaded ({type(error).__name__}). "
            f"Get {_address(repository)} on any machine, save it as DIR/{repository}/{_FILE}, "
            f"and set {VARIABLE}=DIR."
        ) from error
