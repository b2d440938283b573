"""Trains the two self-supervised baselines, ManTra-Net and LSC, which need photos and no masks."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from forensics_core import loop, networks
from forensics_core.backbones.resnet import RESNETS
from forensics_core.config import require, require_choice
from forensics_core.devices import example_keys
from forensics_core.layers import Tree, from_uint8, pmean
from forensics_core.logbook import log_loss_terms
from forensics_core.networks import STATS
from forensics_core.optimisers import Arrays, Losses, TrainState, accumulate_gradients, build_optimiser
from input_pipeline.batches import Examples, stream
from input_pipeline.splices.baselines import (
    MANIPULATIONS,
    PROCESSING,
    Staged,
    common_tags,
    exif_of,
    forged,
    manipulated,
    patch_groups,
)
from input_pipeline.splices.composites import BLENDINGS
from magjax.annotators import build_annotator
from magjax.baselines.lsc import SelfConsistency
from magjax.baselines.mantra import Mantra
from magjax.calibration import CALIBRATOR
from magjax.data import composers, open_photos, split_names
from magjax.short_runs import MAP_LOSSES
from magjax.training import INFERENCE_KEYS, TASKS, check_size, validator

_LOGIT_SCALE = 10  # ManTra-Net's features have the length 1, which would keep its classifier unsure for long.
_LSC_INFERENCE_KEYS = tuple(f"inference.{key}" for key in ("longest_side", "patches", "anchors"))
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class MantraStages:
    """ManTra-Net's two stages: the features learn to name manipulations, then the whole to find forgeries.

    The weights have the detector under `annotator`, and the first stage's head under `classifier`.
    """

    annotator: nn.Module
    supervised: str

    def init(self, key: jax.Array, size: int) -> dict[str, Tree]:
        """Returns the first weights."""
        _, made = networks.init(self.annotator, key, {}, jnp.zeros((1, size, size, 3)))
        shape = self.annotator.trace_widths[-1], len(MANIPULATIONS)
        kernel = 0.1 * jax.random.normal(jax.random.fold_in(key, 1), shape)
        classifier = {"params": {"kernel": kernel, "bias": jnp.zeros(shape[1])}}
        return networks.weights_of({"annotator": made, "classifier": classifier})

    def features(self, weights: Tree, pixels: jax.Array) -> jax.Array:
        """Returns the trace features of uint8 images."""
        variables = networks.variables_of(weights, "annotator")
        return networks.apply(self.annotator, variables, from_uint8(pixels), method=Mantra.features)

    def classify(self, weights: Tree, features: jax.Array) -> jax.Array:
        """Returns each pixel's logits for the manipulations."""
        return _LOGIT_SCALE * features @ weights["classifier"]["kernel"] + weights["classifier"]["bias"]

    def terms(self, weights: Tree, batch: Arrays, axis_name: str | None = None) -> tuple[Losses, Tree]:
        """Returns both losses and the new batch statistics. The other stage's loss is 0."""
        features, kinds = self.features(weights, batch["spliced"]), batch["manipulation"]

        def first() -> Tree:
            truth = jax.nn.one_hot(kinds, len(MANIPULATIONS))[:, None, None]
            loss = optax.softmax_cross_entropy(self.classify(weights, features), truth).mean()
            return {"loss_manipulation": loss, "loss_forgery": 0.0}, weights[STATS]

        def second() -> Tree:
            variables, keys = networks.variables_of(weights, "annotator"), example_keys(0, batch["index"])
            raw, stats = networks.apply_training(
                self.annotator, variables, keys, features, axis_name=axis_name, method=Mantra.anomalies
            )
            loss = MAP_LOSSES[self.supervised](raw[..., :1], 2.0 * batch["mask"][..., None] - 1).mean()
            return {"loss_manipulation": 0.0, "loss_forgery": loss}, {"annotator": stats}

        return jax.lax.cond(kinds[0] >= 0, first, second)


