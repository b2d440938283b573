"""DINOv2-small (Oquab et al. 2023), frozen, with optional low-rank adapters.

The pretrained values are the Flax collection `backbone`; only the adapters are in `params`.
"""

import math
from collections.abc import Sequence
from operator import itemgetter

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.attention import attention, plain_attention
from forensics_core.nn.backbones.adapters import adapted
from forensics_core.nn.backbones.imagenet import standardise
from forensics_core.nn.convolution import space_to_depth
from forensics_core.nn.precision import product

PATCH = 14
WIDTH = 384
_ADAPTER_GAIN = 0.4  # so that adapters learn more slowly than a head that starts from nothing


class Dinov2(nn.Module):
    taps: Sequence[int] = (12,)  # the blocks whose outputs are wanted, from 1
    rank: int = 0
    patch: int = PATCH  # with another, and gains of 1, it is a plain ViT

    @nn.compact
    def __call__(self, images: jax.Array, extra: jax.Array | None = None) -> list[jax.Array]:
        """From (N, H, W, 3) in [-1, 1] to each tap's normed tokens, (N, 1 + H/14 · W/14, 384).

        The class token is first. `extra`, (N, H/14, W/14, 384), is added to the patch embeddings.
        """
        weights: Tree = self.get_variable("backbone", "weights")
        patches = space_to_depth(standardise(images), self.patch)
        x = self._dense(patches, weights["patches"], "patches")
        x += _resized(weights["positions"], *x.shape[1:3])
        x = (x if extra is None else x + extra).reshape(len(x), -1, x.shape[-1])
        x = jnp.concatenate([jnp.broadcast_to(weights["class_token"], x[:, :1].shape), x], axis=1)

        if self.rank:
            found = {}
            for index in range(max(self.taps)):
                x = self._block(x, jax.tree.map(itemgetter(index), weights["blocks"]), f"block{index + 1}")
                found[index + 1] = x
        else:
            found = self._looped(x, weights["blocks"])
        return [_norm(found[number], weights["norm"]) for number in self.taps]

    def _looped(self, x: jax.Array, blocks: Tree) -> dict[int, jax.Array]:
        """Each tap's tokens. One block compiles in a fraction of the time of twelve."""

        def step(carried: Tree, given: Tree) -> tuple[Tree, None]:
            (x, found), (block, slot) = carried, given
            x = self._block(x, block, "")
            return (x, jax.lax.dynamic_update_index_in_dim(found, x, slot, 0)), None

        taps = sorted(self.taps)
        slots = np.searchsorted(taps, np.arange(taps[-1]) + 1)  # a block writes to that of the next tap
        blocks = jax.tree.map(lambda stacked: stacked[: taps[-1]], blocks)
        (_, found), _ = jax.lax.scan(
            step, (x, jnp.zeros_like(x, shape=(len(taps), *x.shape))), (blocks, slots)
        )
        return {number: found[taps.index(number)] for number in taps}

    def _block(self, x: jax.Array, weights: Tree, name: str) -> jax.Array:
        def dense(inputs: jax.Array, layer: str) -> jax.Array:
            return self._dense(inputs, weights[layer], f"{name}_{layer}")

        attend = plain_attention if self.rank else attention  # whose fast form is for the forward pass
        x += weights["gain1"] * dense(attend(dense(_norm(x, weights["norm1"]), "qkv")), "mix")
        hidden = dense(_norm(x, weights["norm2"]), "expand")
        # jax.nn.gelu's exact form goes through erfc, which takes twice as long on a CPU.
        hidden *= 0.5 + 0.5 * jax.lax.erf(hidden * math.sqrt(0.5))
        return x + weights["gain2"] * dense(hidden, "shrink")

    def _dense(self, x: jax.Array, weights: Tree, name: str) -> jax.Array:
        inputs, outputs = weights["kernel"].shape
        flat = x.reshape(-1, inputs)
        if self.rank:
            down = self.param(f"{name}_down", nn.initializers.normal(0.5 / inputs**0.5), (inputs, self.rank))
            up = self.param(f"{name}_up", nn.initializers.zeros, (self.rank, outputs))
            y = adapted(flat, weights["kernel"], down, _ADAPTER_GAIN * up)
        else:
            y = product(flat, weights["kernel"])
        return y.reshape(*x.shape[:-1], outputs) + weights["bias"]


def merge_adapters(backbone: Tree, params: Tree) -> Tree:
    """A `backbone` with which a `Dinov2` of rank 0 equals the adapted one, and is faster."""

    def merged(layer: Tree, *names: str) -> Tree:
        """`names` are those of the adapters of a stack of layers, or of its first few."""
        if not (names := tuple(name for name in names if f"{name}_down" in params)):
            return layer
        frozen = np.asarray(layer["kernel"], np.float32).reshape(-1, *layer["kernel"].shape[-2:])
        kernels = _aligned(frozen.shape)
        for given, kernel in zip(frozen, kernels, strict=True):
            cv2.transpose(given.T, kernel)  # a copy, and for a transposed view far faster than NumPy's
        for name, kernel in zip(names, kernels, strict=False):
            kernel += _ADAPTER_GAIN * np.asarray(params[f"{name}_down"]) @ np.asarray(params[f"{name}_up"])
        return layer | {"kernel": kernels.reshape(layer["kernel"].shape)}

    weights, numbers = backbone["weights"], range(1, len(backbone["weights"]["blocks"]["gain1"]) + 1)
    blocks = {
        name: merged(layer, *(f"block{number}_{name}" for number in numbers))
        for name, layer in weights["blocks"].items()
    }
    return {"weights": weights | {"patches": merged(weights["patches"], "patches"), "blocks": blocks}}


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Empty float32 at a multiple of 64 bytes, which JAX takes over on a CPU without a copy."""
    room = np.empty(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _norm(x: jax.Array, weights: Tree) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-6)
    return centred * scale * weights["scale"] + weights["bias"]


def _resized(positions: jax.Array, rows: int, columns: int) -> jax.Array:
    """OpenCV's bicubic filter is the reference's, and JAX's is not."""
    side = len(positions)
    down, across = (
        cv2.resize(np.eye(side, dtype=np.float32), (side, count), interpolation=cv2.INTER_CUBIC)
        for count in (rows, columns)
    )
    return jnp.einsum("ri,cj,ijd->rcd", down, across, positions)
