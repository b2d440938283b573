"""Scores every method on every set, and hands the figures to the writer."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forensics_core.evaluation import write_sets
from forensics_core.intervals import estimate
from forensics_core.reports.pages import Report
from forensics_core.summary import Metrics
from input_pipeline.splices.labelled import LabelledSet
from magjax.evaluation import plots
from magjax.evaluation.degradations import KINDS
from magjax.evaluation.figures import LAYOUT, counts, statistics
from magjax.evaluation.methods import Contender
from magjax.evaluation.scoring import score

TABLE = "images.csv"
log = logging.getLogger("magjax")


def compare(
    sets: Mapping[str, LabelledSet],
    methods: Mapping[str, Sequence[Contender]],
    folder: Path,
    degrade: str,
    *,
    robustness: bool,
    paper: bool,
) -> dict[str, Any]:
    """`methods` are by set, as another tool's maps are. Returns the content of `metrics.json`."""
    report, scores, metrics, pictures = Report("magjax", "evaluate.html"), {}, {}, {}
    for name, images in sets.items():
        scores[name], galleries = score(images, methods[name], degrade, paper=paper, title=name)
        found = scores[name].metrics(statistics, counts)
        metrics[name] = {method: figures | {"degrade": degrade} for method, figures in found.items()}
        if robustness:
            _sweep(images, [method for method in methods[name] if method.sees_pixels], metrics[name])
        pictures[name] = plots.pictures(report, metrics[name], galleries)
    notes = [f"Every image first went through {degrade}."] * bool(degrade)
    return write_sets(folder, report, LAYOUT, scores, metrics, TABLE, notes, pictures=pictures)


def _sweep(images: LabelledSet, methods: Sequence[Contender], metrics: Metrics) -> None:
    for recipe in (f"{name}:{level}" for name, kind in KINDS.items() for level in kind.sweep if methods):
        scores, _ = score(images, methods, recipe, paper=False, title=recipe, quiet=True)
        for name, rows in scores.by_method.items():
            figures = estimate(statistics(rows), intervals=False)
            kept = {key: figures[key] for key in LAYOUT.titles if not key.startswith("paper")}
            metrics[name].setdefault("robustness", {})[recipe] = kept | {"failed": len(scores.faults[name])}
        for name, faults in scores.faults.items():
            if len(faults) > metrics[name]["failed"]:
                log.warning("With %s, %s failed on %d images. %s", recipe, name, len(faults), faults[0])
