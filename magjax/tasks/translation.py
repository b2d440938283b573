"""Trains a translator of modern photos into retro ones."""

import functools
import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.nn import Tree
from forensics_core.training import loop
from forensics_core.training.state import TrainState
from input_pipeline.batches import Examples, stream
from input_pipeline.datasets.modern_to_retro import SPLITS, Labels, prepare_streets, read_streets
from input_pipeline.splices.labelled import Lazy
from input_pipeline.splices.unpaired import unpaired
from magjax.tasks import TASKS
from magjax.training.data import Data, split_names
from magjax.training.task import check_sizes
from magjax.translation.cyclegan import CycleGan
from magjax.translation.translator import painter
from magjax.translation.translators import build_translator

_PATHS = ("modern", "retro", "class_maps", "annotations", "data_dir")


@TASKS.task("translation", command="translate", paths=_PATHS, under_one=("_share",))
def build_task(config: ConfigDict) -> loop.Task:
    check_sizes(config)
    open_data = functools.cache(lambda: _open(config.data))
    task = getattr(build_translator(config), "build_task", CycleGan.task)(config, open_data)
    return replace(task, validate=_validator(config, open_data().validation))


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
    paint = painter(build_translator(config))

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        columns = [
            np.stack(
                [example["spliced"], paint(state.weights, frozen, example["spliced"]), example["authentic"]]
            )
            for example in stream(examples, seed=0)[: config.data.validation_examples]
        ]
        change = np.mean([np.abs(column[1] / 255 - column[0] / 255).mean() for column in columns])
        return {"validation_change": float(change)}, {
            "grid": np.hstack([np.vstack(list(c)) for c in columns[:6]])
        }

    return validate
