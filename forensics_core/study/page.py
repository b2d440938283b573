"""Writes a study: `study.html`, which raters get, and `key.json`, which they must not."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.reports.outputs import log
from forensics_core.reports.pages import Report
from forensics_core.versioned import write_json
from input_pipeline.media.resizing import resize

VERSION = 1
KEY = "key.json"
STUDY_FILES = ("study.html", KEY)
MOST_ITEMS = 2000
_LARGEST = 640


@dataclass(frozen=True)
class Design:
    name: str
    question: str
    choices: Mapping[str, str]  # each answer's key on the keyboard


@dataclass(frozen=True)
class Item:
    facts: Mapping[str, Any]  # for the key alone
    pictures: Callable[[], Sequence[np.ndarray]]  # one or two, upright
    shapes: Sequence[tuple[int, ...]]


def check_request(out: PathLike, count: int, most: int = MOST_ITEMS) -> None:
    if Path(out, KEY).exists():
        raise UsageError(f"{out} holds a study, whose ratings need its {KEY}. Choose another --out.")
    if not 1 <= count <= most:
        raise UsageError(f"--count must be from 1 to {most}, not {count}.")


def write_study(
    folder: Path, design: Design, items: Iterable[Item], skipped: Sequence[str], **facts: Any
) -> None:
    """Pictures are cropped to one shape and saved anew at one size, under random names, in random order."""
    named = dict(sorted(((_token(), item) for item in items), key=lambda pair: pair[0]))
    shapes = np.array([shape[:2] for item in named.values() for shape in item.shapes])
    aspect = np.quantile(shapes[:, 1] / shapes[:, 0], 0.5, method="lower")
    # No picture is enlarged, or blur would mark the set that came smaller.
    height = min(np.minimum(shapes[:, 0], shapes[:, 1] / aspect).min(), _LARGEST / max(aspect, 1))
    size = max(round(height), 1), max(round(height * aspect), 1)

    log.info("%d questions, with pictures of %d×%d pixels.", len(named), *size[::-1])
    study, page = _token(), Report("forensics_core", "study.html")
    shown = {
        name: [page.add(_fitted(p, *size), quality=95) for p in item.pictures()]
        for name, item in named.items()
    }
    page.write(folder, "study.html", study=study, design=design, items=shown)
    key = {"study": study, "design": design.name, "size": size[::-1], "skipped": skipped, **facts}
    write_json(
        folder / KEY, {"version": VERSION, **key, "items": {n: item.facts for n, item in named.items()}}
    )


def _token() -> str:
    """Consonants only, so that no spreadsheet takes it for a number, a date or a word."""
    return "".join(secrets.choice("bcdfghjklmnpqrstvwxz") for _ in range(10))


def _fitted(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    scale = min(len(pixels) / height, pixels.shape[1] / width)
    rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
    top, left = (len(pixels) - rows) // 2, (pixels.shape[1] - columns) // 2
    return resize(pixels[top : top + rows, left : left + columns], height, width)
