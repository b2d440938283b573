"""The evaluation report's pictures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forensics_core.plots import drawn
from forensics_core.reports.pages import Report
from magjax.evaluation.degradations import KINDS
from magjax.evaluation.methods import FLOORS
from magjax.evaluation.protocols import RECALLS
from magjax.evaluation.scoring import Gallery


def pictures(
    report: Report, metrics: Mapping[str, Mapping[str, Any]], galleries: Mapping[str, Gallery]
) -> dict[str, Any]:
    """One set's plots and cases, as the template takes them."""
    curves = {name: each.precision_sums / each.count for name, each in galleries.items() if each.count}
    swept = any("robustness" in figures for figures in metrics.values())
    return {
        "curves": report.add(_precision_recall(curves), "PNG") if curves else None,
        "robustness": report.add(_robustness(metrics), "PNG") if swept else None,
        "cases": {
            name: [(case.name, case.ap, list(map(report.add, case.pictures))) for case in gallery.cases]
            for name, gallery in galleries.items()
        },
    }


def _precision_recall(precisions: Mapping[str, np.ndarray]) -> np.ndarray:
    figure = Figure((8, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="recall", ylabel="precision, mean over images", xlim=(0, 1), ylim=(0, 1.02))
    lines = {
        name: axes.plot(RECALLS, y, "--" if name in FLOORS else "-")[0] for name, y in precisions.items()
    }
    return drawn(figure, lines)


def _robustness(metrics: Mapping[str, Mapping[str, Any]]) -> np.ndarray:
    """Strict AP against each degradation. The floors, which do not look at the picture, are level."""
    figure, lines = Figure((13, 3.6), dpi=110, layout="constrained"), {}
    for axes, (key, kind) in zip(figure.subplots(1, len(KINDS), sharey=True), KINDS.items(), strict=True):
        axes.set(xlabel=kind.title, ylabel="AP" if key == "jpeg" else "", ylim=(0, 1))
        for name, figures in metrics.items():
            if "robustness" in figures or name in FLOORS:
                swept = [figures.get("robustness", {}).get(f"{key}:{at}", figures)["ap"] for at in kind.sweep]
                ticks = ["none", *map(str, kind.sweep)]
                (lines[name],) = axes.plot(ticks, [figures["ap"], *swept], "--" if name in FLOORS else "o-")
    return drawn(figure, lines)
