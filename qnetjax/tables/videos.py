"""The tables `videos`, which is the supplement's Table 2, and `aggregation`, the detector's ablation."""

import functools
import hashlib
import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.config import load_config
from forensics_core.intervals import Statistic, mean, rate
from forensics_core.reproducing import Recipe, Result, Row, Settings, Setup, Table
from forensics_core.summary import Layout
from input_pipeline import datasets
from input_pipeline.datasets.store import home_of
from input_pipeline.faces import tilings
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import CASCADE, finder_kind, load_finder
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.tracking import RATE
from input_pipeline.folders import sample_photo
from input_pipeline.items import Item, size_and_time
from input_pipeline.manifests import read_manifest
from input_pipeline.media.images import read_upright
from qnetjax import video_evaluation
from qnetjax.tasks import train

# The videos that both tables train and test on

_DATA = {
    "ffiw": "the paper's set, to train and test on",
    "faceforensics": "without other data to train on, it is tiled into videos of several people",
    "train": "a manifest to train on instead, whose test split is tested on",
    "celebdf": "to test on, as is any other data set's name, NAME=FILE.csv, or folder with real/ and fake/",
    "face_model": "a file of YuNet, in place of the hub's",
}
_MOST = 150  # At the scale `cpu`, a split has at most this many fakes, and as many real videos.


def _is_test_set(name: str, path: Path) -> bool:
    return name in datasets.VIDEOS or path.suffix.lower() == ".csv" or (path / "fake").is_dir()


def set_up(
    data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None, brief: bool = False
) -> Setup:
    """Trains on the data that is nearest to the paper's. `brief` adds tilings with brief swaps to test on."""
    given = dict(data)
    face_model = CASCADE if scale == "smoke" else given.pop("face_model", None)
    instead, departures = "It does not train on FFIW-10K, but on", []
    sets: dict[str, dict[str, Any]] = {}  # the arguments of `evaluate_videos`
    if manifest := given.pop("train", None):
        departures.append(f"{instead} the manifest {manifest.name}.")
        if any(item.split == "test" for item in read_manifest(manifest, "video")):
            sets["test split"] = {"manifest": manifest}
    elif "faceforensics" in given and "ffiw" not in given:
        tiled = _tilings(given.pop("faceforensics"), _MOST if scale == "cpu" else None, data_dir, face_model)
        sets["tilings"] = {"manifest": (manifest := tiled / tilings.WHOLE)}
        if brief:
            sets["tilings, brief swaps"] = {"manifest": tiled / tilings.BRIEF}
        departures.append(
            f"{instead} heads from FaceForensics++, two to four of which are tiled into each video of "
            "3.2 s. The test's people are not in training, and the intervals resample people and not videos."
        )
    elif "ffiw" not in given:
        raise UsageError("There is nothing to train on. Give --data for ffiw, faceforensics or train.")
    for name, path in given.items():
        if name not in datasets.VIDEOS:
            sets[name] = {"manifest" if path.is_file() else "data": path}
        elif scale == "paper":
            sets[name] = {"dataset": name, "data": path}
        else:
            sets[name] = {"manifest": _sample(name, path, folder / f"{name}.csv")}
            departures.append(f"Of {name}, a split has at most {_MOST} fakes and {_MOST} real videos.")
    if not sets:
        raise UsageError("There is no set to test on. Give one as --data NAME=DIR.")

    manifest = manifest or sets["ffiw"].get("manifest")
    shared: dict[str, Any] = {"data_dir": data_dir, "face_model": face_model}
    keys = shared | ({"manifest": manifest} if manifest else {"source": given["ffiw"]})
    if scale == "cpu" and "train" not in data:  # These sets have masks and originals.
        keys["paired"] = True
        departures.append(
            "Every step draws new bags from the swapped tracks and their originals. So the masks serve to "
            "make the bags, also for a method whose loss reads the bags' labels only."
        )
    training = {f"data.{key}": value for key, value in keys.items() if value}
    scorers = {name: functools.partial(_score, arguments | shared) for name, arguments in sets.items()}
    return Setup({"training": training}, scorers, departures)


