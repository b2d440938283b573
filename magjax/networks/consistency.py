"""LSC, learned self-consistency (Huh et al. 2018): a Siamese network that compares two patches."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn import Tree
from forensics_core.nn.backbones.resnet import RESNETS
from forensics_core.nn.backbones.resnet_weights import pretrained_resnet


def _opposed(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """A kernel that starts by subtracting one patch's values from the other's, which saves many steps."""
    half = nn.initializers.he_normal()(key, shape[1:])
    return jnp.stack([half, -half])


class SelfConsistency(nn.Module):
    depth: int = 50
    stages: int = 4
    imagenet: bool = True
    embedding: int = 4096
    widths: Sequence[int] = (4096, 2048, 1024)
    attributes: int = 83
    verdict_width: int = 512

    def starting_variables(self) -> Tree:
        return {"params": {"resnet": pretrained_resnet(self.depth, self.stages)}} if self.imagenet else {}

    def setup(self) -> None:
        start = nn.initializers.he_normal()
        self.resnet, self.embedder = RESNETS[self.depth](self.stages), nn.Dense(self.embedding)
        self.pair_kernel = self.param("pair_kernel", _opposed, (2, self.embedding, self.widths[0]))
        self.pair_bias = self.param("pair_bias", nn.initializers.zeros, (self.widths[0],))
        self.dense = [nn.Dense(width, kernel_init=start) for width in (*self.widths[1:], self.attributes)]
        self.verdict = [nn.Dense(self.verdict_width, kernel_init=start), nn.Dense(1)]

    def embed(self, patches: jax.Array) -> jax.Array:
        """From (..., S, S, 3) in [-1, 1] to each patch's share of the pair's first layer, (..., 2, W).

        That layer reads two embeddings joined, so it is a sum of two products, and no pair needs its own.
        """
        values = self.embedder(self.resnet(patches.reshape(-1, *patches.shape[-3:])))
        return jnp.einsum("ne,sew->nsw", values, self.pair_kernel).reshape(*patches.shape[:-3], 2, -1)

    def compare(self, a: jax.Array, b: jax.Array, through: bool = True) -> tuple[jax.Array, jax.Array]:
        """Logits for each of M embedded patches with each of N others.

        They say that the two share each attribute, (..., M, N, A), and that they are of one photo,
        (..., M, N). Only with `through` does the gradient of the second go back beyond the first.
        """
        x = a[..., :, None, 0, :] + b[..., None, :, 1, :] + self.pair_bias
        for layer in self.dense:
            x = layer(nn.relu(x))
        hidden = nn.relu(self.verdict[0](x if through else jax.lax.stop_gradient(x)))
        return x, self.verdict[1](hidden)[..., 0]

    def __call__(self, patches: jax.Array, through: bool = True) -> tuple[jax.Array, jax.Array]:
        """`compare` for the two halves of (N, 2, G, S, S, 3)."""
        embedded = self.embed(patches)
        return self.compare(embedded[:, 0], embedded[:, 1], through)
