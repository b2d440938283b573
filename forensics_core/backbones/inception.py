"""The pooled features of Inception-v3, as KID uses them. It is never trained here.

The `original` TensorFlow graph of 2015 differs from torchvision's and timm's: its average pools ignore
padding, and its last pool takes the maximum. `read_inception` gives the tree of weights, and with it every
width and kernel size.
"""

import os

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.backbones import fold_batch_norm, read_state_dict, read_weights
from forensics_core.layers import Tree
from input_pipeline.media.pixels import resize

REPOSITORY = "timm/inception_v3.tv_in1k"
SIDE = 299
_CONVOLUTIONS = 94
_POOL, _HALVE = "pool", "halve"
# A block has branches, each a chain of layers. A tuple is a pair side by side, and "/" marks stride 2.
_A = ["1x1"], ["5x5_1", "5x5_2"], [f"3x3dbl_{n}" for n in "123"], [_POOL, "_pool"]
_B = ["3x3/"], ["3x3dbl_1", "3x3dbl_2", "3x3dbl_3/"], [_HALVE]
_C = ["1x1"], [f"7x7_{n}" for n in "123"], [f"7x7dbl_{n}" for n in "12345"], [_POOL, "_pool"]
_D = ["3x3_1", "3x3_2/"], ["7x7x3_1", "7x7x3_2", "7x7x3_3", "7x7x3_4/"], [_HALVE]
_E = (
    ["1x1"],
    ["3x3_1", ("3x3_2a", "3x3_2b")],
    ["3x3dbl_1", "3x3dbl_2", ("3x3dbl_3a", "3x3dbl_3b")],
    [_POOL, "_pool"],
)
_BLOCKS: dict[str, Tree] = {"5b": _A, "5c": _A, "5d": _A, "6a": _B, "6b": _C, "6c": _C, "6d": _C, "6e": _C}
_BLOCKS |= {"7a": _D, "7b": _E, "7c": _E}


def inception_input(pixels: np.ndarray, original: bool = True) -> np.ndarray:
    """Resizes uint8 (H, W, 3) to float32 (299, 299, 3), for the `original` as TensorFlow 1 did."""
    if not original:
        return resize(pixels, SIDE, SIDE) / np.float32(127.5) - 1
    x = pixels
    for _ in range(2):
        places = np.arange(SIDE, dtype=np.float32) * np.float32(len(x) / SIDE)
        low = places.astype(int)
        share = (places - low).astype(np.float32)[:, None, None]
        x = ((1 - share) * x[low] + share * x[np.minimum(low + 1, len(x) - 1)]).swapaxes(0, 1)
    return (x - 128) / 128


def inception_features(weights: Tree, images: jax.Array, original: bool = True) -> jax.Array:
    """Turns (N, 299, 299, 3) into (N, 2048)."""

    def unit(x: jax.Array, name: str, stride: int = 1, padding: str = "VALID") -> jax.Array:
        kernel, layout = weights[name]["kernel"], ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=layout, precision="highest"
        )
        return nn.relu(y * weights[name]["scale"] + weights[name]["bias"])

    def layer(x: jax.Array, block: str, name: str | tuple[str, str]) -> jax.Array:
        if isinstance(name, tuple):
            return jnp.concatenate([layer(x, block, each) for each in name], -1)
        if name == _HALVE:
            return nn.max_pool(x, (3, 3), (2, 2))
        if name == _POOL and block == "7c" and original:
            return nn.max_pool(x, (3, 3), padding="SAME")
        if name == _POOL:
            return nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=not original)
        path = f"Mixed_{block}.branch{name.rstrip('/')}"
        return unit(x, path, 2) if name.endswith("/") else unit(x, path, padding="SAME")

    x = unit(unit(unit(images, "Conv2d_1a_3x3", 2), "Conv2d_2a_3x3"), "Conv2d_2b_3x3", padding="SAME")
    x = layer(unit(unit(layer(x, "", _HALVE), "Conv2d_3b_1x1"), "Conv2d_4a_3x3"), "", _HALVE)
    for block, branches in _BLOCKS.items():
        ends = []
        for branch in branches:
            ends.append(x)
            for name in branch:
                ends[-1] = layer(ends[-1], block, name)
        x = jnp.concatenate(ends, -1)
    return x.mean((1, 2))


def read_inception(path: PathLike) -> tuple[Tree, bool]:
    """Returns the weights of a file or of `REPOSITORY`, and whether they are those of the `original`.

    torch-fidelity, pytorch-fid, torchvision and timm share one layout. Only the original has 1,008 classes.
    """
    if os.fspath(path) == REPOSITORY:
        arrays = read_weights(REPOSITORY)[1]
    else:
        arrays = read_state_dict(path, f"Give --inception={REPOSITORY}, which is downloaded. ")
    names = [key.removesuffix(".conv.weight") for key in arrays if key.endswith(".conv.weight")]
    names = [name for name in names if name.startswith(("Conv2d_", "Mixed_"))]
    if len(names) != _CONVOLUTIONS:
        raise UsageError(f"{path} does not hold the weights of Inception-v3.")
    weights = {name: fold_batch_norm(arrays, f"{name}.conv", f"{name}.bn", 1e-3) for name in names}
    return weights, len(arrays.get("fc.bias", ())) != 1000
