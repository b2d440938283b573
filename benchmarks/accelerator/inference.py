"""The shipped models' networks with random weights, in batches on every local device."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core import batching, networks
from forensics_core.backbones.dinov2 import PATCH, WIDTHS
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree, from_uint8
from magjax.annotators import DinoAnnotator
from qnetjax.video_networks import Dinov2Encoder

# Each has its module, the shape of an input, and the size of a batch.
NETWORKS: dict[str, tuple[type[nn.Module], tuple[int, ...], int]] = {
    "splice": (DinoAnnotator, (336, 504, 3), 4),
    "faces": (Dinov2Encoder, (126, 126, 3), 32),
}
_BLOCKS, _WIDTH = 12, WIDTHS["small"]
_MOST_ERROR, _MOST_BATCH_ERROR = 0.05, 1e-4  # as shares of the outputs' largest value


def checked(name: str) -> dict[str, Any]:
    """Compares an input's outputs with the CPU's, and with its own in another batch. Then times them."""
    kind, shape, batch = NETWORKS[name]
    rng = np.random.default_rng(0)
    rows, frozen = rng.integers(256, size=(batch, *shape), dtype=np.uint8), _random_backbone(rng)

    def build() -> nn.Module:
        return networks.build(kind, {"rank": 0})

    def first(frozen: Tree) -> Tree:
        return networks.init(build(), jax.random.key(0), frozen, jnp.zeros((1, *shape)))[1]

    # The last layers start at zero, which would hide every fault before them.
    variables = frozen | jax.tree.map(lambda x: _random(rng, *x.shape), jax.eval_shape(first, frozen))

    def network() -> batching.Network:
        module = build()
        forward = jax.jit(lambda variables, x: networks.apply(module, variables, from_uint8(x)))
        return batching.Network(forward, variables, on_cpu=[1], batch=batch)

    with jax.default_device("cpu"):
        wanted = network()(rows[:1])[0]
    workers = [network() for _ in range(2 * jax.local_device_count())]
    with batching.sharing_devices([network()]) as address, ThreadPoolExecutor(len(workers)) as pool:
        for each in workers:
            address.take_over([each])
        alone, among_others = workers[0](rows[:1])[0], workers[0](rows[::-1])[-1]
        for rounds in (1,) if on_cpu() else (3, 20):  # The first rounds compile for each device.
            started = time.perf_counter()
            list(pool.map(lambda each: each(rows), workers * rounds))
            rate = len(workers) * rounds * batch / (time.perf_counter() - started)
    error, batch_error = (float(abs(alone - x).max() / abs(wanted).max()) for x in (wanted, among_others))
    passed = error < _MOST_ERROR and batch_error < _MOST_BATCH_ERROR
    return {"inputs_a_second": rate, "output_error": error, "batch_error": batch_error, "passed": passed}


def _random(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) / 20


def _random_backbone(rng: np.random.Generator) -> Tree:
    """Returns the variables of a DINOv2, so that nothing has to be downloaded."""

    def dense(*shape: int) -> Tree:
        return {"kernel": _random(rng, *shape), "bias": _random(rng, *shape[:-2], shape[-1])}

    def norm(*shape: int) -> Tree:
        return {"scale": 1 + _random(rng, *shape), "bias": _random(rng, *shape)}

    sizes = {"qkv": (1, 3), "mix": (1, 1), "expand": (1, 4), "shrink": (4, 1)}
    blocks = {name: dense(_BLOCKS, a * _WIDTH, b * _WIDTH) for name, (a, b) in sizes.items()}
    for number in 1, 2:
        blocks |= {f"norm{number}": norm(_BLOCKS, _WIDTH), f"gain{number}": _random(rng, _BLOCKS, _WIDTH)}
    weights = {"patches": dense(3 * PATCH**2, _WIDTH), "blocks": blocks, "norm": norm(_WIDTH)}
    weights |= {"positions": _random(rng, 37, 37, _WIDTH), "class_token": _random(rng, _WIDTH)}
    return {"backbone": {"dinov2": {"weights": weights}}}