def _listed(dataset: str, download: Path) -> list[list[Item]]:
    """Lists a download's three splits. No face is looked for, and naming the cascade avoids a download."""
    listing = datasets.VIDEOS[dataset](face_model=CASCADE, open_latest=False).survey(download)
    return [list(listing.splits.get(split, ())) for split in ("train", "validation", "test")]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _sample(dataset: str, download: Path, manifest: Path) -> Path:
    """Writes a manifest of a part of a data set. A fake and an original of one name are chosen together."""

    def some(items: Iterable[Item], split: str) -> list[Item]:
        order = sorted(items, key=lambda item: _digest(item.path.stem))
        chosen = [item for side in (False, True) for item in [i for i in order if i.forged == side][:_MOST]]
        return [replace(item, split=split, group=item.path.stem) for item in chosen]

    training, validation, test = _listed(dataset, download)
    tilings.write_manifest(manifest, some(training, "train") + some(validation or test, "test"))
    return manifest


def _tilings(
    download: Path, most: int | None, data_dir: PathLike | None, face_model: PathLike | None
) -> Path:
    """Returns the folder of the tilings. It lies beside the prepared sets, so that tables share it."""
    training, validation, test = _listed("faceforensics", download)
    sides = tilings.enough_to_test(training, held := validation + test)
    files = sorted((str(item.path), item.split, size_and_time(item.path)) for item in training + held)
    names = [sorted(item.path.name for item in side) for side in sides.values()]
    made_with = names, most, finder_kind(face_model), tilings.RECIPE
    folder = home_of(data_dir, "tilings").local / _digest((files, made_with))
    tilings.tile_faceforensics(sides, folder, load_finder(face_model), most)
    return folder


def _score(arguments: Mapping[str, Any], model: Any) -> list[Result]:
    """Returns the rows of `qnetjax evaluate`, each with its `group` if a manifest names one."""
    with tempfile.TemporaryDirectory() as out:
        video_evaluation.evaluate_videos(out, models=[model], **arguments)
        rows = json.loads(Path(out, "results.json").read_bytes())["results"]
    items = read_manifest(arguments["manifest"], "video") if "manifest" in arguments else []
    groups = {item.name: item.group for item in items}
    return [row | {"group": groups.get(row["path"])} for row in rows]


def statistics(rows: Sequence[Result]) -> dict[str, Statistic]:
    """Returns the figures of `qnetjax evaluate`. A group's videos are alike, so they are drawn together."""
    found = video_evaluation.statistics(rows)
    names, groups = np.unique([str(row["group"] or row["path"]) for row in rows], return_inverse=True)
    if len(names) == len(rows):
        return found
    return {
        key: Statistic(
            mean if own.function is rate else own.function,
            np.column_stack([groups[own.observations[:, 0].astype(int)], own.observations[:, 1:]]),
        )
        for key, own in found.items()
    }


def _made_up(folder: Path) -> dict[str, Path]:
    """Writes tilings of two copies of scikit-image's portrait. In a fake, one of them is blurred and blue."""
    head = crop(read_upright(sample_photo("skimage/data", "astronaut.png")), PORTRAIT_FACE).pixels
    swapped = head.copy()
    swapped[40:-30, 45:-45] = cv2.GaussianBlur(head[40:-30, 45:-45, ::-1], (0, 0), 1.5)
    items = []
    for number, split in enumerate(["train"] * 4 + ["validation"] + ["test"] * 2):
        for kind, first in ("real", head), ("fake", swapped):
            frames, masks = tilings.tiled([[first] * 3, [head] * 3], 88, 0.85, np.random.default_rng(number))
            video = Path(kind, f"{number}.mp4")
            mask = Path("masks", video.name) if kind == "fake" else None
            tilings.write_clip(folder / video, frames, RATE)
            if mask:
                tilings.write_clip(folder / mask, masks, RATE)
            items.append(Item(video, bool(mask), mask, split, str(number)))
    tilings.write_manifest(folder / "videos.csv", items)
    return {"train": folder / "videos.csv"}


