"""Checks a MAG config, and hands its pieces to the loop."""

import copy
import functools
import math

import jax
import optax
from ml_collections import ConfigDict

from forensics_core import loop
from forensics_core.config import make_absolute, require, require_choice, require_sane_numbers
from forensics_core.state import Optimiser, State, Tree, learning_rate
from input_pipeline.errors import UsageError
from input_pipeline.files import PathLike
from magjax.networks.annotators import KINDS, build_annotator, frozen_variables, starting_params
from magjax.networks.retoucher import build_retoucher
from magjax.training.data import PATHS, open_data
from magjax.training.losses import SUPERVISED
from magjax.training.step import Mag, train_step
from magjax.training.validation import validator

_FREE_KEYS = (
    "data.data_dir",
    "data.validation_examples",
    *(f"inference.{key}" for key in ("sides", "keep_shape", "mirror")),
)


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains MAG, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    config = copy.deepcopy(config)
    _check(config)
    make_absolute(config.data, PATHS)
    loop.run(config, workdir, build_task, _FREE_KEYS)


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
    optimiser = build_optimiser(config.optimiser, loop.total_steps(config, data.training))
    pretrained = starting_params(config.annotator)

    def init(key: jax.Array, frozen: Tree) -> State:
        params = mag.init(key, frozen, config.data.size)
        params["annotator"] |= pretrained
        return optimiser.init(params)

    return loop.Task(
        init=init,
        step=functools.partial(train_step, mag, optimiser),
        examples=data.training,
        validate=validator(mag, data.validation, config.data.validation_examples),
        frozen=frozen_variables(config.annotator),
        facts={"class_names": data.class_names},
    )


def _check(config: ConfigDict) -> None:
    if "annotator" not in config:
        raise UsageError("This is no MAG config: it has no annotator. Start from a copy of configs/mag.py.")
    require_sane_numbers(config, under_one=("_share", "dropout", "beta1", "beta2", "average_decay"))
    for key in ("data.size", "data.edge_width", "data.validation_examples", "discriminator.width"):
        require(config, key, config[key] > 0, "at least 1")
    for key in ("annotator.widths", "retoucher.widths"):
        require(config, key, len(config[key]) > 1 and min(config[key]) > 0, "two or more positive widths")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")
    require(config, "data.max_classes", config.data.max_classes < 256, "under 256")
    require_choice(config, "annotator.kind", KINDS)
    require_choice(config, "loss.supervised", SUPERVISED)

    multiple = build_annotator(config.annotator, 0).multiple
    if config.retoucher.enabled:
        multiple = math.lcm(multiple, build_retoucher(config.retoucher).multiple)
    size, wanted = config.data.size, f"a multiple of {multiple} for these networks"
    require(config, "data.size", size % multiple == 0, wanted)
    require(config, "data.size", size >= 32, "at least 32")
