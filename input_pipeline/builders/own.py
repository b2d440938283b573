"""A user's own data set: a function from the download's folder to its items."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from forensics_base.errors import UsageError
from input_pipeline.builders.dataset import Dataset, Planner, Request
from input_pipeline.builders.grouping import split_by_group
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.records import IMAGES
from input_pipeline.builders.videos import TRACKS, with_tracks
from input_pipeline.catalogue import OTHERS, SPLICES, VIDEOS
from input_pipeline.entries import Entry

Items = Callable[[Path], Iterable[Mapping[str, Any]]]
Function = TypeVar("Function", bound=Items)

_SPLITS = ("train", "validation", "test")
_LABELS = {0: False, "real": False, "authentic": False, 1: True, "fake": True, "spliced": True}


def register_splices(name: str) -> Callable[[Function], Function]:
    _check_free(name, VIDEOS)
    return SPLICES.register(
        name, lambda items: Dataset(name, IMAGES, _planner(name, items, "image"), name, splits=_SPLITS)
    )


def register_videos(name: str) -> Callable[[Function], Function]:
    _check_free(name, SPLICES)
    return VIDEOS.register(
        name, lambda items: Dataset(name, TRACKS, with_tracks(name, _planner(name, items, "video")), name)
    )


def _check_free(name: str, other_kind: Iterable[str]) -> None:
    """All kinds share a data directory, in which a set's folder has its name."""
    if name in (*other_kind, *OTHERS, "face_tracks", "downloads"):
        raise UsageError(f"The name {name} is taken by another kind of data set. Choose another name.")
    if isinstance(name, str) and (name != name.lower() or name.startswith("_")):
        raise UsageError(
            f"TFDS needs a data set's name to be in lower case and start with a letter, unlike {name}."
        )


def _planner(name: str, items: Items, kind: str) -> Planner:
    return functools.partial(_plan, name, items, kind)


def _plan(name: str, items: Items, kind: str, root: Path, _request: Request) -> Plan:
    groups: dict[str, dict[Entry, str]] = defaultdict(dict)  # by split
    seen, grouped = set(), False
    for number, item in enumerate(items(root) or (), 1):
        where = f"Item {number} of the data set {name}"
        entry = _entry(item, kind, root, where)
        split, group = item.get("split") or "", item.get("group")
        if split not in ("", *_SPLITS):
            raise UsageError(f"{where} has the split {split!r}. Choose from {', '.join(_SPLITS)}.")
        if entry.image in seen:
            raise UsageError(f"{where} repeats {entry.image}.")
        seen.add(entry.image)
        grouped |= group not in (None, "")
        groups[split][entry] = os.path.relpath(entry.image, root) if group in (None, "") else str(group)
    if not groups:
        raise UsageError(f"The data set {name} finds no {kind} in {root}.")
    if "" in groups and len(groups) > 1:
        raise UsageError(
            f"The data set {name} gives {next(iter(groups[''])).image} no split, but others have one."
        )

    splits, notes = {split: list(entries) for split, entries in groups.items()}, []
    if "" in groups and kind == "image" and not grouped:
        splits = {"test": splits[""]}
    elif "" in groups:
        splits = split_by_group(groups[""], with_test=True)
        notes.append("The items name no split, so their groups are dealt out 80/10/10.")
    elif "train" in groups and "validation" not in groups:
        splits |= split_by_group(groups["train"], with_test=False)
        notes += ["A tenth of train is held out for validation."] * bool(splits["validation"])
    sides = [set(each.values()) for each in groups.values()]
    if leaks := {group for one, other in itertools.combinations(sides, 2) for group in one & other}:
        notes.append(
            f"Groups in more than one split, which flatters a model: {len(leaks)}, such as {min(leaks)}."
        )
    # Outputs are written under the items' names, so none may lead upwards.
    top = Path(os.path.commonpath([root, *(path.parent for path in seen)]))
    return Plan(top, splits, notes=tuple(notes))


def _entry(item: Any, kind: str, root: Path, where: str) -> Entry:
    keys = (kind, "mask", "label", "split", "group")
    if not (isinstance(item, Mapping) and item.get(kind) is not None and item.keys() <= set(keys)):
        found = (
            f"has the keys {', '.join(map(str, item))}"
            if isinstance(item, Mapping)
            else f"is a {type(item).__name__}"
        )
        raise UsageError(f"{where} {found}. Yield a dict with {kind}, and any of {', '.join(keys[1:])}.")
    paths = []
    for key in keys[:2]:
        if not isinstance(value := item.get(key), str | os.PathLike | None):
            raise UsageError(f"{where} needs a file's path as its {key}, and has a {type(value).__name__}.")
        paths.append(Path(os.path.abspath(root / value)) if value else None)
    file, mask = paths
    # Many fake videos have no mask, so there its absence says nothing.
    label = item.get("label", bool(mask) if mask or kind == "image" else None)
    fake = next((fake for word, fake in _LABELS.items() if str(label).lower() == word or label == word), None)
    if not file or fake is None:
        raise UsageError(
            f"{where} has the {kind} {item[kind]!r} and the label {label!r}. "
            "Give a path, and 1 for fake or 0 for real."
        )
    fault = f"{file} is labelled spliced, but has no mask." if fake and not mask and kind == "image" else ""
    return Entry(file, fake, mask, fault=fault)
