"""Reads a study's key and the CSVs that raters returned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.reports.outputs import say_passed_over
from forensics_core.study.page import KEY, VERSION, Design
from forensics_core.versioned import read_versioned
from input_pipeline.media.files import find_inputs, listed
from input_pipeline.media.tables import read_table

_COLUMNS = ["study", "rater", "item", "answer"]


@dataclass(frozen=True)
class Ratings:
    key: dict[str, Any]
    raters: list[str]
    answers: dict[str, list[str]]  # by item

    def rated(self) -> list[tuple[dict[str, Any], list[str]]]:
        """Each item that has answers: its facts, and them."""
        return [(self.key["items"][item], answers) for item, answers in self.answers.items() if answers]


def read_ratings(study: PathLike, files: PathLike | Iterable[PathLike], designs: Sequence[Design]) -> Ratings:
    """`files` are CSVs, or folders of them. One file may hold several raters. Raises `UsageError`."""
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
    found = [find_inputs([given], {".csv"}) for given in listed(files)]  # apart, so that a repeat shows
    for file in (file for each in found for file in each.files):
        before = len(seen)
        for line, cells in read_table(file, _COLUMNS):
            place, (of_study, rater, item, answer) = f"{file}, line {line}", map(_plain, cells)
            if [of_study, rater, item, answer] == _COLUMNS:  # joined files whose other columns differ
                continue
            if of_study != key["study"]:
                raise UsageError(f"{place}, is from another study: {of_study!r}, and this is {key['study']}.")
            if not rater:
                raise UsageError(f"{place}, names no rater.")
            if item not in answers:
                raise UsageError(f"{place}: this study has no item {item!r}.")
            if answer and answer not in design.choices:
                raise UsageError(f"{place}: the answer {answer!r} is none of {', '.join(design.choices)}.")
            if answer and (rater, item) in seen:
                raise UsageError(
                    f"The rater {cells[1]} is counted twice: in {seen[rater, item]}, and {place}."
                )
            if answer:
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
    """The page puts an apostrophe before a name that looks like a formula, and spreadsheets may drop it."""
    return " ".join(cell.removeprefix("'").split()).casefold()
