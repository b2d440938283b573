"""The training state, and how gradients are accumulated and change it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from forensics_core.config import require_choice
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree
from forensics_core.networks import STATS

Arrays = dict[str, Any]  # a batch
Losses = dict[str, jax.Array]
Objective = Callable[[Tree, Arrays], tuple[jax.Array, Tree]]
_CPU_BYTES = 2**28  # On a CPU, larger micro-batches are little faster.
_FULL_PACE_RATE = 1e-5  # Under this learning rate, a fine-tuned batch norm follows the data more slowly.
_DEVICE_SHARE = 0.6  # The rest of an accelerator's memory is for weights, the optimiser and scratch space.


class TrainState(NamedTuple):
    """What a checkpoint holds. Each dict is keyed by network, so every network has its own optimiser."""

    step: jax.Array
    params: dict[str, Tree]
    average: dict[str, Tree]  # This has moving averages, and networks taken frozen from another run.
    opt_state: dict[str, Tree]
    batch_stats: dict[str, Tree]

    @property
    def weights(self) -> dict[str, Tree]:
        """The values to predict with."""
        return self.params | self.average | ({STATS: self.batch_stats} if self.batch_stats else {})


class Optimiser:
    """Updates several networks by one Optax rule. `averaged` has the decay of each moving average.

    `stats_pace` gives, for each step, the share of their usual change that batch norms' statistics make.
    """

    def __init__(
        self,
        rule: optax.GradientTransformation,
        averaged: Mapping[str, float],
        stats_pace: optax.Schedule | None = None,
    ) -> None:
        self.rule = rule
        self._stats_pace = stats_pace
        self._decays = {name: decay for name, decay in averaged.items() if decay}

    def init(self, weights: dict[str, Tree], kept: Mapping[str, Tree] | None = None) -> TrainState:
        """Returns the first state. `kept` are the weights of networks that are saved and never change."""
        params, kept = dict(weights), dict(kept or {})
        batch_stats = params.pop(STATS, {}) | kept.pop(STATS, {})
        average = {name: jax.tree.map(jnp.copy, params[name]) for name in self._decays} | kept
        opt_state = {name: self.rule.init(values) for name, values in params.items()}
        return TrainState(jnp.zeros((), jnp.int32), params, average, opt_state, batch_stats)

    def update(self, state: TrainState, gradients: dict[str, Tree], batch_stats: Tree = None) -> TrainState:
        """Returns the state after one step down these gradients."""
        params, opt_state = {}, {}
        for name, old in state.params.items():
            updates, opt_state[name] = self.rule.update(gradients[name], state.opt_state[name], old)
            params[name] = optax.apply_updates(old, updates)
        return self.advance(state, params, opt_state, batch_stats)

    def advance(
        self, state: TrainState, params: Tree, opt_state: Tree, batch_stats: Tree = None
    ) -> TrainState:
        """Returns the next state, for a step that has applied `rule` itself."""
        average = dict(state.average)
        for name, decay in self._decays.items():
            share = jnp.maximum(1 - decay, 9 / (state.step + 10))  # The random start is forgotten quickly.
            average[name] = optax.incremental_update(params[name], state.average[name], share)
        stats = state.batch_stats | (batch_stats or {})
        if self._stats_pace:
            stats = optax.incremental_update(stats, state.batch_stats, self._stats_pace(state.step))
        return TrainState(state.step + 1, params, average, opt_state, stats)


def learning_rate(settings: ConfigDict, total_steps: int) -> optax.Schedule:
    """Warms up linearly, stays constant, and from the share `decay_from` of the run falls linearly to 0."""

    def rate(step: Any) -> jax.Array:
        warm = (step + 1) / (settings.warmup_steps + 1)
        left = (total_steps - step) / max((1 - settings.decay_from) * total_steps, 1)
        return settings.learning_rate * jnp.minimum(warm, 1) * jnp.minimum(left, 1)

    return rate


def build_optimiser(config: ConfigDict, total_steps: int, averaged: Iterable[str] = ()) -> Optimiser:
    """Builds AdamW, unless `optimiser.kind` says SGD. Adam's β1 is `beta1`, or else `momentum`."""
    settings = config.optimiser
    rate = learning_rate(settings, total_steps)
    if "kind" in settings:
        require_choice(config, "optimiser.kind", ("sgd", "adam"))
    if settings.get("kind", "adam") == "adam":
        beta1 = settings.get("beta1", settings.get("momentum"))
        rule = optax.adamw(rate, beta1, settings.get("beta2", 0.999), weight_decay=settings.weight_decay)
    else:
        rule = optax.chain(
            optax.add_decayed_weights(settings.weight_decay), optax.sgd(rate, settings.momentum)
        )
    if settings.clip_norm:
        rule = optax.chain(optax.clip_by_global_norm(settings.clip_norm), rule)
    # A trained model's statistics must not run ahead of its weights, or a rate of 0 would change its scores.
    is_trained = config.get("data", {}).get("start")
    pace = (lambda step: jnp.minimum(rate(step) / _FULL_PACE_RATE, 1)) if is_trained else None
    return Optimiser(rule, dict.fromkeys(averaged, settings.get("average_decay", 0)), pace)


def accumulate_gradients(objective: Objective, params: Tree, batch: Arrays, most: int) -> tuple[Tree, Tree]:
    """Returns the gradient and further outputs of a mean over the batch, taking `most` examples at a time.

    If `most` is 0, it takes as many as suit the device's memory.
    """
    count = len(jax.tree.leaves(batch)[0])
    most = most or max(int(count * _room() / _activation_bytes(objective, params, batch)), 1)
    size = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    gradient = jax.grad(objective, has_aux=True)
    if size == count:
        return gradient(params, batch)

    def add(total: Tree, part: Arrays) -> tuple[Tree, Tree]:
        gradients, terms = gradient(params, part)
        return jax.tree.map(lambda a, b: a + b * (size / count), total, gradients), terms

    parts = {key: array.reshape(-1, size, *array.shape[1:]) for key, array in batch.items()}
    gradients, terms = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), parts)
    return gradients, jax.tree.map(lambda each: each.mean(0), terms)


def _room() -> float:
    stats = None if on_cpu() else jax.local_devices()[0].memory_stats()
    return _DEVICE_SHARE * stats["bytes_limit"] if stats else _CPU_BYTES


def _activation_bytes(objective: Objective, params: Tree, batch: Arrays) -> int:
    """Measures what the forward pass keeps for the backward one. The compiler needs less."""
    kept = jax.eval_shape(lambda: jax.vjp(lambda p: objective(p, batch)[0], params)[1])
    return max(_bytes(kept) - _bytes(params), 1)


def _bytes(tree: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
