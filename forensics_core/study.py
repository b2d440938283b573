"""Rater studies: writing the page that raters answer, reading their answers back, and reporting on them."""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, write_json
from forensics_core.intervals import rate_interval
from forensics_core.migrations import read_versioned
from forensics_core.reports.out_folder import REPORT_FILES, OutFolder, say_passed_over, write_results
from forensics_core.reports.pages import Report
from forensics_core.summary import name_shortener
from input_pipeline.media.files import find_inputs, listed
from input_pipeline.media.pixels import resize
from input_pipeline.media.tables import read_table

VERSION = 1  # of key.json
_METRICS_VERSION = 2
KEY = "key.json"
STUDY_FILES = ("study.html", KEY)
MOST_ITEMS = 2000
_LARGEST = 640  # pixels
_COLUMNS = ["study", "rater", "item", "answer"]
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Design:
    """What a study asks about each of its items."""

    name: str
    question: str
    choices: Mapping[str, str]  # each answer's key on the keyboard


@dataclass(frozen=True)
class Question:
    """One item of a study: its pictures, and the facts that raters must not see."""

    facts: Mapping[str, Any]
    pictures: Callable[[], Sequence[np.ndarray]]  # one or two, upright
    shapes: Sequence[tuple[int, ...]]


def check_request(out: PathLike, count: int, most: int = MOST_ITEMS) -> None:
    """Raises `UsageError` if `out` holds a study already, or if the count is out of range."""
    if Path(out, KEY).exists():
        raise UsageError(f"{out} holds a study, whose ratings need its {KEY}. Choose another --out.")
    if not 1 <= count <= most:
        raise UsageError(f"--count must be from 1 to {most}, not {count}.")


def write_study(
    folder: Path, design: Design, items: Iterable[Question], skipped: Sequence[str], **facts: Any
) -> None:
    """Writes `study.html`, which raters get, and `key.json`, which they must not.

    Pictures are cropped to one shape and saved anew at one size, under random names and in random order.
    """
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
    key = {"version": VERSION, "study": study, "design": design.name, "size": size[::-1], "skipped": skipped}
    write_json(folder / KEY, key | facts | {"items": {name: item.facts for name, item in named.items()}})


def _token() -> str:
    """Returns a random name of consonants, so that no spreadsheet takes it for a number or a date."""
    return "".join(secrets.choice("bcdfghjklmnpqrstvwxz") for _ in range(10))


def _fitted(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    scale = min(len(pixels) / height, pixels.shape[1] / width)
    rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
    top, left = (len(pixels) - rows) // 2, (pixels.shape[1] - columns) // 2
    return resize(pixels[top : top + rows, left : left + columns], height, width)


@dataclass(frozen=True)
class Ratings:
    """A study's key, and what its raters answered."""

    key: dict[str, Any]
    raters: list[str]
    answers: dict[str, list[str]]  # by item

    def rated(self) -> list[tuple[dict[str, Any], list[str]]]:
        """Returns the facts and the answers of each item that has answers."""
        return [(self.key["items"][item], answers) for item, answers in self.answers.items() if answers]


def read_ratings(study: PathLike, files: PathLike | Iterable[PathLike], designs: Sequence[Design]) -> Ratings:
    """Reads CSVs, or folders of them, of which each may hold several raters. Raises `UsageError`."""
    path = Path(study) if Path(study).is_file() else Path(study, KEY)
    if not path.is_file():
        raise UsageError(f"{study} holds no {KEY}. Give the folder that the study was written to.")
    key = read_versioned(path, VERSION)
    design = next((design for design in designs if design.name == key.get("design")), None)
    if design is None:
        raise UsageError(f"{path} is not a study of this command.")

    answers: dict[str, list[str]] = {item: [] for item in key["items"]}
    raters: dict[str, str] = {}
    seen: dict[tuple[str, str], str] = {}
    found = [find_inputs([given], {".csv"}) for given in listed(files)]  # So a repeated file is noticed.
    for file in (file for each in found for file in each.files):
        before = len(seen)
        for line, cells in read_table(file, _COLUMNS):
            place = f"{file}, line {line}"
            of_study, rater, item, answer = map(_plain, cells)
            if [of_study, rater, item, answer] == _COLUMNS:  # Joined files repeat their header.
                continue
            if of_study != key["study"]:
                raise UsageError(f"{place}, is from another study: {of_study!r}, and this is {key['study']}.")
            if not rater:
                raise UsageError(f"{place}, names no rater.")
            if item not in answers:
                raise UsageError(f"{place}: this study has no item {item!r}.")
            if not answer:
                continue
            if answer not in design.choices:
                raise UsageError(f"{place}: the answer {answer!r} is none of {', '.join(design.choices)}.")
            if (rater, item) in seen:
                raise UsageError(
                    f"The rater {cells[1]} is counted twice: in {seen[rater, item]}, and {place}."
                )
            seen[rater, item] = place
            raters.setdefault(rater, cells[1])
            answers[item].append(answer)
        if len(seen) == before:
            raise UsageError(f"{file} holds no answers.")
    if not raters:
        raise UsageError("Give at least one file of ratings.")
    say_passed_over({path: why for each in found for path, why in each.passed_over.items()})
    return Ratings(key, list(raters.values()), answers)


def _plain(cell: str) -> str:
    """Normalises a cell, and drops the apostrophe that the page puts before a name that is like a formula."""
    return " ".join(cell.removeprefix("'").split()).casefold()


def share(hits: float, total: int, items: int | None = None) -> dict[str, Any]:
    """Returns a share with its 95% interval. That counts `items`, since answers on one item are related."""
    if not total:
        return {"share": None, "interval": None, "count": 0}
    return {"share": hits / total, "interval": rate_interval(hits / total, items or total), "count": total}


def write_analysis(
    out: PathLike, ratings: Ratings, title: str, rows: Mapping[str, Any], summary: str, **figures: Any
) -> dict[str, Any]:
    """Writes a study's figures, with a report whose table has `rows`. Returns what `metrics.json` holds."""
    missing = sum(len(ratings.raters) - len(answers) for answers in ratings.answers.values())
    metrics = {
        "version": _METRICS_VERSION,
        "study": ratings.key["study"],
        "design": ratings.key["design"],
        "raters": ratings.raters,
        "unanswered": missing,
        **figures,
        "summary": summary,
    }
    results = [{**facts, "error": None, "answers": answers} for facts, answers in ratings.rated()]
    with OutFolder(out, [*REPORT_FILES, "metrics.json"]) as folder:
        write_json(folder.draft / "metrics.json", metrics)
        write_results(folder.draft, ratings.key.get("model"), results)
        report = Report("forensics_core", "ratings.html")
        short = name_shortener(ratings.key.get("folders", []))
        report.write(folder.draft, heading=title, rows=rows, metrics=metrics, errors=[], short=short)
    return metrics
