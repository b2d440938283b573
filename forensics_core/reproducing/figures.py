"""Joins a table's cells: means and spreads over seeds, paired differences, and the published figures."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from forensics_base.locations import PathLike
from forensics_core import evaluation, summary
from forensics_core.intervals import Statistic, mean, rate
from forensics_core.reports.pages import Report
from forensics_core.reproducing import Result, Row, Setup, Table
from forensics_core.summary import Metrics, Summary
from input_pipeline.items import ItemSet

BySeed = dict[int, list[Result]]


class Run(NamedTuple):
    """A cell that has worked, with its workdir or model and its results on each set."""

    row: str
    seed: int
    model: Any
    sets: Mapping[str, list[Result]]


@dataclass(frozen=True)
class SeedMean(Statistic):
    """The mean of one figure over several runs. Each draw weights the files alike in all of them."""

    runs: Sequence[Statistic] = ()

    @classmethod
    def of(cls, runs: Sequence[Statistic]) -> Statistic:
        """Returns the mean on the files that every run has."""
        if len(runs) == 1:
            return runs[0]
        shared = functools.reduce(np.intersect1d, (run.files for run in runs))
        first, *_ = runs = [run.on(shared) for run in runs]
        return cls(mean if first.function is rate else first.function, first.observations, runs)

    @functools.cached_property
    def value(self) -> float | None:
        values = np.array([run.value for run in self.runs], float)
        return None if np.isnan(values).any() else float(values.mean())

    @functools.cached_property
    def draws(self) -> np.ndarray:
        return np.asarray(np.mean([run.draws for run in self.runs], axis=0))

    def on(self, files: np.ndarray) -> Statistic:
        return self if np.isin(self.files, files).all() else self.of([run.on(files) for run in self.runs])


@dataclass(frozen=True)
class _Reproduction(Summary):
    """A summary with one more table, in which the published figures stand beside ours."""

    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    published_on: str = ""

    def figures(self) -> Iterator[summary.Table]:
        yield from super().figures()
        keys = [key for key in self.layout.titles if any(key in own for own in self.published.values())]
        if not keys:
            return
        ours, rows = self.columns(keys), {}
        for method, own in self.published.items():
            rows[method] = [summary.figure_cell(self.sets[name][method], key) for name, key in ours]
            rows[method] += [summary.Cell(f"{own[key]:.3f}" if key in own else "–") for key in keys]
        heads = [*ours, *((f"published, {self.published_on}", key) for key in keys)]
        caption = "Beside the supplement's figures, which compare only if nothing departs from the paper"
        yield summary.Table(caption, [(name, self.layout.titles[key]) for name, key in heads], rows)

    def csv_row(self, method: str) -> dict[str, Any]:
        published = self.published.get(method, {})
        return super().csv_row(method) | {f"published: {key}": value for key, value in published.items()}


def write_figures(
    folder: Path,
    package: str,
    table: Table,
    setup: Setup,
    rows: Mapping[str, Row],
    runs: Sequence[Run],
    record: Result,
    arguments: Sequence[PathLike],
) -> dict[str, Any]:
    """Writes the files of an evaluation, and returns the content of `metrics.json`."""
    runs = sorted(runs, key=lambda run: run.seed)
    scores, metrics = {}, {}
    for title in setup.sets:
        results: dict[str, BySeed] = {name: {} for name in rows}
        for run in runs:
            results[run.row][run.seed] = run.sets[title]
        scores[title], metrics[title] = _join(title, table, results)
        for name, entry in metrics[title].items():
            entry["published"] = dict(rows[name].published)

    warnings = [
        f"The run of {cell} failed, so it is in no figure. {why}" for cell, why in record["failed"].items()
    ]
    if record["departures"]:
        warnings.append("This run departs from the paper in the ways that are listed with it.")
    notes = [f"Departure from the paper: {sentence}" for sentence in record["departures"]]
    published = {name: row.published for name, row in rows.items() if row.published}
    joined = _Reproduction(table.layout, metrics, warnings, notes, published, table.published_on)
    report = Report(package, "reproduce.html", arguments)
    first = {run.row: run.model for run in reversed(runs)}
    models = {name: first[name] for name in rows if name in first}
    pictures = {caption: report.add(pixels) for caption, pixels in setup.pictures(models).items()}
    values = {"title": table.title, "run": record, "pictures": pictures}
    return evaluation.write_evaluation(folder, report, joined, scores, metrics, **values)


def _join(title: str, table: Table, results: Mapping[str, BySeed]) -> tuple[evaluation.Scores, Metrics]:
    """Returns one set's rows and figures. A file that one run trained on is left out for all."""
    named = [{row["path"] for row in run} for runs in results.values() for run in runs.values()]
    shared = set.intersection(*named) if named else set()
    kept = {
        method: {seed: [row for row in run if row["path"] in shared] for seed, run in runs.items()}
        for method, runs in results.items()
    }
    left_out = len(set().union(*named) - shared)
    warnings = [f"{title}: files that a row trained on are left out for all: {left_out}."] * bool(left_out)
    first = {method: next(iter(runs.values()), []) for method, runs in kept.items()}
    errors = [[row["error"] for row in run] for run in first.values() if run]
    unusable = [own[0] for own in zip(*errors, strict=True) if own[0] and len(set(own)) == 1]
    faults = {
        m: [row["error"] for row in run if row["error"] not in (None, *unusable)] for m, run in first.items()
    }
    rows = [row | {"method": m, "seed": s} for m in kept for s, run in kept[m].items() for row in run]
    test_set = evaluation.TestSet(ItemSet([], str), left_out, warnings)
    scores = evaluation.Scores(test_set, [], by_method=first, faults=faults, rows=rows, unusable=unusable)

    by_seed = {m: {seed: table.statistics(run) for seed, run in runs.items()} for m, runs in kept.items()}
    nothing = dict.fromkeys(table.layout.titles, Statistic.of_values(mean, {}))
    means = {
        method: {key: SeedMean.of([own[key] for own in runs.values()]) for key in nothing}
        if runs
        else nothing
        for method, runs in by_seed.items()
    }
    metrics = scores.metrics(means, table.counts)
    for method, entry in metrics.items():
        values = {key: {s: own[key].value for s, own in by_seed[method].items()} for key in nothing}
        entry["by_seed"] = {key: own for key, own in values.items() if entry[key] is not None}
        entry["spread"] = {
            k: float(np.std([*v.values()], ddof=1)) for k, v in entry["by_seed"].items() if len(v) > 1
        }
    for entry in metrics.values():
        for other, gaps in entry["differences"].items():
            for key, gap in gaps.items():
                gap["by_seed"] = _seed_by_seed(entry["by_seed"][key], metrics[other]["by_seed"][key])
    return scores, metrics


def _seed_by_seed(first: Mapping[int, float], second: Mapping[int, float]) -> list[float]:
    """Subtracts the runs that have the same seed. If the seeds differ, one side's mean is used instead."""
    if first.keys() == second.keys():
        return [first[seed] - second[seed] for seed in first]
    one, other = (np.array([*each.values()]) for each in (first, second))
    return list((one - other.mean() if len(one) >= len(other) else one.mean() - other).tolist())
