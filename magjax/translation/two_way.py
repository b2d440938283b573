"""The step that CycleGAN, UNIT and AGGAN share, and the loss terms of each.

Each domain has a translator `to_<domain>`, a least-squares `<domain>_critic` and, with `pool_size`, a pool of
earlier fakes. As in MAG's step, all gradients are taken at the same parameters.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from forensics_core import networks
from forensics_core.devices import example_keys
from forensics_core.layers import Tree, fold_in, from_uint8, pmean
from forensics_core.optimisers import Arrays, Losses, Optimiser, TrainState
from magjax.short_runs import build_critic
from magjax.translation import build_translator
from magjax.translation.models import AgganCritic, MultiScaleCritic

DOMAINS = ("retro", "modern")
Translate = Callable[..., Any]  # It applies a translator in training, or the method that it is given by name.


class OneWay(NamedTuple):
    """What translating in one direction gives: terms without their weights, and the critic's two inputs."""

    terms: Losses
    fake: jax.Array
    real: jax.Array


@dataclass(frozen=True)
class TwoWay(ABC):
    """Trains a translator for each direction. A subclass gives the critic and the terms."""

    config: ConfigDict
    optimiser: Optimiser
    epoch: int  # This is the number of examples in an epoch.

    recipe: ClassVar[str]  # This names its shipped config.
    terms: ClassVar[tuple[str, ...]]  # These are the translators' terms, each with a weight under `loss`.
    critic_channels: ClassVar[int] = 3
    critic_weight: ClassVar[float] = 0.5

    @property
    def translator(self) -> nn.Module:
        """The network of either direction."""
        return build_translator(self.config, self.config.compute_dtype)

    @property
    @abstractmethod
    def critic(self) -> nn.Module:
        """The discriminator of either domain."""

    @abstractmethod
    def one_way(self, there: Translate, back: Translate, source: jax.Array, target: jax.Array) -> OneWay:
        """Translates `source` into the domain of the unpaired `target` with `there`."""

    def judge(self, params: Tree, inputs: jax.Array, step: jax.Array) -> Any:
        """Returns the critic's patch scores: an array, or one for each scale."""
        return self.critic.apply({"params": params}, inputs)

    def init(self, key: jax.Array, frozen: Tree) -> TrainState:
        """Returns the first state. The pools are in `opt_state`: in every checkpoint, and in no export."""
        translator, size = self.translator, self.config.data.size
        images = jnp.zeros((1, size, size, 3))
        critic_inputs = jnp.zeros((1, size, size, self.critic_channels))
        start = networks.starting_variables(translator)

        def draw(translator_key: jax.Array, critic_key: jax.Array) -> Tree:
            outputs, variables = networks.init(translator, translator_key, frozen, images, start=start)
            networks.require_shape(translator, outputs, *images.shape)
            return variables, networks.init(self.critic, critic_key, {}, critic_inputs)[1]

        made, keys = {}, jax.random.split(key, 4)
        for domain, both in zip(DOMAINS, _map_both(draw, zip(keys[:2], keys[2:], strict=True)), strict=True):
            made[f"to_{domain}"], made[f"{domain}_critic"] = both
        if self.config.generator.get("same_start"):
            made["to_modern"] = jax.tree.map(jnp.copy, made["to_retro"])
        state = self.optimiser.init(networks.weights_of(made))
        if "pool_size" not in self.config:
            return state
        pools = {domain: jnp.zeros((self.config.pool_size, *critic_inputs.shape[1:])) for domain in DOMAINS}
        return state._replace(opt_state=state.opt_state | {"pools": pools})

    def step(
        self, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        """Takes one step of both translators and both critics."""
        images = [from_uint8(batch[domain]) for domain in DOMAINS]
        weights = state.params | {networks.STATS: state.batch_stats}
        translators = [networks.variables_of(weights, f"to_{domain}") for domain in DOMAINS]
        critics = [state.params[f"{domain}_critic"] for domain in DOMAINS]
        directions = _map_both(
            functools.partial(self._translator_gradients, state.step, frozen, batch["index"], axis_name),
            [(n, (translators[n], translators[1 - n]), critics[n], images[1 - n], images[n]) for n in (0, 1)],
        )

        terms: Losses = {}
        gradients, stats, pools, critic_cases = {}, {}, {}, []
        for n, domain in enumerate(DOMAINS):
            # A translator is `there` in its own direction, and `back` in the other.
            (as_there, _), (stats_there, _), (own_terms, fake, real) = directions[n]
            (_, as_back), (_, stats_back), _ = directions[1 - n]
            gradients[f"to_{domain}"] = jax.tree.map(jnp.add, as_there, as_back)
            stats[f"to_{domain}"] = stats_there + stats_back
            terms |= {f"{name}_to_{domain}": value for name, value in own_terms.items()}
            if "pools" in state.opt_state:
                pool = state.opt_state["pools"][domain]
                pools[domain], fake = self._through_pool(pool, fake, batch["index"], n, axis_name)
            critic_cases.append((critics[n], real, fake))

        critic_gradients = jax.value_and_grad(functools.partial(self._critic_loss, step=state.step))
        for domain, found in zip(DOMAINS, _map_both(critic_gradients, critic_cases), strict=True):
            terms[f"{domain}_critic"], gradients[f"{domain}_critic"] = found
        state = self.optimiser.update(state, *pmean((gradients, networks.mean_stats(stats)), axis_name))
        if pools:
            state = state._replace(opt_state=state.opt_state | {"pools": pools})
        return state, {f"loss_{name}": value for name, value in pmean(terms, axis_name).items()}

    def _translator_gradients(
        self,
        step: jax.Array,
        frozen: Tree,
        indices: jax.Array,
        axis_name: str | None,
        direction: jax.Array,
        pair: Tree,
        critic: Tree,
        *images: jax.Array,
    ) -> tuple[Tree, Tree, OneWay]:
        """Returns one direction's gradients and batch statistics for `there` and `back`, and what it made."""
        translator, keys = self.translator, example_keys(self.config.seed, indices)

        def objective(params: Tree) -> tuple[jax.Array, Tree]:
            passes: tuple[list[Tree], ...] = [], []

            def run(which: int, x: jax.Array, name: str = "__call__") -> Any:
                use = 2 + direction + 2 * sum(map(len, passes))  # The pools have the uses 0 and 1.
                variables = pair[which] | {"params": params[which], **frozen}
                method = getattr(type(translator), name)
                y, stats = networks.apply_training(
                    translator, variables, fold_in(keys, use), x, axis_name=axis_name, method=method
                )
                passes[which].append(stats)
                return y

            terms, fake, real = self.one_way(functools.partial(run, 0), functools.partial(run, 1), *images)
            terms["fool"] = _least_squares(self.judge(critic, fake, step), 1)
            terms = {name: value for name, value in terms.items() if self.config.loss[name]}
            total = sum((self.config.loss[name] * value for name, value in terms.items()), jnp.zeros(()))
            return total, (passes, OneWay(terms, fake, real))

        gradients, (passes, made) = jax.grad(objective, has_aux=True)([each["params"] for each in pair])
        return gradients, passes, made

    def _critic_loss(self, params: Tree, real: jax.Array, fake: jax.Array, step: jax.Array) -> jax.Array:
        targets = (jnp.arange(2 * len(real)) < len(real)).reshape(-1, 1, 1, 1)
        scores = self.judge(params, jnp.concatenate([real, fake]), step)
        return 2 * self.critic_weight * _least_squares(scores, targets)

    def _through_pool(
        self, pool: jax.Array, fakes: jax.Array, indices: jax.Array, use: int, axis_name: str | None
    ) -> tuple[jax.Array, jax.Array]:
        """Every device passes the whole batch through its copy of the pool, so that the copies stay alike."""
        size = self.config.batch_size
        rows = indices % size
        own_rows = jnp.zeros((size, *fakes.shape[1:])).at[rows].set(fakes)
        whole_batch = pmean(own_rows, axis_name) * (size // len(fakes))
        numbers = indices[0] - rows[0] + jnp.arange(size, dtype=indices.dtype)
        keys = fold_in(example_keys(self.config.seed, numbers), use)
        pool, seen = swap_with_pool(pool, whole_batch, numbers, keys)
        return pool, seen[rows]


def swap_with_pool(
    pool: jax.Array, fakes: jax.Array, indices: jax.Array, keys: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the new pool, and what the critic sees: once the pool is full, old fakes for half the new."""

    def one(pool: jax.Array, example: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        fake, index, key = example
        filling = index < len(pool)
        drawn = jax.random.randint(key, (), 0, 2 * len(pool))
        slot = jnp.where(filling, index, drawn % len(pool))
        swaps = ~filling & (drawn < len(pool))
        old = pool[slot]
        return pool.at[slot].set(jnp.where(filling | swaps, fake, old)), jnp.where(swaps, old, fake)

    return jax.lax.scan(one, pool, (fakes, indices.astype(jnp.int32), keys))


def _map_both(work: Callable[..., Tree], arguments: Iterable[tuple[Tree, ...]]) -> list[Tree]:
    """Loops over two calls on the device, so that one is compiled and only its activations are held."""
    found = jax.lax.map(lambda own: work(*own), jax.tree.map(lambda *x: jnp.stack(x), *arguments))
    return [jax.tree.map(lambda x, n=n: x[n], found) for n in (0, 1)]


def _least_squares(scores: Tree, target: Any) -> jax.Array:
    """Returns the least-squares GAN loss, summed over scales."""
    return jnp.array([jnp.square(each - target).mean() for each in jax.tree.leaves(scores)]).sum()


class CycleGan(TwoWay):
    """CycleGAN's cycle and identity losses, which also train users' translators."""

    recipe = "cyclegan"
    terms = ("fool", "cycle", "identity")

    @property
    def critic(self) -> nn.Module:
        return build_critic(self.config.discriminator, self.config.compute_dtype)

    def one_way(self, there: Translate, back: Translate, source: jax.Array, target: jax.Array) -> OneWay:
        fake = there(source)
        terms = {"cycle": abs(back(fake) - source).mean(), "identity": abs(there(target) - target).mean()}
        return OneWay(terms, fake, target)


class Unit(TwoWay):
    """UNIT's losses. A domain's VAE is the encoder that leaves it and the decoder that returns to it."""

    recipe = "unit"
    terms = ("fool", "reconstruction", "kl", "cycle", "cycle_kl")
    critic_weight = 1.0

    @property
    def critic(self) -> nn.Module:
        return networks.build(MultiScaleCritic, self.config.discriminator, self.config.compute_dtype)

    def one_way(self, there: Translate, back: Translate, source: jax.Array, target: jax.Array) -> OneWay:
        mean, latent = there(source, "encode")
        fake = there(latent, "decode")
        fake_mean, fake_latent = back(fake, "encode")
        terms = {
            "reconstruction": abs(back(latent, "decode") - source).mean(),
            "cycle": abs(back(fake_latent, "decode") - source).mean(),
            # With unit variance, the KL divergence from N(0, I) is the squared mean, up to a factor.
            "kl": (mean**2).mean(),
            "cycle_kl": (fake_mean**2).mean(),
        }
        return OneWay(terms, fake, target)


class Aggan(TwoWay):
    """AGGAN's losses. After `attention.epochs`, attention is frozen and the critics see what it picks."""

    recipe = "aggan"
    terms = ("fool", "cycle")
    critic_channels = 4

    @property
    def critic(self) -> nn.Module:
        settings = {**self.config.discriminator, **self.config.attention}
        return networks.build(AgganCritic, settings, self.config.compute_dtype)

    def one_way(self, there: Translate, back: Translate, source: jax.Array, target: jax.Array) -> OneWay:
        fake, attention = there(source, "paint")
        real = jnp.concatenate([target, back(target, "attend")], -1)
        return OneWay(
            {"cycle": abs(back(fake) - source).mean()}, jnp.concatenate([fake, attention], -1), real
        )

    def judge(self, params: Tree, inputs: jax.Array, step: jax.Array) -> Any:
        return self.critic.apply({"params": params}, inputs, self._is_late(step))

    def step(
        self, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        """Puts frozen weights back after the step, since Adam's momentum would move them with no gradient."""
        after, losses = super().step(state, frozen, batch, axis_name)
        late, params = self._is_late(state.step), dict(after.params)
        for name in "to_retro", "to_modern":
            both = (each.params[name]["attention"] for each in (state, after))
            params[name] |= {"attention": jax.tree.map(lambda old, new: jnp.where(late, old, new), *both)}
        return after._replace(params=params), losses

    def _is_late(self, step: jax.Array) -> jax.Array:
        return step >= self.config.attention.epochs * self.epoch / self.config.batch_size
