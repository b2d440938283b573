"""Imports a PyTorch state dict into a Flax module whose layers have the same names."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from forensics_base.errors import UsageError
from forensics_core.nn import Tree

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def read_state_dict(path: str) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"{path} is missing, damaged or not safetensors. A .pth file is a pickle, and is never opened: "
            "convert it with safetensors.torch.save_file(torch.load(FILE), 'weights.safetensors')."
        ) from error


def imported(arrays: Mapping[str, np.ndarray], shapes: Tree, path: str) -> Tree:
    """A tree like `shapes`, of one collection. In names, `_` may stand for `.`; spare arrays are ignored."""
    named, found = {name.replace(".", "_"): array for name, array in arrays.items()}, {}
    for (*layers, leaf), wanted in flatten_dict(shapes).items():
        name = ".".join([*layers, _LEAVES.get(leaf, leaf)])
        shape = (*wanted.shape[:-3:-1], *wanted.shape[:-2])  # outputs, inputs, and then the window
        if (array := named.get(name.replace(".", "_"))) is None or array.shape != shape:
            has = "lacks it" if array is None else f"has {array.shape}"
            raise UsageError(f"The network needs {name} of the shape {shape}, and {path} {has}.")
        found[*layers, leaf] = (np.moveaxis(array, (0, 1), (-1, -2)) if array.ndim > 1 else array).astype(
            np.float32
        )
    return unflatten_dict(found)
