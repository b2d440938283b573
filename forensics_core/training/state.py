"""What a checkpoint holds, and how gradients change it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from forensics_core.nn import Tree

Losses = dict[str, jax.Array]
Mean = Callable[[Tree], Tree]  # averages over devices


class TrainState(NamedTuple):
    """Each dict is keyed by network, so every network has an optimiser of its own."""

    step: jax.Array  # updates done
    params: dict[str, Tree]
    average: dict[str, Tree]  # moving averages of weights, and networks taken frozen from another run
    moments: dict[str, Tree]

    @property
    def weights(self) -> dict[str, Tree]:
        """The values to predict with."""
        return self.params | self.average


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

    def init(self, params: dict[str, Tree], kept: Mapping[str, Tree] | None = None) -> TrainState:
        """`kept` are networks that are saved with the others and never change."""
        average = {name: jax.tree.map(jnp.copy, params[name]) for name in self._decays} | dict(kept or {})
        moments = {name: self._rule.init(values) for name, values in params.items()}
        return TrainState(jnp.zeros((), jnp.int32), params, average, moments)

    def update(self, state: TrainState, gradients: dict[str, Tree]) -> TrainState:
        params, moments, average = {}, {}, dict(state.average)
        for name, old in state.params.items():
            changes, moments[name] = self._rule.update(gradients[name], state.moments[name], old)
            params[name] = optax.apply_updates(old, changes)
        for name, decay in self._decays.items():
            share = jnp.maximum(1 - decay, 9 / (state.step + 10))  # forgets the random start quickly
            average[name] = optax.incremental_update(params[name], state.average[name], share)
        return TrainState(state.step + 1, params, average, moments)
