"""What all data sets share, from the user's download to TFDS records and back. TFDS is imported late."""

import logging
from dataclasses import replace
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders.dataset import Request, say_once
from input_pipeline.builders.reading import read_split
from input_pipeline.builders.store import Prepared
from input_pipeline.catalogue import SPLICES as DATASETS
from input_pipeline.splices.labelled import LabelledSet


def prepare(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
) -> Prepared:
    dataset = DATASETS[name]
    prepared = dataset.prepare(
        Request(source, data_dir, dataset.read_lists(train_list, test_list), copy_moves)
    )
    if caution := dataset.cautions.get(prepared.config):
        say_once(logging.WARNING, caution)
    return prepared


def open_dataset(
    name: str, split: str, source: PathLike | None, data_dir: PathLike | None = None, **options: Any
) -> LabelledSet:
    """One split, after `prepare` with these options. An image is read when asked for, from any thread."""
    _check_split(name, split, DATASETS[name].splits)  # before a build that may take minutes
    prepared = prepare(name, source, data_dir, **options)
    _check_split(name, split, tuple(prepared.counts))
    for note in prepared.notes:
        say_once(logging.INFO, f"{name}: {note}")
    caution = DATASETS[name].cautions.get(prepared.config)
    return read_split(replace(prepared, notes=(*prepared.notes, caution)) if caution else prepared, split)


def _check_split(name: str, split: str, splits: tuple[str, ...]) -> None:
    if split not in splits:
        raise UsageError(f"{name} has no split {split!r}. It has: {', '.join(splits)}.")
