"""`magjax kid`: the kernel Inception distance (Bińkowski et al. 2018) between two folders."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import Dinov2
from forensics_core.nn.backbones.dinov2_weights import REPOSITORY, pretrained_dinov2
from forensics_core.nn.backbones.inception import inception_features, inception_input
from forensics_core.nn.backbones.inception_weights import read_inception
from forensics_core.nn.layers import from_bytes
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from forensics_core.versioned import write_json
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import PathLike, images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.resizing import resize

_SUBSETS, _SUBSET_SIZE = 100, 1000


def mmd2(x: np.ndarray, y: np.ndarray) -> float:
    """The unbiased squared maximum mean discrepancy of two sets of rows, with the kernel (x·y/d + 1)³."""
    xx, yy, xy = ((a @ b.T / x.shape[1] + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    within = sum((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (xx, yy))
    return float(within - 2 * xy.mean())


def kid_of(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """The mean and deviation over random subsets, which shrink to the size of the smaller set."""
    rng, size = np.random.default_rng(0), min(len(x), len(y), _SUBSET_SIZE)
    values = [
        mmd2(*(rng.choice(f, size, replace=False).astype(float) for f in (x, y))) for _ in range(_SUBSETS)
    ]
    return {
        "kid": float(np.mean(values)),
        "std": float(np.std(values)),
        "subsets": _SUBSETS,
        "subset_size": size,
    }


@dataclass(frozen=True)
class Features:
    name: str
    published: bool  # whether published values use them
    of: Callable[[np.ndarray], Any]  # from uint8 (H, W, 3) to (1, D)


def load_features(inception: PathLike | None = None) -> Features:
    if inception:
        weights, original = read_inception(inception)
        forward = functools.partial(jax.jit(inception_features), jax.device_put(weights))
        name = "Inception-v3, 2015 TensorFlow weights" if original else "Inception-v3, other weights"
        return Features(name, original, lambda pixels: forward(inception_input(pixels)[None]))

    @jax.jit
    def class_token(backbone: Tree, pixels: jax.Array) -> jax.Array:
        taps: Tree = Dinov2().apply({"backbone": backbone}, from_bytes(pixels[None]))
        return taps[0][:, 0]

    backbone = jax.device_put(pretrained_dinov2())
    return Features(
        f"{REPOSITORY}, class token", False, lambda pixels: class_token(backbone, resize(pixels, 224, 224))
    )


def kid(
    first: PathLike, second: PathLike, out: PathLike, *, inception: PathLike | None = None
) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html` to `out`, and returns the first's content.

    `inception` is a safetensors file of Inception-v3; the default is DINOv2. Raises `UsageError`.
    """
    folders = [(folder, _enough(images_in(folder), folder)) for folder in (first, second)]
    features = load_features(inception)
    results: list[dict[str, Any]] = []
    x, y = (np.concatenate(_enough(_describe(paths, features, results), folder)) for folder, paths in folders)
    errors = [result["error"] for result in results if result["error"]]
    figures: dict[str, Any] = kid_of(x, y) | {
        "features": features.name,
        "images": [len(x), len(y)],
        "skipped": len(errors),
    }
    notes = []
    if not features.published:
        notes.append(
            "It cannot be compared with published values, which use the 2015 TensorFlow Inception-v3."
        )
    if figures["subset_size"] < _SUBSET_SIZE:
        notes.append(
            f"Subsets have {figures['subset_size']} images, not 1,000, which is all of the smaller set: "
            "the deviation understates the uncertainty, and the value cannot be compared with published ones."
        )
    figures |= {"comparable": not notes, "note": " ".join(notes) or None}
    folder = outputs.make_folder(out)
    write_json(folder / "metrics.json", {"version": outputs.RESULTS_VERSION, **figures})
    outputs.write_results(folder, features.name, results)
    Report("magjax", "kid.html").write(folder, folders=[first, second], figures=figures, errors=errors)
    return figures


def _describe(paths: Sequence[Path], features: Features, results: list[dict[str, Any]]) -> list[np.ndarray]:
    found = []
    for path in outputs.progress(paths, len(paths)):
        results.append({"path": str(path), "error": None})
        try:
            found.append(np.asarray(features.of(read_upright(path))))
        except BadFile as error:
            logging.getLogger("magjax").warning("%s", error)
            results[-1]["error"] = str(error)
    return found


def _enough(images: list[Any], folder: PathLike) -> list[Any]:
    if len(images) < 2:
        raise UsageError(
            f"KID needs at least two readable images in each folder, and {folder} has {len(images)}."
        )
    return images
