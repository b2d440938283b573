"""Each translator, and MAG's semantic loss, on a known recolouring of labelled shapes.

Red shapes should turn orange and blue ones turquoise, on a grey ground that stays. The two sides are
unpaired. Each translator has the terms and weights of its config. The sizes, the learning rate and UNIT's
`generator.same_start` are ours.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
from sklearn.metrics import jaccard_score

from benchmarks.known_answers import Row, Task
from benchmarks.known_answers._pictures import SIZE, Trainer, as_pixels, examples_of, held_out, smooth_noise
from forensics_core.config import load_config
from input_pipeline.batches import Example, Examples
from magjax.data import Data
from magjax.translation import build_translator, translate_function
from magjax.translation.task import task_on

# These are the colours of the ground and of the two classes.
_MODERN = np.array([[-0.2, -0.2, -0.2], [0.7, -0.5, -0.5], [-0.5, -0.5, 0.7]])
_RETRO = np.array([[-0.2, -0.2, -0.2], [0.7, 0.3, -0.5], [-0.5, 0.3, 0.7]])
_COMMON = 0.75  # This share of the modern shapes is red.
_STAYED = 0.9  # A shape that has moved by one pixel has an IoU of about 0.8.
_EPOCH = 10
_ALL = {"batch_size": 1, "data.size": SIZE, "discriminator.width": 8, "optimiser.learning_rate": 1e-3}
_TWO_WAY = _ALL | {"num_steps": 1000, "generator.width": 8, "generator.blocks": 1}
SETTINGS: dict[str, dict[str, Any]] = {
    "modern_to_retro": _ALL
    | {
        "num_steps": 1500,
        "annotator.widths": (8, 8),
        "annotator.dropout": 0.0,
        "retoucher.widths": (16, 16),
        "retoucher.dropout": 0.0,
    },
    "cyclegan": _TWO_WAY,
    "unit": _TWO_WAY | {"discriminator.scales": 2, "generator.same_start": True},
    "aggan": _TWO_WAY | {"attention.epochs": 30},
}


def _scene(rng: np.random.Generator, first_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the classes and the shading of up to four discs and squares, one in each quarter."""
    classes = np.zeros((SIZE, SIZE), np.uint8)
    for quarter in np.ndindex(2, 2):
        x, y = (SIZE // 2 * np.array(quarter) + rng.integers(5, 11, 2)).tolist()
        radius, label = int(rng.integers(4, 7)), (1 if rng.random() < first_share else 2,)
        if rng.random() < 0.5:
            cv2.circle(classes, (x, y), radius, label, cv2.FILLED)
        else:
            cv2.rectangle(classes, (x - radius, y - radius), (x + radius, y + radius), label, cv2.FILLED)
    return classes, 0.05 * smooth_noise(rng, 4)


def _examples(retro_share: float, labelled: bool = True) -> Examples:
    """`retro_share` of the retro shapes are orange. `recoloured` is the known answer, which no step reads."""

    def make(rng: np.random.Generator) -> Example:
        (classes, shading), (other, other_shading) = _scene(rng, _COMMON), _scene(rng, retro_share)
        return {
            "modern": as_pixels(_MODERN[classes] + shading),
            "recoloured": as_pixels(_RETRO[classes] + shading),
            "retro": as_pixels(_RETRO[other] + other_shading),
            "classes": classes,
            "has_classes": np.asarray(labelled, np.uint8),
        }

    return examples_of(make, _EPOCH)


def _experiment(name: str, settings: Mapping[str, Any], seed: int) -> Callable[[Examples], list[float]]:
    """Returns a function that trains a config's translator, and gives the two figures of `_figures`."""
    config, plain = load_config(name, {**settings, "seed": seed}), _examples(_COMMON)
    task = task_on(config, Data(plain, plain, ("red", "blue")))
    trainer = Trainer(task, config.num_steps, config.batch_size, seed)
    translate, test = translate_function(build_translator(config)), held_out(plain, seed)

    def run(examples: Examples) -> list[float]:
        weights = trainer.weights_after(examples)
        return _figures(np.stack([translate(weights, task.frozen, each) for each in test["modern"]]), test)

    return run


def _figures(translated: np.ndarray, test: Example) -> list[float]:
    """Returns how much of the recolouring is learnt, and how well the shapes stay.

    A pixel is named after the nearest colour. The first figure is the share of a class's pixels that are
    nearest to its new colour, of all old and new ones. The second is the IoU of the classes, in any colour.
    """
    palette = as_pixels(np.vstack([_RETRO, _MODERN[1:]])).astype(float)
    nearest = np.linalg.norm(translated[..., None, :] - palette, axis=-1).argmin(-1).ravel()
    classes = test["classes"].ravel()
    learnt = np.mean([(nearest[classes == label] == label).mean() for label in (1, 2)])
    named = np.array([0, 1, 2, 1, 2])[nearest]
    return [float(learnt), float(jaccard_score(classes, named, labels=[1, 2], average="macro"))]


def translator(name: str, idea: str, seed: int) -> list[Row]:
    """Each class is as common on both sides, so the recolouring is what matches the retro pictures."""
    learnt, stayed = _experiment(name, SETTINGS[name], seed)(_examples(_COMMON))
    return [
        Row(idea, "pixels in their new colour", learnt, 0.9),
        Row(idea, "IoU of the shapes", stayed, _STAYED),
    ]


def semantic(seed: int) -> list[Row]:
    """The common modern class is the rare retro one, so a swap of the classes matches the retro pictures.

    The annotator learns from the modern pictures only, as in `modern_to_retro_small`, since it would
    otherwise learn the wrong colours too. Without labels the loss is 0, so one step serves both runs.
    """
    run = _experiment("modern_to_retro", SETTINGS["modern_to_retro"] | {"loss.on_retouched": 0.0}, seed)
    (learnt, stayed), without = (run(_examples(1 - _COMMON, labelled)) for labelled in (True, False))
    return [
        Row("the semantic loss", "pixels in their new colour", learnt, 0.9, without[0], 0.7),
        Row("the semantic loss", "IoU of the shapes", stayed, _STAYED, without[1], 0.5),
    ]


TASKS: dict[str, Task] = {
    "semantic": semantic,
    "mag": functools.partial(translator, "modern_to_retro", "MAG's translator"),
    "cyclegan": functools.partial(translator, "cyclegan", "CycleGAN"),
    "unit": functools.partial(translator, "unit", "UNIT"),
    "aggan": functools.partial(translator, "aggan", "AGGAN"),
}
