"""A known answer for Q-Net's gradient reversal, with SGD.

A face's features have a noisy cue to its quality that all generators share, and its generator's own mark. In
training the mark's strength gives the label away exactly, and in the test it says nothing.

Every generator has every label, as in Q-Net's data. If a generator's name alone were the label, features that
hide the one would have to hide the other.
"""

import functools

import jax
import numpy as np
from numpy.random import Generator

from benchmarks.known_answers import Row
from forensics_core import devices
from forensics_core.config import load_config
from forensics_core.optimisers import Arrays, build_optimiser
from input_pipeline.faces.generated import BEST_LABEL
from qnetjax.quality_metrics import pair_agreement
from qnetjax.quality_model import build_qnet
from qnetjax.train_qnet import train_step

_DOMAINS, _CUE_NOISE = 3, 0.15
# With a mark of 1.5 the domain head is sure before α has risen, and leaves no gradient to reverse.
_MARK = 0.5
_SETTINGS = {
    "num_steps": 3000,
    "batch_size": 32,
    "micro_batch_size": 32,
    "qnet.backbone": "dinov2",  # Its trained part is one dense layer and a norm, on given features.
    "qnet.head_width": 16,
    "optimiser.learning_rate": 6e-3,
    "optimiser.decay_from": 0.5,
}


def faces(count: int, rng: Generator, telling: bool) -> Arrays:
    """Makes a batch. The marks point three ways in one plane, so no direction in it serves all generators."""
    labels, unrelated = BEST_LABEL * rng.integers(10, size=(2, count)) / 9
    domains = rng.integers(_DOMAINS, size=count)
    angles, strengths = 2 * np.pi * domains / _DOMAINS, _MARK * (0.2 + (labels if telling else unrelated))
    cues = labels - BEST_LABEL / 2 + rng.normal(0, _CUE_NOISE, count)
    inputs = np.column_stack([cues, strengths * np.cos(angles), strengths * np.sin(angles), np.ones(count)])
    return {"inputs": inputs.astype(np.float32), "label": labels.astype(np.float32), "domain": domains}


def agreement(reversal: float, seed: int) -> float:
    """Trains the paper's config with this factor on α, and returns the pair agreement in the test."""
    config, rng = load_config("qnet", _SETTINGS | {"loss.reversal": reversal}), np.random.default_rng(seed)
    network, optimiser = build_qnet(config.qnet, _DOMAINS), build_optimiser(config, config.num_steps)
    test = faces(2000, rng, telling=False)
    state = optimiser.init({"qnet": jax.jit(network.init)(jax.random.key(seed), test["inputs"])["params"]})
    step = devices.compile_step(functools.partial(train_step, network, optimiser, config, config.num_steps))
    for _ in range(config.num_steps):
        state, _ = step(state, {}, faces(config.batch_size, rng, telling=True))
    scores = jax.jit(network.apply)({"params": state.weights["qnet"]}, test["inputs"]).quality
    return pair_agreement(np.ones((1, len(scores))), np.asarray(scores), test["label"]).item()


def reversal(seed: int) -> list[Row]:
    """The domain's mark gives the label away in training, and not in the test."""
    return [
        Row("gradient reversal, with SGD", "pair agreement", agreement(1, seed), 0.9, agreement(0, seed), 0.7)
    ]


TASKS = {"reversal": reversal}
