"""Makes MAG's examples from a config's `data` section: a spliced image A and an authentic image B.

| key | uint8 array |
| --- | --- |
| `spliced`, `authentic` | (S, S, 3) |
| `mask`, `edge` | (S, S) of 0 and 1 |
| `classes`, `authentic_classes` | (S, S): 0 for no object, k for the k-th class |
| `has_classes`, `authentic_has_classes` | (): 0 where the photo has no class labels |
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator

from forensics_base.errors import BadFile, NoData, UsageError
from input_pipeline.augmentations import after_splicing, random_window
from input_pipeline.batches import Example, Examples, mixture
from input_pipeline.datasets.store import NotPrepared
from input_pipeline.items import ItemSet, LabelledImage
from input_pipeline.media.files import held_out
from input_pipeline.media.pixels import upright
from input_pipeline.sources import (
    DEFAULT_DATASET,
    Source,
    configured_sources,
    open_for_training,
    open_for_validation,
)
from input_pipeline.splices.composites import Composer, Extras
from input_pipeline.splices.cutouts import SourcePhoto, commonest_categories, find_photos, sample_photos

log = logging.getLogger("magjax")

# These keys of `data` name files.
PATHS: tuple[str, ...] = ("source", "data_dir", "train_list", "test_list", "images", "masks", "authentic")
PATHS += ("manifest", "photos", "annotations", "object_masks", "sources", "validation", "teacher")
JITTER = 286 / 256  # A rescaled image is this much larger than its crop.
_SMALLEST_PART = 0.6  # A varied image keeps this share of each side, or more.
_NONE_HELD = "No image is held out, so the validation figures come from training images."


@dataclass(frozen=True)
class Data:
    """A run's examples, and the names of the classes in them."""

    training: Examples
    validation: Examples
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class ExampleSpec:
    """How an image becomes an example."""

    size: int
    edge_width: int
    with_authentic: bool = True  # False leaves B out, for a recipe that does not use it.
    turned_share: float = 0.0  # This share of examples gets quarter turns, as phones store their photos.
    varied_share: float = 0.0  # This share of labelled images is `_varied`, so that few go a long way.
    rescale: bool = True  # False crops an image's own pixels, as the paper's authors do.
    blank_spliced_classes: bool = False  # True gives spliced pixels no class, as the authors do.


def open_data(data: ConfigDict, *, with_authentic: bool) -> Data:
    """Opens a run's sources. The classes are those of the first source that has any."""
    sources = configured_sources(data, "image")
    if not sources.training:
        raise _no_photos(data)
    # Validation always rescales, so that it sees whole images as detection does, and never misses the splice.
    validation_spec = ExampleSpec(
        data.size, data.edge_width, with_authentic=False, blank_spliced_classes=data.blank_spliced_classes
    )
    only_training = {key: data[key] for key in ("turned_share", "varied_share", "rescale")}
    spec = replace(validation_spec, with_authentic=with_authentic, **only_training)
    parts = [_open_source(source, data, spec, validation_spec) for source in sources.training]

    names = next((part.class_names for part in parts if part.class_names), ())
    for text, part in zip(data.sources, parts, strict=False):
        if part.class_names not in ((), names):
            log.warning("The classes of %s differ from those of the first source, and are not learnt.", text)
    training = [
        part.training if part.class_names == names else _without_classes(part.training) for part in parts
    ]

    if sources.validation is None:
        validation = mixture([part.validation for part in parts], sources.weights)
    elif sources.validation.unlabelled:
        composer = _composer(find_photos(sources.validation.path), (), data)
        validation = from_composites(composer, validation_spec)
    else:
        validation = from_labelled(open_for_validation(sources.validation), validation_spec)
    return Data(mixture(training, sources.weights), validation, names)


def _open_source(source: Source, data: ConfigDict, spec: ExampleSpec, validation_spec: ExampleSpec) -> Data:
    if source.unlabelled:
        kept, held, names = composers(_with_photos(data, source))
        examples = from_composites(kept, spec, data.untouched_share)
        return Data(examples, from_composites(held, validation_spec), names)
    try:
        training, validation = open_for_training(source, data.validation_share)
    except NotPrepared as error:
        raise _no_data(f"{error}\nName its folder with --config.data.source=DIR.", data) from error
    examples = from_labelled(training, spec)
    if spec.with_authentic and all(item.forged for item in training.items):
        log.info("The data has no authentic photos, so untouched parts of the spliced images stand in.")
    if not any(item.forged for item in validation.items):
        log.warning(_NONE_HELD)
        validation = training
    names = training.class_names[: data.max_classes]
    return Data(examples, from_labelled(validation, validation_spec), names)


def with_classes(data: Data, names: Sequence[str]) -> Data:
    """Returns the data for a model that has these classes already. Other classes are not learnt."""
    if tuple(names) == data.class_names:
        return data
    log.warning("The model keeps its classes, which are not those of this data, and learns no class here.")
    return Data(_without_classes(data.training), data.validation, tuple(names))


