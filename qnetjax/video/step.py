"""The video detector's training step. A batch is of `bags.padded` examples."""

import functools
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from ml_collections import ConfigDict
from optax import sigmoid_binary_cross_entropy

from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import pmean
from forensics_core.nn.networks import STATS
from forensics_core.training.accumulation import accumulated
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import Optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from qnetjax.video.aggregators import Logits, aggregate
from qnetjax.video.encoders import inputs_of


@dataclass(frozen=True)
class Detector:
    encoder: nn.Module | None  # None if it is frozen, and the batch holds its features
    aggregator: nn.Module

    def init(self, key: jax.Array, frozen: Tree, example: Arrays, start: Tree = None) -> dict[str, Tree]:
        """`start` has the encoder's pretrained variables."""
        made, x, (first, second) = {}, example["faces"][0], jax.random.split(key)
        if self.encoder:
            inputs = inputs_of(self.encoder, x)
            x, made["encoder"] = networks.init(self.encoder, first, frozen, inputs, start=start)
            networks.require_shape(self.encoder, x, len(inputs), None)
        seen = jnp.ones((1, len(x)), bool)
        _, made["aggregator"] = networks.init(self.aggregator, second, {}, x[None], seen, method=aggregate)
        return networks.weights_of(made)

    def predict(self, weights: dict[str, Tree], frozen: Tree, batch: Arrays) -> Logits:
        x, seen = batch["faces"], batch["seen"]
        if self.encoder:
            variables = networks.variables_of(weights, "encoder", frozen)
            x = _by_frame(networks.apply(self.encoder, variables, inputs_of(self.encoder, x)), seen)
        variables = networks.variables_of(weights, "aggregator")
        return jax.vmap(functools.partial(networks.apply, self.aggregator, variables, method=aggregate))(
            x, seen
        )

    def train(self, weights: dict[str, Tree], frozen: Tree, batch: Arrays, seed: int) -> tuple[Logits, Tree]:
        """As `predict`, with dropout, and with the new batch statistics."""
        x, seen, stats = batch["faces"], batch["seen"], {}
        keys = jax.vmap(lambda key: jax.random.split(key, seen[0].size))(example_keys(seed, batch["index"]))
        if self.encoder:
            variables = networks.variables_of(weights, "encoder", frozen)
            inputs = inputs_of(self.encoder, x)
            own = keys.ravel()[:: seen.size // len(inputs)]
            x, stats["encoder"] = networks.apply_training(self.encoder, variables, own, inputs)
            x = _by_frame(x, seen)
        one = functools.partial(
            networks.apply_training, self.aggregator, networks.variables_of(weights, "aggregator")
        )
        logits, each = jax.vmap(functools.partial(one, method=aggregate, axes=["bags"]), axis_name="bags")(
            keys, x, seen
        )
        stats["aggregator"] = jax.tree.map(lambda values: values.mean(0), each)
        return logits, {name: values for name, values in stats.items() if values}


def _by_frame(x: jax.Array, seen: jax.Array) -> jax.Array:
    """From the features of faces or of clips to (B, K, T, D)."""
    return jnp.broadcast_to(x.reshape(*seen.shape[:2], -1, x.shape[-1]), (*seen.shape, x.shape[-1]))


def loss_terms(logits: Logits, batch: Arrays) -> Losses:
    """The paper's sparsity term, ‖a‖₁, is always 1 after a softmax, so the entropy of a stands in for it."""
    labels = batch["track_labels"]
    known, tracks = labels >= 0, sigmoid_binary_cross_entropy(logits.tracks, labels)
    if logits.patches is not None:
        frames = sigmoid_binary_cross_entropy(logits.patches, labels[..., None, None]).mean(3)
        tracks = (frames * batch["seen"]).sum(2) / jnp.maximum(batch["seen"].sum(2), 1)
    return {
        "video": sigmoid_binary_cross_entropy(logits.video, batch["label"]).mean(),
        "track": (jnp.where(known, tracks, 0).sum(1) / jnp.maximum(known.sum(1), 1)).mean(),
        "entropy": entr(logits.attention + 1e-12).sum(1).mean(),
    }


def train_step(
    detector: Detector,
    optimiser: Optimiser,
    config: ConfigDict,
    state: TrainState,
    frozen: Tree,
    batch: Arrays,
    axis_name: str | None,
) -> tuple[TrainState, Losses]:
    def objective(params: dict[str, Tree], part: Arrays) -> tuple[jax.Array, Tree]:
        logits, stats = detector.train(params | {STATS: state.batch_stats}, frozen, part, config.seed)
        terms = {name: value for name, value in loss_terms(logits, part).items() if config.loss[name]}
        total = jnp.sum(jnp.array([config.loss[name] * value for name, value in terms.items()]))
        return total, (terms, stats)

    gradients, (terms, stats) = pmean(
        accumulated(objective, state.params, batch, config.micro_batch_size), axis_name
    )
    return optimiser.update(state, gradients, stats), {f"loss_{name}": value for name, value in terms.items()}
