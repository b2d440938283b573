"""The video detector's training step. A batch is of `bags.padded` examples."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from ml_collections import ConfigDict
from optax import sigmoid_binary_cross_entropy

from forensics_core.nn import Tree
from forensics_core.training.devices import example_keys
from forensics_core.training.state import Losses, Mean, Optimiser, TrainState
from qnetjax.optimising import Arrays, accumulated
from qnetjax.video.aggregation import Aggregator, Logits
from qnetjax.video.encoders import Encoder


@dataclass(frozen=True)
class Detector:
    encoder: Encoder | None  # None if it is frozen, and the batch holds its features
    aggregator: Aggregator

    def init(self, key: jax.Array, frozen: Tree, example: Arrays) -> dict[str, Tree]:
        params, x, (first, second) = {}, example["faces"][0, :1], jax.random.split(key)
        if self.encoder:
            x, made = self.encoder.apply(frozen, x, rngs={"params": first}, mutable="params")
            params["encoder"] = made.get("params", {})
        return params | {
            "aggregator": self.aggregator.init(second, x[None], jnp.ones((1, 1), bool))["params"]
        }

    def judge(self, params: dict[str, Tree], frozen: Tree, batch: Arrays, seed: int | None = None) -> Tree:
        """A `Logits` for each bag. A `seed` switches dropout on."""
        x, seen = batch["faces"], batch["seen"]
        if self.encoder:
            keys = None
            if seed is not None:
                keys = jax.vmap(lambda key: jax.random.split(key, seen[0].size))(
                    example_keys(seed, batch["index"])
                )
            faces, variables = x.reshape(-1, *x.shape[3:]), {"params": params["encoder"], **frozen}
            found: Tree = self.encoder.apply(variables, faces, None if keys is None else keys.ravel())
            x = found.reshape(*seen.shape, -1)
        return jax.vmap(self.aggregator.apply, (None, 0, 0))({"params": params["aggregator"]}, x, seen)


def loss_terms(verdict: Logits, batch: Arrays) -> Losses:
    """The paper's sparsity term, ‖a‖₁, is always 1 after a softmax, so the entropy of a stands in for it."""
    known = batch["track_labels"] >= 0
    tracks = jnp.where(known, sigmoid_binary_cross_entropy(verdict.tracks, batch["track_labels"]), 0)
    return {
        "video": sigmoid_binary_cross_entropy(verdict.video, batch["label"]).mean(),
        "track": (tracks.sum(1) / jnp.maximum(known.sum(1), 1)).mean(),
        "entropy": entr(verdict.attention + 1e-12).sum(1).mean(),
    }


def train_step(
    detector: Detector,
    optimiser: Optimiser,
    config: ConfigDict,
    state: TrainState,
    frozen: Tree,
    batch: Arrays,
    mean: Mean,
) -> tuple[TrainState, Losses]:
    def objective(params: dict[str, Tree], part: Arrays) -> tuple[jax.Array, Losses]:
        terms = loss_terms(detector.judge(params, frozen, part, config.seed), part)
        terms = {name: value for name, value in terms.items() if config.loss[name]}
        return jnp.sum(jnp.array([config.loss[name] * value for name, value in terms.items()])), terms

    gradients, terms = mean(accumulated(objective, state.params, batch, config.micro_batch_size))
    return optimiser.update(state, gradients), {f"loss_{name}": value for name, value in terms.items()}