@TASKS.task(
    "mantra",
    command="detect",
    paths=("photos", "annotations", "object_masks"),
    free=INFERENCE_KEYS,
    under_one=("_share", "smoothing"),
    calibrator=CALIBRATOR,
)
def mantra_task(config: ConfigDict) -> loop.Task:
    """Builds the task that takes ManTra-Net through both its stages."""
    _check_mantra(config)
    size = config.data.size
    stages = MantraStages(build_annotator(config.annotator, 0, config.compute_dtype), config.loss.supervised)
    kept, held_out, _ = composers(config.data)
    forgeries = forged(kept, size, config.data.enhanced_share)
    steps = loop.total_steps(config, forgeries)
    switch = min(math.ceil(config.first_stage_share * steps), steps - 1)
    log.info("The features learn alone for %d steps, then with the head.", switch)
    log_loss_terms({"manipulation (first stage)": 1, "forgery (second stage)": 1})
    optimiser = build_optimiser(config, steps, ["annotator"])

    def step(state: TrainState, _: Tree, batch: Arrays, axis_name: str | None) -> tuple[TrainState, Losses]:
        def objective(params: Tree, part: Arrays) -> tuple[jax.Array, Tree]:
            terms, stats = stages.terms(params | {STATS: state.batch_stats}, part, axis_name)
            return terms["loss_manipulation"] + terms["loss_forgery"], (terms, stats)

        found = accumulate_gradients(objective, state.params, batch, config.micro_batch_size)
        gradients, (terms, stats) = pmean(found, axis_name)
        return optimiser.update(state, gradients, stats), terms

    patches = manipulated(kept.sources, size)
    return loop.Task(
        init=lambda key, _: optimiser.init(stages.init(key, size)),
        step=step,
        examples=Staged(forgeries.count, forgeries.make, first=patches, switch=switch * config.batch_size),
        validate=_mantra_validator(
            config, switch, manipulated(held_out.sources, size), forged(held_out, size)
        ),
        facts={"class_names": ()},
    )


def _mantra_validator(
    config: ConfigDict, switch: int, patches: Examples, forgeries: Examples
) -> Callable[[TrainState, Tree], loop.Validation]:
    """Validates the naming of manipulations up to the step `switch`, and then the finding of forgeries."""
    stages = MantraStages(build_annotator(config.annotator, 0), config.loss.supervised)
    count = config.data.validation_examples
    validate_maps = validator(stages.annotator, None, forgeries, count)

    @jax.jit
    def guess(weights: Tree, pixels: jax.Array) -> jax.Array:
        return stages.classify(weights, stages.features(weights, pixels[None])).mean((0, 1, 2)).argmax()

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        if state.step > switch:
            return validate_maps(state, frozen)
        examples = stream(patches, seed=0)[:count]
        right = [guess(state.weights, each["spliced"]) == each["manipulation"] for each in examples]
        return {"validation_accuracy": float(np.mean(right))}, {}

    return validate


def _check_mantra(config: ConfigDict) -> None:
    require_choice(config, "annotator.kind", ["mantra"])
    require_choice(config, "loss.supervised", MAP_LOSSES)
    require_choice(config, "data.blending", BLENDINGS)
    for key in ("pool", "anomaly_width", "lstm_width", "trace_widths"):
        values = np.ravel(config.annotator[key])
        require(config, f"annotator.{key}", values.size > 0 and values.min() > 0, "at least 1")
    for key in ("windows", "head_kernel"):
        values = np.ravel(config.annotator[key])
        require(config, f"annotator.{key}", all(n > 0 and n % 2 for n in values), "odd")
    check_size(config.data.size, annotator=build_annotator(config.annotator, 0))
    require(config, "data.max_classes", config.data.max_classes == 0, "0")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")


def pair_labels(batch: Arrays) -> tuple[Tree, Tree, Tree]:
    """Returns which attributes each pair shares and which are known, and whether it is of one picture.

    The first two are (N, G, G, A), and the last is (N, G, G).
    """
    a, b = batch["attributes"][:, :, None], batch["attributes"][:, None]
    one_photo = batch["photos"][:, :, None] == batch["photos"][:, None]
    return a == b, (a >= 0) & (b >= 0), one_photo & (a == b).all(-1)


def balanced_pair_loss(logits: jax.Array, shared: jax.Array, known: jax.Array | bool) -> jax.Array:
    """Returns a cross-entropy in which an example's pairs that agree weigh as much as those that do not.

    With one side empty it is 0, since the other alone would teach only how common a value is.
    """
    errors = optax.sigmoid_binary_cross_entropy(logits, shared)
    sides = known & shared, known & ~shared
    same, different = ((errors * side).sum((1, 2)) / jnp.maximum(side.sum((1, 2)), 1) for side in sides)
    return (same + different) / 2 * (sides[0].any((1, 2)) & sides[1].any((1, 2)))


def lsc_terms(network: nn.Module, params: Tree, batch: Arrays) -> Losses:
    """Returns LSC's two terms. With EXIF tags, `same_photo` trains only the last two layers."""
    shared, known, same = pair_labels(batch)
    count = shared.shape[-1]
    end_to_end = count == len(PROCESSING)
    attributes, verdict = networks.apply(
        network, {"params": params}, from_uint8(batch["patches"]), end_to_end
    )
    return {
        "attributes": balanced_pair_loss(attributes[..., :count], shared, known).mean(),
        "same_photo": balanced_pair_loss(verdict, same, True).mean(),
    }


