"""Chooses the videos that a table trains and tests on, and scores a model on them."""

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
from forensics_core.intervals import Statistic, mean, rate
from forensics_core.reproducing import Result, Setup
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

DATA = {
    "ffiw": "the paper's set, to train and test on",
    "faceforensics": "without other data to train on, it is tiled into videos of several people",
    "train": "a manifest to train on instead, whose test split is tested on",
    "celebdf": "to test on, as is any other data set's name, NAME=FILE.csv, or folder with real/ and fake/",
    "face_model": "a file of YuNet, in place of the hub's",
}
_MOST = 150  # At the scale `cpu`, a split has at most this many fakes, and as many real videos.
_SPLITS = ("train", "validation", "test")


def takes(name: str, path: Path) -> bool:
    """Says whether this is a further set to test on."""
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


def _listed(dataset: str, download: Path) -> dict[str, list[Item]]:
    """Lists a download's splits. That needs no face finder, and naming the cascade downloads none."""
    listing = datasets.VIDEOS[dataset](face_model=CASCADE, open_latest=False).survey(download)
    return {split: list(listing.splits.get(split, ())) for split in _SPLITS}


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _sample(dataset: str, download: Path, manifest: Path) -> Path:
    """Writes a manifest of a part of a data set. A fake and an original of one name are chosen together."""

    def some(items: Iterable[Item], split: str) -> list[Item]:
        order = sorted(items, key=lambda item: _digest(item.path.stem))
        chosen = [item for side in (False, True) for item in [i for i in order if i.forged == side][:_MOST]]
        return [replace(item, split=split, group=item.path.stem) for item in chosen]

    train, validation, test = _listed(dataset, download).values()
    tilings.write_manifest(manifest, some(train, "train") + some(validation or test, "test"))
    return manifest


def _tilings(
    download: Path, most: int | None, data_dir: PathLike | None, face_model: PathLike | None
) -> Path:
    """Returns the folder of the tilings. It lies beside the prepared sets, so that tables share it."""
    train, validation, test = _listed("faceforensics", download).values()
    sides = tilings.enough_to_test(train, validation + test)
    files = sorted(
        (str(item.path), item.split, size_and_time(item.path)) for item in train + validation + test
    )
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


def made_up(folder: Path) -> dict[str, Path]:
    """Writes tilings of two copies of scikit-image's portrait. In a fake, one of them is blurred and blue."""
    head = crop(read_upright(sample_photo("skimage/data", "astronaut.png")), PORTRAIT_FACE).pixels
    swapped = head.copy()
    swapped[40:-30, 45:-45] = cv2.GaussianBlur(head[40:-30, 45:-45, ::-1], (0, 0), 1.5)
    items = []
    for number, split in enumerate(["train"] * 4 + ["validation"] + ["test"] * 2):
        for kind, first in ("real", head), ("fake", swapped):
            frames, masks = tilings.tiled([[first] * 3, [head] * 3], 88, 0.85, np.random.default_rng(number))
            video, mask = (
                Path(kind, f"{number}.mp4"),
                Path("masks", f"{number}.mp4") if kind == "fake" else None,
            )
            tilings.write_clip(folder / video, frames, RATE)
            if mask:
                tilings.write_clip(folder / mask, masks, RATE)
            items.append(Item(video, bool(mask), mask, split, str(number)))
    tilings.write_manifest(folder / "videos.csv", items)
    return {"train": folder / "videos.csv"}
