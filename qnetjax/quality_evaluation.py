"""Measures Q-Nets against the training progress of generators."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure

from forensics_base.errors import BadFile, UsageError
from forensics_base.progress import progress
from forensics_core.evaluation import VERSION, write_files
from forensics_core.plots import drawn
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout, Metrics, Summary
from input_pipeline.faces.generated import FaceSet, Sample
from qnetjax import quality_metrics
from qnetjax.quality.scorer import Scorer

FLOOR = "sharpness"
_GROUP = 64
_LAYOUT = Layout({"Agreement with training progress": quality_metrics.TITLES}, floors=[FLOOR])


def compare(faces: FaceSet, scorers: Mapping[str, Scorer], split: str, folder: Path) -> Metrics:
    samples, scores, features, errors = _measure(faces, scorers)
    figures: Metrics = {}
    for name, values in scores.items():
        each = quality_metrics.by_generator(values, samples)
        figures[name] = {
            "version": VERSION,
            **quality_metrics.mean_figures(each),
            "generators": each,
            "trained_on": list(scorers[name].generators) if name in scorers else [],
            "probe_accuracy": quality_metrics.probe_accuracy(features[name], samples)
            if name in scorers
            else None,
            "probe_chance": 1 / len(each),
            "faces": len(samples),
            "skipped": len(errors),
        }
    rows = [
        {
            "path": s.name,
            "error": None,
            "label": s.label,
            "scores": {n: float(v[i]) for n, v in scores.items()},
        }
        for i, s in enumerate(samples)
    ]
    rows += [{"path": name, "error": error, "label": None, "scores": {}} for name, error in errors.items()]
    sets = {
        generator: {name: figures[name]["generators"][generator] for name in figures} for generator in each
    }
    notes = [f"Faces: {len(samples)}. Split: {split}."] + [
        f"{name} was trained on generators named {', '.join(known)}."
        for name in scorers
        if (known := [generator for generator in sets if generator in figures[name]["trained_on"]])
    ]
    report, summary = Report("qnetjax", "quality.html"), Summary(_LAYOUT, sets | {"(mean)": figures}, notes)
    plots = {name: report.add(_plot(scores[name], samples), "PNG") for name in scorers}
    write_files(
        folder, report, summary, figures, rows, figures=figures, plots=plots, errors=[*errors.values()]
    )
    return figures


def sharpness(face: np.ndarray) -> float:
    """The variance of the Laplacian."""
    return float(cv2.Laplacian(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.CV_64F).var())


def _measure(
    faces: FaceSet, scorers: Mapping[str, Scorer]
) -> tuple[list[Sample], dict[str, np.ndarray], dict[str, np.ndarray], dict[str, str]]:
    """The samples that could be read, each method's scores and features for them, and the others' errors."""
    samples, errors, floor = [], {}, []
    waiting: dict[str, list[np.ndarray]] = {name: [] for name in scorers}
    judged: dict[str, list[Any]] = {name: [] for name in scorers}
    for sample in progress(faces.samples, len(faces.samples)):
        try:
            pixels = faces.read(sample)
        except BadFile as error:
            logging.getLogger("magjax").warning("%s", error)
            errors[sample.name] = str(error)
        else:
            samples.append(sample)
            floor.append(sharpness(pixels))
            for name, scorer in scorers.items():
                waiting[name].append(scorer.shrink(pixels))
        for name, group in waiting.items():
            if len(group) == _GROUP or (group and sample is faces.samples[-1]):
                judged[name].append(scorers[name].predict(group))
                group.clear()
    if not samples:
        raise UsageError("No face of this split could be read.")
    scores, features = (
        {name: np.concatenate([getattr(part, key) for part in parts]) for name, parts in judged.items()}
        for key in ("quality", "q")
    )
    return samples, scores | {FLOOR: np.array(floor)}, features, errors


def _plot(scores: np.ndarray, samples: Sequence[Sample]) -> np.ndarray:
    figure, lines = Figure((8, 4), dpi=110, layout="constrained"), {}
    axes = figure.subplots()
    axes.set(xlabel="label: 0.9·n/N", ylabel="mean score", xlim=(0, 0.92), ylim=(0, 1))
    labels, generators = np.array([s.label for s in samples]), np.array([s.generator for s in samples])
    for name in np.unique(generators).tolist():
        levels = np.unique(labels[generators == name])
        means = [scores[(generators == name) & (labels == level)].mean() for level in levels]
        (lines[name],) = axes.plot(levels, means, ".-")
    return drawn(figure, lines)
