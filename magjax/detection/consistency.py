"""A trained self-consistency network as a detector."""

import functools
import math

import jax
import numpy as np

from forensics_core.models.saved import Saved
from forensics_core.nn import Tree, networks
from forensics_core.nn.chunks import in_chunks
from forensics_core.nn.layers import from_bytes
from input_pipeline.media.resizing import at_most, resize
from magjax.detection.interface import Detection
from magjax.networks.consistency import SelfConsistency

_CHUNK = 16  # patches at a time


def mean_shift(maps: np.ndarray, rounds: int = 5) -> np.ndarray:
    """The mode of (M, N) maps, with a flat kernel that reaches as far as a tenth of their distances."""
    reach = np.quantile(_distances(maps, maps), 0.1)
    points = maps
    for _ in range(rounds):
        near = _near(points, maps, reach)
        points = near @ maps / near.sum(1, keepdims=True)
    counts = _near(points, maps, reach).sum(1)
    return points[counts == counts.max()].mean(0)


def _near(points: np.ndarray, maps: np.ndarray, reach: float) -> np.ndarray:
    distances = _distances(points, maps)  # with a reach of 0, rounding could leave a point no neighbour
    return distances <= np.maximum(reach, distances.min(1, keepdims=True))


def _distances(points: np.ndarray, maps: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow to import, and other detectors do without

    return cdist(points, maps)


def smaller_region(consistency: np.ndarray) -> np.ndarray:
    return consistency if np.mean(consistency > 0.5) < 0.5 else 1 - consistency


def _cover(starts: np.ndarray, size: int, length: int) -> np.ndarray:
    """(length, patches): averages the patches over each pixel. One in a gap takes the nearest."""
    distances = np.abs(np.arange(length)[:, None] - (starts + (size - 1) / 2))
    over = distances <= np.maximum(size / 2, distances.min(1, keepdims=True))
    return over / over.sum(1, keepdims=True)


class ConsistencyDetector:
    def __init__(self, saved: Saved) -> None:
        self.module = module = networks.build(SelfConsistency, saved.config["network"])
        self.variables = jax.device_put(networks.variables_of(saved.weights, "consistency"))
        self._size, self._settings = saved.config["data"]["size"], saved.config["inference"]

        def embed(variables: Tree, patches: jax.Array) -> jax.Array:
            return networks.apply(module, variables, from_bytes(patches), method=SelfConsistency.embed)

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
        map = smaller_region(_cover(tops, size, seen.shape[0]) @ grid @ _cover(lefts, size, seen.shape[1]).T)
        return Detection(resize(map.astype(np.float32), *pixels.shape[:2]), float(map.mean()))

    def consistency_maps(self, patches: np.ndarray) -> np.ndarray:
        """(anchors, patches): the chance that the two are of one photo."""
        embedded = in_chunks(self._embed, patches, _CHUNK)
        # A fixed shuffle, since every n-th patch could be a single column. It repeats if there are too few.
        order = np.resize(np.random.default_rng(0).permutation(len(patches)), self._settings["anchors"])
        compare = functools.partial(self._compare, jax.device_put(embedded[order]))
        return in_chunks(compare, embedded, _CHUNK).T[: len(patches)]
