"""The paper's own retoucher, on splices that differ from their host only by a colour cast.

It has the terms of `configs/mag.py`, with the L1 weight of the authors' script, and never sees a mask or the
picture without the cast. The narrow networks, the lack of dropout, the batch size and the learning rate
are ours.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import jax
import numpy as np

from benchmarks.known_answers import Row
from benchmarks.known_answers._pictures import SIZE, Trainer, as_pixels, examples_of, held_out, smooth_noise
from forensics_core.config import load_config
from forensics_core.layers import from_uint8
from forensics_core.metrics import Ranking
from input_pipeline.batches import Example
from magjax import training
from magjax.data import Data

SETTINGS = {
    "num_steps": 2400,
    "batch_size": 2,
    "data.size": SIZE,
    "annotator.widths": (8, 16, 16),
    "annotator.dropout": 0.0,
    "retoucher.widths": (16, 16, 16),
    "retoucher.dropout": 0.0,
    "discriminator.width": 4,
    "loss.reconstruction": 1.0,
    "optimiser.learning_rate": 1e-3,
}
_ALONE = {
    "num_steps": 800,
    "retoucher.enabled": False,
    "loss.fool_annotation_critic": 0.0,
    "loss.on_authentic": 0.0,
}
_CAST = 0.3


def _host(rng: np.random.Generator) -> np.ndarray:
    brightness = 0.25 * smooth_noise(rng, 4) + 0.05 * smooth_noise(rng, 12)
    return brightness + 0.05 * smooth_noise(rng, 6, 3) + rng.normal(0, 0.01, (SIZE, SIZE, 3))


def _example(rng: np.random.Generator) -> Example:
    """Gives an ellipse a cast of a random hue. `uncast` is the known answer, which no step reads."""
    host, mask = _host(rng), np.zeros((SIZE, SIZE), np.uint8)
    centre, radii = rng.integers(7, SIZE - 7, 2).tolist(), rng.integers(5, 10, 2).tolist()
    cv2.ellipse(mask, centre, radii, rng.uniform(0, 180), 0, 360, (1,), cv2.FILLED)
    cast = _CAST * np.cos(2 * np.pi * (rng.random() - np.arange(3) / 3))
    return {
        "spliced": as_pixels(host + mask[..., None] * cast),
        "uncast": as_pixels(host),
        "authentic": as_pixels(_host(rng)),
        "mask": mask,
        "edge": cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)),
        **dict.fromkeys(("classes", "authentic_classes"), np.zeros_like(mask)),
        **dict.fromkeys(("has_classes", "authentic_has_classes"), np.zeros((), np.uint8)),
    }


EXAMPLES = examples_of(_example)


def trained(network: str, settings: Mapping[str, Any], seed: int) -> Any:
    """Trains MAG, and returns one of its networks as a function of images."""
    config = load_config("mag", {**settings, "seed": seed})
    task = training.mag_task(config, Data(EXAMPLES, EXAMPLES, ()), training.splice_batch)
    weights = Trainer(task, config.num_steps, config.batch_size, seed).weights_after(EXAMPLES)
    apply = jax.jit(getattr(training.build_mag(config, 0), network).apply)
    return lambda images: jax.device_get(apply({"params": weights[network]}, images))


def cast_removed_and_host_kept(retouched: np.ndarray, test: Mapping[str, Any]) -> tuple[float, float]:
    """Returns 1 minus the error in the splice and in the host, each as a share of the mean cast."""
    uncast, inside = from_uint8(test["uncast"]), test["mask"] > 0
    errors, cast = abs(retouched - uncast), abs(from_uint8(test["spliced"]) - uncast)[inside].mean()
    return float(1 - errors[inside].mean() / cast), float(1 - errors[~inside].mean() / cast)


def retoucher(seed: int) -> list[Row]:
    """The annotator that judges is trained apart and then frozen, so the retoucher cannot learn its flaws."""
    test: Mapping[str, Any] = held_out(EXAMPLES, seed)
    spliced = from_uint8(test["spliced"])
    retouched, _ = trained("retoucher", SETTINGS, seed)(spliced)
    annotate = trained("annotator", SETTINGS | _ALONE, seed + 1)

    def precision(images: Any) -> float:
        maps = zip(annotate(images)[..., 0], test["mask"] > 0, strict=True)
        return float(np.mean([Ranking.of(scores, mask).average_precision() for scores, mask in maps]))

    removed, kept = cast_removed_and_host_kept(retouched, test)
    before, idea = precision(spliced), "the paper's retoucher"
    return [
        Row(idea, "share of the cast removed", removed, 0.5),
        Row(idea, "host left alone", kept, 0.9),
        Row(idea, "a frozen annotator's AP before", before, 0.9),
        Row(idea, "fall of that AP", before - precision(retouched), 0.3),
    ]


TASKS = {"retoucher": retoucher}
