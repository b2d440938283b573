"""Checks a video detector's config, and hands its pieces to the loop."""

import copy
import functools
from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from forensics_core.config import differences, make_absolute, require, require_choice, require_sane_numbers
from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import PATCH
from forensics_core.reports.ranking import Ranking
from forensics_core.training import loop
from forensics_core.training.state import TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike
from qnetjax import optimising
from qnetjax.video import aggregation, encoders
from qnetjax.video.data import PATHS, open_data
from qnetjax.video.model import read_model
from qnetjax.video.step import Detector, train_step

_FREE_KEYS = (
    "data.data_dir",
    "data.face_model",
    "data.validation_examples",
    "micro_batch_size",
    "crowd_discount",
)
_SHOWN = 10


def train(config: ConfigDict, workdir: PathLike) -> None:
    config = copy.deepcopy(config)
    _check(config)
    make_absolute(config.data, [key for key in PATHS if config.data[key] != "shipped"])
    loop.run(config, workdir, build_task, _FREE_KEYS)


def build_task(config: ConfigDict) -> loop.Task:
    taken = _taken_encoder(config)
    encode = encoders.for_inference(config.encoder, taken["encoder"]) if taken else None
    training, validation = open_data(config.data, encode, track_labels_alone=not config.loss.video)
    encoder = None if taken else encoders.Encoder(config.encoder.kind, config.encoder.rank)
    detector = Detector(encoder, aggregation.build_aggregator(config.aggregator))
    averaged = dict.fromkeys(["aggregator"] + ["encoder"] * (not taken), config.optimiser.average_decay)
    optimiser = optimising.build_optimiser(config.optimiser, loop.total_steps(config, training), averaged)
    pretrained, example = {} if taken else encoders.starting_params(config.encoder), training.draw(0, 0, 0)

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        params = detector.init(key, frozen, example)
        if pretrained:
            params["encoder"] = pretrained
        return optimiser.init(params, kept=taken)

    return loop.Task(
        init=init,
        step=functools.partial(train_step, detector, optimiser, config),
        examples=training,
        validate=_validator(detector, validation, config.data.validation_examples),
        frozen={} if taken else encoders.frozen_variables(config.encoder),
    )


def _taken_encoder(config: ConfigDict) -> dict[str, Tree]:
    """The weights of `data.start`'s encoder, which stay frozen."""
    if not config.data.start:
        return {}
    saved = read_model(config.data.start)
    theirs = {"encoder": saved.config["encoder"], "data": {"size": saved.config["data"]["size"]}}
    if changed := differences(theirs, config, ()):
        raise UsageError(f"The encoder of {config.data.start} does not fit this config: {changed[0]}.")
    return {"encoder": saved.weights.get("encoder", {})}


def _validator(
    detector: Detector, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """`validation_pointing` is how often the attention is highest on the swapped one of several tracks."""
    judge = jax.jit(detector.judge)

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        videos, tracks, pointed, shown = [], [], [], list[np.ndarray]()
        for bag in stream(examples, seed=0)[:count].batch(1):
            verdict, labels = jax.device_get(judge(state.weights, frozen, bag)), bag["track_labels"][0]
            videos.append((verdict.video[0], bag["label"][0]))
            tracks += list(zip(verdict.tracks[0][labels >= 0], labels[labels >= 0], strict=True))
            if 0 in labels and 1 in labels:
                pointed.append(labels[verdict.attention.argmax()] == 1)
            if detector.encoder and len(shown) < _SHOWN:
                shown.append(np.vstack(list(bag["faces"][0, :, 0])))
        figures = {"validation_pointing": float(np.mean(pointed))} if pointed else {}
        for name, rows in ("video", np.array(videos)), ("track", np.reshape(tracks, (-1, 2))):
            if len(set(rows[:, 1])) == 2:
                figures[f"validation_{name}_auc"] = Ranking.of(rows[:, 0], rows[:, 1] > 0).auc()
        return figures, {"grid": np.hstack(shown)} if shown else {}

    return validate


def _check(config: ConfigDict) -> None:
    require_sane_numbers(config, under_one=("momentum", "_share", "average_decay"))
    for key in (
        "micro_batch_size",
        "aggregator.width",
        "data.tracks",
        "data.frames",
        "data.validation_examples",
    ):
        require(config, key, config[key] > 0, "at least 1")
    require_choice(config, "encoder.kind", encoders.KINDS)
    require_choice(config, "aggregator.kind", aggregation.KINDS)
    require_choice(config, "optimiser.kind", optimising.KINDS)
    require(config, "data.size", config.data.size >= 32, "at least 32")
    fits = config.encoder.kind != "dinov2" or config.data.size % PATCH == 0
    require(config, "data.size", fits, f"a multiple of {PATCH} for DINOv2")
    require(config, "loss.video", bool(config.loss.video or config.loss.track), "over 0 if loss.track is 0")
    if config.data.real and not config.data.mixed:  # a real track and its blended twin are always a fake bag
        require(config, "data.tracks", config.data.tracks >= 2, "at least 2 unless data.mixed is true")
        require(config, "loss.video", not config.loss.video, "0 unless data.mixed is true")
