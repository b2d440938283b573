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
from forensics_core.nn.backbones.adapters import adapted
from forensics_core.nn.backbones.imagenet import standardise
from forensics_core.nn.convolution import space_to_depth
from forensics_core.nn.precision import product

PATCH = 14
WIDTH = 384
_HEAD_WIDTH = 64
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
            found: Tree = []
            for index in range(max(self.taps)):
                x = self._block(x, jax.tree.map(itemgetter(index), weights["blocks"]), f"block{index + 1}")
                found.append(x)
        else:  # one block compiles in a fraction of the time of twelve
            blocks = jax.tree.map(lambda stacked: stacked[: max(self.taps)], weights["blocks"])
            _, found = jax.lax.scan(lambda x, block: (self._block(x, block, ""),) * 2, x, blocks)
        return [_norm(found[number - 1], weights["norm"]) for number in self.taps]

    def _block(self, x: jax.Array, weights: Tree, name: str) -> jax.Array:
        def dense(inputs: jax.Array, layer: str) -> jax.Array:
            return self._dense(inputs, weights[layer], f"{name}_{layer}")

        x += weights["gain1"] * dense(_attend(dense(_norm(x, weights["norm1"]), "qkv")), "mix")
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
    weights = jax.tree.map(np.array, backbone["weights"])
    for name in (key.removesuffix("_down") for key in params if key.endswith("_down")):
        block, _, layer = name.removeprefix("block").rpartition("_")
        kernel = weights["blocks"][layer]["kernel"][int(block) - 1] if block else weights[layer]["kernel"]
        kernel += _ADAPTER_GAIN * np.asarray(params[f"{name}_down"]) @ np.asarray(params[f"{name}_up"])
    return {"weights": weights}


def _norm(x: jax.Array, weights: Tree) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-6)
    return centred * scale * weights["scale"] + weights["bias"]


def _attend(qkv: jax.Array) -> jax.Array:
    n, tokens, _ = qkv.shape
    q, k, v = qkv.reshape(n, tokens, 3, -1, _HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
    weights = jax.nn.softmax(product(q * _HEAD_WIDTH**-0.5, k.mT))
    return product(weights, v).swapaxes(1, 2).reshape(n, tokens, -1)


def _resized(positions: jax.Array, rows: int, columns: int) -> jax.Array:
    """OpenCV's bicubic filter is the reference's, and JAX's is not."""
    side = len(positions)
    down, across = (
        cv2.resize(np.eye(side, dtype=np.float32), (side, count), interpolation=cv2.INTER_CUBIC)
        for count in (rows, columns)
    )
    return jnp.einsum("ri,cj,ijd->rcd", down, across, positions)
