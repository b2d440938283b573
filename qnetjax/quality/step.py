"""Q-Net's training step."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from forensics_core.state import Losses, Mean, Optimiser, State, Tree
from qnetjax.quality.network import QNet, reversal_strength

Arrays = dict[str, Any]  # `inputs`, `label` and `domain`, which is −1 for a face that is in no domain


@dataclass(frozen=True)
class Recipe:
    network: QNet
    optimiser: Optimiser
    total_steps: int
    domain_weight: float
    reversal: float  # multiplies α
    micro_batch_size: int


def loss_terms(network: QNet, params: Tree, batch: Arrays, alpha: jax.Array) -> Losses:
    found: Any = network.apply({"params": params}, batch["inputs"], alpha)
    domains = jax.nn.one_hot(batch["domain"], network.domains)
    return {
        "loss_score": jnp.abs(found.quality - batch["label"]).mean(),
        "loss_domain": optax.softmax_cross_entropy(found.domain_logits, domains).mean(),
    }


def train_step(recipe: Recipe, state: State, frozen: Tree, batch: Arrays, mean: Mean) -> tuple[State, Losses]:
    """Gradients are summed over micro-batches, so memory does not grow with the batch."""
    alpha = recipe.reversal * reversal_strength(state.step / recipe.total_steps)
    count = len(batch["label"])
    size = next(size for size in range(min(recipe.micro_batch_size, count), 0, -1) if count % size == 0)

    def objective(params: dict[str, Tree], part: Arrays) -> tuple[jax.Array, Losses]:
        terms = loss_terms(recipe.network, params["qnet"], part, alpha)
        return (terms["loss_score"] + recipe.domain_weight * terms["loss_domain"]) * size / count, terms

    def accumulate(total: Tree, part: Arrays) -> tuple[Tree, Losses]:
        gradients, terms = jax.grad(objective, has_aux=True)(state.params, part)
        return jax.tree.map(jnp.add, total, gradients), terms

    parts = {key: array.reshape(-1, size, *array.shape[1:]) for key, array in batch.items()}
    gradients, terms = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, state.params), parts)
    gradients, losses = mean((gradients, jax.tree.map(jnp.mean, terms)))
    return recipe.optimiser.update(state, gradients), losses | {"alpha": alpha}
