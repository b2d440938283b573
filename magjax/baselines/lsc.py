"""LSC, learned self-consistency (Huh et al. 2018): a Siamese network that compares patches, as a detector."""

import functools
import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core import networks
from forensics_core.backbones.resnet import RESNETS, pretrained_resnet
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Ops, Tree, from_uint8
from forensics_core.models import SavedModel
from input_pipeline.media.pixels import at_most, resize
from magjax.methods import Detection

_CHUNK = 16  # This many patches go through the network at a time on a CPU.


def _difference_init(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Draws a kernel that subtracts one patch's values from the other's, which saves many steps."""
    half = nn.initializers.he_normal()(key, shape[1:])
    return jnp.stack([half, -half])


class SelfConsistency(nn.Module):
    """Says of two patches which attributes they share, and whether they come from one photo."""

    depth: int = 50
    stages: int = 4
    imagenet: bool = True
    embedding: int = 4096
    widths: Sequence[int] = (4096, 2048, 1024)
    attributes: int = 83
    verdict_width: int = 512
    ops: Ops = Ops()

    def starting_variables(self) -> Tree:
        """Returns the ResNet's ImageNet weights, if they are wanted."""
        return {"params": {"resnet": pretrained_resnet(self.depth, self.stages)}} if self.imagenet else {}

    def setup(self) -> None:
        start = nn.initializers.he_normal()
        self.resnet = RESNETS[self.depth](self.stages, self.ops)
        self.embedder = nn.Dense(self.embedding)
        self.pair_kernel = self.param("pair_kernel", _difference_init, (2, self.embedding, self.widths[0]))
        self.pair_bias = self.param("pair_bias", nn.initializers.zeros, (self.widths[0],))
        self.dense = [nn.Dense(width, kernel_init=start) for width in (*self.widths[1:], self.attributes)]
        self.verdict = [nn.Dense(self.verdict_width, kernel_init=start), nn.Dense(1)]

    def embed(self, patches: jax.Array) -> jax.Array:
        """Turns (..., S, S, 3) in [-1, 1] into each patch's share of the pair's first layer, (..., 2, W).

        That layer reads two embeddings joined, so it is a sum of two products, and no pair needs its own.
        """
        values = self.embedder(self.resnet(patches.reshape(-1, *patches.shape[-3:])))
        return jnp.einsum("ne,sew->nsw", values, self.pair_kernel).reshape(*patches.shape[:-3], 2, -1)

    def compare(self, a: jax.Array, b: jax.Array, end_to_end: bool = True) -> tuple[jax.Array, jax.Array]:
        """Returns logits for each of M embedded patches with each of N others.

        They say that the two share each attribute, (..., M, N, A), and that they are of one photo,
        (..., M, N). Only with `end_to_end` does the gradient of the second go back beyond the first.
        """
        x = a[..., :, None, 0, :] + b[..., None, :, 1, :] + self.pair_bias
        for layer in self.dense:
            x = layer(nn.relu(x))
        hidden = nn.relu(self.verdict[0](x if end_to_end else jax.lax.stop_gradient(x)))
        return x, self.verdict[1](hidden)[..., 0]

    def __call__(self, patches: jax.Array, end_to_end: bool = True) -> tuple[jax.Array, jax.Array]:
        """Embeds and compares the two halves of (N, 2, G, S, S, 3)."""
        embedded = self.embed(patches)
        return self.compare(embedded[:, 0], embedded[:, 1], end_to_end)


class ConsistencyDetector:
    """A trained `SelfConsistency`, which is called with upright uint8 (H, W, 3) pixels."""

    def __init__(self, saved: SavedModel) -> None:
        self.module = module = networks.build(SelfConsistency, saved.config["network"])
        self.variables = jax.device_put(networks.variables_of(saved.weights, "consistency"))
        self._size, self._settings = saved.config["data"]["size"], saved.config["inference"]

        def embed(variables: Tree, patches: jax.Array) -> jax.Array:
            return networks.apply(module, variables, from_uint8(patches), method=SelfConsistency.embed)

        def compare(variables: Tree, anchors: jax.Array, others: jax.Array) -> jax.Array:
            _, same = networks.apply(module, variables, anchors, others, method=SelfConsistency.compare)
            return jax.nn.sigmoid(same).T

        self._embed, self._compare = (functools.partial(jax.jit(f), self.variables) for f in (embed, compare))

    def __call__(self, pixels: np.ndarray) -> Detection:
        size, seen = self._size, at_most(pixels, self._settings["longest_side"])
        seen = resize(seen, *(max(side, size) for side in seen.shape[:2]))
        stride = max((max(seen.shape[:2]) - size) / (self._settings["patches"] - 1), 1)
        tops, lefts = (
            np.linspace(0, side - size, 1 + math.ceil((side - size) / stride - 1e-6)).round().astype(int)
            for side in seen.shape[:2]
        )
        patches = np.array([seen[top : top + size, left : left + size] for top in tops for left in lefts])
        grid = mean_shift(self.consistency_maps(patches)).reshape(len(tops), len(lefts))
        consistency = _spread(tops, size, seen.shape[0]) @ grid @ _spread(lefts, size, seen.shape[1]).T
        map = consistency if np.mean(consistency > 0.5) < 0.5 else 1 - consistency  # The splice is smaller.
        return Detection(resize(map.astype(np.float32), *pixels.shape[:2]), float(map.mean()))

    def consistency_maps(self, patches: np.ndarray) -> np.ndarray:
        """Returns the chance that two patches come from one photo, (anchors, patches)."""
        size = _CHUNK if on_cpu() else 16 * _CHUNK
        embedded = networks.in_chunks(self._embed, patches, size)
        # The anchors are shuffled, since every n-th patch could be one column. Too few are repeated.
        order = np.resize(np.random.default_rng(0).permutation(len(patches)), self._settings["anchors"])
        compare = functools.partial(self._compare, jax.device_put(embedded[order]))
        return networks.in_chunks(compare, embedded, size).T[: len(patches)]


def mean_shift(maps: np.ndarray, rounds: int = 5) -> np.ndarray:
    """Returns the mode of (M, N) maps, with a flat kernel that covers a tenth of their distances."""
    from scipy.spatial.distance import cdist  # It is slow to import, and the other detectors do without it.

    reach = np.quantile(cdist(maps, maps), 0.1)

    def neighbours(points: np.ndarray) -> np.ndarray:
        distances = cdist(points, maps)  # With a reach of 0, rounding could leave a point no neighbour.
        return distances <= np.maximum(reach, distances.min(1, keepdims=True))

    points = maps
    for _ in range(rounds):
        near = neighbours(points)
        points = near @ maps / near.sum(1, keepdims=True)
    counts = neighbours(points).sum(1)
    return points[counts == counts.max()].mean(0)


def _spread(starts: np.ndarray, size: int, length: int) -> np.ndarray:
    """Returns the (length, patches) matrix that averages the patches over a pixel, or takes the nearest."""
    distances = np.abs(np.arange(length)[:, None] - (starts + (size - 1) / 2))
    over = distances <= np.maximum(size / 2, distances.min(1, keepdims=True))
    return over / over.sum(1, keepdims=True)
