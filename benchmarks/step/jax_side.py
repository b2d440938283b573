"""The product's own steps, on one batch of random pictures."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.arithmetic import matrix_rate, operations
from forensics_core.config import load_config
from forensics_core.training import devices
from forensics_core.training.optimisers import build_optimiser
from forensics_core.training.state import Losses
from magjax.training import step as mag_step
from qnetjax.quality import step as qnet_step
from qnetjax.quality.network import build_qnet

_CLASSES, _DOMAINS, _STEPS = 10, 3, 1000


def build(
    name: str, count: int, dtype: str, most: int
) -> tuple[dict[str, Any], dict[str, Any], Callable[[], Losses]]:
    rng, key = np.random.default_rng(0), jax.random.key(0)
    # The frameworks cannot draw the same dropout, which touches only maps of 32×32 and less.
    config = load_config(name, {"annotator.dropout": 0.0, "retoucher.dropout": 0.0} if name == "mag" else {})
    shape = count, config.data.size, config.data.size

    def drawn(limit: int, *shape: int) -> np.ndarray:
        return rng.integers(limit, size=shape, dtype=np.uint8)

    if name == "mag":
        mag, optimiser = (
            mag_step.Mag.from_config(config, _CLASSES),
            build_optimiser(config, _STEPS),
        )
        params = jax.jit(lambda key: mag.init(key, {}, config.data.size))(key)
        step = functools.partial(mag_step.train_step, mag, optimiser)
        batch = {key: drawn(256, *shape, 3) for key in ("spliced", "authentic")}
        batch |= {key: drawn(2, *shape) for key in ("mask", "edge")} | {
            "index": np.arange(count, dtype=np.uint32)
        }
        for side in "", "authentic_":
            batch |= {
                f"{side}classes": drawn(_CLASSES + 1, *shape),
                f"{side}has_classes": np.ones(count, np.uint8),
            }
    else:
        network, optimiser = build_qnet(config.qnet, _DOMAINS), build_optimiser(config, _STEPS)
        batch = {
            "inputs": drawn(256, *shape, 3),
            "label": rng.random(count, np.float32),
            "domain": drawn(_DOMAINS, count),
        }
        params = {"qnet": jax.jit(network.init)(key, batch["inputs"][:1])["params"]}
        step = functools.partial(
            qnet_step.train_step,
            qnet_step.Recipe(network, optimiser, _STEPS, 1.0, 1.0, most),
        )

    start = {
        "config": config.to_dict(),
        "params": jax.tree.map(np.array, params),
        "batch": batch,
        "steps": _STEPS,
    }
    state, placed = optimiser.init(params), jax.device_put(batch)
    advance = devices.compile_step(step, dtype)
    traced = jax.make_jaxpr(devices.on_one_device(step, dtype, alone=True))(state, {}, placed)
    facts = {
        "gflop": operations(traced) / 1e9,
        "matrix_gflops": matrix_rate(dtype) / 1e9,
        "device": jax.devices()[0].device_kind,
    }

    def run() -> Losses:
        nonlocal state
        state, losses = advance(state, {}, placed)
        return dict(losses)

    return start, facts, run
