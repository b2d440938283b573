"""From single faces to the features X."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import Dinov2, merge_adapters
from forensics_core.nn.backbones.dinov2_weights import pretrained_dinov2
from forensics_core.nn.backbones.resnet import ResNet50
from forensics_core.nn.backbones.resnet_weights import pretrained_resnet50
from forensics_core.nn.layers import Conv, dropout, from_bytes
from qnetjax.chunks import in_chunks

KINDS = ("resnet50", "dinov2", "mesonet")
_MESO_STAGES = ((8, 3, 2), (8, 5, 2), (16, 5, 2), (16, 5, 4))  # width, kernel, pool


class MesoNet(nn.Module):
    """Meso-4 (Afchar et al. 2018) up to its last layer. Each face is normed alone, not in its batch."""

    @nn.compact
    def __call__(self, x: jax.Array, keys: jax.Array | None) -> jax.Array:
        for width, size, pool in _MESO_STAGES:
            x = nn.max_pool(nn.GroupNorm(1)(nn.relu(Conv(width, size)(x))), (pool, pool), (pool, pool))
        x = x.reshape(len(x), -1)
        x = nn.leaky_relu(nn.Dense(16)(x if keys is None else dropout(x, keys, 0.5, 0)), 0.1)
        return x if keys is None else dropout(x, keys, 0.5, 1)


class Encoder(nn.Module):
    kind: str
    rank: int

    @nn.compact
    def __call__(self, faces: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        """From uint8 (N, S, S, 3) to (N, D). `keys`, one a face, switch dropout on."""
        images = from_bytes(faces)
        if self.kind == "resnet50":
            return ResNet50(name="resnet50")(images)
        if self.kind == "mesonet":
            return MesoNet(name="mesonet")(images, keys)
        taps = Dinov2((4, 9, 12), self.rank, name="dinov2")(images)
        # Scaled so that a linear layer on them does not overshoot at the adapters' learning rate.
        return 0.2 * jnp.concatenate([part for x in taps for part in _summary(x)], -1)


def _summary(tokens: jax.Array) -> tuple[jax.Array, ...]:
    """The class token, the patches' mean, and how the face in the middle differs from that mean.

    A swap is a face that does not match its surroundings, which a mean over all patches hides.
    """
    side = math.isqrt(tokens.shape[1] - 1)
    patches = tokens[:, 1:].reshape(len(tokens), side, side, -1)
    face, whole = patches[:, side // 4 : side - side // 8, side // 4 : side - side // 4], patches.mean((1, 2))
    return tokens[:, 0] / 2, whole / 2, 2 * (face.mean((1, 2)) - whole)


def frozen_variables(settings: Mapping[str, Any]) -> Tree:
    return {"backbone": {"dinov2": pretrained_dinov2()}} if settings["kind"] == "dinov2" else {}


def starting_params(settings: Mapping[str, Any]) -> Tree:
    return (
        {"resnet50": pretrained_resnet50()} if settings["kind"] == "resnet50" and settings["imagenet"] else {}
    )


def for_inference(settings: Mapping[str, Any], params: Tree) -> Callable[[np.ndarray], np.ndarray]:
    """A trained encoder in its fastest form."""
    variables = {"params": params}
    if settings["kind"] == "dinov2":
        variables = {"backbone": {"dinov2": merge_adapters(pretrained_dinov2(), params.get("dinov2", {}))}}
    placed, apply = jax.device_put(variables), jax.jit(Encoder(settings["kind"], rank=0).apply)
    return lambda faces: in_chunks(lambda chunk: apply(placed, chunk), faces, 1 if len(faces) == 1 else 4)
