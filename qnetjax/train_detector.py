"""The task `video`, which trains the paper's detector or a baseline: its step and its validation.

A batch has B bags of K tracks of T frames: `faces`, uint8 (B, K, T, S, S, 3) or a frozen encoder's features,
(B, K, T, D); `seen`, (B, K, T); `label`, (B,); and `track_labels`, (B, K), which are −1 where unknown.
"""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core import loop, networks
from forensics_core.backbones import from_state_dict, read_state_dict
from forensics_core.backbones.dinov2 import stored_adapters
from forensics_core.config import differences, require, require_choice
from forensics_core.devices import example_keys
from forensics_core.layers import Tree, pmean
from forensics_core.logbook import log_loss_terms
from forensics_core.metrics import Ranking
from forensics_core.optimisers import (
    Arrays,
    Losses,
    Optimiser,
    TrainState,
    accumulate_gradients,
    build_optimiser,
)
from input_pipeline.batches import Examples, stream
from input_pipeline.faces.tracking import MARGIN, RATES
from input_pipeline.sources import configured_sources
from qnetjax.calibration import CALIBRATOR
from qnetjax.detector import Logits, cross_entropy, detector_loss
from qnetjax.tasks import TASKS
from qnetjax.video_data import PATHS, makes_twins, open_data
from qnetjax.video_model import read_model
from qnetjax.video_networks import (
    PARTS,
    build_aggregator,
    build_encoder,
    compile_encoder,
    encoder_inputs,
    takes_clips,
)

_PATHS = (*PATHS, "frozen_encoder", "teacher")
_FREE_KEYS = ("data.face_model", "crowd_discount", "skim", "aggregator.over_windows")
_GRID_BAGS = 10
log = logging.getLogger("magjax")


@TASKS.task(
    "video",
    command="detect",
    paths=_PATHS,
    free=_FREE_KEYS,
    under_one=("_share",),
    read=read_model,
    calibrator=CALIBRATOR,
)
def build_task(config: ConfigDict) -> loop.Task:
    """Builds what the loop needs."""
    # Only the step takes its products in `compute_dtype`. All else is in float32, as the model will be used.
    encoder, aggregator = build_encoder(config.encoder), build_aggregator(config.aggregator)
    _check(config, encoder, aggregator)
    if config.data.frozen_encoder:  # Its encoder is frozen, so the examples hold features.
        kept = _encoder_of_other_run(config, encoder)
        variables = networks.variables_of(kept, "encoder", networks.frozen_variables(encoder))
        encode = compile_encoder(encoder, variables, config.data.frames)
        start, frozen, trained = {}, {}, ["aggregator"]
    else:
        start, frozen = _starting_variables(config, encoder), networks.frozen_variables(encoder)
        kept, encode, trained = {}, None, ["aggregator", "encoder"]
    training, validation = open_data(config.data, encode, track_labels_alone=not config.loss.video)
    model = BagModel.from_config(config, config.compute_dtype)
    optimiser = build_optimiser(config, loop.total_steps(config, training), averaged=trained)
    example, teacher = training.draw(0, 0, 0), None
    if config.data.teacher:
        teacher, frozen["teacher"] = _teacher(config)
    _log_terms(config)
    return loop.Task(
        init=lambda key, frozen: optimiser.init(model.init(key, frozen, example, start), kept),
        step=functools.partial(train_step, model, optimiser, config, teacher=teacher),
        examples=training,
        validate=_validator(BagModel.from_config(config), validation, config.data.validation_examples),
        frozen=frozen,
    )


