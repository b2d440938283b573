"""Q-Net's training step.

A batch has `inputs`, `label`, `domain` (−1 for a face in none) and `run`, within which labels compare.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from forensics_core.nn import Tree
from forensics_core.nn.layers import pmean
from forensics_core.training.accumulation import accumulated
from forensics_core.training.optimisers import Optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from qnetjax.quality.network import QNet, reversal_strength


@dataclass(frozen=True)
class Recipe:
    network: QNet
    optimiser: Optimiser
    total_steps: int
    domain_weight: float
    reversal: float  # multiplies α
    micro_batch_size: int
    ranking_weight: float = 0.0


def ranking_loss(quality: jax.Array, labels: jax.Array, runs: jax.Array) -> jax.Array:
    """Logistic, over the pairs of one run, each weighted by how far apart its labels are."""
    weights = jnp.maximum(labels[:, None] - labels, 0) * (runs[:, None] == runs)
    return (weights * jax.nn.softplus(-10 * (quality[:, None] - quality))).sum() / (weights.sum() + 1e-6)


def loss_terms(network: QNet, params: Tree, batch: Arrays, alpha: jax.Array, ranked: bool = False) -> Losses:
    found: Any = network.apply({"params": params}, batch["inputs"], alpha)
    domains = jax.nn.one_hot(batch["domain"], network.domains)
    return {
        "loss_score": jnp.abs(found.quality - batch["label"]).mean(),
        "loss_domain": optax.softmax_cross_entropy(found.domain_logits, domains).mean(),
    } | ({"loss_ranking": ranking_loss(found.quality, batch["label"], batch["run"])} if ranked else {})


def train_step(
    recipe: Recipe, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
) -> tuple[TrainState, Losses]:
    alpha = recipe.reversal * reversal_strength(state.step / recipe.total_steps)

    def objective(params: dict[str, Tree], part: Arrays) -> tuple[jax.Array, Losses]:
        terms = loss_terms(recipe.network, params["qnet"], part, alpha, bool(recipe.ranking_weight))
        ranking = recipe.ranking_weight * terms.get("loss_ranking", 0)
        return terms["loss_score"] + recipe.domain_weight * terms["loss_domain"] + ranking, terms

    gradients, losses = pmean(accumulated(objective, state.params, batch, recipe.micro_batch_size), axis_name)
    return recipe.optimiser.update(state, gradients), losses | {"alpha": alpha}
