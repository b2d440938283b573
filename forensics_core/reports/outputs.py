"""A command's `--out` folder: `results.json`, pictures named after their inputs, and tables."""

import csv
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forensics_core.versioned import write_json
from input_pipeline.media.images import encode
from input_pipeline.media.names import below_common_folder

RESULTS_VERSION = 1
_LONGEST_NAME = 220  # bytes; file systems allow 255
log = logging.getLogger("magjax")


def places(inputs: Sequence[str], ending: str = "") -> list[str]:
    """`a/x.jpg<ending>` for `photos/a/x.jpg`: no two alike, even on a disk that ignores case."""
    taken: dict[str, str] = {}
    for path in below_common_folder([Path(os.path.abspath(path)) for path in inputs]):
        short = os.fsencode(path.stem)[:_LONGEST_NAME].decode(errors="ignore")
        stem = path.parent / short
        names = (f"{stem}{f'-{n}' if n > 1 else ''}{path.suffix}{ending}" for n in itertools.count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken[name.casefold()] = name
    return list(taken.values())


def write_picture(folder: Path, name: str, pixels: np.ndarray) -> str:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(encode(pixels, "PNG", compress_level=1))
    return name


def write_results(folder: Path, model: object, results: Sequence[Mapping[str, Any]], **about: Any) -> None:
    content = {"version": RESULTS_VERSION, "model": model, **about, "results": results}
    write_json(folder / "results.json", content)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV in which a spreadsheet takes no text for a formula."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows({key: cell(value) for key, value in row.items()} for row in rows)


def say_passed_over(reasons: Mapping[str, str]) -> None:
    if reasons:
        lines = "".join(f"\n  {path}: {reason}" for path, reason in reasons.items())
        log.warning("Passed over: %d.%s", len(reasons), lines)