# The rows

_SHORT_RUN = {
    "validate_every": 1000,
    "checkpoint_every": 500,
    "keep_checkpoints": 1,
    "threads": 1,
    "false_alarms": 0.0,
    "data.validation_share": 0.03,
    "data.validation_examples": 8,
    "optimiser.warmup_steps": 20,
    "optimiser.decay_from": 0.5,
    "optimiser.clip_norm": 1.0,
}
_SMOKE = _SHORT_RUN | {
    "num_steps": 30,
    "batch_size": 4,
    "micro_batch_size": 4,
    "data.size": 32,
    "data.tracks": 2,
    "data.frames": 2,
    "data.rate": 5,
    "data.validation_examples": 1,
    "encoder.imagenet": False,
    "encoder.blocks": 1,
    "encoder.narrowing": 16,
    "aggregator.width": 8,
    "optimiser.learning_rate": 1e-2,
    "optimiser.warmup_steps": 0,
}
# A bag is a swap beside its original. All that they share cancels in the gradient, so fewer steps suffice.
_SMALL = _SHORT_RUN | {
    "num_steps": 2000,
    "batch_size": 8,
    "micro_batch_size": 8,
    "data.size": 64,
    "data.margin": 1.1,
    "data.tracks": 2,
    "data.mixed": False,
    "data.varied_share": 0.9,
    "optimiser.learning_rate": 2e-3,
}
_RESNET = {"encoder.kind": "resnet18", "encoder.blocks": 2, "optimiser.learning_rate": 3e-4}
_CLIPS = {"batch_size": 4, "data.frames": 4, "data.rate": 5}
_BAGS = _RESNET | {"data.mixed": True, "data.frames": 2, "aggregator.width": 32}
_WEIGHTS = {"xception": "ImageNet", "c3d": "Sports-1M", "i3d": "Kinetics"}  # The user has to bring these.


def _published(*percents: float) -> dict[str, float]:
    keys = ("accuracy", "auc", "localisation_map")
    return {key: round(percent / 100, 3) for key, percent in zip(keys, percents, strict=False)}


def _method(
    name: str,
    figures: tuple[float, ...],
    cpu: Settings,
    minutes: tuple[float, float],
    smoke: Settings | None = None,
) -> Row:
    """Returns a config's row. `figures` are the published ones, and `minutes` are for `cpu` and `paper`."""
    recipes = {
        "smoke": Recipe(name, {**_SMOKE, **(smoke or {})}),
        "cpu": Recipe(name, {**_SMALL, **cpu}, minutes[0]),
        "paper": Recipe(name, minutes=minutes[1]),
    }
    return Row(recipes, trains_on=name if name in _WEIGHTS else "training", published=_published(*figures))


_MESONET = {"encoder.kind": "mesonet"}
_TINY_RESNET = {"encoder.kind": "resnet18", "optimiser.learning_rate": 1e-3}
_METHODS = {
    "xception": _method(
        "xception", (55.3, 57.0, 18.6), {"encoder.blocks": 2, "encoder.narrowing": 4}, (3, 200)
    ),
    "mesonet": _method("mesonet", (56.7, 58.1, 19.2), {"data.size": 128}, (8, 60)),
    "patch_forensics": _method("patch_forensics", (60.3, 63.4, 19.5), {"encoder.narrowing": 4}, (3, 100)),
    "fwa": _method("fwa", (60.9, 63.7, 19.6), _RESNET, (5, 600), _TINY_RESNET),
    "tsn": _method("tsn", (63.1, 64.6, 22.5), _RESNET | {"batch_size": 4}, (5, 200), _TINY_RESNET),
    "c3d": _method(
        "c3d",
        (65.5, 66.3, 24.7),
        _CLIPS | {"encoder.narrowing": 8, "optimiser.learning_rate": 2e-4},  # It has no norm.
        (5, 400),
        {"optimiser.learning_rate": 1e-3},
    ),
    "i3d": _method(
        "i3d", (70.9, 71.7, 30.8), _CLIPS | {"encoder.blocks": 1, "encoder.narrowing": 4}, (5, 1200)
    ),
    "smil": _method("smil", (60.8, 62.3), _BAGS, (8, 500), _MESONET),
    "ffiw": _method("ffiw", (71.3, 73.5, 31.1), _BAGS, (8, 500), _MESONET),
}
_METHODS["smil"] = replace(_METHODS["smil"], departure="It was built without its paper.")


