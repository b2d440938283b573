"""Hands modern→retro translation to the loop, as MAG or as CycleGAN."""

import logging
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from forensics_core.config import require
from forensics_core.nn import Tree
from forensics_core.training import loop
from forensics_core.training.state import TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.builders.streets import SPLITS, Labels, prepare_streets, read_streets
from input_pipeline.errors import UsageError
from input_pipeline.splices.labelled import Lazy
from input_pipeline.splices.unpaired import unpaired
from magjax.training.data import Data, split_names
from magjax.training.task import build_optimiser, check_networks, mag_task
from magjax.translation.cyclegan import CycleGan
from magjax.translation.translator import painter


def check(config: ConfigDict) -> None:
    if "generator" in config:
        for key in ("generator.width", "pool_size"):
            require(config, key, config[key] > 0, "at least 1")
        require(config, "optimiser.average_decay", not config.optimiser.average_decay, "0 for CycleGAN")
        require(config, "data.size", config.data.size % 4 == 0, "a multiple of 4")
    else:
        require(config, "retoucher.enabled", config.retoucher.enabled, "true, since it is what translates")
        check_networks(config)


def build_task(config: ConfigDict) -> loop.Task:
    data = _open(config.data)
    validate = _validator(config, data.validation)
    if "generator" in config:
        model = CycleGan(config, build_optimiser(config.optimiser, loop.total_steps(config, data.training)))
        return loop.Task(model.init, model.step, data.training, validate)
    if config.loss.semantic and not data.class_names:
        raise UsageError(
            "The semantic loss needs the modern photos' classes. Give --config.data.class_maps=DIR or "
            "--config.data.annotations=FILE, or do without it: --config.loss.semantic=0."
        )
    return mag_task(config, data, validate)


def _open(data: ConfigDict) -> Data:
    if not (data.modern and data.retro):
        raise UsageError(
            "This config needs two folders of photographs: --config.data.modern=DIR --config.data.retro=DIR. "
            "The paper's were never released; CamVid or COCO serve as modern, and a library's public-domain "
            "street scenes as retro. With no data at all, run: magjax --config=mag_demo"
        )
    labels = Labels(data.class_maps, data.annotations, data.max_classes)
    prepared = prepare_streets(data.modern, data.retro, labels, data.data_dir or None)
    for sentence in prepared.skipped:
        logging.getLogger("magjax").warning("Skipped: %s", sentence)
    modern, retro = (read_streets(prepared, split) for split in SPLITS)
    kept, held = (
        unpaired(Lazy(part, modern.__getitem__), retro, data.size)
        for part in split_names(prepared.names_by_split["modern"], data.validation_share)
    )
    return Data(kept, held, prepared.class_names)


def _validator(config: ConfigDict, examples: Examples) -> Callable[[TrainState, Tree], loop.Validation]:
    """The grid's rows: a held-out modern photo, its translation, and a real retro photo."""
    paint, _ = painter(config.to_dict())

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        columns = [
            np.stack([example["spliced"], paint(state.weights, example["spliced"]), example["authentic"]])
            for example in stream(examples, seed=0)[: config.data.validation_examples]
        ]
        change = np.mean([np.abs(column[1] / 255 - column[0] / 255).mean() for column in columns])
        return {"validation_change": float(change)}, {
            "grid": np.hstack([np.vstack(list(c)) for c in columns[:6]])
        }

    return validate
