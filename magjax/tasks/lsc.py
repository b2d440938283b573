"""Trains LSC on untouched photos: which attributes two patches share, and whether they are of one photo."""

import logging
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from forensics_core.config import require
from forensics_core.nn import Tree, networks
from forensics_core.nn.backbones.resnet import RESNETS
from forensics_core.nn.layers import from_bytes, pmean
from forensics_core.training import loop
from forensics_core.training.optimisers import build_optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.splices.patches import PROCESSING, common_tags, exif_of, patch_groups
from input_pipeline.splices.sources import find_sources
from magjax.networks.consistency import SelfConsistency
from magjax.tasks import TASKS
from magjax.training.data import split_names

_FREE_KEYS = tuple(f"inference.{key}" for key in ("longest_side", "patches", "anchors"))
log = logging.getLogger("magjax")


def pair_labels(batch: Arrays) -> tuple[Tree, Tree, Tree]:
    """Which attributes a pair shares and which are known, (N, G, G, A), and whether it is of one picture."""
    a, b = batch["attributes"][:, :, None], batch["attributes"][:, None]
    one_photo = batch["photos"][:, :, None] == batch["photos"][:, None]
    return a == b, (a >= 0) & (b >= 0), one_photo & (a == b).all(-1)


def rebalanced(logits: jax.Array, shared: jax.Array, known: jax.Array | bool) -> jax.Array:
    """Cross-entropy in which an example's pairs that agree weigh as much as those that do not.

    With one side empty it is 0: the other alone would teach only how common a value is.
    """
    errors, sides = optax.sigmoid_binary_cross_entropy(logits, shared), (known & shared, known & ~shared)
    same, different = ((errors * side).sum((1, 2)) / jnp.maximum(side.sum((1, 2)), 1) for side in sides)
    return (same + different) / 2 * (sides[0].any((1, 2)) & sides[1].any((1, 2)))


def terms(network: SelfConsistency, params: Tree, batch: Arrays) -> Losses:
    """With EXIF tags, `same_photo` trains only the last two layers. Without, it trains all."""
    shared, known, same = pair_labels(batch)
    count, patches = shared.shape[-1], from_bytes(batch["patches"])
    attributes, verdict = networks.apply(network, {"params": params}, patches, count == len(PROCESSING))
    return {
        "attributes": rebalanced(attributes[..., :count], shared, known).mean(),
        "same_photo": rebalanced(verdict, same, True).mean(),
    }


@TASKS.task("lsc", command="detect", paths=("photos",), free=_FREE_KEYS, under_one=("_share",))
def build_task(config: ConfigDict) -> loop.Task:
    _check(config)
    network = networks.build(SelfConsistency, config.network)
    assert isinstance(network, SelfConsistency)
    training, validation, tags = _open(config.data, network.attributes - len(PROCESSING))
    optimiser = build_optimiser(config, loop.total_steps(config, training), ["consistency"])
    start = networks.starting_variables(network)

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        patches = jnp.zeros((1, 2, 1, config.data.size, config.data.size, 3))
        _, made = networks.init(network, key, frozen, patches, start=start)
        return optimiser.init(networks.weights_of({"consistency": made}))

    def step(
        state: TrainState, _frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        def objective(params: Tree) -> tuple[jax.Array, Losses]:
            found = terms(network, params["consistency"], batch)
            return jnp.array([config.loss[name] * value for name, value in found.items()]).sum(), found

        gradients, found = pmean(jax.grad(objective, has_aux=True)(state.params), axis_name)
        return optimiser.update(state, gradients), {f"loss_{name}": value for name, value in found.items()}

    validate = _validator(network, validation, config.data.validation_examples)
    facts = {"variant": "exif" if tags else "same image", "exif_tags": tags}
    return loop.Task(init, step, training, validate, facts=facts)


def _open(data: ConfigDict, most_tags: int) -> tuple[Examples, Examples, tuple[str, ...]]:
    sources = find_sources(data.photos)
    exifs = [exif_of(source) if data.exif else {} for source in sources]
    parts = split_names([source.name for source in sources], data.validation_share)
    codes = common_tags([exifs[i] for i in parts[0]], data.tag_share, most_tags)
    found = f"{sum(map(bool, exifs))} of {len(sources)} photos have EXIF"
    if codes:
        log.info("%s. Learning %d tags: %s.", found, len(codes), ", ".join(codes))
    else:
        why = f"{found}, and no tag both varies and recurs in {data.tag_share:.1%} of them (data.tag_share)"
        log.warning(
            '%s, so only the "same image" variant is trained.', why if data.exif else "data.exif is off"
        )
    training, validation = (
        patch_groups([sources[i] for i in part], [exifs[i] for i in part], codes, data.size, data.group)
        for part in parts
    )
    return training, validation, tuple(codes)


def _validator(
    network: SelfConsistency, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """The share of held-out pairs judged rightly, with those of one photo and of two weighing the same."""
    judge = jax.jit(lambda params, x: networks.apply(network, {"params": params}, from_bytes(x))[1] > 0)

    def validate(state: TrainState, _frozen: Tree) -> loop.Validation:
        pairs = [
            (judge(state.weights["consistency"], batch["patches"]), pair_labels(batch)[2])
            for batch in stream(examples, seed=0)[:count].batch(1)
        ]
        said, same = np.array(pairs).swapaxes(0, 1)
        right = [np.mean(said[same == side] == side) for side in np.unique(same)]
        return {"validation_accuracy": float(np.mean(right))}, {}

    return validate


def _check(config: ConfigDict) -> None:
    network = config.network
    require(config, "network.depth", network.depth in RESNETS, "18 or 50")
    require(config, "network.stages", 1 <= network.stages <= 4, "from 1 to 4")
    require(config, "network.widths", min(network.widths, default=0) > 0, "one or more positive widths")
    least = {"network.embedding": 1, "network.verdict_width": 1, "network.attributes": len(PROCESSING)}
    least |= {"data.size": 16, "data.group": 2, "inference.patches": 2, "inference.anchors": 1}
    for key, value in (least | {"inference.longest_side": config.data.size}).items():
        require(config, key, config[key] >= value, f"at least {value}")
    require(config, "data.photos", bool(config.data.photos), "a folder of any photos")
