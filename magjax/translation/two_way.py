"""The step that CycleGAN, UNIT and AGGAN share. As in MAG's, all gradients are taken at the same parameters.

Each side has a translator `to_<side>`, a least-squares `<side>_critic` and, with `pool_size`, a pool.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.config import flatten, require
from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes, pmean
from forensics_core.nn.networks import STATS
from forensics_core.training import loop
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import Optimiser, build_optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from magjax.training.data import Data
from magjax.translation.pool import swap_with_pool
from magjax.translation.translators import build_translator

_SIDES = ("retro", "modern")
Run = Callable[..., Any]  # a translator in training: of an input and, if not its call, a method's name
Way = tuple[Losses, jax.Array, jax.Array]  # terms before their weights, and the fake and real for the critic


def _for_both(work: Callable[..., Tree], arguments: Iterable[tuple[Tree, ...]]) -> list[Tree]:
    """A loop on the device: half as much is compiled, and only one side's activations are held."""
    found = jax.lax.map(lambda own: work(*own), jax.tree.map(lambda *x: jnp.stack(x), *arguments))
    return [jax.tree.map(lambda x, side=side: x[side], found) for side in (0, 1)]


@dataclass(frozen=True)
class TwoWay(ABC):
    config: ConfigDict
    optimiser: Optimiser
    epoch: int  # its number of examples

    recipe: ClassVar[str]  # its shipped config,
    keys: ClassVar[tuple[str, ...]]  # and the keys that the others lack
    channels: ClassVar[int] = 3  # of what a critic is shown
    critic_weight: ClassVar[float] = 0.5

    @property
    @abstractmethod
    def critic(self) -> nn.Module: ...

    @abstractmethod
    def one_way(self, there: Run, back: Run, source: jax.Array, target: jax.Array) -> Way:
        """`there` translates `source` into the domain of the unpaired `target`."""

    @classmethod
    def task(cls, config: ConfigDict, open_data: Callable[[], Data]) -> loop.Task:
        kind, values = config.translator.kind, dict(flatten(config))
        if missing := [key for key in cls.keys if key not in values]:
            raise UsageError(f"The translator {kind} needs {missing[0]}, as in --config={cls.recipe}.")
        generator = build_translator(config)
        multiple = networks.multiple_of(generator)
        for key in sorted({"generator.width", "discriminator.scales", "pool_size"} & values.keys()):
            require(config, key, config[key] > 0, "at least 1")
        require(config, "optimiser.average_decay", not config.optimiser.average_decay, f"0 for {kind}")
        require(config, "data.size", config.data.size % multiple == 0, f"a multiple of {multiple}")
        examples = open_data().training
        model = cls(config, build_optimiser(config, loop.total_steps(config, examples)), examples.count)
        return loop.Task(model.init, model.step, examples, frozen=networks.frozen_variables(generator))

    def init(self, key: jax.Array, frozen: Tree) -> TrainState:
        """The pools lie with the optimiser's moments: in every checkpoint, and in no export."""
        generator, size = build_translator(self.config), self.config.data.size
        x, shown = (jnp.zeros((1, size, size, channels)) for channels in (3, self.channels))

        def draw(first: jax.Array, second: jax.Array) -> Tree:
            y, made = networks.init(generator, first, frozen, x, start=networks.starting_variables(generator))
            networks.require_shape(generator, y, *x.shape)
            return made, networks.init(self.critic, second, {}, shown)[1]

        made, keys = {}, jax.random.split(key, 4)
        for side, both in zip(_SIDES, _for_both(draw, zip(keys[:2], keys[2:], strict=True)), strict=True):
            made[f"to_{side}"], made[f"{side}_critic"] = both
        if self.config.generator.get("same_start"):
            made[f"to_{_SIDES[1]}"] = jax.tree.map(jnp.copy, made[f"to_{_SIDES[0]}"])
        state = self.optimiser.init(networks.weights_of(made))
        if "pool_size" not in self.config:
            return state
        pools = {side: jnp.zeros((self.config.pool_size, *shown.shape[1:])) for side in _SIDES}
        return state._replace(opt_state=state.opt_state | {"pools": pools})

    def step(
        self, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        real = from_bytes(batch["authentic"]), from_bytes(batch["spliced"])
        weights = state.params | {STATS: state.batch_stats}
        pair = [networks.variables_of(weights, f"to_{side}") for side in _SIDES]
        critics = [state.params[f"{side}_critic"] for side in _SIDES]
        ways = _for_both(
            functools.partial(self._translators_part, state.step, frozen, batch["index"]),
            [(n, (pair[n], pair[1 - n]), critics[n], real[1 - n], real[n]) for n in (0, 1)],
        )
        terms: Losses = {}
        gradients, stats, pools, cases = {}, {}, {}, []
        for n, side in enumerate(_SIDES):
            (own, passes, (found, fake, shown)), (other, other_passes, _) = ways[n], ways[1 - n]
            gradients[f"to_{side}"] = jax.tree.map(jnp.add, own[0], other[1])
            stats[f"to_{side}"] = passes[0] + other_passes[1]
            terms |= {f"{name}_to_{side}": value for name, value in found.items()}
            if "pools" in state.opt_state:
                pools[side], fake = self._pooled(
                    state.opt_state["pools"][side], fake, batch["index"], n, axis_name
                )
            cases.append((critics[n], shown, fake))
        critics_part = jax.value_and_grad(functools.partial(self._critic_loss, step=state.step))
        for side, found in zip(_SIDES, _for_both(critics_part, cases), strict=True):
            terms[f"{side}_critic"], gradients[f"{side}_critic"] = found
        state = self.optimiser.update(state, *pmean((gradients, networks.mean_stats(stats)), axis_name))
        losses = {f"loss_{name}": value for name, value in pmean(terms, axis_name).items()}
        return state._replace(opt_state=state.opt_state | ({"pools": pools} if pools else {})), losses

    def judge(self, params: Tree, shown: jax.Array, step: jax.Array) -> Any:
        """The critic's patch scores: an array, or one for each scale."""
        return self.critic.apply({"params": params}, shown)

    def _translators_part(
        self,
        step: jax.Array,
        frozen: Tree,
        indices: jax.Array,
        side: jax.Array,
        pair: Tree,
        critic: Tree,
        *images: jax.Array,
    ) -> tuple[Tree, Tree, Way]:
        """Of one way: the gradients and the batch statistics of `there` and `back`, and what it made."""
        generator, keys = build_translator(self.config), example_keys(self.config.seed, indices)

        def objective(params: Tree) -> tuple[jax.Array, Tree]:
            passes: tuple[list[Tree], ...] = [], []

            def run(which: int, x: jax.Array, name: str = "__call__") -> Any:
                use = 2 + side + 2 * sum(map(len, passes))  # the pools have 0 and 1
                own = jax.vmap(jax.random.fold_in, (0, None))(keys, use)
                variables = pair[which] | {"params": params[which], **frozen}
                y, stats = networks.apply_training(
                    generator, variables, own, x, method=getattr(type(generator), name)
                )
                passes[which].append(stats)
                return y

            terms, fake, real = self.one_way(functools.partial(run, 0), functools.partial(run, 1), *images)
            terms["fool"] = _distance(self.judge(critic, fake, step), 1)
            terms = {name: value for name, value in terms.items() if self.config.loss[name]}
            total = sum((self.config.loss[name] * value for name, value in terms.items()), jnp.zeros(()))
            return total, (passes, (terms, fake, real))

        gradients, (passes, way) = jax.grad(objective, has_aux=True)([each["params"] for each in pair])
        return gradients, passes, way

    def _critic_loss(self, params: Tree, real: jax.Array, fake: jax.Array, step: jax.Array) -> jax.Array:
        targets = (jnp.arange(2 * len(real)) < len(real)).reshape(-1, 1, 1, 1)
        scores = self.judge(params, jnp.concatenate([real, fake]), step)
        return 2 * self.critic_weight * _distance(scores, targets)

    def _pooled(
        self, pool: jax.Array, fakes: jax.Array, indices: jax.Array, side: int, axis_name: str | None
    ) -> tuple[jax.Array, jax.Array]:
        """Every device passes the whole batch through its copy of the pool, so the copies stay alike."""
        size = self.config.batch_size
        rows = indices % size
        everyone = pmean(jnp.zeros((size, *fakes.shape[1:])).at[rows].set(fakes), axis_name) * (
            size // len(fakes)
        )
        numbers = indices[0] - rows[0] + jnp.arange(size, dtype=indices.dtype)
        keys = jax.vmap(jax.random.fold_in, (0, None))(example_keys(self.config.seed, numbers), side)
        pool, seen = swap_with_pool(pool, everyone, numbers, keys)
        return pool, seen[rows]


def _distance(scores: Tree, target: Any) -> jax.Array:
    """The least-squares GAN loss, summed over scales."""
    return jnp.array([jnp.square(each - target).mean() for each in jax.tree.leaves(scores)]).sum()
