"""MAG's step: four networks, every gradient taken at the same parameters, no forward pass run twice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from ml_collections import ConfigDict

from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes, pmean
from forensics_core.nn.networks import STATS
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import Optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from magjax.networks.annotators import build_annotator
from magjax.networks.patchgan import PatchGan
from magjax.networks.retoucher import build_retoucher, retouch
from magjax.training.losses import (
    HIDING,
    SUPERVISED,
    image_cross_entropy,
    looks_real,
    palette,
    structure,
    tells_apart,
)


class Truth(NamedTuple):
    maps: jax.Array  # (N, H, W, 2 + K) of ±1
    known: jax.Array  # (N, 2 + K): 0 for a map that has no labels

    @classmethod
    def of(
        cls, mask: jax.Array, edge: jax.Array, classes: jax.Array, has_classes: jax.Array, k: int
    ) -> "Truth":
        planes = jnp.concatenate(
            [jnp.stack([mask, edge], -1), classes[..., None] == jnp.arange(1, k + 1)], -1
        )
        known = jnp.where(jnp.arange(2 + k) < 2, 1.0, has_classes[:, None])
        return cls(2.0 * planes - 1, known)

    def hide(self, maps: jax.Array) -> jax.Array:
        """Blanks the maps that have no labels."""
        return maps * self.known[:, None, None]


def fork(apply: Callable[[Tree, jax.Array], Tree], params: Tree, x: jax.Array) -> tuple[Tree, Tree]:
    """One forward pass, returned twice: the first copy's gradient reaches `params`, the second's `x`.

    A network and its adversary pull in opposite directions on the same output. With each loss on its own
    copy, the gradient of the sum of all terms is right for every network.
    """

    def forward(params: Tree, x: jax.Array) -> tuple[tuple[Tree, Tree], Any]:
        y, pull_back = jax.vjp(apply, params, x)
        return (y, y), pull_back

    twice = jax.custom_vjp(lambda params, x: (apply(params, x),) * 2)
    twice.defvjp(forward, lambda pull_back, g: (pull_back(g[0])[0], pull_back(g[1])[1]))
    return twice(params, x)


@dataclass(frozen=True)
class Mag:
    """A network that is switched off is None: it has no parameters and no arithmetic."""

    annotator: nn.Module  # G_A
    retoucher: nn.Module | None  # G_R
    annotation_critic: nn.Module | None  # D_A
    image_critic: nn.Module | None  # D_R
    loss: ConfigDict
    seed: int
    classes: int

    @classmethod
    def from_config(cls, config: ConfigDict, classes: int) -> "Mag":
        critic, retouching = networks.build(PatchGan, config.discriminator), config.retoucher.enabled
        return cls(
            build_annotator(config.annotator, classes),
            build_retoucher(config.retoucher) if retouching else None,
            critic if config.loss.fool_annotation_critic else None,
            critic if retouching and config.loss.fool_image_critic else None,
            config.loss,
            config.seed,
            classes,
        )

    @property
    def needs_authentic(self) -> bool:
        return bool(
            self.loss.on_authentic or self.annotation_critic or self.image_critic or self.loss.palette
        )

    def init(self, key: jax.Array, frozen: Tree, size: int, start: Tree = None) -> dict[str, Tree]:
        """`start` has the annotator's pretrained variables."""
        made, outputs = {}, 2 + self.classes
        for number, name in enumerate(("annotator", "retoucher", "annotation_critic", "image_critic")):
            if network := getattr(self, name):
                inputs = (
                    network.inputs if name == "retoucher" else 3 + outputs * (name == "annotation_critic")
                )
                x = jnp.zeros((1, size, size, inputs))
                own_key, own_start = jax.random.fold_in(key, 2 + number), None if number else start
                y, made[name] = networks.init(network, own_key, frozen, x, start=own_start)
                if name == "annotator":
                    networks.require_shape(network, y, 1, size, size, outputs)
        return networks.weights_of(made)

    def terms(self, params: dict[str, Tree], frozen: Tree, batch: Arrays) -> tuple[Losses, Tree]:
        """Each term that is switched on, before its weight, and the new batch statistics.

        A term's gradient reaches one network. `batch` is of `input_pipeline.splices.examples`.
        """
        keys, classes, stats = example_keys(self.seed, batch["index"]), self.classes, [None] * 3
        variables = networks.variables_of(params, "annotator", frozen)

        def keys_for(use: int) -> jax.Array:
            return jax.vmap(jax.random.fold_in, (0, None))(keys, use)

        def annotate(use: int) -> Callable[[Tree, jax.Array], Any]:
            return lambda p, images: networks.apply_training(
                self.annotator, variables | {"params": p}, keys_for(use), images
            )

        terms: Losses = {}
        spliced = from_bytes(batch["spliced"])
        truth = Truth.of(batch["mask"], batch["edge"], batch["classes"], batch["has_classes"], classes)
        if self.loss.on_spliced or not self.retoucher:
            raw, stats[0] = annotate(0)(params["annotator"], spliced)
            terms["on_spliced"] = self._supervised(raw, truth)

        retouched = spliced
        if self.retoucher:
            retouched, _ = retouch(self.retoucher, params["retoucher"], spliced, keys_for(1), batch["mask"])
            (raw, stats[1]), (raw_for_retoucher, _) = fork(annotate(2), params["annotator"], retouched)
            terms["on_retouched"] = self._supervised(raw, truth)
            terms["reconstruction"] = jnp.abs(retouched - spliced).mean()
            terms["structure"] = structure(retouched, spliced)
            terms["fool_annotator"] = HIDING[self.loss.hiding](raw_for_retoucher[..., :2])
            if classes:
                terms["semantic"] = truth.hide(jnp.abs(jnp.tanh(raw_for_retoucher) - truth.maps))[
                    ..., 2:
                ].mean()

        if self.needs_authentic:
            authentic, empty = from_bytes(batch["authentic"]), jnp.zeros_like(batch["mask"])
            blank = Truth.of(
                empty, empty, batch["authentic_classes"], batch["authentic_has_classes"], classes
            )
            raw_authentic, stats[2] = annotate(3)(params["annotator"], authentic)
            terms["on_authentic"] = self._supervised(raw_authentic, blank)
            if self.retoucher:
                terms["palette"] = palette(retouched, authentic)
        if self.image_critic:
            critic = self.image_critic, params["image_critic"]
            terms["image_critic"], terms["fool_image_critic"] = _contest(*critic, authentic, retouched)
        if self.annotation_critic:
            critic = self.annotation_critic, params["annotation_critic"]
            cases = (stop_gradient(retouched), raw, truth), (authentic, raw_authentic, blank)
            contests = [
                _contest(*critic, *(jnp.concatenate([x, y.hide(m)], -1) for m in (y.maps, jnp.tanh(z))))
                for x, z, y in cases
            ]
            terms["annotation_critic"], terms["fool_annotation_critic"] = jnp.array(contests).mean(0)
        terms = {name: value for name, value in terms.items() if self.weight(name)}
        return terms, networks.mean_stats({"annotator": stats})

    def weight(self, term: str) -> float:
        return 1.0 if term in ("image_critic", "annotation_critic") else self.loss[term]

    def _supervised(self, raw: jax.Array, truth: Truth) -> jax.Array:
        weights = jnp.array([self.loss.mask, self.loss.edge] + [self.loss.each_class] * (raw.shape[-1] - 2))
        losses = (SUPERVISED[self.loss.supervised](raw, truth.maps) * truth.known * weights).sum(1)
        if self.loss.image:
            losses += self.loss.image * image_cross_entropy(raw[..., 0], truth.maps[..., 0])
        return losses.mean()


def _contest(
    critic: nn.Module, params: Tree, real: jax.Array, fake: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The discriminator's loss, and the loss of the generator that made `fake`."""

    def score(params: Tree, x: jax.Array) -> Any:
        return critic.apply({"params": params}, x)

    for_critic, for_generator = fork(score, params, fake)
    return tells_apart(score(params, real), for_critic), looks_real(for_generator)


def train_step(
    mag: Mag, optimiser: Optimiser, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
) -> tuple[TrainState, Losses]:
    def objective(params: dict[str, Tree]) -> tuple[jax.Array, Tree]:
        terms, stats = mag.terms(params | {STATS: state.batch_stats}, frozen, batch)
        return jnp.sum(jnp.array([mag.weight(name) * value for name, value in terms.items()])), (terms, stats)

    gradients, (terms, stats) = pmean(jax.grad(objective, has_aux=True)(state.params), axis_name)
    return optimiser.update(state, gradients, stats), {f"loss_{name}": value for name, value in terms.items()}
