"""CycleGAN's step. As in MAG's, all gradients are taken at the same parameters."""

import functools
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from ml_collections import ConfigDict

from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes
from forensics_core.nn.networks import STATS
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import Optimiser
from forensics_core.training.state import Arrays, Losses, Mean, TrainState
from magjax.networks.patchgan import PatchGan
from magjax.translation.translators import build_translator

_SIDES = ("retro", "modern")  # each has a generator `to_<side>`, a `<side>_critic` and a pool


def swap_with_pool(
    pool: jax.Array, fakes: jax.Array, indices: jax.Array, keys: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The new pool, and what the critic sees. Once the pool is full, half the fakes swap with an old one."""

    def one(pool: jax.Array, example: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        fake, index, key = example
        filling = index < len(pool)
        drawn = jax.random.randint(key, (), 0, 2 * len(pool))
        slot, swaps = jnp.where(filling, index, drawn % len(pool)), ~filling & (drawn < len(pool))
        old = pool[slot]
        return pool.at[slot].set(jnp.where(filling | swaps, fake, old)), jnp.where(swaps, old, fake)

    return jax.lax.scan(one, pool, (fakes, indices.astype(jnp.int32), keys))


@dataclass(frozen=True)
class CycleGan:
    config: ConfigDict
    optimiser: Optimiser

    @property
    def generator(self) -> nn.Module:
        return build_translator(self.config)

    def init(self, key: jax.Array, frozen: Tree) -> TrainState:
        """The pools lie with the optimiser's moments: in every checkpoint, and in no export."""
        x = jnp.zeros((1, self.config.data.size, self.config.data.size, 3))
        modules = {f"to_{side}": self.generator for side in _SIDES}
        modules |= {f"{side}_critic": PatchGan(self.config.discriminator.width) for side in _SIDES}
        made = {}
        for (name, module), own in zip(modules.items(), jax.random.split(key, len(modules)), strict=True):
            y, made[name] = networks.init(module, own, frozen, x, start=networks.starting_variables(module))
            if name.startswith("to_"):
                networks.require_shape(module, y, *x.shape)
        state = self.optimiser.init(networks.weights_of(made))
        pools = {side: jnp.zeros((self.config.pool_size, *x.shape[1:])) for side in _SIDES}
        return state._replace(moments=state.moments | {"pools": pools})

    def step(self, state: TrainState, frozen: Tree, batch: Arrays, mean: Mean) -> tuple[TrainState, Losses]:
        real = {"modern": from_bytes(batch["spliced"]), "retro": from_bytes(batch["authentic"])}
        objective = functools.partial(self._generators_loss, state, frozen, real, batch["index"])
        gradients, (terms, fakes, stats) = jax.grad(objective, has_aux=True)(state.params)
        pools = {}
        for number, side in enumerate(_SIDES):
            pool, name = state.moments["pools"][side], f"{side}_critic"
            pools[side], seen = self._pooled(pool, fakes[side], batch["index"], number, mean)
            loss_and_gradient = jax.value_and_grad(self._critic_loss)
            terms[name], gradients[name] = loss_and_gradient(state.params[name], real[side], seen)
        state = self.optimiser.update(state, *mean((gradients, stats)))
        losses = {f"loss_{name}": value for name, value in mean(terms).items()}
        return state._replace(moments=state.moments | {"pools": pools}), losses

    def _generators_loss(
        self, state: TrainState, frozen: Tree, real: Arrays, indices: jax.Array, params: Tree
    ) -> tuple[jax.Array, Tree]:
        passes: dict[str, list[Tree]] = {f"to_{side}": [] for side in _SIDES}
        keys = example_keys(self.config.seed, indices)

        def to(side: str, x: jax.Array) -> Any:
            variables = networks.variables_of(params | {STATS: state.batch_stats}, f"to_{side}", frozen)
            own = jax.vmap(jax.random.fold_in, (0, None))(keys, 2 + sum(map(len, passes.values())))
            y, stats = networks.apply_training(self.generator, variables, own, x)
            passes[f"to_{side}"].append(stats)
            return y

        terms, fakes, total = {}, {}, jnp.zeros(())
        for side, other in (_SIDES, _SIDES[::-1]):
            fakes[side] = to(side, real[other])
            found = {
                "fool": self._distance(stop_gradient(params[f"{side}_critic"]), fakes[side], 1),
                "cycle": jnp.abs(to(other, fakes[side]) - real[other]).mean(),
                "identity": jnp.abs(to(side, real[side]) - real[side]).mean(),
            }
            for term in (term for term in found if self.config.loss[term]):
                terms[f"{term}_to_{side}"] = found[term]
                total += self.config.loss[term] * found[term]
        return total, (terms, fakes, networks.mean_stats(passes))

    def _critic_loss(self, params: Tree, real: jax.Array, fake: jax.Array) -> jax.Array:
        return (self._distance(params, real, 1) + self._distance(params, fake, 0)) / 2

    def _distance(self, params: Tree, images: jax.Array, target: float) -> jax.Array:
        """The least-squares GAN loss."""
        logits: Any = PatchGan(self.config.discriminator.width).apply({"params": params}, images)
        return jnp.square(logits - target).mean()

    def _pooled(
        self, pool: jax.Array, fakes: jax.Array, indices: jax.Array, side: int, mean: Mean
    ) -> tuple[jax.Array, jax.Array]:
        """Every device passes the whole batch through its copy of the pool, so the copies stay alike."""
        size = self.config.batch_size
        rows = indices % size
        everyone = mean(jnp.zeros((size, *fakes.shape[1:])).at[rows].set(fakes)) * (size // len(fakes))
        numbers = indices[0] - rows[0] + jnp.arange(size, dtype=indices.dtype)
        keys = jax.vmap(jax.random.fold_in, (0, None))(example_keys(self.config.seed, numbers), side)
        pool, seen = swap_with_pool(pool, everyone, numbers, keys)
        return pool, seen[rows]
