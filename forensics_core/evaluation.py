"""The evaluator that splices, videos and Q-Net share.

An evaluation takes four steps: `drop_training_files`, then `score_set` and `compare` for each set, and
`write_evaluation`. Each kind of evaluation gives only its methods, its figures and its `Layout`.
"""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike, write_json
from forensics_base.progress import progress
from forensics_core.intervals import Statistic, difference, estimate
from forensics_core.reports.out_folder import REPORT_FILES, write_results, write_table
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout, Metrics, Summary, name_shortener
from forensics_core.trained_on import TrainedOn, trained_on
from input_pipeline.items import Item, ItemSet

VERSION = 2  # of metrics.json
FILES = (*REPORT_FILES, "metrics.json", "summary.csv", "summary.md", "summary.tex")
_SHOWN = 3  # Only this many of a method's faults on one set are shown, as they mostly have one cause.
log = logging.getLogger("magjax")

Row = dict[str, Any]  # one method's result on one file
Sample = TypeVar("Sample")


class Unusable(BadFile):
    """A method could not judge a file, and the fault is the file's and not the method's."""


class TestSet(NamedTuple):
    """The files to score, how many were left out because a model trained on them, and what to say of that."""

    files: ItemSet
    left_out: int = 0
    warnings: Sequence[str] = ()
    calibration_files: frozenset[Item] = frozenset()  # They count in every figure but the false alarms.


def drop_training_files(
    sets: Mapping[str, ItemSet], models: Mapping[str, Any], data_dir: PathLike | None, keep: Sequence[bool]
) -> dict[str, TestSet]:
    """Leaves out the files that any of the models trained on, except in the sets for which `keep` is true.

    Such a file is left out for every method, so that all figures are of the same files.
    """
    records = {name: trained_on(model, data_dir) for name, model in models.items()}
    doubts = [
        f"It is not fully known which files {name} trained on, so some may be among these."
        for name, record in records.items()
        if not record.complete
    ]
    found = {}
    for (title, files), kept in zip(sets.items(), keep, strict=True):
        seen = {name: set(filter(record.includes, files.usable)) for name, record in records.items()}
        known = set().union(*seen.values())
        if not known:
            found[title] = TestSet(files, 0, doubts)
            continue
        trained = " or ".join(name for name in seen if seen[name])
        facts = f"{title}: {trained} trained on {len(known)} of the {len(files.usable)} files"
        if kept:
            found[title] = TestSet(files, 0, [f"{facts}. They are included, and flatter it.", *doubts])
        else:
            rest = files.subset(item for item in files.items if item not in known)
            warning = f"{facts}, so those are left out for every method. --with_trained_on includes them."
            found[title] = TestSet(rest, len(known), [warning, *doubts])
    if all(each.left_out and not each.files.usable for each in found.values()):
        raise UsageError(f"No file is left to evaluate. {next(iter(found.values())).warnings[0]}")
    calibrated = TrainedOn(frozenset().union(*(record.calibration_files for record in records.values())))
    for (title, each), kept in zip(found.items(), keep, strict=True):
        if not kept and (used := frozenset(filter(calibrated.includes, each.files.usable))):
            warning = (
                f"{title}: a run set its threshold on {len(used)} of the honest files, so those are left out "
                "of every method's false alarms. --with_trained_on includes them."
            )
            found[title] = each._replace(warnings=[*each.warnings, warning], calibration_files=used)
    return found


@dataclass
class Scores:
    """What the methods gave on one set. Each method has a row for each file, in the same order."""

    test_set: TestSet
    notes: list[str]
    by_method: dict[str, list[Row]]
    faults: dict[str, list[str]]  # These are each method's failures on files that were usable.
    rows: list[Row] = field(default_factory=list)  # in the order of results.json
    unusable: list[str] = field(default_factory=list)  # why each file could not be used by any method

    def metrics(
        self, statistics: Mapping[str, Mapping[str, Statistic]], counts: Callable[[list[Row]], Row]
    ) -> Metrics:
        """Returns each method's entry in `metrics.json`. `counts` gives its counts from its rows."""
        return {
            method: {
                "version": VERSION,
                **figures,
                "skipped": sum(bool(row["error"]) for row in self.by_method[method]),
                "failed": len(self.faults[method]),
                "training_files_left_out": self.test_set.left_out,
                "notes": [*self.notes, *self.test_set.warnings],
                **counts(self.by_method[method]),
            }
            for method, figures in compare(statistics).items()
        }


