"""The two public calls."""

import functools
import logging
from dataclasses import replace
from pathlib import Path

from input_pipeline.builders import store
from input_pipeline.builders.layouts import DATASETS, LAYOUTS, fantastic_reality
from input_pipeline.builders.layouts.lists import Lists, read_lists
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.store import Prepared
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
    """Builds a data set's records in `data_dir`, unless those of this very download are there.

    `source` is the download's folder or a folder above it. With None, the set must be prepared already.
    The lists name FantasticReality's Rough and Realistic images. Raises `UsageError`.
    """
    _check_name(name)
    prepared = _prepared(name, source, data_dir, _lists(name, train_list, test_list), copy_moves)
    _warn_of_grouped_split(prepared)
    return prepared


def open_dataset(
    name: str,
    split: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
) -> LabelledSet:
    """One split, prepared first if need be. An image is read when it is asked for, from any thread."""
    _check_name(name)
    _check_split(name, split, LAYOUTS[name].splits)  # before a build that may take minutes
    prepared = _prepared(name, source, data_dir, _lists(name, train_list, test_list), copy_moves)
    _check_split(name, split, tuple(prepared.counts))
    if split == "train":
        _warn_of_grouped_split(prepared)

    for note in prepared.notes:
        _say_once(logging.INFO, f"{name}: {note}")

    with quiet():
        from input_pipeline.builders.reading import read_split

    return read_split(prepared, split)


def _prepared(
    name: str, source: PathLike | None, data_dir: PathLike | None, lists: Lists | None, copy_moves: bool
) -> Prepared:
    layout, home = LAYOUTS[name], store.home_of(data_dir, name)
    copy_moves = copy_moves and name.startswith("casia")
    if copy_moves:
        layout = replace(layout, plan=functools.partial(layout.plan, **{"copy_moves": True}))
    if source:
        given = Path(source).expanduser().resolve()
        root = layout.find_root(given)
        plan = fantastic_reality.plan_by_lists(root, lists) if lists else layout.plan(root, given)
        return store.describe(store.ensure(home, plan))

    folders = store.finished(home, lists.config if lists else store.COPY_MOVES * copy_moves)
    if not folders:
        how = " from these list files" if lists else " with copy-moves" * copy_moves
        raise layout.missing(f"{name} is not prepared{how} in {home}, and no download was given.")
    prepared = store.describe(folders[0])
    if len(folders) > 1:
        _say_once(
            logging.WARNING,
            f"{home} holds {len(folders)} prepared copies. Using the latest, {prepared.folder.parent.name}, "
            f"made from {prepared.source}; name the download to choose another.",
        )
    return prepared


def _lists(name: str, train_list: PathLike | None, test_list: PathLike | None) -> Lists | None:
    if not (train_list or test_list):
        return None
    if name != "fantastic_reality":
        raise UsageError(f"List files are for fantastic_reality; {name} is one test split.")
    if not (train_list and test_list):
        raise UsageError("Give both list files: train_list for Rough and test_list for Realistic.")
    return read_lists(train_list, test_list)


def _check_name(name: str) -> None:
    if name not in DATASETS:
        raise UsageError(f"There is no data set {name!r}. Choose from {', '.join(DATASETS)}.")


def _check_split(name: str, split: str, splits: tuple[str, ...]) -> None:
    if split not in splits:
        raise UsageError(f"{name} has no split {split!r}. It has: {', '.join(splits)}.")


def _warn_of_grouped_split(prepared: Prepared) -> None:
    if prepared.config == fantastic_reality.GROUPED:
        _say_once(
            logging.WARNING,
            "FantasticReality is split by source photo, which is not the paper's split. "
            "To train on Rough and test on Realistic, give train_list and test_list.",
        )


@functools.cache
def _say_once(level: int, message: str) -> None:
    logging.getLogger("magjax").log(level, message)
