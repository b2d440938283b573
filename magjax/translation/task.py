"""Trains a translator from two unpaired folders, of modern and of retro photos.

An example has the uint8 arrays `modern` and `retro`, of (S, S, 3). The modern photo's `classes`, (S, S), hold
0 for no object and k for the k-th class, and `has_classes` is 0 if nobody has labelled it.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core import loop, networks
from forensics_core.config import require
from forensics_core.layers import Tree, from_uint8
from forensics_core.logbook import log_loss_terms
from forensics_core.optimisers import Arrays, TrainState, build_optimiser
from input_pipeline.batches import Example, Examples, stream
from input_pipeline.datasets import StreetLabels, prepare_streets
from input_pipeline.datasets.reading import read_items
from input_pipeline.items import Item, ItemSet, LabelledImage
from input_pipeline.media.pixels import resize
from magjax import training
from magjax.data import JITTER, Data, split_names, upright_image
from magjax.losses import Labels
from magjax.step import Batch
from magjax.translation import build_translator, translate_function
from magjax.translation.two_way import Aggan, CycleGan, TwoWay, Unit

_PATHS = ("modern", "retro", "class_maps", "annotations", "data_dir")
_OBJECTIVES: dict[str, type[TwoWay]] = {"unit": Unit, "aggan": Aggan}  # Any other is trained as a CycleGAN.


@training.TASKS.task("translation", command="translate", paths=_PATHS, under_one=("_share",))
def translation_task(config: ConfigDict) -> loop.Task:
    """Builds the task for the config's `translator.kind`."""
    translator, is_mag = build_translator(config), config.translator.kind == "mag"
    (_check_mag if is_mag else _check_two_way)(config)
    data = open_streets(config.data)
    if is_mag and config.loss.semantic and not data.class_names:
        raise UsageError(
            "The semantic loss needs the modern photos' classes. Give --config.data.class_maps=DIR or "
            "--config.data.annotations=FILE, or do without it: --config.loss.semantic=0."
        )
    validate = _validator(translator, data.validation, config.data.validation_examples)
    return replace(task_on(config, data), validate=validate)


def task_on(config: ConfigDict, data: Data) -> loop.Task:
    """Builds the task for any examples, without a validation."""
    if config.translator.kind == "mag":
        # MAG's retoucher translates, and its annotator keeps each object what and where it was.
        return training.mag_task(config, data, _mag_batch)
    objective = _OBJECTIVES.get(config.translator.kind, CycleGan)
    optimiser = build_optimiser(config, loop.total_steps(config, data.training))
    model = objective(config, optimiser, data.training.count)
    weights = {f"loss.{name}": config.loss[name] for name in objective.terms}
    log_loss_terms(weights | {"retro_critic": 1, "modern_critic": 1})
    frozen = networks.frozen_variables(model.translator)
    return loop.Task(model.init, model.step, data.training, frozen=frozen)


def _mag_batch(arrays: Arrays, num_classes: int) -> Batch:
    """Makes the modern photos MAG's A and the retro ones its B. Only A has classes, and neither a splice."""
    empty = jnp.zeros_like(arrays["classes"])
    modern_labels = Labels.of(empty, empty, arrays["classes"], arrays["has_classes"], num_classes)
    retro_labels = Labels.of(empty, empty, empty, jnp.zeros_like(arrays["has_classes"]), num_classes)
    return Batch(from_uint8(arrays["modern"]), modern_labels, from_uint8(arrays["retro"]), retro_labels)


def _check_mag(config: ConfigDict) -> None:
    require(config, "retoucher.enabled", config.retoucher.enabled, "true, since it is what translates")
    require(config, "retoucher.guided", not config.retoucher.guided, "false, since there is no splice")
    training.check_networks(config)
    if config.loss.semantic:
        training.check_supervision(config, "each_class")