def score_set(
    title: str,
    test_set: TestSet,
    load: Callable[[Item], Sample],
    methods: Mapping[str, Callable[[Sample], Row]],
    start_row: Callable[[str, Item], Row],
    quiet: bool = False,
) -> Scores:
    """Shows each file to each method, holding one file at a time. A `BadFile` costs that file only.

    `start_row` gives the fields that a method's row has even if it fails.
    """

    def judge(item: Item) -> tuple[dict[str, Row], str]:
        """Returns what each method found, and why the file is unusable or else an empty text."""
        try:
            sample = load(item)
        except BadFile as error:
            return {name: {"error": str(error)} for name in methods}, str(error)
        found, unusable = {}, ""
        for name, method in methods.items():
            try:
                found[name] = method(sample)
            except BadFile as error:
                found[name] = {"error": str(error)}
                if isinstance(error, Unusable):
                    unusable = str(error)
        return found, unusable

    files = test_set.files
    scores = Scores(test_set, list(files.notes), {m: [] for m in methods}, {m: [] for m in methods})
    for item in progress(files.items, len(files.items), title):
        found, unusable = judge(item)
        if unusable:
            scores.unusable.append(unusable)
            if not quiet:
                log.warning("Skipped: %s", unusable)
        for name in methods:
            row = start_row(name, item) | {"error": None} | found[name]
            if item in test_set.calibration_files:
                row["calibration_file"] = True
            if row["error"] and unusable:
                row["error"] = unusable
            elif row["error"]:
                scores.faults[name].append(row["error"])
                if len(scores.faults[name]) <= _SHOWN and not quiet:
                    log.warning("Skipped: %s", row["error"])
            scores.by_method[name].append(row)
            scores.rows.append(row)
    return scores


def compare(statistics: Mapping[str, Mapping[str, Statistic]]) -> Metrics:
    """Returns each method's figures and intervals, and its paired differences from each other method."""
    entries: Metrics = {method: estimate(own) | {"differences": {}} for method, own in statistics.items()}
    for first, second in itertools.permutations(statistics, 2):
        gaps = {key: difference(own, statistics[second][key]) for key, own in statistics[first].items()}
        entries[first]["differences"][second] = {key: gap for key, gap in gaps.items() if gap}
    return entries


def write_evaluation(
    folder: Path,
    report: Report,
    summary: Summary,
    scores: Mapping[str, Scores],
    metrics: Mapping[str, Metrics],
    **values: Any,
) -> dict[str, Any]:
    """Writes all of an evaluation's files, and returns the content of `metrics.json`.

    `scores` and `metrics` are by set, and `values` go to the report's template.
    """
    layout = summary.layout
    if len(scores) > 1:
        stored = dict(metrics)
        rows = [{"set": name} | row for name, own in scores.items() for row in own.rows]
        unusable = [f"{name}: {error}" for name, own in scores.items() for error in own.unusable]
    else:
        (stored,), (only,) = metrics.values(), scores.values()
        rows, unusable = only.rows, only.unusable
    warnings = [*(text for own in scores.values() for text in own.test_set.warnings), *summary.warnings]
    notes = [*summary.notes, *(note for name, own in scores.items() for note in _notes(name, own, layout))]
    summary = replace(summary, warnings=list(dict.fromkeys(warnings)), notes=notes)
    faults = [text for own in scores.values() for each in own.faults.values() for text in each[:_SHOWN]]

    write_json(folder / "metrics.json", stored)
    write_results(folder, summary.contenders, rows)
    if layout.rows_file:
        flat = [{key: len(cell) if isinstance(cell, list) else cell for key, cell in r.items()} for r in rows]
        write_table(folder / layout.rows_file, flat)
    summary.write(folder)
    short = name_shortener(summary.methods)
    report.write(folder, summary=summary, unusable=unusable, faults=faults, short=short, **values)
    return stored


def _notes(name: str, scores: Scores, layout: Layout) -> Iterator[str]:
    yield from (f"{name}: {note}" for note in scores.notes)
    if scores.unusable:
        yield f"{name}: files that could not be used, which report.html names: {len(scores.unusable)}."
    for method, faults in scores.faults.items():
        if faults:
            done = sum(not row["error"] for row in scores.by_method[method])
            rest = f"so its figures are of the other {done} only" if done else "so it has no figures"
            share = f"{len(faults)} of {done + len(faults)}"
            yield f"† {method} failed on {share} in {name}, {rest}. {layout.rows_file} has each cause."


def named_models(models: Any) -> list[tuple[str, Any]]:
    """Returns (name, model) pairs for a mapping, a list or one model. Only a mapping gives names."""
    if isinstance(models, Mapping):
        return [(str(name), model) for name, model in models.items()]
    if models is None:
        return []
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    return [("", model) for index, model in enumerate(given) if model not in given[:index]]


def check_distinct(methods: Sequence[str]) -> None:
    """Raises `UsageError` if two methods have one name."""
    for index, name in enumerate(methods):
        if name in methods[:index]:
            raise UsageError(
                f"Two methods are named {name}. Write a path as ./{name}, or name the models in a mapping."
            )


def draw_plot(figure: Figure, lines: Mapping[str, Any]) -> np.ndarray:
    """Returns a plot as uint8 (H, W, 3), with a legend of the named lines."""
    labels = [name[-30:].encode(errors="replace").decode() for name in map(name_shortener(lines), lines)]
    for text in figure.legend(lines.values(), labels, loc="outside right upper").get_texts():
        text.set_parse_math(False)  # A folder's name may hold dollar signs.
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