def composite_section(data: ConfigDict) -> ConfigDict | None:
    """Returns `data` with `photos` set to its first source of composites, or None if it has none."""
    sources = [source for source in configured_sources(data, "image").training if source.unlabelled]
    return _with_photos(data, sources[0]) if sources else None


def composers(data: ConfigDict) -> tuple[Composer, Composer, tuple[str, ...]]:
    """Returns a composer for training and one for validation, which share no photo, and the class names."""
    photos = open_photos(data)
    parts = split_names([photo.name for photo in photos], data.validation_share)
    kept, held = ([photos[index] for index in part] for part in parts)
    names = commonest_categories(kept, data.max_classes)
    objects = sum(len(photo.instances or ()) for photo in photos)
    log.info("Composites of %d photos with %d annotated objects.", len(photos), objects)
    return _composer(kept, names, data), _composer(held, names, data), names


def open_photos(data: ConfigDict) -> list[SourcePhoto]:
    """Returns the photos in `data.photos`, or else the built-in samples if the config asks for them."""
    if data.photos:
        return find_photos(data.photos, data.get("annotations", ""), data.get("object_masks", ()))
    if not data.get("samples"):
        raise _no_photos(data)
    log.info("Training on the built-in sample photos, which only shows that the config runs.")
    return sample_photos()


def split_names(names: Sequence[str], share: float) -> tuple[list[int], list[int]]:
    """Returns the indices to train and to validate on. If none can be held out, both lists have them all."""
    chosen = held_out(names, share)
    held = [index for index, name in enumerate(names) if name in chosen]
    kept = [index for index, name in enumerate(names) if name not in chosen]
    if not held:
        log.warning(_NONE_HELD)
    return kept, held or kept


def _with_photos(data: ConfigDict, source: Source) -> ConfigDict:
    return ConfigDict(data.to_dict() | {"photos": tuple(source.path or ())})


def _composer(photos: Sequence[SourcePhoto], names: Sequence[str], data: ConfigDict) -> Composer:
    keys = ("edit_share", "caption_share", "web_share", "shallow_share", "in_place_share")
    return Composer(photos, names, data.blending, Extras(*(data.get(key, 0.0) for key in keys)))


def _no_photos(data: ConfigDict) -> NoData:
    advice = "For real objects, download val2017.zip and its annotations from https://cocodataset.org."
    return _no_data(f"This config has no photos to train on. {advice}", data)


def _no_data(problem: str, data: ConfigDict) -> NoData:
    """Returns the error with the flags that switch this config to the built-in samples."""
    folders = ", or --config.data.images=DIR --config.data.masks=DIR" if "images" in data else ""
    advice = f"To train on your own files, give --config.data.photos=DIR (any photos){folders}."
    in_the_way = [
        key for key in ("dataset", "sources", "weights") if data.get(key) and data[key] != DEFAULT_DATASET
    ]
    flags = [f"--config.data.{key}=" for key in in_the_way]
    return NoData(f"{problem} {advice}", [*flags, "--config.data.samples=true"])


def from_composites(composer: Composer, spec: ExampleSpec, untouched_share: float = 0.0) -> Examples:
    """Returns examples in which each photo is A's host once an epoch. `untouched_share` get no splice."""
    count = len(composer.sources)
    size = spec.size, spec.size

    def make(item: int, rng: Generator) -> Example:
        spliced = rng.random() >= untouched_share
        image = composer.make(item, size, rng, spliced=spliced, rescale=spec.rescale)
        example = _as_spliced(image, spec, rng)
        if spec.with_authentic:
            other = composer.make(int(rng.integers(count)), size, rng, spliced=False, rescale=spec.rescale)
            example |= _as_authentic(other, spec, rng)
        return example

    return Examples(count, make)


def from_labelled(images: ItemSet, spec: ExampleSpec) -> Examples:
    """Returns an example for each spliced image. Without authentic ones, B is a splice's untouched part."""
    spliced = [item for item in images.usable if item.forged]
    authentic = [item for item in images.usable if not item.forged] or spliced
    if not spliced:
        raise UsageError("The data has no usable spliced image.")

    def make(index: int, rng: Generator) -> Example:
        image = upright_image(images.load(spliced[index]))
        example = _as_spliced(_crop(image, spec, rng), spec, rng)
        if spec.with_authentic:
            other = _untouched_part(upright_image(images.load(authentic[rng.integers(len(authentic))])))
            example |= _as_authentic(_crop(other, spec, rng), spec, rng)
        return example

    return Examples(len(spliced), make)


