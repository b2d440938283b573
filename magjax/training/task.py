"""MAG's networks as a task of the loop, which splices and translation share."""

import functools
import math

from ml_collections import ConfigDict

from forensics_core.config import require, require_choice
from forensics_core.nn import Tree, networks
from forensics_core.training import loop
from forensics_core.training.optimisers import build_optimiser
from magjax.networks.annotators import build_annotator
from magjax.networks.layers import NORMS
from magjax.networks.retoucher import build_retoucher
from magjax.training.data import Data
from magjax.training.losses import HIDING, SUPERVISED
from magjax.training.step import Mag, train_step


def mag_task(config: ConfigDict, data: Data, start: Tree = None) -> loop.Task:
    """`start` replaces the annotator's first variables."""
    mag = Mag.from_config(config, len(data.class_names))
    optimiser = build_optimiser(config, loop.total_steps(config, data.training), ["annotator"])
    start = start or networks.starting_variables(mag.annotator)
    return loop.Task(
        init=lambda key, frozen: optimiser.init(mag.init(key, frozen, config.data.size, start)),
        step=functools.partial(train_step, mag, optimiser),
        examples=data.training,
        frozen=networks.frozen_variables(mag.annotator),
        facts={"class_names": data.class_names},
    )


def check_sizes(config: ConfigDict) -> None:
    require(config, "discriminator.width", config.discriminator.width > 0, "at least 1")
    require_choice(config, "discriminator.norm", NORMS)
    require(config, "data.size", config.data.size >= 32, "at least 32")
    require(config, "data.max_classes", config.data.max_classes < 256, "under 256")


def check_networks(config: ConfigDict) -> None:
    for key in ["annotator.widths"] * (config.annotator.kind == "unet") + ["retoucher.widths"]:
        require(config, key, len(config[key]) > 1 and min(config[key]) > 0, "two or more positive widths")
    require_choice(config, "loss.supervised", SUPERVISED)
    require_choice(config, "loss.hiding", HIDING)
    require_choice(config, "annotator.norm", NORMS)

    multiple = networks.multiple_of(build_annotator(config.annotator, 0))
    if config.retoucher.enabled:
        multiple = math.lcm(multiple, build_retoucher(config.retoucher).multiple)
    require(
        config, "data.size", config.data.size % multiple == 0, f"a multiple of {multiple} for these networks"
    )