def _set_up_methods(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    setup = set_up({name: data[name] for name in data if name not in _WEIGHTS}, scale, folder, data_dir)
    training, departures = dict(setup.training), [*setup.departures]
    for name, source in _WEIGHTS.items():
        training[name] = setup.training["training"]
        if name in data and scale == "paper":
            training[name] = {**training[name], "data.pretrained": data[name]}
        else:
            why = "they were not given" if scale == "paper" else "it is narrowed"
            departures.append(f"{name} starts from random weights and not from {source}'s, since {why}.")
    return replace(setup, training=training, departures=departures)


_ON_FEATURES = _SHORT_RUN | {
    "num_steps": 600,
    "batch_size": 16,
    "micro_batch_size": 16,
    "data.size": 126,
    "data.tracks": 3,
    "data.frames": 8,
    "data.frozen_encoder": "shipped_self_blends",
    "data.validation_examples": 2,
    "data.varied_share": 0.9,
    "encoder.kind": "dinov2",
    "aggregator.width": 32,
    "optimiser.learning_rate": 5e-4,
}


def _variant(settings: Settings, name: str = "ffiw", **fields: Any) -> Row:
    """Returns a row of the ablation. Only at the scale `paper` does it train an encoder of its own."""
    recipes = {
        "smoke": Recipe(name, {**_SMOKE, **_MESONET, **settings}),
        "cpu": Recipe(name, {**_ON_FEATURES, **settings}, 3),
        "paper": Recipe(name, settings, 500),
    }
    return Row(recipes, **fields)


_VARIANTS = {
    "ffiw": _variant({}, published=_METHODS["ffiw"].published),
    "without_short_term": _variant({"aggregator.without": "short_term"}),
    "without_long_term": _variant({"aggregator.without": "long_term"}),
    "without_attention": _variant({"aggregator.without": "attention"}),
    "smil": _variant({}, "smil", published=_METHODS["smil"].published, departure=_METHODS["smil"].departure),
    "face_labels": _variant(
        {"aggregator.kind": "plain", "loss.video": 0.0, "loss.track": 1.0, "loss.entropy": 0.0}
    ),
}


def _set_up_variants(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    setup = set_up(data, scale, folder, data_dir, brief=True)
    training, departures = dict(setup.training["training"]), [*setup.departures]
    if scale == "smoke":  # The shipped encoder would need a download.
        train(load_config("mesonet", {**_SMOKE, **training}), folder / "encoder")
        training["data.frozen_encoder"] = folder / "encoder"
        training["data.paired"] = True
    if training.get("data.paired"):
        departures.append("Half of the fakes in training are swapped in a part of their track only.")
    return replace(setup, training={"training": training}, departures=departures)


_TITLES = {
    key: video_evaluation.TITLES[key] for key in ("accuracy", "auc", "localisation_map", "ranked_first")
}
VIDEOS = Table(
    "The multi-person detector and the paper's baselines",
    _METHODS,
    _DATA | {name: f"its weights from {source}, for the scale paper" for name, source in _WEIGHTS.items()},
    _made_up,
    _set_up_methods,
    Layout(
        {"Videos in which a face was judged, and their tracks": _TITLES},
        headline=("auc", "localisation_map"),
        decisive={"auc": "AUC"},
        counts=video_evaluation.LAYOUT.counts,
        rows_file="videos.csv",
    ),
    statistics,
    video_evaluation.counts,
    published_on="FFIW-10K val",
    takes=_is_test_set,
)
AGGREGATION = replace(
    VIDEOS,
    title="The detector's aggregation, with each part left out",
    rows=_VARIANTS,
    data=_DATA,
    set_up=_set_up_variants,
)
