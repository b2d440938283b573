"""Trains a detector of swapped faces."""

import functools
import logging
from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.config import differences, require, require_choice
from forensics_core.nn import Tree, networks
from forensics_core.reports.ranking import Ranking
from forensics_core.training import loop
from forensics_core.training.optimisers import build_optimiser
from forensics_core.training.state import TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.faces.tracking import MARGIN, RATES
from qnetjax.tasks import TASKS
from qnetjax.video.aggregators import build_aggregator
from qnetjax.video.aggregators.paper import PARTS
from qnetjax.video.data import PATHS, open_data, sources
from qnetjax.video.encoders import build_encoder, compiled, pretrained_variables, takes_clips
from qnetjax.video.model import read_model
from qnetjax.video.step import Detector, train_step

_FREE_KEYS = ("data.face_model", "crowd_discount", "aggregator.over_windows")
_SHOWN = 10


@TASKS.task("video", command="detect", paths=PATHS, free=_FREE_KEYS, under_one=("_share",))
def build_task(config: ConfigDict) -> loop.Task:
    encoder, aggregator = build_encoder(config.encoder), build_aggregator(config.aggregator)
    _check(config, encoder, aggregator)
    taken, frozen = _taken_encoder(config, encoder), networks.frozen_variables(encoder)
    variables = networks.variables_of(taken, "encoder", frozen)
    encode = compiled(encoder, variables, config.data.frames) if taken else None
    start = {} if taken else _starting_variables(config, encoder)
    training, validation = open_data(config.data, encode, track_labels_alone=not config.loss.video)
    detector = Detector(None if taken else encoder, aggregator)
    averaged = ["aggregator"] if taken else ["aggregator", "encoder"]
    optimiser = build_optimiser(config, loop.total_steps(config, training), averaged)
    example = training.draw(0, 0, 0)
    return loop.Task(
        init=lambda key, frozen: optimiser.init(detector.init(key, frozen, example, start), kept=taken),
        step=functools.partial(train_step, detector, optimiser, config),
        examples=training,
        validate=_validator(detector, validation, config.data.validation_examples),
        frozen={} if taken else frozen,
    )


def _starting_variables(config: ConfigDict, encoder: nn.Module) -> Tree:
    if config.data.pretrained:
        return pretrained_variables(encoder, config.data.pretrained, config.data.size, config.data.frames)
    if getattr(encoder, "needs_pretrained", False) and config.encoder.imagenet:
        logging.getLogger("magjax").warning(
            "The encoder starts from random weights, which is not the recipe: see --config.data.pretrained."
        )
    return networks.starting_variables(encoder)


def _taken_encoder(config: ConfigDict, encoder: nn.Module) -> dict[str, Tree]:
    """The weights of `data.start`'s encoder, which stay frozen."""
    if not config.data.start:
        return {}
    saved = read_model(config.data.start)
    keys = ("size", "frames", "rate") if takes_clips(encoder) else ("size",)
    theirs = {"encoder": saved.config["encoder"], "data": {key: saved.config["data"][key] for key in keys}}
    if changed := differences(theirs, config, ()):
        raise UsageError(f"The encoder of {config.data.start} does not fit this config: {changed[0]}.")
    if (margin := saved.config["data"]["margin"]) != config.data.margin:
        message = "%s was trained on other crops, and would do better with --config.data.margin=%s."
        logging.getLogger("magjax").warning(message, config.data.start, margin)
    return networks.weights_of({"encoder": networks.variables_of(saved.weights, "encoder")})


def _validator(
    detector: Detector, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """`validation_pointing` is how often the attention is highest on the swapped one of several tracks."""
    predict = jax.jit(detector.predict)

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        videos, tracks, pointed, shown = [], [], [], list[np.ndarray]()
        for bag in stream(examples, seed=0)[:count].batch(1):
            logits, labels = jax.device_get(predict(state.weights, frozen, bag)), bag["track_labels"][0]
            videos.append((logits.video[0], bag["label"][0]))
            tracks += list(zip(logits.tracks[0][labels >= 0], labels[labels >= 0], strict=True))
            if 0 in labels and 1 in labels:
                pointed.append(labels[logits.attention.argmax()] == 1)
            if detector.encoder and len(shown) < _SHOWN:
                shown.append(np.vstack(list(bag["faces"][0, :, 0] * bag["seen"][0, :, :1, None, None])))
        figures = {"validation_pointing": float(np.mean(pointed))} if pointed else {}
        for name, rows in ("video", np.array(videos)), ("track", np.reshape(tracks, (-1, 2))):
            if len(set(rows[:, 1])) == 2:
                figures[f"validation_{name}_auc"] = Ranking.of(rows[:, 0], rows[:, 1] > 0).auc()
        return figures, {"grid": np.hstack(shown)} if shown else {}

    return validate


def _check(config: ConfigDict, encoder: nn.Module, aggregator: nn.Module) -> None:
    multiple, per_patch = networks.multiple_of(encoder), getattr(encoder, "per_patch", False)
    paired = per_patch == getattr(aggregator, "per_patch", False)
    require(config, "aggregator.kind", paired, "patches if and only if the encoder gives patches' logits")
    require(
        config, "aggregator.without", config.aggregator.without in ("", *PARTS), f"one of {', '.join(PARTS)}"
    )
    require(config, "encoder.narrowing", 1 <= config.encoder.narrowing <= 16, "from 1 to 16")
    require(
        config, "data.pretrained", not (config.data.pretrained and config.data.start), "empty with data.start"
    )
    for key in ("aggregator.width", "data.tracks", "data.frames"):
        require(config, key, config[key] > 0, "at least 1")
    require(config, "data.size", config.data.size >= 32, "at least 32")
    require(config, "data.rate", config.data.rate in RATES, f"a multiple of {RATES.step} up to {RATES[-1]}")
    require(config, "data.margin", 0.9 <= config.data.margin <= MARGIN, f"from 0.9 to {MARGIN}")
    require_choice(config, "aggregator.over_windows", ("max", "mean"))
    require(
        config, "data.size", config.data.size % multiple == 0, f"a multiple of {multiple} for this encoder"
    )
    require(config, "loss.video", bool(config.loss.video or config.loss.track), "over 0 if loss.track is 0")
    made = [each.real or each.warped or each.paired for each in sources(config.data)[0]]
    if any(made) and not config.data.mixed:
        require(config, "data.tracks", config.data.tracks >= 2, "at least 2 unless data.mixed is true")
    if all(made) and not config.data.mixed:  # twins are always a fake bag
        require(config, "loss.video", not config.loss.video, "0 unless data.mixed is true")
