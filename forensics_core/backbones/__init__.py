"""Pretrained feature extractors, and what they share: finding their files, and ImageNet's input scale."""

import os
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from forensics_base.downloads import REVISIONS, from_hub
from forensics_base.errors import UsageError
from forensics_core.layers import Tree

VARIABLE = "MAGJAX_BACKBONES"
_FILE = "model.safetensors"
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
StateDict = Mapping[str, np.ndarray]


def imagenet_scale(images: jax.Array) -> jax.Array:
    """Moves RGB in [-1, 1] to the scale on which ImageNet models were trained."""
    return ((images + 1) / 2 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


def read_weights(repository: str, file: str = "") -> tuple[Path, dict[str, np.ndarray]]:
    """Returns a hub repository's file and its arrays. `file` or `$MAGJAX_BACKBONES` replaces the hub."""
    address = f"https://huggingface.co/{repository}/resolve/{REVISIONS.get(repository, 'main')}/{_FILE}"
    if file:
        path, missing = Path(file), f"{file} does not exist"
    elif folder := os.environ.get(VARIABLE):
        path = Path(folder, repository, _FILE)
        missing = f"{VARIABLE} is set, but {path} is missing"
    else:
        advice = f"Get {address} on any machine, save it as DIR/{repository}/{_FILE}, and set {VARIABLE}=DIR."
        path, missing = Path(from_hub(repository, _FILE, advice)), "The download is gone"
    if not path.is_file():
        raise UsageError(f"{missing}. Get it from {address}")
    try:
        return path, safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(f"{path} is damaged, or not safetensors. Get it from {address}") from error


def read_state_dict(path: str | os.PathLike[str], advice: str = "") -> dict[str, np.ndarray]:
    """Reads a PyTorch state dict that the user saved as safetensors. `advice` joins the error message."""
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"{path} is missing, damaged or not safetensors. {advice}A .pth file is a pickle, and is never "
            "opened: convert it with safetensors.torch.save_file(torch.load(FILE), 'weights.safetensors')."
        ) from error


def require_array(array: np.ndarray | None, name: str, shape: tuple[int, ...], path: str) -> np.ndarray:
    """Returns an array from a file of weights. Raises `UsageError` if it is missing or has another shape."""
    if array is None or array.shape != shape:
        has = "lacks it" if array is None else f"has {array.shape}"
        raise UsageError(f"The network needs {name} of the shape {shape}, and {path} {has}.")
    return array


def from_state_dict(arrays: StateDict, shapes: Tree, path: str) -> Tree:
    """Fills a Flax collection like `shapes` from a state dict. A `.` in its names matches a `_` in ours."""
    named = {name.replace(".", "_"): array for name, array in arrays.items()}
    found = {}
    for (*layers, leaf), wanted in flatten_dict(shapes).items():
        name = ".".join([*layers, _TORCH_NAMES.get(leaf, leaf)])
        shape = (*wanted.shape[:-3:-1], *wanted.shape[:-2])  # PyTorch has outputs, inputs, and the window.
        array = require_array(named.get(name.replace(".", "_")), name, shape, path)
        if array.ndim > 1:
            array = np.moveaxis(array, (0, 1), (-1, -2))
        found[*layers, leaf] = array.astype(np.float32)
    return unflatten_dict(found)


def fold_batch_norm(arrays: StateDict, conv: str, norm: str, epsilon: float) -> dict[str, np.ndarray]:
    """Imports a PyTorch convolution and its batch norm, whose statistics become a scale and a bias."""
    scale = arrays[f"{norm}.weight"] / np.sqrt(arrays[f"{norm}.running_var"] + epsilon)
    bias = arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"]
    return {"kernel": arrays[f"{conv}.weight"].transpose(2, 3, 1, 0), "scale": scale, "bias": bias}
