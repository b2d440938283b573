"""Our files in an out folder that has no list of them, as release 1 wrote it. Its results name them."""

import filecmp
import json
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from forensics_core.reports.outputs import RESULTS_VERSION, places

_FOLDERS = {"map": "maps"} | {field: field for field in ("retouched", "attention", "translated", "drawn")}
_OUR_HEAD = b'initial-scale=1">\n<link rel="icon" href="data:,">\n<title>'


def unlisted_outputs(folder: Path) -> list[str]:
    try:
        written = json.loads((folder / "results.json").read_bytes())
        if written["version"] != RESULTS_VERSION or "model" not in written:
            return []
        if not all("error" in result for result in written["results"]):
            return []
        names = ["results.json", *_named(folder, written["results"])]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):  # it is someone else's
        return []
    return [name for name in names if (folder / name).is_file() and ".." not in PureWindowsPath(name).parts]


def _named(folder: Path, results: list[dict[str, Any]]) -> Iterator[str]:
    fields = {field for result in results for field in result}
    if _OUR_HEAD in _start(folder / "report.html").replace(b"\r", b""):
        yield "report.html"
    for field, subfolder in _FOLDERS.items():
        yield from (r[field] for r in results if str(r.get(field)).startswith(f"{subfolder}/"))
    if "kept" in fields:
        yield "kept.txt"
        for result, place in zip(results, places([result["path"] for result in results]), strict=True):
            pair = result["path"], folder / "kept" / place
            if result["kept"] and all(map(os.path.isfile, pair)) and filecmp.cmp(*pair, shallow=False):
                yield f"kept/{place}"
    elif "answers" in fields or (fields and not fields & {*_FOLDERS, "faces"}):  # an analysis or evaluation
        yield "metrics.json"
        for table in "images.csv", "videos.csv":
            if set(_start(folder / table).decode(errors="replace").split("\r\n")[0].split(",")) == fields:
                yield table


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(1024)
