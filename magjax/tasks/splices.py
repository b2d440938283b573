"""Trains an annotator to find splices, against a retoucher or alone."""

from dataclasses import replace

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.config import differences, require, require_choice
from forensics_core.models.saved import Saved
from forensics_core.nn import networks
from forensics_core.training import loop
from input_pipeline.splices.composites import BLENDINGS
from magjax.detection.models import read_model
from magjax.tasks import TASKS
from magjax.training.data import PATHS, open_data
from magjax.training.step import Mag
from magjax.training.task import check_networks, check_sizes, mag_task
from magjax.training.validation import validator

_FREE_KEYS = tuple(f"inference.{key}" for key in ("sides", "keep_shape", "mirror", "smoothing"))


@TASKS.task("splices", command="detect", paths=PATHS, free=_FREE_KEYS, under_one=("_share", "smoothing"))
def build_task(config: ConfigDict) -> loop.Task:
    check_sizes(config)
    require(config, "data.edge_width", config.data.edge_width > 0, "at least 1")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")
    require_choice(config, "data.blending", BLENDINGS)
    check_networks(config)
    start = _start(config)
    data = open_data(config.data, with_authentic=Mag.from_config(config, 0).needs_authentic)
    mag = Mag.from_config(config, len(data.class_names))
    if start and list(start.facts["class_names"]) != list(data.class_names):
        raise UsageError(f"The annotator of {config.data.start} has other classes than this data.")
    return replace(
        mag_task(config, data, start and networks.variables_of(start.weights, "annotator")),
        validate=validator(mag, data.validation, config.data.validation_examples),
    )


def _start(config: ConfigDict) -> Saved | None:
    if not config.data.start:
        return None
    saved = read_model(config.data.start)
    theirs = {"task": saved.config["task"], "annotator": saved.config.get("annotator", {})}
    if changed := differences(theirs, config, ()):
        raise UsageError(f"The annotator of {config.data.start} does not fit this config: {changed[0]}.")
    return saved
