"""The builder of a user's own data set, which a function lists by yielding a dict for each item."""

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from input_pipeline.datasets import PLUGIN_SPLITS, ListItems
from input_pipeline.datasets.builder import Builder
from input_pipeline.datasets.listing import Listing, split_by_group
from input_pipeline.datasets.records import ImageBuilder, VideoBuilder
from input_pipeline.items import Item, item_from_dict


class PluginBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """The data set `name`, whose items `function` yields when it is given the download's folder."""

    KIND: str  # the key of an item's file

    def __init__(self, *, name: str, function: ListItems, **options: Any) -> None:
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
            item = item_from_dict(fields, self.KIND, root, where)
            if item.split not in ("", *PLUGIN_SPLITS):
                raise UsageError(
                    f"{where} has the split {item.split!r}. Choose from {', '.join(PLUGIN_SPLITS)}."
                )
            if item.path in items:
                raise UsageError(f"{where} repeats {item.path}.")
            items[item.path] = item
        if not items:
            raise UsageError(f"The data set {self.name} finds no {self.KIND} in {root}.")
        return list(items.values())


class PluginImages(PluginBuilder, ImageBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A user's own data set of spliced and authentic images."""

    KIND = "image"


class PluginVideos(PluginBuilder, VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The face tracks of a user's own data set of videos."""

    KIND = "video"
