"""Checks a MAG config, and hands its pieces to the loop."""

import functools
import math
from collections.abc import Callable

import jax
import optax
from ml_collections import ConfigDict

from forensics_core.config import require, require_choice
from forensics_core.nn import Tree
from forensics_core.training import loop
from forensics_core.training.state import Optimiser, TrainState, learning_rate
from magjax.networks.annotators import KINDS, build_annotator, frozen_variables, starting_params
from magjax.networks.retoucher import build_retoucher
from magjax.training.data import Data, open_data
from magjax.training.losses import SUPERVISED
from magjax.training.step import Mag, train_step
from magjax.training.validation import validator


def build_optimiser(settings: ConfigDict, total_steps: int) -> Optimiser:
    rule = optax.adamw(
        learning_rate(settings, total_steps),
        settings.beta1,
        settings.beta2,
        weight_decay=settings.weight_decay,
    )
    if settings.clip_norm:
        rule = optax.chain(optax.clip_by_global_norm(settings.clip_norm), rule)
    return Optimiser(rule, {"annotator": settings.average_decay})


def build_task(config: ConfigDict) -> loop.Task:
    data = open_data(config.data, with_authentic=Mag.from_config(config, 0).needs_authentic)
    mag = Mag.from_config(config, len(data.class_names))
    return mag_task(config, data, validator(mag, data.validation, config.data.validation_examples))


def mag_task(
    config: ConfigDict, data: Data, validate: Callable[[TrainState, Tree], loop.Validation]
) -> loop.Task:
    mag = Mag.from_config(config, len(data.class_names))
    optimiser = build_optimiser(config.optimiser, loop.total_steps(config, data.training))
    pretrained = starting_params(config.annotator)

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        params = mag.init(key, frozen, config.data.size)
        params["annotator"] |= pretrained
        return optimiser.init(params)

    return loop.Task(
        init=init,
        step=functools.partial(train_step, mag, optimiser),
        examples=data.training,
        validate=validate,
        frozen=frozen_variables(config.annotator),
        facts={"class_names": data.class_names},
    )


def check(config: ConfigDict) -> None:
    require(config, "data.edge_width", config.data.edge_width > 0, "at least 1")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")
    check_networks(config)


def check_networks(config: ConfigDict) -> None:
    for key in ("annotator.widths", "retoucher.widths"):
        require(config, key, len(config[key]) > 1 and min(config[key]) > 0, "two or more positive widths")
    require_choice(config, "annotator.kind", KINDS)
    require_choice(config, "loss.supervised", SUPERVISED)

    multiple = build_annotator(config.annotator, 0).multiple
    if config.retoucher.enabled:
        multiple = math.lcm(multiple, build_retoucher(config.retoucher).multiple)
    require(
        config, "data.size", config.data.size % multiple == 0, f"a multiple of {multiple} for these networks"
    )
