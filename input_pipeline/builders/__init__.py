"""What all data sets share, from the user's download to TFDS records and back. TFDS is imported late."""

import logging
from typing import Any

from input_pipeline.builders.dataset import Request, say_once
from input_pipeline.builders.lists import Lists, read_lists
from input_pipeline.builders.reading import read_split
from input_pipeline.builders.store import Prepared
from input_pipeline.catalogue import SPLICES as DATASETS
from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike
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
    prepared = dataset.prepare(Request(source, data_dir, _lists(name, train_list, test_list), copy_moves))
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
    return read_split(prepared, split)


def _lists(name: str, train_list: PathLike | None, test_list: PathLike | None) -> Lists | None:
    if not (train_list or test_list):
        return None
    if not DATASETS[name].takes_lists:
        raise UsageError(f"List files are for fantastic_reality, not for {name}.")
    if not (train_list and test_list):
        raise UsageError("Give both list files: train_list for Rough and test_list for Realistic.")
    return read_lists(train_list, test_list)


def _check_split(name: str, split: str, splits: tuple[str, ...]) -> None:
    if split not in splits:
        raise UsageError(f"{name} has no split {split!r}. It has: {', '.join(splits)}.")
