"""The table `quality`: the paper's Q-Net and its SGD, with and without gradient reversal."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import evaluation
from forensics_core.intervals import Statistic
from forensics_core.reports.out_folder import write_picture
from forensics_core.reproducing import Recipe, Result, Row, Settings, Setup, Table
from input_pipeline.faces import generated
from input_pipeline.faces.generated import FaceSet, Sample
from input_pipeline.items import Item
from qnetjax.onnx_models import scorer_of
from qnetjax.quality_evaluation import FLOOR, LAYOUT, as_items, sharpness
from qnetjax.quality_metrics import agreement_statistics
from qnetjax.quality_model import read_model

_SAMPLE_KEYS = ("path", "generator", "iteration", "label")  # A result has a `Sample`'s fields under these.
_SMOKE = {
    "num_steps": 2,
    "batch_size": 2,
    "threads": 1,
    "data.size": 32,
    "data.validation_examples": 2,
    "qnet.imagenet": False,
    "qnet.head_width": 8,
}
_CPU = {
    "num_steps": 500,
    "batch_size": 32,
    "micro_batch_size": 16,
    "threads": 1,
    "data.size": 64,
    "loss.domain": 0.1,  # At 1, the reversed gradient undoes what so short a run has learnt of quality.
}


def _row(settings: Settings, **fields: Any) -> Row:
    recipes = {
        "smoke": Recipe("qnet", {**_SMOKE, **settings}),
        "cpu": Recipe("qnet", {**_CPU, **settings}, 25),
        "paper": Recipe("qnet", settings, 10),
    }
    return Row(recipes, **fields)


_ROWS = {
    "qnet": _row({}, published={"pair_agreement": 0.8563}),
    "without_reversal": _row({"loss.reversal": 0.0}),
    FLOOR: Row(model=sharpness),
}


def _set_up(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    others = dict(data)
    if not (source := others.pop("generated_faces", None)):
        raise UsageError("There is nothing to train on. Give --data generated_faces=DIR.")
    keys = {"source": source, "vgg16": others.pop("vgg16", None), "data_dir": data_dir}
    faces = generated.open_tree(source)
    sets = {"held out": functools.partial(_score, source, generated.split(faces)["validation"])}
    sets |= {
        name: functools.partial(_score, path, generated.open_tree(path)) for name, path in others.items()
    }
    departures = [
        f"The paper's faces were never released. These are of {', '.join(faces.generators)}.",
        "Agreement is with generators' training progress. The paper's is with people, on swapped faces.",
    ]
    training = {f"data.{key}": value for key, value in keys.items() if value}
    return Setup({"training": training}, sets, departures)


def _score(folder: Path, faces: FaceSet, model: Any) -> list[Result]:
    """Scores a tree's faces with a Q-Net, or with a function from a face's pixels to a number."""
    scorer = None if callable(model) else scorer_of(read_model(model))
    files, samples = as_items(folder, faces)
    test_sets = evaluation.drop_training_files({folder.name: files}, {"this row": model}, None, [False])

    def judge(face: Any) -> Result:
        return {"score": scorer([face])[0] if scorer else float(model(face))}

    def start_row(_: str, item: Item) -> Result:
        return dict(zip(_SAMPLE_KEYS, astuple(samples[item.name]), strict=True))

    return evaluation.score_set(folder.name, test_sets[folder.name], files.load, {"": judge}, start_row).rows


def _statistics(rows: Sequence[Result]) -> dict[str, Statistic]:
    read = [row for row in rows if not row["error"]]
    samples = [Sample(*(row[key] for key in _SAMPLE_KEYS)) for row in read]
    return agreement_statistics([row["score"] for row in read], samples)


def _counts(rows: Sequence[Result]) -> Result:
    return {"faces": sum(not row["error"] for row in rows)}


def _made_up(folder: Path) -> dict[str, Path]:
    faces = generated.sample_faces()
    for sample in faces.samples:
        if int(sample.latent) < 2 and sample.iteration in (0, 5):
            write_picture(folder, f"faces/{sample.name}.png", faces.read(sample))
    return {"generated_faces": folder / "faces"}


QUALITY = Table(
    "Q-Net with and without gradient reversal",
    _ROWS,
    {
        "generated_faces": f"to train on, as {generated.TREE}",
        "unseen": "such a tree of other generators to test on, as is any other NAME=DIR",
        "vgg16": "a file of ImageNet weights, in place of the hub's",
    },
    _made_up,
    _set_up,
    LAYOUT,
    _statistics,
    _counts,
    published_on="with people",
    takes=lambda _, path: path.is_dir(),
)
