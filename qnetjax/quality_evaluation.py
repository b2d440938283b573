"""`qnetjax evaluate` on generated faces: measures Q-Nets against the training progress of generators."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import evaluation
from forensics_core.evaluation import Row, TestSet
from forensics_core.evaluation_flags import as_list
from forensics_core.models import SHIPPED, model_name
from forensics_core.reports.out_folder import OutFolder
from forensics_core.reports.pages import Report
from forensics_core.summary import MEAN, Layout, Metrics, Summary
from input_pipeline.faces import generated
from input_pipeline.faces.generated import FaceSet, Sample
from input_pipeline.items import Item, ItemSet
from qnetjax.onnx_models import scorer_of
from qnetjax.quality_metrics import agreement_statistics
from qnetjax.quality_model import Scorer, read_model

FLOOR = "sharpness"  # This method needs no training, so a Q-Net should beat it.
_BATCH = 64
_TITLES = {"pair_agreement": "pair agreement", "rank_correlation": "rank correlation"}
LAYOUT = Layout(
    {"Agreement with training progress": _TITLES},
    headline=("pair_agreement",),
    decisive={"pair_agreement": "pair agreement"},
    counts=("faces", "skipped", "training_files_left_out"),
    floors=(FLOOR,),
)


def evaluate_quality(
    out: PathLike,
    data: PathLike,
    models: Iterable[PathLike] = (),
    *,
    split: str = "all",
    with_trained_on: bool = False,
) -> dict[str, Any]:
    """Scores a tree of generated faces, and returns what it writes to `out/metrics.json`.

    `split` is `all`, or the `train` or `validation` samples of a run on this tree. Raises `UsageError`.
    """
    if split not in ("all", *generated.SPLITS):
        raise UsageError(f"--split must be all, train or validation, not {split}.")
    with OutFolder(out, evaluation.FILES) as folder:
        faces = generated.open_tree(data)
        faces = faces if split == "all" else generated.split(faces)[split]
        files, samples = as_items(data, faces)
        chosen = {model_name(model): model for model in as_list(models) or [SHIPPED]}
        evaluation.check_distinct([*chosen, FLOOR])
        scorers = {name: scorer_of(read_model(model)) for name, model in chosen.items()}
        keep = [with_trained_on or split == "train"]
        (test_set,) = evaluation.drop_training_files({"Faces": files}, chosen, None, keep).values()
        report = Report("qnetjax", "quality.html", arguments=[data])
        return _compare(test_set, samples, scorers, split, report, folder.draft)


def as_items(folder: PathLike, faces: FaceSet) -> tuple[ItemSet, dict[str, Sample]]:
    """Returns a tree's faces as the evaluator takes them, and each item's sample by its name."""
    samples = {sample.name: sample for sample in faces.samples}
    items = [Item(Path(folder, name), name=name) for name in samples]
    return ItemSet(items, lambda item: faces.read(samples[item.name])), samples


class _Batches:
    """Scores faces a batch at a time, as a batch of one face would be mostly padding."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._waiting: list[np.ndarray] = []
        self.qualities: list[float] = []
        self.features: list[np.ndarray] = []

    def add(self, face: np.ndarray) -> Row:
        self._waiting.append(self._scorer.shrink(face))
        if len(self._waiting) == _BATCH:
            self.flush()
        return {}

    def flush(self) -> None:
        if self._waiting:
            prediction = self._scorer.predict(self._waiting)
            self.qualities += prediction.quality.tolist()
            self.features += list(prediction.q)
            self._waiting = []


def sharpness(face: np.ndarray) -> float:
    """Returns the variance of the Laplacian."""
    return float(cv2.Laplacian(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.CV_64F).var())


