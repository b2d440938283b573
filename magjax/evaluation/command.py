"""`magjax evaluate`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from forensics_core.versioned import write_json
from input_pipeline.builders import open_dataset
from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike, listed
from input_pipeline.splices.folders import open_folders
from input_pipeline.splices.labelled import LabelledSet
from magjax.detection.interface import Detector
from magjax.evaluation import plots
from magjax.evaluation.degradations import KINDS, degradation
from magjax.evaluation.methods import FLOORS, Method, gather
from magjax.evaluation.scoring import Accumulator, score
from magjax.evaluation.summary import TITLES, summarise

Metrics = dict[str, dict[str, Any]]


def evaluate(
    out: PathLike,
    *,
    dataset: str | None = None,
    data: PathLike | None = None,
    data_dir: PathLike | None = None,
    split: str = "test",
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    images: PathLike | None = None,
    masks: PathLike | None = None,
    authentic: PathLike | None = None,
    models: Sequence[PathLike] | Mapping[str, Detector] = (),
    maps: Sequence[PathLike] = (),
    degrade: str = "",
    robustness: bool = False,
    strict_only: bool = False,
) -> Metrics:
    """Scores methods on a data set, or on folders of images and masks, and returns each one's figures.

    Writes `metrics.json`, `results.json`, `images.csv` and `report.html` to `out`. `models` may also map
    names to detectors of your own. The other arguments are the command's flags. Raises `UsageError`.
    """
    degradation(degrade)  # checked before the slow parts
    if degrade and (maps or robustness):
        raise UsageError("--degrade goes with neither --maps, which are already made, nor --robustness.")
    if dataset and not (images or masks or authentic):
        labelled = open_dataset(dataset, split, data, data_dir, train_list=train_list, test_list=test_list)
    elif images and masks and not (dataset or data or train_list or test_list):
        labelled = open_folders(images, masks, authentic)
    else:
        raise UsageError("Give either --dataset with --data, or --images with --masks.")
    methods = gather(
        [models] if isinstance(models, str | os.PathLike) else models,
        listed(maps),
        labelled.names,
        [folder for folder in (images, masks, authentic) if folder],
    )
    folder = outputs.make_folder(out)

    accumulators = score(labelled, methods, degrade, paper=not strict_only)
    rows = [row for accumulator in accumulators.values() for row in accumulator.rows]
    errors = list(dict.fromkeys(row["error"] for row in rows if row["error"]))
    for error in errors:
        logging.getLogger("magjax").warning("Skipped: %s", error)
    metrics = {
        name: summarise(accumulator.rows) | {"degrade": degrade} for name, accumulator in accumulators.items()
    }
    if robustness:
        _sweep(labelled, [method for method in methods if method.sees_pixels], metrics)

    write_json(folder / "metrics.json", metrics)
    outputs.write_results(folder, [name for name in metrics if name not in FLOORS], rows)
    outputs.write_table(folder / "images.csv", rows)
    _report(folder, f"{dataset}, {split} split" if dataset else str(images), metrics, accumulators, errors)
    return metrics


def _sweep(labelled: LabelledSet, methods: Sequence[Method], metrics: Metrics) -> None:
    for recipe in (f"{name}:{level}" for name, kind in KINDS.items() for level in kind.sweep if methods):
        for name, accumulator in score(labelled, methods, recipe, paper=False).items():
            figures = summarise(accumulator.rows, intervals=False)
            kept = {key: figures[key] for key in TITLES if not key.startswith("paper")}
            metrics[name].setdefault("robustness", {})[recipe] = kept


def _report(
    folder: Path, title: str, metrics: Metrics, accumulators: dict[str, Accumulator], errors: list[str]
) -> None:
    report, counts = Report("magjax", "evaluate.html"), {name: metrics[name]["spliced"] for name in metrics}
    curves = {
        name: accumulator.precision_sums / counts[name]
        for name, accumulator in accumulators.items()
        if counts[name]
    }
    swept = any("robustness" in figures for figures in metrics.values())
    cases = {
        name: [
            (case.name, case.ap, [report.add(picture) for picture in case.pictures])
            for case in accumulator.cases
        ]
        for name, accumulator in accumulators.items()
        if name not in FLOORS
    }
    report.write(
        folder,
        title=title,
        metrics=metrics,
        titles=TITLES,
        errors=errors,
        curves=report.add(plots.precision_recall(curves), "PNG"),
        robustness=report.add(plots.robustness(metrics), "PNG") if swept else None,
        cases=cases,
    )
