"""Q-Net: features q, a score head, and a domain head that reads q through gradient reversal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.backbones.vgg16 import Vgg16
from forensics_core.nn.layers import from_bytes

BACKBONES = ("vgg16", "dinov2")


@jax.custom_vjp
def reverse_gradient(x: jax.Array, alpha: jax.Array) -> jax.Array:
    """The identity, whose gradient is −α times the usual one."""
    return x


reverse_gradient.defvjp(lambda x, alpha: (x, alpha), lambda alpha, g: (-alpha * g, None))


def reversal_strength(progress: jax.Array) -> jax.Array:
    """α, from the share of training that is done."""
    return 2 / (1 + jnp.exp(-10 * progress)) - 1


class Prediction(NamedTuple):
    quality: jax.Array  # (N,) in [0, 1]
    domain_logits: jax.Array  # (N, domains)
    q: jax.Array  # (N, 512) from VGG16


class Head(nn.Module):
    width: int
    outputs: int

    @nn.compact
    def __call__(self, q: jax.Array) -> jax.Array:
        for name in ("fc1", "fc2"):
            q = nn.relu(nn.Dense(self.width, name=name)(q))
        return nn.Dense(self.outputs, name="fc3")(q)


class QNet(nn.Module):
    domains: int
    backbone: str = "vgg16"
    head_width: int = 1024

    @nn.compact
    def __call__(self, inputs: jax.Array, alpha: jax.Array | float = 0.0) -> Prediction:
        """`inputs` are those of `encoding`: uint8 faces for VGG16, and frozen features for DINOv2."""
        if self.backbone == "vgg16":
            q = Vgg16(name="vgg16")(from_bytes(inputs))[-1].mean((1, 2))
        else:  # the one layer that reversal can change
            q = nn.LayerNorm(name="norm")(nn.Dense(self.head_width, name="neck")(inputs))
        return Prediction(
            jax.nn.softmax(Head(self.head_width, 2, name="score")(q))[:, 1],
            Head(self.head_width, self.domains, name="domain")(reverse_gradient(q, jnp.asarray(alpha))),
            q,
        )


def build_qnet(settings: Mapping[str, Any], domains: int) -> QNet:
    return QNet(domains, settings["backbone"], settings["head_width"])
