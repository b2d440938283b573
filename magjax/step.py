"""One training step of MAG's four networks.

A is a spliced image, and B an authentic one. The retoucher G_R turns A into B̂, in which the splice is harder
to see. The annotator G_A learns to find the splice in both, and none in B. The discriminator D_R tells B̂ from
B, and D_A tells G_A's annotations from true ones. The code also calls a discriminator a critic.

The authors update the four in turn. Our choice is to take all gradients at the same parameters, so that no
forward pass runs twice.

This file, `models.py`, `losses.py` and `layers.py` need only JAX, Flax and Optax. To train with them:

    mag = Mag(UNet(2 + 10), Retoucher(), PatchGan(), PatchGan(), num_classes=10)
    adam = optax.adam(2e-4, b1=0.5)
    params = mag.init(jax.random.key(0), size=512)
    opt_state = {name: adam.init(params[name]) for name in params}
    step = jax.jit(functools.partial(train_step, mag, adam))
    for number, batch in enumerate(batches):  # Each is a `Batch`.
        keys = jax.random.split(jax.random.key(number), len(batch.a))
        params, opt_state, terms, _ = step(params, opt_state, batch, keys)
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from forensics_core.layers import Tree, fold_in, pmean
from magjax.losses import Labels, MagLoss, Terms, discriminator_loss, generator_loss, semantic_loss

Params = dict[str, Tree]  # Each network's parameters are under the name of its field in `Mag`.


class Batch(NamedTuple):
    """Images of (N, H, W, 3) in [-1, 1], with their labels. B may be left out if no term needs it."""

    a: jax.Array
    a_labels: Labels
    b: jax.Array | None = None
    b_labels: Labels | None = None


def apply_stateless(network: nn.Module, params: Tree, images: jax.Array, keys: jax.Array) -> tuple[Any, Tree]:
    """Returns a network's output in training, and None for the batch statistics that it does not have."""
    return network.apply({"params": params}, images, keys), None


@dataclass(frozen=True)
class Mag:
    """The four networks and their loss. For an ablation, any network but the annotator may be None."""

    annotator: nn.Module  # G_A
    retoucher: nn.Module | None  # G_R
    annotation_critic: nn.Module | None  # D_A
    image_critic: nn.Module | None  # D_R
    num_classes: int  # K
    loss: MagLoss = field(default_factory=MagLoss)
    apply_annotator: Callable[..., tuple[Any, Tree]] = apply_stateless  # One with batch norm needs another.

    def init(self, key: jax.Array, size: int, given: Params | None = None) -> Params:
        """Returns random parameters for each network that is not among those `given`."""
        params = dict(given or {})
        stacked = 3 + 2 + self.num_classes
        channels = {"annotator": 3, "retoucher": 3, "annotation_critic": stacked, "image_critic": 3}
        for number, name in enumerate(channels, start=2):  # Any distinct numbers would do for the keys.
            if (network := getattr(self, name)) and name not in params:
                x = jnp.zeros((1, size, size, channels[name]))
                params[name] = network.init(jax.random.fold_in(key, number), x)["params"]
        return params

    def terms(self, params: Params, batch: Batch, keys: jax.Array) -> tuple[Terms, list[Tree]]:
        """Returns the loss terms that are on, and the annotator's batch statistics from each of its passes.

        `keys` has a random key for each example. The gradient of each term reaches one network only.
        """
        a, a_labels, b, b_labels = batch
        if not (self.retoucher or self.loss.on_spliced):
            raise ValueError("Without a retoucher, G_A learns splices only if `loss.on_spliced` is above 0.")
        needs_b = self.loss.on_authentic or self.image_critic or self.annotation_critic
        if needs_b and (b is None or b_labels is None):
            raise ValueError("`loss.on_authentic` and the discriminators need B and its labels in the batch.")
        terms, statistics = {}, {}

        def annotate(use: int) -> Callable[[Tree, jax.Array], tuple[Any, Tree]]:
            """Returns G_A as a function of its parameters and images. `use` numbers its dropout."""
            return lambda own, images: self.apply_annotator(self.annotator, own, images, fold_in(keys, use))

        # G_A looks for the splice in A.
        if self.loss.on_spliced:
            on_a, statistics["a"] = annotate(0)(params["annotator"], a)
            terms["on_spliced"] = self.loss.annotation_loss(on_a, a_labels)

        # G_R hides the splice, and G_A looks for it again. They pull G_A(B̂) in opposite directions.
        if self.retoucher:
            b_hat, _alpha = self.retoucher.apply({"params": params["retoucher"]}, a, fold_in(keys, 1))
            for_annotator, (for_retoucher, _) = fork(annotate(2), params["annotator"], b_hat)
            on_b_hat, statistics["b_hat"] = for_annotator
            terms["on_retouched"] = self.loss.annotation_loss(on_b_hat, a_labels)
            terms |= self.loss.image_terms(b_hat, a, b)
            terms["fool_annotator"] = self.loss.hiding_loss(for_retoucher)
            if self.num_classes:
                terms["semantic"] = semantic_loss(for_retoucher, a_labels)
        else:
            b_hat, on_b_hat = a, on_a

        if b is not None and b_labels is not None:
            # G_A must find no splice in B.
            on_b, statistics["b"] = annotate(3)(params["annotator"], b)
            terms["on_authentic"] = self.loss.annotation_loss(on_b, b_labels)

            # D_R tells B from B̂.
            if self.image_critic:
                losses = gan_losses(self.image_critic, params["image_critic"], real=b, fake=b_hat)
                terms["image_critic"], terms["fool_image_critic"] = losses

            # D_A tells true annotations from G_A's, both of B̂ and of B.
            if self.annotation_critic:
                critic = self.annotation_critic, params["annotation_critic"]
                of_b_hat = gan_losses(*critic, *annotated(jax.lax.stop_gradient(b_hat), a_labels, on_b_hat))
                of_b = gan_losses(*critic, *annotated(b, b_labels, on_b))
                means = jnp.array([of_b_hat, of_b]).mean(0)
                terms["annotation_critic"], terms["fool_annotation_critic"] = means

        terms = {name: value for name, value in terms.items() if getattr(self.loss, name)}
        return terms, list(statistics.values())


