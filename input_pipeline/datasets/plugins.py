"""The builder of a user's own data set, which a function lists by yielding a dict for each item."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from input_pipeline.datasets.builder import Builder
from input_pipeline.datasets.listing import Listing, split_by_group
from input_pipeline.datasets.records import ImageBuilder, VideoBuilder
from input_pipeline.datasets.store import PLUGIN_SPLITS
from input_pipeline.items import Item, parse_label


class PluginBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """The data set `name`, whose items `function` yields when it is given the download's folder."""

    KIND: str  # the key of an item's file

    def __init__(self, *, name: str, function: Callable[[Path], Any], **options: Any) -> None:
        self.name = name
        self.function = function
        super().__init__(**options)

    def list_items(self, root: Path) -> Listing:
        items = self._read_items(root)
        groups: dict[str, dict[Item, str]] = defaultdict(dict)  # each item's group, by split
        for item in items:
            groups[item.split][item] = item.group or os.path.relpath(item.path, root)
        if "" in groups and len(groups) > 1:
            unsplit = next(iter(groups[""]))
            raise UsageError(f"The data set {self.name} gives {unsplit.path} no split, but others have one.")

        splits = {split: list(part) for split, part in groups.items()}
        notes = []
        if "" in groups and self.KIND == "image" and not any(item.group for item in items):
            splits = {"test": items}
        elif "" in groups:
            splits = split_by_group(groups[""], with_test=True)
            notes.append("The items name no split, so their groups are dealt out 80/10/10.")
        elif "train" in groups and "validation" not in groups:
            splits |= split_by_group(groups["train"], with_test=False)
            if splits["validation"]:
                notes.append("A tenth of train is held out for validation.")
        sides = [set(part.values()) for part in groups.values()]
        if leaks := {group for one, other in itertools.combinations(sides, 2) for group in one & other}:
            notes.append(
                f"Groups in more than one split, which flatters a model: {len(leaks)}, such as {min(leaks)}."
            )
        # Outputs are written under the items' names, so none may lead upwards.
        top = Path(os.path.commonpath([root, *(item.path.parent for item in items)]))
        return Listing(top, splits, notes=tuple(notes))

    def _read_items(self, root: Path) -> list[Item]:
        items: dict[Path, Item] = {}
        for number, fields in enumerate(self.function(root) or (), 1):
            where = f"Item {number} of the data set {self.name}"
            item = _item_of(fields, self.KIND, root, where)
            if item.path in items:
                raise UsageError(f"{where} repeats {item.path}.")
            items[item.path] = item
        if not items:
            raise UsageError(f"The data set {self.name} finds no {self.KIND} in {root}.")
        return list(items.values())


def _item_of(fields: Any, kind: str, root: Path, where: str) -> Item:
    """Returns the item that a plug-in's dict describes. `where` names the dict in messages."""
    keys = (kind, "mask", "label", "split", "group")
    advice = f"Yield a dict with {kind}, and any of {', '.join(keys[1:])}."
    if not isinstance(fields, Mapping):
        raise UsageError(f"{where} is a {type(fields).__name__}. {advice}")
    if fields.get(kind) is None or not fields.keys() <= set(keys):
        raise UsageError(f"{where} has the keys {', '.join(map(str, fields))}. {advice}")

    def locate(key: str) -> Path | None:
        value = fields.get(key)
        if not isinstance(value, str | os.PathLike | None):
            raise UsageError(f"{where} needs a file's path as its {key}, and has a {type(value).__name__}.")
        return Path(os.path.abspath(root / value)) if value else None

    path, mask = locate(kind), locate("mask")
    # Many fake videos have no mask, so there its absence says nothing.
    label = fields.get("label", bool(mask) if mask or kind == "image" else None)
    forged = parse_label(label)
    if not path or forged is None:
        raise UsageError(
            f"{where} has the {kind} {fields[kind]!r} and the label {label!r}. "
            "Give a path, and 1 for fake or 0 for real."
        )
    if (split := fields.get("split") or "") not in ("", *PLUGIN_SPLITS):
        raise UsageError(f"{where} has the split {split!r}. Choose from {', '.join(PLUGIN_SPLITS)}.")
    fault = f"{path} is labelled spliced, but has no mask." if forged and not mask and kind == "image" else ""
    group = "" if fields.get("group") is None else str(fields["group"])
    return Item(path, forged, mask, split, group, fault=fault)


class PluginImages(PluginBuilder, ImageBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A user's own data set of spliced and authentic images."""

    KIND = "image"


class PluginVideos(PluginBuilder, VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The face tracks of a user's own data set of videos."""

    KIND = "video"
