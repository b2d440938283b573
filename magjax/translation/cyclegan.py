"""CycleGAN's step. As in MAG's, all gradients are taken at the same parameters."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from ml_collections import ConfigDict

from forensics_core.nn import Tree
from forensics_core.nn.layers import from_bytes
from forensics_core.training.devices import example_keys
from forensics_core.training.state import Losses, Mean, Optimiser, TrainState
from magjax.networks.patchgan import PatchGan
from magjax.training.step import Arrays
from magjax.translation.resnet import ResNetGenerator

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
    def generator(self) -> ResNetGenerator:
        return ResNetGenerator(**self.config.generator)

    def init(self, key: jax.Array, frozen: Tree) -> TrainState:
        """The pools lie with the optimiser's moments: in every checkpoint, and in no export."""
        x = jnp.zeros((1, self.config.data.size, self.config.data.size, 3))
        networks: dict[str, Any] = {f"to_{side}": self.generator for side in _SIDES}
        networks |= {f"{side}_critic": PatchGan(self.config.discriminator.width) for side in _SIDES}
        keys = jax.random.split(key, len(networks))
        state = self.optimiser.init(
            {n: networks[n].init(k, x)["params"] for n, k in zip(networks, keys, strict=True)}
        )
        pools = {side: jnp.zeros((self.config.pool_size, *x.shape[1:])) for side in _SIDES}
        return state._replace(moments=state.moments | {"pools": pools})

    def step(self, state: TrainState, frozen: Tree, batch: Arrays, mean: Mean) -> tuple[TrainState, Losses]:
        real = {"modern": from_bytes(batch["spliced"]), "retro": from_bytes(batch["authentic"])}
        gradients, (terms, fakes) = jax.grad(self._generators_loss, has_aux=True)(state.params, real)
        pools = {}
        for number, side in enumerate(_SIDES):
            pool, name = state.moments["pools"][side], f"{side}_critic"
            pools[side], seen = self._pooled(pool, fakes[side], batch["index"], number, mean)
            loss_and_gradient = jax.value_and_grad(self._critic_loss)
            terms[name], gradients[name] = loss_and_gradient(state.params[name], real[side], seen)
        state = self.optimiser.update(state, mean(gradients))
        losses = {f"loss_{name}": value for name, value in mean(terms).items()}
        return state._replace(moments=state.moments | {"pools": pools}), losses

    def _generators_loss(self, params: Tree, real: Arrays) -> tuple[jax.Array, tuple[Losses, Arrays]]:
        def to(side: str, x: jax.Array) -> Any:
            return self.generator.apply({"params": params[f"to_{side}"]}, x)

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
        return total, (terms, fakes)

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
