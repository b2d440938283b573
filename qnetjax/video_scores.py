"""Another tool's scores for videos, from a CSV."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.tables import read_table


def read_scores(path: PathLike, names: Sequence[str]) -> dict[str, float]:
    """By name. A `path` cell may have more folders before the name or, if that is clear, fewer."""
    parts = {name: PurePosixPath(unicodedata.normalize("NFC", name)).parts for name in names}
    endings = [(own[start:], name) for name, own in parts.items() for start in range(len(own))]
    whole, short = {own: name for name, own in parts.items()}, dict(endings)
    owners = Counter(ending for ending, _ in endings)
    scores: dict[str, float] = {}
    strangers = []
    for line, (cell, text) in read_table(path, ("path", "score")):
        given, where = PurePosixPath(cell.replace("\\", "/")).parts, f"{path}, line {line}"
        name = next((whole[given[i:]] for i in range(len(given)) if given[i:] in whole), None)
        if not name and owners[given] > 1:
            raise UsageError(f"{where}: several videos are named {cell}. Give its folder too.")
        if not (name := name or short.get(given)):
            strangers.append(f"{cell!r} in line {line}")
        elif text and name in scores:
            raise UsageError(f"{where}: {cell} is listed twice.")
        elif text:
            scores[name] = _number(text, where)
    if not scores:
        raise UsageError(f"{path} scores none of the videos, whose paths are like {names[0]}.")
    if strangers:
        logging.getLogger("magjax").warning(
            "Rows of %s that name none of the videos: %d, such as %s.", path, len(strangers), strangers[0]
        )
    return scores


def _number(text: str, where: str) -> float:
    try:
        if 0 <= (score := float(text.replace(",", "."))) <= 1:
            return score
    except ValueError:
        pass
    raise UsageError(f"{where}: the score must be a number from 0 to 1, not {text!r}.")