def edge_band(mask: np.ndarray, width: int) -> np.ndarray:
    """Returns a band `width` pixels wide, centred on a uint8 mask's border. The frame is no border."""
    outer, inner = (np.ones((2 * reach + 1,) * 2, np.uint8) for reach in (width // 2, (width + 1) // 2))
    return cv2.dilate(mask, outer) - cv2.erode(mask, inner)


def _as_spliced(image: LabelledImage, spec: ExampleSpec, rng: Generator) -> Example:
    """Returns A's arrays, randomly mirrored and perhaps turned."""
    blank = np.zeros(image.pixels.shape[:2], np.uint8)
    mask = blank if image.mask is None else image.mask.astype(np.uint8)
    classes = blank if image.classes is None else image.classes
    if spec.blank_spliced_classes:
        classes = np.where(mask, blank, classes)
    planes = {
        "spliced": image.pixels,
        "mask": mask,
        "edge": edge_band(mask, spec.edge_width),
        "classes": classes,
    }
    mirror = -1 if rng.random() < 0.5 else 1
    turns = int(rng.choice((1, 2, 3), p=(0.45, 0.1, 0.45))) if rng.random() < spec.turned_share else 0
    planes = {key: np.rot90(plane[:, ::mirror], turns) for key, plane in planes.items()}
    return planes | {"has_classes": np.asarray(image.classes is not None, np.uint8)}


def _as_authentic(image: LabelledImage, spec: ExampleSpec, rng: Generator) -> Example:
    arrays = _as_spliced(image, spec, rng)
    return {
        "authentic": arrays["spliced"],
        "authentic_classes": arrays["classes"],
        "authentic_has_classes": arrays["has_classes"],
    }


def _without_classes(examples: Examples) -> Examples:
    def make(item: int, rng: Generator) -> Example:
        made = examples.make(item, rng)
        return made | {key: np.zeros_like(value) for key, value in made.items() if key.endswith("classes")}

    return Examples(examples.count, make)


def upright_image(image: LabelledImage) -> LabelledImage:
    """Returns an image and its labels as a viewer shows them."""
    mask, classes, ignored = (
        None if plane is None else upright(plane, image.orientation)
        for plane in (image.mask, image.classes, image.ignored)
    )
    return LabelledImage(image.name, upright(image.pixels, image.orientation), mask, classes, ignored=ignored)


def _crop(image: LabelledImage, spec: ExampleSpec, rng: Generator) -> LabelledImage:
    """Returns a random square of the image, which `spec.rescale` first resizes to a little over that square.

    Otherwise the square has the image's own pixels, which keeps their traces. An image that is smaller than
    the square is still enlarged, just enough and in proportion: detection enlarges such an image too, and
    padding would add borders that no photo has.
    """
    size = spec.size
    if spec.varied_share and rng.random() < spec.varied_share:
        return _varied(image, size, rng)
    shortest = min(image.pixels.shape[:2])
    if spec.rescale:
        height = width = round(size * JITTER)
    else:
        height, width = (round(side * max(size / shortest, 1)) for side in image.pixels.shape[:2])
    window = random_window((height, width), size, size, rng)

    def cut(plane: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.resize(plane, (width, height), interpolation=interpolation)[window]

    shrinks = shortest > min(height, width)
    pixels = cut(image.pixels, cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    mask = None if image.mask is None else cut(image.mask * np.uint8(255), cv2.INTER_LINEAR) > 127
    classes = None if image.classes is None else cut(image.classes, cv2.INTER_NEAREST_EXACT)
    return LabelledImage(image.name, pixels, mask, classes)


def _varied(image: LabelledImage, size: int, rng: Generator) -> LabelledImage:
    """Returns a random part of the image, stretched to a square and processed as a finished composite is."""
    height, width = np.ceil(image.pixels.shape[:2] * rng.uniform(_SMALLEST_PART, 1, 2)).astype(int)
    window, square = random_window(image.pixels.shape, height, width, rng), (size, size)
    pixels = after_splicing(np.ascontiguousarray(image.pixels[window]), square, rng)
    mask = None if image.mask is None else cv2.resize(image.mask[window] * np.uint8(255), square) > 127
    classes = image.classes
    if classes is not None:
        classes = cv2.resize(classes[window], square, interpolation=cv2.INTER_NEAREST_EXACT)
    return LabelledImage(image.name, pixels, mask, classes)


def _untouched_part(image: LabelledImage) -> LabelledImage:
    """Returns the largest square that has no spliced or undecided pixel."""
    if image.mask is None or not image.mask.any():
        return image
    doubtful = image.mask if image.ignored is None else image.mask | image.ignored
    room = cv2.distanceTransform(np.pad(~doubtful, 1).astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(room.argmax(), room.shape)
    reach = int(room.max()) - 1
    if reach < 2:
        raise BadFile(f"{image.name} has no untouched part to stand in for an authentic photo.")
    window = np.s_[row - reach : row + reach + 1, column - reach : column + reach + 1]
    classes = None if image.classes is None else image.classes[window]
    return LabelledImage(image.name, image.pixels[window], None, classes)