def _compare(
    test_set: TestSet,
    by_name: Mapping[str, Sample],
    scorers: Mapping[str, Scorer],
    split: str,
    report: Report,
    folder: Path,
) -> dict[str, Any]:
    batches = {name: _Batches(scorer) for name, scorer in scorers.items()}
    methods = {name: own.add for name, own in batches.items()} | {FLOOR: lambda x: {"score": sharpness(x)}}
    load = test_set.files.load
    found = evaluation.score_set("Faces", test_set, load, methods, lambda _, item: {"path": item.name})
    read = [row for row in found.by_method[FLOOR] if not row["error"]]
    if not read:
        raise UsageError("No face of this split could be read.")
    for own in batches.values():
        own.flush()
    samples = [by_name[row["path"]] for row in read]
    scores = {name: np.array(own.qualities) for name, own in batches.items()}
    scores[FLOOR] = np.array([row["score"] for row in read])

    generators = _by_generator(scores, samples)
    statistics = {name: agreement_statistics(own, samples) for name, own in scores.items()}
    metrics = found.metrics(statistics, lambda _: {"faces": len(samples)})
    notes = [f"Faces: {len(samples)}. Split: {split}."]
    for name, entry in metrics.items():
        entry["generators"] = {generator: entries[name] for generator, entries in generators.items()}
        entry["trained_on"] = list(scorers[name].generators) if name in scorers else []
        entry["probe_accuracy"] = probe_accuracy(batches[name].features, samples) if name in scorers else None
        entry["probe_chance"] = 1 / len(generators)
        if known := [generator for generator in generators if generator in entry["trained_on"]]:
            notes.append(f"{name} was trained on generators named {', '.join(known)}.")

    # Here results.json has one row for each face, with every method's score.
    found.rows = [
        {"path": face.name, "error": None, "label": face.label, "scores": {n: scores[n][i] for n in scores}}
        for i, face in enumerate(samples)
    ]
    found.rows += [row | {"label": None, "scores": {}} for row in found.by_method[FLOOR] if row["error"]]
    plots = {name: report.add(_plot(scores[name], samples), "PNG") for name in scorers}
    summary = Summary(LAYOUT, generators | {MEAN: metrics}, notes=notes)
    return evaluation.write_evaluation(
        folder, report, summary, {"Faces": found}, {"Faces": metrics}, figures=metrics, plots=plots
    )


def _by_generator(scores: Mapping[str, np.ndarray], samples: Sequence[Sample]) -> dict[str, Metrics]:
    found = {}
    for generator in sorted({sample.generator for sample in samples}):
        places = [place for place, sample in enumerate(samples) if sample.generator == generator]
        faces = [samples[place] for place in places]
        statistics = {name: agreement_statistics(own[places], faces) for name, own in scores.items()}
        found[generator] = evaluation.compare(statistics)
    return found


def probe_accuracy(features: Sequence[np.ndarray], samples: Sequence[Sample]) -> float | None:
    """Returns the balanced accuracy with which a linear probe names the generator of unseen samples."""
    generators, groups = [s.generator for s in samples], [f"{s.generator}/{s.latent}" for s in samples]
    if not features[0].size or len(set(generators)) < 2 or len(set(groups)) < 2 * len(set(generators)):
        return None
    probe = make_pipeline(StandardScaler(), RidgeClassifier(class_weight="balanced"))
    named = cross_val_predict(probe, np.array(features, float), generators, groups=groups, cv=GroupKFold(4))
    return float(balanced_accuracy_score(generators, named))


def _plot(scores: np.ndarray, samples: Sequence[Sample]) -> np.ndarray:
    figure, lines = Figure((8, 4), dpi=110, layout="constrained"), {}
    axes = figure.subplots()
    axes.set(xlabel="label: 0.9·n/N", ylabel="mean score", xlim=(0, 0.92), ylim=(0, 1))
    labels, generators = np.array([s.label for s in samples]), np.array([s.generator for s in samples])
    for name in np.unique(generators).tolist():
        levels = np.unique(labels[generators == name])
        means = [scores[(generators == name) & (labels == level)].mean() for level in levels]
        (lines[name],) = axes.plot(levels, means, ".-")
    return evaluation.draw_plot(figure, lines)
