"""python -m benchmarks.translation STREETS OUT

Trains small translators for about equal time, and compares them on held-out photos. STREETS has retro/, and
modern/ and modern_labels/ with CamVid's train/ and test/. OUT/sheet.png shows the results.
"""

import sys
import time
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import jaccard_score

import magjax
from forensics_core.models.saved import Saved
from forensics_core.nn.backbones.dinov2 import Dinov2
from forensics_core.nn.backbones.dinov2_weights import pretrained_dinov2
from forensics_core.nn.layers import from_bytes
from forensics_core.reports.outputs import as_text, write_picture
from forensics_core.training import process
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_indices
from input_pipeline.media.resizing import resize
from magjax.translation.kid import kid_of
from magjax.translation.translator import Translator

SIZE = 96
CLASSES = {0: "sky", 1: "building", 3: "road", 4: "pavement", 5: "tree", 8: "car"}  # the others are too thin
SMALL = {"data.size": SIZE, "discriminator.width": 16, "threads": 1, "optimiser.learning_rate": 5e-4}
MAG = {
    "data.max_classes": 11,
    "annotator.widths": (16, 24, 32, 32),
    "annotator.dropout": 0.0,
    "num_steps": 1800,
}
MAG |= {"retoucher.widths": (16, 32, 48), "retoucher.dropout": 0.0}
RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "MAG": ("modern_to_retro", MAG),
    "MAG, no semantic loss": ("modern_to_retro", MAG | {"loss.semantic": 0.0}),
    "CycleGAN": ("cyclegan", {"generator.width": 12, "generator.blocks": 4, "num_steps": 600}),
}


def middle(picture: np.ndarray) -> np.ndarray:
    """The middle square, since the retro photos are panoramas and their shape alone would tell."""
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def photos(folder: Path) -> list[np.ndarray]:
    return [resize(middle(read_upright(path)), SIZE, SIZE) for path in images_in(folder)]


def labels(folder: Path) -> np.ndarray:
    """One for each of DINOv2's patches."""
    maps = (middle(read_indices(path)).astype(np.uint8) for path in images_in(folder))
    return np.ravel([cv2.resize(each, (16, 16), interpolation=cv2.INTER_NEAREST_EXACT) for each in maps])


def grey(picture: np.ndarray) -> np.ndarray:
    return np.dstack([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)] * 3)


def main(streets: Path, out: Path) -> None:
    modern, retro = photos(streets / "modern/test"), photos(streets / "retro")
    sets, seconds = {"untouched": modern, "greyscale": list(map(grey, modern))}, {}
    data = {"modern": "modern/train", "class_maps": "modern_labels/train", "retro": "retro"}
    for name, (config, own) in RUNS.items():
        started, paths = time.time(), {f"data.{key}": str(streets / folder) for key, folder in data.items()}
        magjax.train(magjax.load_config(config, SMALL | own | paths), out / name)
        seconds[name] = time.time() - started
        sets[name] = list(map(Translator(Saved.read(out / name, ["translation"])), modern))

    backbone, forward = jax.device_put(pretrained_dinov2()), jax.jit(Dinov2().apply)

    def tokens(pictures: list[np.ndarray]) -> np.ndarray:
        inputs = (from_bytes(jax.device_put(resize(picture, 224, 224)[None])) for picture in pictures)
        return np.concatenate([forward({"backbone": backbone}, images)[0] for images in inputs])

    # The judge of classes is no part of any translator: a linear probe, fitted on colour and grey photos.
    known = [
        grey(photo) if index % 2 else photo for index, photo in enumerate(photos(streets / "modern/train"))
    ]
    probe = RidgeClassifier(100).fit(
        np.vstack(list(tokens(known)[:, 1:])), labels(streets / "modern_labels/train")
    )
    truth, old, rows = labels(streets / "modern_labels/test"), tokens(retro)[:, 0], {}
    for name, pictures in sets.items():
        found = tokens(pictures)
        ious = jaccard_score(
            truth, probe.predict(np.vstack(list(found[:, 1:]))), labels=list(CLASSES), average=None
        )
        rows[name] = {
            "seconds": seconds.get(name),
            "KID": kid_of(found[:, 0], old)["kid"],
            "mean IoU": ious.mean(),
        }
        rows[name] |= dict(zip(CLASSES.values(), ious, strict=True))
    print(as_text("pictures", rows, {key: key for key in rows["MAG"]}))
    halves = np.random.default_rng(0).permutation(old)
    print(f"KID between halves of the retro photos: {kid_of(halves[::2], halves[1::2])['kid']:.3f}")
    write_picture(
        out, "sheet.png", np.vstack([np.hstack(row[:36:4]) for row in (*sets.values(), retro[::2])])
    )


if __name__ == "__main__":
    process.keep_freed_memory()
    main(*map(Path, sys.argv[1:]))