def train_step(
    mag: Mag,
    optimiser: optax.GradientTransformation,
    params: Params,
    opt_state: dict[str, optax.OptState],
    batch: Batch,
    keys: jax.Array,
    axis_name: str | None = None,
) -> tuple[Params, dict[str, optax.OptState], Terms, list[Tree]]:
    """Returns the new parameters and optimiser states, and the results of `Mag.terms`.

    Each network has an optimiser state of its own. Under `jax.pmap`, give the name of the devices' axis.
    """

    def objective(params: Params) -> tuple[jax.Array, Tree]:
        terms, statistics = mag.terms(params, batch, keys)
        return mag.loss.total(terms), (terms, statistics)

    gradients, (terms, statistics) = pmean(jax.grad(objective, has_aux=True)(params), axis_name)
    new_params, new_opt_state = {}, {}
    for name in params:
        updates, new_opt_state[name] = optimiser.update(gradients[name], opt_state[name], params[name])
        new_params[name] = optax.apply_updates(params[name], updates)
    return new_params, new_opt_state, terms, statistics


def annotated(images: jax.Array, labels: Labels, raw: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns D_A's real and fake input: the images stacked with their labels, and with G_A's output."""
    real = jnp.concatenate([images, labels.zero_unknown(labels.maps)], axis=-1)
    fake = jnp.concatenate([images, labels.zero_unknown(jnp.tanh(raw))], axis=-1)
    return real, fake


def gan_losses(critic: nn.Module, params: Tree, real: jax.Array, fake: jax.Array) -> tuple[jax.Array, ...]:
    """Returns a discriminator's loss, and the loss of the generator that made `fake`."""

    def logits(params: Tree, x: jax.Array) -> Any:
        return critic.apply({"params": params}, x)

    for_critic, for_generator = fork(logits, params, fake)
    return discriminator_loss(logits(params, real), for_critic), generator_loss(for_generator)


def fork(apply: Callable[[Tree, jax.Array], Tree], params: Tree, x: jax.Array) -> tuple[Tree, Tree]:
    """Equals `apply(params, stop_gradient(x)), apply(stop_gradient(params), x)`, in one forward pass.

    A network learns from the first copy, and its adversary, which made `x`, from the second. So the gradient
    of the plain sum of all terms is the right one for every network.
    """

    def forward(params: Tree, x: jax.Array) -> tuple[tuple[Tree, Tree], Any]:
        y, pull_back = jax.vjp(apply, params, x)
        return (y, y), pull_back

    def backward(pull_back: Any, cotangents: tuple[Tree, Tree]) -> tuple[Tree, jax.Array]:
        return pull_back(cotangents[0])[0], pull_back(cotangents[1])[1]

    twice = jax.custom_vjp(lambda params, x: (apply(params, x),) * 2)
    twice.defvjp(forward, backward)
    return twice(params, x)
