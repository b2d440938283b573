"""Trains Q-Net and the video detector as another project would, for test_copied_out.py.

It prints each one's loss before and after a step, and the share of its parameter arrays that the step moved.
"""

import json

import flax.linen as nn
import jax
import numpy as np
import optax

from forensics_core.layers import Conv
from qnetjax.detector import Aggregator, Detector, detector_loss
from qnetjax.qnet import QNet, alpha_schedule, qnet_loss


class TinyBackbone(nn.Module):
    @nn.compact
    def __call__(self, faces):
        return nn.tanh(Conv(4)(faces)).mean((1, 2))


def take_a_step(network, inputs, loss, optimiser):
    def objective(params):
        return loss(network.apply(params, *inputs))[0]

    params = jax.jit(network.init)(jax.random.key(0), *inputs)
    value_and_grad = jax.jit(jax.value_and_grad(objective))
    before, gradients = value_and_grad(params)
    updates, _ = jax.jit(optimiser.update)(gradients, optimiser.init(params))
    after, _ = value_and_grad(jax.jit(optax.apply_updates)(params, updates))
    moved = np.mean([np.asarray(update).any() for update in jax.tree.leaves(updates)])
    return {"before": float(before), "after": float(after), "moved": moved}


rng = np.random.default_rng(0)
faces = rng.uniform(-1, 1, (3, 4, 4, 3))
quality = take_a_step(
    QNet(TinyBackbone(), head_width=16),
    (faces, alpha_schedule(0.01)),
    lambda prediction: qnet_loss(prediction, np.array([0.1, 0.8, 0.9]), np.arange(3)),
    optax.sgd(1e-2, momentum=0.9),
)
videos = rng.uniform(-1, 1, (2, 3, 5, 4, 4, 3))
seen = np.arange(5) < np.array([[5, 2, 0], [3, 5, 4]])[..., None]
video = take_a_step(
    Detector(TinyBackbone(), Aggregator(width=8)),
    (videos, seen),
    lambda logits: detector_loss(logits, np.array([0.0, 1.0])),
    optax.adam(1e-4),
)
print(json.dumps({"Q-Net": quality, "detector": video}))