@dataclass(frozen=True)
class BagModel:
    """Does what `detector.Detector` does for any encoder and aggregator, with dropout and batch norm."""

    encoder: nn.Module | None  # It is None if it is frozen, and a batch holds its features.
    aggregator: nn.Module

    @classmethod
    def from_config(cls, config: ConfigDict, compute_dtype: str = "float32") -> "BagModel":
        """Builds the networks that a config trains."""
        encoder = None if config.data.frozen_encoder else build_encoder(config.encoder, compute_dtype)
        return cls(encoder, build_aggregator(config.aggregator, compute_dtype))

    def init(self, key: jax.Array, frozen: Tree, example: Arrays, start: Tree = None) -> dict[str, Tree]:
        """Returns the first weights. `start` has the encoder's pretrained variables."""
        encoder_key, aggregator_key = jax.random.split(key)
        made, x = {}, example["faces"][0]
        if self.encoder:
            inputs = encoder_inputs(self.encoder, x)
            x, made["encoder"] = networks.init(self.encoder, encoder_key, frozen, inputs, start=start)
            networks.require_shape(self.encoder, x, len(inputs), None)
        bag = x[None], jnp.ones((1, len(x)), bool)
        _, made["aggregator"] = networks.init(self.aggregator, aggregator_key, {}, *bag, method=aggregate)
        return networks.weights_of(made)

    def predict(self, weights: dict[str, Tree], frozen: Tree, batch: Arrays) -> Logits:
        """Judges a batch without dropout, and with the running statistics."""
        x, seen = batch["faces"], batch["seen"]
        if self.encoder:
            variables = networks.variables_of(weights, "encoder", frozen)
            x = _by_frame(networks.apply(self.encoder, variables, encoder_inputs(self.encoder, x)), seen)
        variables = networks.variables_of(weights, "aggregator")
        judge = functools.partial(networks.apply, self.aggregator, variables, method=aggregate)
        return jax.vmap(judge)(x, seen)

    def train(
        self, weights: dict[str, Tree], frozen: Tree, batch: Arrays, seed: int, axis_name: str | None
    ) -> tuple[Logits, jax.Array, Tree]:
        """Returns a training pass's logits, its features X, (B, K, T, D), and its new batch statistics."""
        x, seen, stats = batch["faces"], batch["seen"], {}
        # Each face has a random key, and a clip takes that of its first face.
        keys = jax.vmap(lambda key: jax.random.split(key, seen[0].size))(example_keys(seed, batch["index"]))
        if self.encoder:
            variables = networks.variables_of(weights, "encoder", frozen)
            inputs = encoder_inputs(self.encoder, x)
            input_keys = keys.ravel()[:: seen.size // len(inputs)]
            x, stats["encoder"] = networks.apply_training(
                self.encoder, variables, input_keys, inputs, axis_name=axis_name
            )
            x = _by_frame(x, seen)
        variables = networks.variables_of(weights, "aggregator")
        axes = (axis_name, "bags") if axis_name else "bags"  # An aggregator's batch norm spans all bags.
        judge = functools.partial(
            networks.apply_training, self.aggregator, variables, method=aggregate, axis_name=axes
        )
        logits, stats_by_bag = jax.vmap(judge, axis_name="bags")(keys, x, seen)
        stats["aggregator"] = jax.tree.map(lambda values: values.mean(0), stats_by_bag)
        return logits, x, {name: values for name, values in stats.items() if values}


def aggregate(aggregator: Any, x: jax.Array, seen: jax.Array, keys: jax.Array | None = None) -> Logits:
    """Runs `pool` and `decide` on one video, and checks their shapes. It is a `method` for Flax's `apply`."""
    y = aggregator.pool(x, seen, **networks.options_for(aggregator.pool, keys))
    networks.require_shape(aggregator, y, len(x), None)
    logits = Logits(*aggregator.decide(y, seen.any(1), **networks.options_for(aggregator.decide, keys)))
    for values, shape in zip(logits, ((), (len(x),), (len(x),)), strict=True):
        networks.require_shape(aggregator, values, *shape)
    return logits


def _by_frame(x: jax.Array, seen: jax.Array) -> jax.Array:
    """Turns the features of faces or of clips into (B, K, T, D)."""
    return jnp.broadcast_to(x.reshape(*seen.shape[:2], -1, x.shape[-1]), (*seen.shape, x.shape[-1]))


def loss_terms(logits: Logits, batch: Arrays, patches: jax.Array | None = None) -> Losses:
    """Returns the paper's terms, and `track`, the cross-entropy of the tracks whose labels are known.

    If there are logits of `patches`, (B, K, T, P), each of those bears its track's loss.
    """
    labels = batch["track_labels"]
    if patches is None:
        by_track = cross_entropy(logits.tracks, labels)
    else:
        by_frame = cross_entropy(patches, labels[..., None, None]).mean(3)
        by_track = jnp.sum(by_frame * batch["seen"], 2) / jnp.maximum(batch["seen"].sum(2), 1)
    known = labels >= 0
    by_bag = jnp.where(known, by_track, 0).sum(1) / jnp.maximum(known.sum(1), 1)
    _, terms = detector_loss(logits, batch["label"])
    return terms | {"track": by_bag.mean()}


def sphere_terms(x: jax.Array, batch: Arrays) -> Losses:
    """Returns Wang and Isola's (2020) two terms, as in GenD, on the directions of the tracks' features.

    They compare the tracks of one micro-batch, so they depend on its size.
    """
    mean = (x * batch["seen"][..., None]).sum(2).reshape(-1, x.shape[-1])
    unit = mean * jax.lax.rsqrt(jnp.square(mean).sum(1, keepdims=True) + 1e-12)
    squared_distances = 2 - 2 * unit @ unit.T
    present, labels = batch["seen"].any(2).ravel(), batch["track_labels"].ravel()
    pairs = jnp.triu(present[:, None] & present, 1)
    alike = pairs & (labels[:, None] == labels) & (labels >= 0)
    closeness = jnp.where(pairs.any(), (jnp.exp(-2 * squared_distances) * pairs).sum(), 1)
    return {
        "alignment": (squared_distances * alike).sum() / jnp.maximum(alike.sum(), 1),
        "uniformity": jnp.log(closeness / jnp.maximum(pairs.sum(), 1)),
    }


def train_step(
    model: BagModel,
    optimiser: Optimiser,
    config: ConfigDict,
    state: TrainState,
    frozen: Tree,
    batch: Arrays,
    axis_name: str | None,
    teacher: BagModel | None = None,
) -> tuple[TrainState, Losses]:
    """Takes one step down the terms that have a weight in `config.loss`.

    A `teacher` is a model to imitate, whose weights and frozen variables are `frozen["teacher"]`.
    """

    def objective(params: dict[str, Tree], part: Arrays) -> tuple[Any, Tree]:
        weights = params | {networks.STATS: state.batch_stats}
        logits, x, stats = model.train(weights, frozen, part, config.seed, axis_name)
        patches = x if getattr(model.aggregator, "per_patch", False) else None
        terms = loss_terms(logits, part, patches)
        if config.loss.alignment or config.loss.uniformity:
            terms |= sphere_terms(x, part)
        if teacher:
            wanted = jax.nn.sigmoid(teacher.predict(**frozen["teacher"], batch=part).tracks)
            terms["teacher"] = cross_entropy(logits.tracks, wanted).mean(where=part["seen"].any(2))
        terms = {name: term for name, term in terms.items() if config.loss[name]}
        return sum(config.loss[name] * term for name, term in terms.items()), (terms, stats)

    on_this_device = accumulate_gradients(objective, state.params, batch, config.micro_batch_size)
    gradients, (terms, stats) = pmean(on_this_device, axis_name)
    return optimiser.update(state, gradients, stats), {f"loss_{name}": term for name, term in terms.items()}


def _log_terms(config: ConfigDict) -> None:
    off = {}
    if config.aggregator.kind == "paper" and config.aggregator.without == "attention":
        off["loss.entropy"] = "aggregator.without leaves the attention out"
    lone_faces = all(source.cropped for source in configured_sources(config.data, "video").training)
    if config.data.tracks == 1 or (lone_faces and not any(makes_twins(config.data))):
        off["loss.entropy"] = "every bag has one track, which has all the attention"
    # Our additions are listed only when they are used.
    used = {"teacher": config.data.teacher} | {
        name: config.loss[name] for name in ("alignment", "uniformity")
    }
    log_loss_terms(
        {f"loss.{name}": weight for name, weight in config.loss.items() if used.get(name, True)}, off
    )


def _teacher(config: ConfigDict) -> tuple[BagModel, Tree]:
    """Returns the model of `data.teacher`, and its weights and frozen variables."""
    require(config, "data.teacher", not config.data.frozen_encoder, "empty with data.frozen_encoder")
    saved = read_model(config.data.teacher).for_training()
    theirs = {"data": {key: saved.config["data"][key] for key in ("size", "margin")}}
    if changed := differences(theirs, config, ()):
        raise UsageError(f"The teacher {config.data.teacher} does not fit this config: {changed[0]}.")
    encoder = build_encoder(saved.config["encoder"], config.compute_dtype)
    model = BagModel(encoder, build_aggregator(saved.config["aggregator"]))
    return model, {"weights": saved.weights, "frozen": networks.frozen_variables(encoder)}


def _starting_variables(config: ConfigDict, encoder: nn.Module) -> Tree:
    if config.data.start:  # The loop puts that model's weights in.
        return {}
    if config.data.pretrained:
        return pretrained_variables(encoder, config.data.pretrained, config.data.size, config.data.frames)
    if getattr(encoder, "needs_pretrained", False) and config.encoder.imagenet:
        log.warning(
            "The encoder starts from random weights, which is not the recipe: see --config.data.pretrained."
        )
    return networks.starting_variables(encoder)


def pretrained_variables(encoder: nn.Module, path: str, size: int, frames: int) -> Tree:
    """Returns an encoder's `trunk` from a PyTorch state dict, or DINOv2's adapters from an export's weights.

    Raises `UsageError`.
    """
    arrays = getattr(encoder, "from_torch", dict)(read_state_dict(path))
    frozen = networks.frozen_variables(encoder)
    shapes = jax.eval_shape(
        lambda track: networks.init(encoder, jax.random.key(0), frozen, encoder_inputs(encoder, track))[1],
        jax.ShapeDtypeStruct((frames, size, size, 3), np.uint8),
    )
    trunks = {collection: each["trunk"] for collection, each in shapes.items() if "trunk" in each}
    if "params" not in trunks:
        if adapters := shapes.get("params", {}).get("dinov2"):
            return {"params": {"dinov2": stored_adapters(arrays, adapters, path)}}
        raise UsageError("This encoder has no submodule named trunk, which data.pretrained would fill.")
    return {collection: {"trunk": from_state_dict(arrays, each, path)} for collection, each in trunks.items()}


def _encoder_of_other_run(config: ConfigDict, encoder: nn.Module) -> dict[str, Tree]:
    """Returns the weights of the encoder of `data.frozen_encoder`, if it fits this config."""
    saved = read_model(name := config.data.frozen_encoder).for_training()
    keys = ("size", "frames", "rate") if takes_clips(encoder) else ("size",)
    theirs = {"encoder": saved.config["encoder"], "data": {key: saved.config["data"][key] for key in keys}}
    if changed := differences(theirs, config, ()):
        raise UsageError(f"The encoder of {name} does not fit this config: {changed[0]}.")
    if (margin := saved.config["data"]["margin"]) != config.data.margin:
        message = "%s was trained on other crops, and would do better with --config.data.margin=%s."
        log.warning(message, name, margin)
    return networks.weights_of({"encoder": networks.variables_of(saved.weights, "encoder")})


def _validator(
    model: BagModel, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """Returns the validation. `pointing` is how often attention picks a swapped track over real ones."""
    predict = jax.jit(model.predict)

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        videos, tracks, pointed, shown = [], [], [], list[np.ndarray]()
        for bag in stream(examples, seed=0)[:count].batch(1):
            logits = jax.device_get(predict(state.weights, frozen, bag))
            labels = bag["track_labels"][0]
            videos.append((logits.video[0], bag["label"][0]))
            tracks += list(zip(logits.tracks[0][labels >= 0], labels[labels >= 0], strict=True))
            if 0 in labels and 1 in labels:
                pointed.append(labels[logits.attention.argmax()] == 1)
            if model.encoder and len(shown) < _GRID_BAGS:  # A bag is a column of its tracks' first faces.
                shown.append(np.vstack(list(bag["faces"][0, :, 0] * bag["seen"][0, :, :1, None, None])))
        figures = {"validation_pointing": float(np.mean(pointed))} if pointed else {}
        for name, rows in ("video", np.array(videos)), ("track", np.reshape(tracks, (-1, 2))):
            if len(set(rows[:, 1])) == 2:
                figures[f"validation_{name}_auc"] = Ranking.of(rows[:, 0], rows[:, 1] > 0).auc()
        return figures, {"grid": np.hstack(shown)} if shown else {}

    return validate


def _check(config: ConfigDict, encoder: nn.Module, aggregator: nn.Module) -> None:
    data, multiple = config.data, networks.multiple_of(encoder)
    paired = getattr(encoder, "per_patch", False) == getattr(aggregator, "per_patch", False)
    require(config, "aggregator.kind", paired, "patches if and only if the encoder gives patches' logits")
    if config.aggregator.without:
        require_choice(config, "aggregator.without", PARTS)
    require_choice(config, "aggregator.over_windows", ("max", "mean"))
    require(config, "encoder.narrowing", 1 <= config.encoder.narrowing <= 16, "from 1 to 16")
    for key in ("aggregator.width", "data.tracks", "data.frames"):
        require(config, key, config[key] > 0, "at least 1")
    for key in ("start", "frozen_encoder"):
        require(config, "data.pretrained", not (data.pretrained and data[key]), f"empty with data.{key}")
    require(config, "data.size", data.size >= 32, "at least 32")
    require(config, "data.size", data.size % multiple == 0, f"a multiple of {multiple} for this encoder")
    require(config, "data.rate", data.rate in RATES, f"a multiple of {RATES.step} up to {RATES[-1]}")
    require(config, "data.margin", 0.9 <= data.margin <= MARGIN, f"from 0.9 to {MARGIN}")
    require(config, "loss.video", bool(config.loss.video or config.loss.track), "over 0 if loss.track is 0")
    made = makes_twins(data)
    if any(made) and not data.mixed:
        require(config, "data.tracks", data.tracks >= 2, "at least 2 unless data.mixed is true")
    if all(made) and not data.mixed:  # A real track beside its own fake is always a fake bag.
        require(config, "loss.video", not config.loss.video, "0 unless data.mixed is true")
