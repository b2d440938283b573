"""What ImageNet-trained backbones share: their input scale, and the import of a batch norm."""

from collections.abc import Mapping

import jax
import numpy as np

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def standardise(images: jax.Array) -> jax.Array:
    """From RGB in [-1, 1]."""
    return ((images + 1) / 2 - _MEAN) / _DEVIATION


def folded(arrays: Mapping[str, np.ndarray], conv: str, norm: str, epsilon: float) -> dict[str, np.ndarray]:
    """A PyTorch convolution and its batch norm, with the statistics folded into a scale and a bias."""
    scale = arrays[f"{norm}.weight"] / np.sqrt(arrays[f"{norm}.running_var"] + epsilon)
    bias = arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"]
    return {"kernel": arrays[f"{conv}.weight"].transpose(2, 3, 1, 0), "scale": scale, "bias": bias}