@TASKS.task(
    "lsc",
    command="detect",
    paths=("photos",),
    free=_LSC_INFERENCE_KEYS,
    under_one=("_share",),
    calibrator=CALIBRATOR,
)
def lsc_task(config: ConfigDict) -> loop.Task:
    """Builds the task that trains LSC on pairs of patches from untouched photos."""
    _check_lsc(config)
    network = networks.build(SelfConsistency, config.network, config.compute_dtype)
    training, validation, tags = _open_patches(config.data, config.network.attributes - len(PROCESSING))
    optimiser = build_optimiser(config, loop.total_steps(config, training), ["consistency"])
    start = {} if config.data.start else networks.starting_variables(network)
    log_loss_terms({f"loss.{name}": weight for name, weight in config.loss.items()})

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        patches = jnp.zeros((1, 2, 1, config.data.size, config.data.size, 3))
        _, made = networks.init(network, key, frozen, patches, start=start)
        return optimiser.init(networks.weights_of({"consistency": made}))

    def step(state: TrainState, _: Tree, batch: Arrays, axis_name: str | None) -> tuple[TrainState, Losses]:
        def objective(params: Tree) -> tuple[jax.Array, Losses]:
            terms = lsc_terms(network, params["consistency"], batch)
            return jnp.array([config.loss[name] * value for name, value in terms.items()]).sum(), terms

        gradients, terms = pmean(jax.grad(objective, has_aux=True)(state.params), axis_name)
        return optimiser.update(state, gradients), {f"loss_{name}": value for name, value in terms.items()}

    facts = {"variant": "exif" if tags else "same image", "exif_tags": tags}
    return loop.Task(init, step, training, _lsc_validator(config, validation), facts=facts)


def _open_patches(data: ConfigDict, max_tags: int) -> tuple[Examples, Examples, tuple[str, ...]]:
    """Returns the training examples, the held-out ones, and the EXIF tags that are learnt."""
    photos = open_photos(data)
    exifs = [exif_of(photo) if data.exif else {} for photo in photos]
    parts = split_names([photo.name for photo in photos], data.validation_share)
    codes = common_tags([exifs[i] for i in parts[0]], data.tag_share, max_tags)
    found = f"{sum(map(bool, exifs))} of {len(photos)} photos have EXIF"
    if codes:
        log.info("%s. Learning %d tags: %s.", found, len(codes), ", ".join(codes))
    else:
        why = f"{found}, and no tag both varies and recurs in {data.tag_share:.1%} of them (data.tag_share)"
        log.warning(
            '%s, so only the "same image" variant is trained.', why if data.exif else "data.exif is off"
        )
    training, validation = (
        patch_groups([photos[i] for i in part], [exifs[i] for i in part], codes, data.size, data.group)
        for part in parts
    )
    return training, validation, tuple(codes)


def _lsc_validator(config: ConfigDict, examples: Examples) -> Callable[[TrainState, Tree], loop.Validation]:
    """Gives the share of held-out pairs judged rightly. Those of one photo and of two weigh the same."""
    network = networks.build(SelfConsistency, config.network)
    judge = jax.jit(lambda params, x: networks.apply(network, {"params": params}, from_uint8(x))[1] > 0)

    def validate(state: TrainState, _: Tree) -> loop.Validation:
        pairs = [
            (judge(state.weights["consistency"], batch["patches"]), pair_labels(batch)[2])
            for batch in stream(examples, seed=0)[: config.data.validation_examples].batch(1)
        ]
        said, same = np.array(pairs).swapaxes(0, 1)
        right = [np.mean(said[same == side] == side) for side in np.unique(same)]
        return {"validation_accuracy": float(np.mean(right))}, {}

    return validate


def _check_lsc(config: ConfigDict) -> None:
    network = config.network
    require(config, "network.depth", network.depth in RESNETS, "18 or 50")
    require(config, "network.stages", 1 <= network.stages <= 4, "from 1 to 4")
    require(config, "network.widths", min(network.widths, default=0) > 0, "one or more positive widths")
    least = {"network.embedding": 1, "network.verdict_width": 1, "network.attributes": len(PROCESSING)}
    least |= {"data.size": 16, "data.group": 2, "inference.patches": 2, "inference.anchors": 1}
    for key, value in (least | {"inference.longest_side": config.data.size}).items():
        require(config, key, config[key] >= value, f"at least {value}")
