"""The product's own steps, on one batch of random pictures."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks.arithmetic import matrix_rate, operations
from forensics_core import devices
from forensics_core.config import load_config
from forensics_core.layers import Tree
from forensics_core.optimisers import Arrays, Losses, Optimiser, build_optimiser
from magjax import training
from qnetjax import train_qnet
from qnetjax.quality_model import build_qnet

_CLASSES, _DOMAINS, _STEPS = 10, 3, 1000


def build(
    name: str, count: int, dtype: str, most: int
) -> tuple[dict[str, Any], dict[str, Any], Callable[[], Losses]]:
    """Returns what PyTorch starts from, facts for the report, and a function that takes a step."""
    # The frameworks cannot draw the same dropout, which touches only maps of 32×32 and less.
    own = (
        {"annotator.dropout": 0.0, "retoucher.dropout": 0.0} if name == "mag" else {"micro_batch_size": most}
    )
    config = load_config(name, own | {"compute_dtype": dtype})
    optimiser = build_optimiser(config, _STEPS)
    params, batch, step = (_mag if name == "mag" else _qnet)(config, optimiser, count)

    start = {
        "config": config.to_dict(),
        "params": jax.tree.map(np.array, params),
        "batch": batch,
        "steps": _STEPS,
    }
    state, placed = optimiser.init(params), jax.device_put(batch)
    advance = devices.compile_step(step)
    facts = {
        "gflop": operations(jax.make_jaxpr(step, static_argnums=3)(state, {}, placed, None)) / 1e9,
        "matrix_gflops": matrix_rate(dtype) / 1e9,
        "device": jax.devices()[0].device_kind,
    }

    def run() -> Losses:
        nonlocal state
        state, losses = advance(state, {}, placed)
        return dict(losses)

    return start, facts, run


def _mag(config: ConfigDict, optimiser: Optimiser, count: int) -> tuple[Tree, Arrays, devices.Step]:
    rng, shape = np.random.default_rng(0), (count, config.data.size, config.data.size)
    batch: Arrays = {"index": np.arange(count, dtype=np.uint32)}
    batch |= {key: rng.integers(256, size=(*shape, 3), dtype=np.uint8) for key in ("spliced", "authentic")}
    batch |= {key: rng.integers(2, size=shape, dtype=np.uint8) for key in ("mask", "edge")}
    for side in "", "authentic_":
        batch[f"{side}classes"] = rng.integers(_CLASSES + 1, size=shape, dtype=np.uint8)
        batch[f"{side}has_classes"] = np.ones(count, np.uint8)
    mag = training.build_mag(config, _CLASSES, config.compute_dtype)
    params = jax.jit(lambda key: mag.init(key, config.data.size))(jax.random.key(0))
    return params, batch, training.build_step(mag, optimiser, training.splice_batch, config.seed)


def _qnet(config: ConfigDict, optimiser: Optimiser, count: int) -> tuple[Tree, Arrays, devices.Step]:
    rng = np.random.default_rng(0)
    batch: Arrays = {
        "inputs": rng.integers(256, size=(count, config.data.size, config.data.size, 3), dtype=np.uint8),
        "label": rng.random(count, np.float32),
        "domain": rng.integers(_DOMAINS, size=count, dtype=np.uint8),
    }
    network = build_qnet(config.qnet, _DOMAINS, config.compute_dtype)
    params = {"qnet": jax.jit(network.init)(jax.random.key(0), batch["inputs"][:1])["params"]}
    return params, batch, functools.partial(train_qnet.train_step, network, optimiser, config, _STEPS)
