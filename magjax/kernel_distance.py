"""`magjax kid`: the kernel Inception distance (Bińkowski et al. 2018) between two folders of pictures."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike, write_json
from forensics_base.progress import progress
from forensics_core.backbones.dinov2 import REPOSITORY, Dinov2, pretrained_dinov2
from forensics_core.backbones.inception import inception_features, inception_input, read_inception
from forensics_core.fast_cpu import ops_for_device
from forensics_core.layers import Tree, from_uint8
from forensics_core.reports.out_folder import REPORT_FILES, RESULTS_VERSION, OutFolder, write_results
from forensics_core.reports.pages import Report
from forensics_core.summary import short_names
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.pixels import resize

_SUBSETS, _SUBSET_SIZE = 100, 1000
_OTHER = "This is not the 2015 TensorFlow Inception-v3, so it cannot be compared with published values."
_UNVERIFIED = (
    "The file has the layout of the 2015 TensorFlow Inception-v3 of published values, "
    "but whether it holds those weights is not known."
)


def _kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x @ y.T / x.shape[1] + 1) ** 3


def mmd2(x: np.ndarray, y: np.ndarray) -> float:
    """Returns the unbiased squared maximum mean discrepancy of (N, d) and (M, d), by (x·y/d + 1)³."""
    xx, yy, xy = _kernel(x, x), _kernel(y, y), _kernel(x, y)
    within = sum((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (xx, yy))
    return float(within - 2 * xy.mean())


def standard_error(x: np.ndarray, y: np.ndarray) -> float | None:
    """Returns the jackknife's standard error of `mmd2`, or None if a set has fewer than three rows."""
    if min(len(x), len(y)) < 3:
        return None
    return float(np.sqrt(sum(values.var(ddof=1) / len(values) for values in pseudo_values(x, y))))


def pseudo_values(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Returns the jackknife's value of each row of `x` and of `y`. Their two means add up to `mmd2`."""
    found = []
    for own, other in (x, y), (y, x):
        within = _kernel(own, own)
        pulls = 2 * ((within.sum(1) - within.diagonal()) / (len(own) - 2) - _kernel(own, other).mean(1))
        found.append(pulls - pulls.mean() + mmd2(x, y) / 2)
    return found


def kid_of(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Returns the mean and deviation over random subsets, which shrink to the size of the smaller set."""
    rng, size = np.random.default_rng(0), min(len(x), len(y), _SUBSET_SIZE)
    values = [
        mmd2(*(rng.choice(f, size, replace=False).astype(float) for f in (x, y))) for _ in range(_SUBSETS)
    ]
    return {
        "kid": float(np.mean(values)),
        "std": float(np.std(values)),
        "standard_error": standard_error(*(rng.permutation(f)[:_SUBSET_SIZE].astype(float) for f in (x, y))),
        "subsets": _SUBSETS,
        "subset_size": size,
    }


@dataclass(frozen=True)
class Features:
    """The network whose features are compared."""

    name: str
    caveat: str  # why the value is not known to be comparable with published ones
    of: Callable[[np.ndarray], Any]  # from uint8 (H, W, 3) to (1, D)


def load_features(inception: PathLike | None = None) -> Features:
    """Loads an Inception-v3 from the hub or a file or, by default, DINOv2."""
    if inception:
        weights, original = read_inception(inception)
        network = jax.jit(functools.partial(inception_features, original=original))
        forward = functools.partial(network, jax.device_put(weights))
        return Features(
            f"Inception-v3, {inception}",
            _UNVERIFIED if original else _OTHER,
            lambda pixels: forward(inception_input(pixels, original)[None]),
        )

    @jax.jit
    def class_token(backbone: Tree, pixels: jax.Array) -> jax.Array:
        taps: Tree = Dinov2(ops=ops_for_device()).apply({"backbone": backbone}, from_uint8(pixels[None]))
        return taps[0][:, 0]

    backbone = jax.device_put(pretrained_dinov2())
    return Features(
        f"{REPOSITORY}, class token", _OTHER, lambda pixels: class_token(backbone, resize(pixels, 224, 224))
    )


def kid(
    first: PathLike, second: PathLike, out: PathLike, *, inception: PathLike | None = None
) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html` to `out`, and returns the first's content.

    `inception` is `timm/inception_v3.tv_in1k` or a file; the default is DINOv2. Raises `UsageError`.
    """
    with OutFolder(out, [*REPORT_FILES, "metrics.json"]) as folder:
        sets = [(name, _enough(images_in(name), name)) for name in (first, second)]
        features = load_features(inception)
        results: list[dict[str, Any]] = []
        x, y = (np.concatenate(_enough(_describe(paths, features, results), name)) for name, paths in sets)
        errors = [result["error"] for result in results if result["error"]]
        figures = kid_of(x, y)
        figures |= {"features": features.name, "images": [len(x), len(y)], "skipped": len(errors)}
        figures |= {"comparable": False, "note": features.caveat}
        if (size := figures["subset_size"]) < _SUBSET_SIZE:
            figures["note"] += f" The smaller set has {size} images, and published values take 1,000 or more."
        write_json(folder.draft / "metrics.json", {"version": RESULTS_VERSION, **figures})
        write_results(folder.draft, features.name, results)
        report = Report("magjax", "kid.html", arguments=[first, second])
        names = short_names([first, second], parts=1)
        report.write(folder.draft, folders=names, figures=figures, headline=headline(figures), errors=errors)
    return figures


def headline(figures: Mapping[str, Any]) -> str:
    """Returns the distance and its spread as one line of text."""
    # Subsets that hold all of a set differ too little, so their deviation is shown for large sets alone.
    large = min(figures["images"]) > figures["subset_size"]
    spread, kind = (figures["std"], "deviation") if large else (figures["standard_error"], "standard error")
    value = f"KID×100 {100 * figures['kid']:.2f}"
    return f"{value} ± {100 * spread:.2f} ({kind})" if spread and 100 * spread >= 0.005 else value


def _describe(paths: Sequence[Path], features: Features, results: list[dict[str, Any]]) -> list[np.ndarray]:
    found = []
    for path in progress(paths, len(paths)):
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
