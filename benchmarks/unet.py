"""Times U-Net-UC with the device's fast operations against its plain form, at 512×512 and batch 1.

python -m benchmarks.unet
"""

import functools
import time
from typing import Any

import jax
import numpy as np

from forensics_core.fast_cpu import ops_for_device
from forensics_core.process import keep_freed_memory
from magjax.models import UNet

ROUNDS = 7


def loss(network: UNet, params: Any, images: Any) -> jax.Array:
    raw: Any = network.apply(params, images)
    return jax.numpy.tanh(raw).mean()


def main() -> None:
    keep_freed_memory()
    rng = np.random.default_rng(0)
    forms = {"plain": UNet(12), "fast": UNet(12, ops=ops_for_device())}
    images = jax.device_put(rng.uniform(-1, 1, (1, 512, 512, 3)).astype(np.float32))
    shapes = jax.eval_shape(forms["plain"].init, jax.random.key(0), images)
    params = jax.device_put(jax.tree.map(lambda leaf: rng.normal(0, 0.02, leaf.shape).astype("f4"), shapes))

    for title, function in ("forward", loss), ("forward and backward", jax.value_and_grad(loss, 1)):
        runs = {name: jax.jit(functools.partial(function, network)) for name, network in forms.items()}
        seconds: dict[str, list[float]] = {name: [] for name in forms}
        for _ in range(1 + ROUNDS):  # in turns, so that a busy machine slows both alike
            for name, run in runs.items():
                start = time.perf_counter()
                jax.block_until_ready(run(params, images))
                seconds[name].append(time.perf_counter() - start)
        plain, fast = (np.median(seconds[name][1:]) for name in forms)  # the first round compiles
        print(f"{title}: plain {plain:.2f} s, fast {fast:.2f} s, {plain / fast:.2f} times as fast")


if __name__ == "__main__":
    main()
