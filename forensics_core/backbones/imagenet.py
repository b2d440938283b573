"""The input scale that ImageNet-trained backbones expect."""

import jax
import numpy as np

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def standardise(images: jax.Array) -> jax.Array:
    """From RGB in [-1, 1]."""
    return ((images + 1) / 2 - _MEAN) / _DEVIATION
