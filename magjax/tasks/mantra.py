"""Trains ManTra-Net: its features to name a patch's manipulation, and then all of it to find forgeries."""

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from forensics_core.config import require, require_choice
from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes, pmean
from forensics_core.nn.networks import STATS
from forensics_core.training import loop
from forensics_core.training.accumulation import accumulated
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import build_optimiser
from forensics_core.training.state import Arrays, Losses, TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.splices.composites import BLENDINGS
from input_pipeline.splices.manipulations import MANIPULATIONS, Staged, forged, manipulated
from magjax.networks.annotators import build_annotator
from magjax.networks.annotators.mantra import Mantra
from magjax.tasks import TASKS
from magjax.training.data import composers
from magjax.training.losses import SUPERVISED
from magjax.training.step import Mag
from magjax.training.validation import validator

_FREE_KEYS = tuple(f"inference.{key}" for key in ("sides", "keep_shape", "mirror", "smoothing"))
_SHARPNESS = 10  # features of length 1 would keep the classifier unsure for long


@dataclass(frozen=True)
class Stages:
    """`annotator` is the detector. `classifier` names manipulations from its features."""

    annotator: Mantra
    supervised: str

    def init(self, key: jax.Array, size: int) -> dict[str, Tree]:
        _, made = networks.init(self.annotator, key, {}, jnp.zeros((1, size, size, 3)))
        shape = self.annotator.trace_widths[-1], len(MANIPULATIONS)
        kernel = 0.1 * jax.random.normal(jax.random.fold_in(key, 1), shape)
        classifier = {"params": {"kernel": kernel, "bias": jnp.zeros(shape[1])}}
        return networks.weights_of({"annotator": made, "classifier": classifier})

    def features(self, weights: Tree, pixels: jax.Array) -> jax.Array:
        variables = networks.variables_of(weights, "annotator")
        return networks.apply(self.annotator, variables, from_bytes(pixels), method=Mantra.features)

    def named(self, weights: Tree, features: jax.Array) -> jax.Array:
        """Each pixel's logits for the manipulations."""
        return _SHARPNESS * features @ weights["classifier"]["kernel"] + weights["classifier"]["bias"]

    def terms(self, weights: Tree, batch: Arrays) -> tuple[Losses, Tree]:
        """Both losses and the new batch statistics. The head of the other stage is not run, and counts 0."""
        features, kinds = self.features(weights, batch["spliced"]), batch["manipulation"]

        def first() -> Tree:
            truth = jax.nn.one_hot(kinds, len(MANIPULATIONS))[:, None, None]
            loss = optax.softmax_cross_entropy(self.named(weights, features), truth).mean()
            return {"loss_manipulation": loss, "loss_forgery": 0.0}, weights[STATS]

        def second() -> Tree:
            variables, keys = networks.variables_of(weights, "annotator"), example_keys(0, batch["index"])
            raw, stats = networks.apply_training(
                self.annotator, variables, keys, features, method=Mantra.anomalies
            )
            loss = SUPERVISED[self.supervised](raw[..., :1], 2.0 * batch["mask"][..., None] - 1).mean()
            return {"loss_manipulation": 0.0, "loss_forgery": loss}, {"annotator": stats}

        return jax.lax.cond(kinds[0] >= 0, first, second)


@TASKS.task(
    "mantra",
    command="detect",
    paths=("photos", "annotations", "object_masks"),
    free=_FREE_KEYS,
    under_one=("_share", "smoothing"),
)
def build_task(config: ConfigDict) -> loop.Task:
    _check(config)
    annotator, data = build_annotator(config.annotator, 0), config.data
    assert isinstance(annotator, Mantra)
    stages, (kept, held, _) = Stages(annotator, config.loss.supervised), composers(data)
    forgeries = forged(kept, data.size, data.enhanced_share)
    steps = loop.total_steps(config, forgeries)
    switch = min(math.ceil(config.first_stage_share * steps), steps - 1)
    logging.getLogger("magjax").info("The features learn alone for %d steps, then with the head.", switch)
    optimiser = build_optimiser(config, steps, ["annotator"])

    def step(
        state: TrainState, _frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        def objective(params: Tree, part: Arrays) -> tuple[jax.Array, Tree]:
            terms, stats = stages.terms(params | {STATS: state.batch_stats}, part)
            return terms["loss_manipulation"] + terms["loss_forgery"], (terms, stats)

        gradients, (terms, stats) = pmean(
            accumulated(objective, state.params, batch, config.micro_batch_size), axis_name
        )
        return optimiser.update(state, gradients, stats), terms

    first = manipulated(kept.sources, data.size)
    return loop.Task(
        init=lambda key, _: optimiser.init(stages.init(key, data.size)),
        step=step,
        examples=Staged(forgeries.count, forgeries.make, first=first, switch=switch * config.batch_size),
        validate=_validator(
            config, stages, switch, manipulated(held.sources, data.size), forged(held, data.size)
        ),
        facts={"class_names": ()},
    )


def _validator(
    config: ConfigDict, stages: Stages, switch: int, patches: Examples, forgeries: Examples
) -> Callable[[TrainState, Tree], loop.Validation]:
    count, alone = config.data.validation_examples, Mag(stages.annotator, None, None, None, config.loss, 0, 0)
    second = validator(alone, forgeries, count)

    @jax.jit
    def guess(weights: Tree, pixels: jax.Array) -> jax.Array:
        return stages.named(weights, stages.features(weights, pixels[None])).mean((0, 1, 2)).argmax()

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        if state.step > switch:
            return second(state, frozen)
        name = functools.partial(guess, state.weights)
        right = [name(each["spliced"]) == each["manipulation"] for each in stream(patches, seed=0)[:count]]
        return {"validation_accuracy": float(np.mean(right))}, {}

    return validate


def _check(config: ConfigDict) -> None:
    require_choice(config, "annotator.kind", ["mantra"])
    require_choice(config, "loss.supervised", SUPERVISED)
    require_choice(config, "data.blending", BLENDINGS)
    for key in ("pool", "anomaly_width", "lstm_width", "trace_widths"):
        value = np.ravel(config.annotator[key])
        require(config, f"annotator.{key}", value.size > 0 and value.min() > 0, "at least 1")
    for key in ("windows", "head_kernel"):
        require(
            config, f"annotator.{key}", all(n > 0 and n % 2 for n in np.ravel(config.annotator[key])), "odd"
        )
    size, pool = config.data.size, config.annotator.pool
    require(config, "data.size", size >= 32, "at least 32")
    require(config, "data.size", size % pool == 0, f"a multiple of {pool}")
    require(config, "data.max_classes", config.data.max_classes == 0, "0")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")
    require(config, "data.photos", bool(config.data.photos or config.data.samples), "a folder of any photos")
