"""How gradients change the state."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from forensics_core.config import require_choice
from forensics_core.nn import Tree
from forensics_core.nn.networks import STATS
from forensics_core.training.state import TrainState


def learning_rate(settings: ConfigDict, total_steps: int) -> optax.Schedule:
    """A linear warm-up, then constant, then from `decay_from` of the run a straight line towards 0."""

    def rate(step: Any) -> jax.Array:
        warm = (step + 1) / (settings.warmup_steps + 1)
        left = (total_steps - step) / max((1 - settings.decay_from) * total_steps, 1)
        return settings.learning_rate * jnp.minimum(warm, 1) * jnp.minimum(left, 1)

    return rate


class Optimiser:
    """Updates several networks by one rule, and averages the weights of some."""

    def __init__(self, rule: optax.GradientTransformation, averaged: Mapping[str, float]) -> None:
        self._rule = rule
        self._decays = {name: decay for name, decay in averaged.items() if decay}

    def init(self, weights: dict[str, Tree], kept: Mapping[str, Tree] | None = None) -> TrainState:
        """`kept` are the weights of networks that are saved with the others and never change."""
        params, kept = dict(weights), dict(kept or {})
        batch_stats = params.pop(STATS, {}) | kept.pop(STATS, {})
        average = {name: jax.tree.map(jnp.copy, params[name]) for name in self._decays} | kept
        moments = {name: self._rule.init(values) for name, values in params.items()}
        return TrainState(jnp.zeros((), jnp.int32), params, average, moments, batch_stats)

    def update(self, state: TrainState, gradients: dict[str, Tree], batch_stats: Tree = None) -> TrainState:
        params, moments, average = {}, {}, dict(state.average)
        for name, old in state.params.items():
            changes, moments[name] = self._rule.update(gradients[name], state.opt_state[name], old)
            params[name] = optax.apply_updates(old, changes)
        for name, decay in self._decays.items():
            share = jnp.maximum(1 - decay, 9 / (state.step + 10))  # forgets the random start quickly
            average[name] = optax.incremental_update(params[name], state.average[name], share)
        return TrainState(state.step + 1, params, average, moments, state.batch_stats | (batch_stats or {}))


def build_optimiser(config: ConfigDict, total_steps: int, averaged: Iterable[str] = ()) -> Optimiser:
    """Adam unless `optimiser.kind` says otherwise. Its β1 is `beta1`, or else `momentum`."""
    settings = config.optimiser
    rate, decay = learning_rate(settings, total_steps), settings.weight_decay
    if "kind" in settings:
        require_choice(config, "optimiser.kind", ("sgd", "adam"))
    if settings.get("kind", "adam") == "adam":
        betas = settings.get("beta1", settings.get("momentum")), settings.get("beta2", 0.999)
        rule = optax.adamw(rate, *betas, weight_decay=decay)
    else:
        rule = optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, settings.momentum))
    if settings.clip_norm:
        rule = optax.chain(optax.clip_by_global_norm(settings.clip_norm), rule)
    return Optimiser(rule, dict.fromkeys(averaged, settings.get("average_decay", 0)))