def _check_two_way(config: ConfigDict) -> None:
    kind = config.translator.kind
    objective, translator = _OBJECTIVES.get(kind, CycleGan), build_translator(config)
    if foreign := [name for name, weight in config.loss.items() if weight and name not in objective.terms]:
        advice = f"Start from --config={objective.recipe}."
        raise UsageError(f"The translator {kind} has no term loss.{foreign[0]}. {advice}")
    training.check_critic_and_classes(config)
    training.check_size(config.data.size, generator=translator)
    for key in ("generator.width", "discriminator.scales", "pool_size"):
        require(config, key, config.get(key, 1) > 0, "at least 1")
    require(config, "attention.threshold", config.get("attention.threshold", 0) < 1, "under 1")
    require(config, "optimiser.average_decay", not config.optimiser.average_decay, f"0 for {kind}")


def open_streets(data: ConfigDict) -> Data:
    """Returns the examples of a config's `data` section. Only modern photos are held out."""
    if not (data.modern and data.retro):
        raise UsageError(
            "This config needs two folders of photographs: --config.data.modern=DIR --config.data.retro=DIR. "
            "The paper's were never released; CamVid or COCO serve as modern, and a library's public-domain "
            "street scenes as retro. With no data at all, run: magjax --config=mag_demo"
        )
    labels = StreetLabels(data.class_maps, data.annotations, data.max_classes)
    photos = read_items(prepare_streets(data.modern, data.retro, labels, data.data_dir or None))
    for item in photos.skipped:
        logging.getLogger("magjax").warning("Skipped: %s", item.fault)
    modern = [item for item in photos.usable if item.split == "modern"]
    retro = [item for item in photos.usable if item.split == "retro"]
    parts = split_names([item.name for item in modern], data.validation_share)
    kept, held_out = (
        unpaired_examples(photos, [modern[i] for i in part], retro, data.size) for part in parts
    )
    return Data(kept, held_out, photos.class_names)


def unpaired_examples(photos: ItemSet, modern: Sequence[Item], retro: Sequence[Item], size: int) -> Examples:
    """Pairs each modern photo with a random retro one. Both are cropped, and perhaps mirrored."""

    def make(index: int, rng: np.random.Generator) -> Example:
        new, old = photos.load(modern[index]), photos.load(retro[int(rng.integers(len(retro)))])
        new_pixels, classes = _random_square(new, size, rng)
        old_pixels, _ = _random_square(old, size, rng)
        # The middle draw is not used. Without it, a stored run would go on with other examples.
        new_direction, _, old_direction = np.where(rng.random(3) < 0.5, -1, 1)
        return {
            "modern": new_pixels[:, ::new_direction],
            "classes": classes[:, ::new_direction],
            "has_classes": np.asarray(new.classes is not None, np.uint8),
            "retro": old_pixels[:, ::old_direction],
        }

    return Examples(len(modern), make)


def _random_square(
    photo: LabelledImage, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a crop and its classes, upright and undistorted, so that no critic can go by the shape."""
    photo = upright_image(photo)
    side = max(round(min(photo.pixels.shape[:2]) / JITTER), 1)
    top, left = (rng.integers(length - side + 1) for length in photo.pixels.shape[:2])
    window = np.s_[top : top + side, left : left + side]
    classes: np.ndarray = np.zeros((size, size), np.uint8)
    if photo.classes is not None:
        classes = cv2.resize(photo.classes[window], (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    return resize(photo.pixels[window], size, size), classes


def _validator(
    translator: nn.Module, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """Gives the mean change of a pixel, and a grid of modern photos, their translations and retro photos."""
    translate = translate_function(translator)

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        changes, columns = [], []
        for example in stream(examples, seed=0)[:count]:
            translated = np.asarray(translate(state.weights, frozen, example["modern"]))
            changes.append(np.abs(translated / 255 - example["modern"] / 255).mean())
            columns.append(np.vstack([example["modern"], translated, example["retro"]]))
        grid = np.hstack(columns[: training.GRID_COLUMNS])
        return {"validation_change": float(np.mean(changes))}, {"grid": grid}

    return validate
