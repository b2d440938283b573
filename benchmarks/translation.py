"""python -m benchmarks.translation STREETS OUT [--length=1] [--rows NAME ...]

The paper's Table 2 in small: trains translators for some minutes each, and compares them on held-out photos.
STREETS has retro/, and modern/ and modern_labels/ with CamVid's train/ and test/. It writes OUT/table.md and
OUT/sheet.png. The same command goes on after a stop.
"""

import argparse
import math
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import jaccard_score

import magjax
from benchmarks.tables import as_text
from forensics_base.errors import RunStopped, UsageError
from forensics_core import process
from forensics_core.backbones.dinov2 import Dinov2, pretrained_dinov2
from forensics_core.layers import from_uint8
from forensics_core.models import SavedModel
from forensics_core.reports.out_folder import write_picture
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_indices
from input_pipeline.media.pixels import resize
from magjax.kernel_distance import kid_of
from magjax.translation import Translator

SIZE = 96
CLASSES = {0: "sky", 1: "building", 3: "road", 4: "pavement", 5: "tree", 8: "car"}  # the others are too thin
SMALL = {"data.size": SIZE, "discriminator.width": 16, "threads": 1, "optimiser.learning_rate": 5e-4}
MAG = {"data.max_classes": 11}
RUNS: dict[str, tuple[str, int, dict[str, Any]]] = {  # each takes minutes on a CPU
    "mag": ("modern_to_retro_small", 4000, MAG),
    "mag_no_semantic": ("modern_to_retro_small", 4000, MAG | {"loss.semantic": 0.0, "loss.on_spliced": 0.0}),
    "cyclegan": ("cyclegan", 1400, SMALL | {"generator.width": 12, "generator.blocks": 2}),
    "unit": (
        "unit",
        800,
        SMALL
        | {"generator.width": 12, "generator.blocks": 2, "generator.same_start": True, "loss.fool": 0.05},
    ),
    "aggan": ("aggan", 1400, SMALL | {"generator.width": 12, "generator.blocks": 2}),
}


def middle(picture: np.ndarray) -> np.ndarray:
    """Returns the middle square, since the retro photos are panoramas and their shape would mark them."""
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def photos(paths: Sequence[Path]) -> list[np.ndarray]:
    return [resize(middle(read_upright(path)), SIZE, SIZE) for path in paths]


def labels(folder: Path) -> np.ndarray:
    """Returns a class for each of DINOv2's patches."""
    maps = (middle(read_indices(path)).astype(np.uint8) for path in images_in(folder))
    return np.ravel([cv2.resize(each, (16, 16), interpolation=cv2.INTER_NEAREST_EXACT) for each in maps])


def grey(picture: np.ndarray) -> np.ndarray:
    return np.dstack([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)] * 3)


FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"untouched": np.asarray, "greyscale": grey}


def split_retro(folder: Path, training: Path) -> list[Path]:
    """Copies two thirds to `training`, and returns the rest, in runs of four: neighbours share buildings."""
    held = []
    training.mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(images_in(folder)):
        if index // 4 % 3 == 1:
            held.append(path)
        else:
            shutil.copy2(path, training / f"{index}{path.suffix}")
    return held


def trained(name: str, streets: Path, out: Path, length: float) -> SavedModel:
    recipe, steps, own = RUNS[name]
    data = {"modern": streets / "modern/train", "class_maps": streets / "modern_labels/train"}
    paths = {f"data.{key}": path for key, path in (data | {"retro": out / "retro"}).items()}
    config = magjax.load_config(recipe, own | paths | {"num_steps": math.ceil(length * steps)})
    if "attention" in config:  # the same share of the run as at full length
        epochs = config.num_steps / len(images_in(data["modern"]))
        config.attention.epochs = math.ceil(epochs * config.attention.epochs / config.epochs)
    started = time.process_time()
    magjax.train(config, out / name)
    print(
        f"{name}: {config.num_steps} steps, {(time.process_time() - started) / 60:.1f} minutes of CPU.",
        flush=True,
    )
    return SavedModel.read(out / name, ["translation"])


def measured(
    sets: dict[str, list[np.ndarray]], retro: list[np.ndarray], streets: Path
) -> dict[str, dict[str, float]]:
    backbone, forward = jax.device_put(pretrained_dinov2()), jax.jit(Dinov2().apply)

    def tokens(pictures: list[np.ndarray]) -> np.ndarray:
        inputs = (from_uint8(jax.device_put(resize(picture, 224, 224)[None])) for picture in pictures)
        return np.concatenate([forward({"backbone": backbone}, images)[0] for images in inputs])

    # The judge of classes is no part of any translator: a linear probe, fitted on colour and grey photos.
    known = photos(images_in(streets / "modern/train"))
    known[1::2] = map(grey, known[1::2])
    probe = RidgeClassifier(100).fit(
        np.vstack(list(tokens(known)[:, 1:])), labels(streets / "modern_labels/train")
    )
    truth, old, rows = labels(streets / "modern_labels/test"), tokens(retro)[:, 0], {}
    for name, pictures in sets.items():
        found = tokens(pictures)
        classes, kid = probe.predict(np.vstack(list(found[:, 1:]))), kid_of(found[:, 0], old)
        ious = jaccard_score(truth, classes, labels=list(CLASSES), average=None)
        rows[name] = {"KID": kid["kid"], "standard error": kid["standard_error"], "scene IoU": ious.mean()}
        rows[name] |= dict(zip(CLASSES.values(), ious, strict=True))
    return rows


def main(streets: Path, out: Path, length: float, rows: Sequence[str]) -> None:
    modern = photos(images_in(streets / "modern/test"))
    retro = photos(split_retro(streets / "retro", out / "retro"))
    sets: dict[str, list[np.ndarray]] = {}
    for name in rows:
        if name in FILTERS:
            sets[name] = list(map(FILTERS[name], modern))
        else:
            sets[name] = list(map(Translator(trained(name, streets, out, length)), modern))
    figures = measured(sets, retro, streets)
    table = as_text("pictures", figures, {key: key for key in figures[rows[0]]})
    (out / "table.md").write_text(f"{table}\n")
    print(table)
    shown = min(len(modern), len(retro), 10)
    strips = (
        np.hstack([row[i * len(row) // shown] for i in range(shown)]) for row in (*sets.values(), retro)
    )
    write_picture(out, "sheet.png", np.vstack(list(strips)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("streets", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--length", type=float, default=1, help="multiplies the steps of every run")
    parser.add_argument("--rows", nargs="+", choices=[*FILTERS, *RUNS], default=[*FILTERS, *RUNS])
    process.keep_freed_memory()
    try:
        main(**vars(parser.parse_args()))
    except (RunStopped, UsageError) as error:
        raise SystemExit(str(error)) from error
