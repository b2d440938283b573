"""Reads another tool's scores of photos or videos from a CSV, for `evaluate --scores`."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.tables import FILE_HEADINGS, read_columns

_HEADINGS = {"path": ("path", "video", *FILE_HEADINGS), "score": ("score",)}


def scores_of(path: PathLike, sets: Mapping[str, ItemSet], kind: str) -> Callable[[str, Item], float]:
    """Returns a function from a set's title and an item to its score, which raises `BadFile` if it has none.

    A name that a forgery shares with an honest file must start with its folder, and a name that is in
    several sets with its set's title. `kind` is "videos" or "images".
    """
    names = {}
    for title, files in sets.items():
        namesakes = Counter(item.name for item in files.usable)
        for item in files.usable:
            with_folder = "/".join(item.path.absolute().parts[-1 - len(PurePosixPath(item.name).parts) :])
            names[title, item] = item.name if namesakes[item.name] == 1 else with_folder
    owners = Counter(names.values())
    names = {key: name if owners[name] == 1 else f"{key[0]}/{name}" for key, name in names.items()}
    if twins := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise UsageError(f"Several {kind} are named {twins[0]}, so {path} cannot tell them apart.")
    scores = read_scores(path, list(names.values()), kind)

    def look_up(title: str, item: Item) -> float:
        if (name := names[title, item]) not in scores:
            raise BadFile(f"{path} has no score for {name}.")
        return scores[name]

    return look_up


def read_scores(path: PathLike, names: Sequence[str], kind: str = "videos") -> dict[str, float]:
    """Reads another tool's scores. A path may have extra folders, or fewer if it fits only one name."""
    parts = {name: PurePosixPath(unicodedata.normalize("NFC", name)).parts for name in names}
    endings = [(own[start:], name) for name, own in parts.items() for start in range(len(own))]
    whole, short = {own: name for name, own in parts.items()}, dict(endings)
    owners = Counter(ending for ending, _ in endings)
    scores: dict[str, float] = {}
    strangers = []
    for line, row in read_columns(path, _HEADINGS, _HEADINGS).rows:
        cell, text = row["path"], row["score"]
        given, where = PurePosixPath(cell.replace("\\", "/")).parts, f"{path}, line {line}"
        name = next((whole[given[i:]] for i in range(len(given)) if given[i:] in whole), None)
        if not name and owners[given] > 1:
            raise UsageError(f"{where}: several {kind} are named {cell}. Give its folder too.")
        if not (name := name or short.get(given)):
            strangers.append(f"{cell!r} in line {line}")
        elif text and name in scores:
            raise UsageError(f"{where}: {cell} is listed twice.")
        elif text:
            scores[name] = _number(text, where)
    if not scores:
        raise UsageError(f"{path} scores none of the {kind}, whose paths are like {names[0]}.")
    if strangers:
        logging.getLogger("magjax").warning(
            "Rows of %s that name none of the %s: %d, such as %s.", path, kind, len(strangers), strangers[0]
        )
    return scores


def _number(text: str, where: str) -> float:
    with suppress(ValueError):
        if 0 <= (score := float(text.replace(",", "."))) <= 1:
            return score
    raise UsageError(f"{where}: the score must be a number from 0 to 1, not {text!r}.")
