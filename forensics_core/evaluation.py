"""The one writer of evaluations: from a row for each method and item to figures, files and a report."""

import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.intervals import Statistic, difference, estimate
from forensics_core.reports import outputs
from forensics_core.reports.out_folder import REPORT_FILES
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout, Metrics, Summary
from forensics_core.versioned import write_json

VERSION = 1
FILES = (*REPORT_FILES, "metrics.json", "summary.csv", "summary.md", "summary.tex")
_SHOWN = 3  # of one method's faults on one set, which mostly have one cause
log = logging.getLogger("magjax")

Row = dict[str, Any]


@dataclass
class Scores:
    """What the methods gave on one set. Each has a row for each item, in the same order."""

    notes: Sequence[str] = ()  # on what the set leaves out on purpose
    rows: list[Row] = field(default_factory=list)
    by_method: dict[str, list[Row]] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)  # why an item could not be used by any method
    faults: dict[str, list[str]] = field(default_factory=dict)  # by method, on items that were sound
    quiet: bool = False

    def leave_out(self, sentence: str) -> None:
        if sentence not in self.left_out and not self.quiet:
            log.warning("Skipped: %s", sentence)
        self.left_out[sentence] = None

    def add(self, method: str, row: Row) -> None:
        self.rows.append(row)
        self.by_method.setdefault(method, []).append(row)
        faults = self.faults.setdefault(method, [])
        if row["error"] and row["error"] not in self.left_out:
            faults.append(row["error"])
            if len(faults) <= _SHOWN and not self.quiet:
                log.warning("Skipped: %s", row["error"])

    def metrics(
        self, statistics: Callable[[list[Row]], Mapping[str, Statistic]], counts: Callable[[list[Row]], Row]
    ) -> Metrics:
        """Each method's figures, and its paired differences from each other method."""
        each = {method: statistics(rows) for method, rows in self.by_method.items()}
        metrics: Metrics = {
            method: {"version": VERSION, **estimate(each[method]), **counts(rows)}
            | {"failed": len(self.faults.get(method, ())), "notes": list(self.notes), "differences": {}}
            for method, rows in self.by_method.items()
        }
        for first, second in itertools.combinations(each, 2):
            gaps = {
                key: gap for key, own in each[first].items() if (gap := difference(own, each[second][key]))
            }
            metrics[first]["differences"][second] = gaps
            metrics[second]["differences"][first] = {key: _reversed(gap) for key, gap in gaps.items()}
        return metrics


def _reversed(gap: Row) -> Row:
    return gap | {"difference": 0 - gap["difference"], "interval": [0 - end for end in gap["interval"][::-1]]}


def named_methods(models: Any) -> list[tuple[str, Any]]:
    """From a mapping, a list, or one model or function. A list's members are left to name themselves."""
    if isinstance(models, Mapping):
        return [(str(name), model) for name, model in models.items()]
    several = isinstance(models, Iterable) and not isinstance(models, str)
    given = list(models) if several else [models] * (models is not None)
    return [("", model) for index, model in enumerate(given) if model not in given[:index]]


def check_distinct(methods: Sequence[str]) -> None:
    for index, name in enumerate(methods):
        if name in methods[:index]:
            raise UsageError(
                f"Two methods are named {name}. Write a path as ./{name}, or name the models in a mapping."
            )


def set_names(sources: Iterable[PathLike]) -> list[str]:
    """A data set's name, or a path's last two parts, or as many as tell it apart. Twins are numbered."""
    paths = [PurePath(source) for source in sources]
    for length in itertools.count(2):
        names = [PurePath(*path.parts[-length:]).as_posix() for path in paths]
        if len(set(names)) == len(set(paths)):
            break
    twins = (names[: index + 1].count(name) for index, name in enumerate(names))
    return [name + f" ({number})" * (number > 1) for name, number in zip(names, twins, strict=True)]


def write_files(
    folder: Path,
    report: Report,
    summary: Summary,
    metrics: Mapping[str, Any],
    rows: Sequence[Row],
    **values: Any,
) -> None:
    """What every evaluation writes. `values` go to the report's template."""
    write_json(folder / "metrics.json", metrics)
    outputs.write_results(
        folder, [name for name in summary.methods if name not in summary.layout.floors], rows
    )
    summary.write(folder)
    report.write(folder, summary=summary, **values)


def write_sets(
    folder: Path,
    report: Report,
    layout: Layout,
    sets: Mapping[str, Scores],
    metrics: dict[str, Metrics],
    table: str,
    notes: Sequence[str],
    **values: Any,
) -> dict[str, Any]:
    """Also writes the rows to `table`. Returns `metrics.json`, which of several sets is by set first."""
    several = len(sets) > 1
    rows = [{"set": name} | row if several else row for name, scores in sets.items() for row in scores.rows]
    flat = [{key: len(cell) if isinstance(cell, list) else cell for key, cell in row.items()} for row in rows]
    outputs.write_table(folder / table, flat)
    notes = [*notes, *(note for name, scores in sets.items() for note in _notes(name, scores, table))]
    errors = [f"{name}: " * several + error for name, scores in sets.items() for error in scores.left_out]
    values["faults"] = [f for scores in sets.values() for own in scores.faults.values() for f in own[:_SHOWN]]
    stored = metrics if several else next(iter(metrics.values()))
    write_files(folder, report, Summary(layout, metrics, notes), stored, rows, errors=errors, **values)
    return stored


def _notes(name: str, scores: Scores, table: str) -> Iterable[str]:
    yield from (f"{name}: {note}" for note in scores.notes)
    if scores.left_out:
        yield f"{name}: files that could not be used, which report.html names: {len(scores.left_out)}."
    for method, faults in scores.faults.items():
        if faults:
            done = sum(not row["error"] for row in scores.by_method[method])
            rest = f"so its figures are of the other {done} only" if done else "so it has no figures"
            share = f"{len(faults)} of {done + len(faults)}"
            yield f"† {method} failed on {share} in {name}, {rest}. {table} has each cause."
