"""From a config's `data` section to training and validation examples."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.training.sources import sources_of, validation_split
from input_pipeline.batches import Example, Examples, mixture
from input_pipeline.builders import DATASETS, open_dataset, prepare
from input_pipeline.media.files import held_out
from input_pipeline.splices.composites import Composer, Extras
from input_pipeline.splices.examples import ExampleSpec, from_composites, from_labelled
from input_pipeline.splices.folders import open_folders
from input_pipeline.splices.labelled import LabelledSet, Lazy
from input_pipeline.splices.manifest import open_manifest, training_parts
from input_pipeline.splices.samples import sample_sources
from input_pipeline.splices.sources import Source, commonest_categories, find_sources

PATHS: tuple[str, ...] = ("source", "data_dir", "train_list", "test_list", "images", "masks", "authentic")
PATHS += ("manifest", "photos", "annotations", "object_masks", "sources", "validation", "start")
_SHARED = ("data_dir", "sources", "validation", "start")  # by all sources
_LISTS = ("train_list", "test_list")
_EXTRAS = "edit", "caption", "web", "shallow", "in_place"
_KINDS = {"photos": "photos", "folders": "images", "manifest": "manifest"}
_NONE_HELD = "No image is held out, so the validation figures come from training images."
_OTHER_WAYS = (
    "To train on your own files, give --config.data.photos=DIR (any photos) or --config.data.images=DIR "
    "--config.data.masks=DIR. With no data at all, run: magjax --config=mag_demo"
)
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Data:
    training: Examples
    validation: Examples
    class_names: tuple[str, ...]


def open_data(data: ConfigDict, *, with_authentic: bool) -> Data:
    """The classes are those of the first source that has any. Sources with other classes teach none."""
    sections, weights, apart = sources(data)
    parts = [_open_source(section, with_authentic) for section in sections]
    names = next((part.class_names for part in parts if part.class_names), ())
    if others := [
        source
        for source, part in zip(data.sources, parts, strict=False)
        if part.class_names not in ((), names)
    ]:
        log.warning("The classes of %s differ from those of the first source, and are not learnt.", others[0])
    training = [
        part.training if part.class_names == names else _without_classes(part.training) for part in parts
    ]
    validation = _whole(apart) if apart else mixture([part.validation for part in parts], weights)
    return Data(mixture(training, weights), validation, names)


def sources(data: ConfigDict) -> tuple[list[ConfigDict], list[float], ConfigDict | None]:
    """Of several, the list files go to those that take some."""
    own = [key for key in PATHS if key not in _SHARED + _LISTS]
    sections, weights, apart = sources_of(data, _KINDS, DATASETS, own)
    named = [section for section in (*sections, apart) if section is not None and section is not data]
    others = [section for section in named if not (section.dataset and DATASETS[section.dataset].takes_lists)]
    if data.sources and len(others) == len(named) and any(data[key] for key in _LISTS):
        raise UsageError("List files are for fantastic_reality, which is not among data.sources.")
    for section in others:
        section.update(dict.fromkeys(_LISTS, ""))
    return sections, weights, apart


def _open_source(data: ConfigDict, with_authentic: bool) -> Data:
    """Photos, folders or a manifest, when given, replace the config's data set."""
    spec = ExampleSpec(data.size, data.edge_width, with_authentic, data.turned_share)
    if sum(map(bool, (data.photos, data.images or data.masks, data.manifest))) > 1:
        raise UsageError(
            "Give either data.photos, or data.images with data.masks, or data.manifest. "
            "data.sources joins several."
        )
    if data.images or data.masks or data.manifest or (data.dataset and not data.photos):
        training, validation = _labelled_parts(data)
        _report(training)
        if not validation.spliced:
            log.warning(_NONE_HELD)
        held = from_labelled(validation if validation.spliced else training, _validation_spec(data))
        return Data(from_labelled(training, spec), held, training.class_names[: data.max_classes])
    maker, validator, names = composers(data)
    held = from_composites(validator, _validation_spec(data))
    return Data(from_composites(maker, spec, data.untouched_share), held, names)


def _whole(data: ConfigDict) -> Examples:
    """Of a source that only validates: its validation split if it has one, or else all of it."""
    if data.photos:
        return from_composites(_composer(find_sources(data.photos), (), data), _validation_spec(data))
    if data.dataset:
        place, extra = (data.source or None, data.data_dir or None), _options(data)
        split = "validation" if "validation" in prepare(data.dataset, *place, **extra).counts else "test"
        images = open_dataset(data.dataset, split, *place, **extra)
    elif data.manifest:
        images = open_manifest(data.manifest, validation_split(data.manifest, "image"), data.mask_rule)
    else:
        images = _folders(data)
    _report(images)
    return from_labelled(images, _validation_spec(data))


def _without_classes(examples: Examples) -> Examples:
    def make(item: int, rng: np.random.Generator) -> Example:
        made = examples.make(item, rng)
        return made | {key: np.zeros_like(value) for key, value in made.items() if key.endswith("classes")}

    return Examples(examples.count, make)


def _validation_spec(data: ConfigDict) -> ExampleSpec:
    return ExampleSpec(data.size, data.edge_width, with_authentic=False)


def composers(data: ConfigDict) -> tuple[Composer, Composer, tuple[str, ...]]:
    """For training and for validation, with no photo in common, and the class names."""
    if not (data.photos or data.samples):
        raise UsageError(
            "This config trains on composites and has no photos. For real objects, download val2017.zip and "
            f"its annotations from https://cocodataset.org. {_OTHER_WAYS}"
        )
    photos = (
        find_sources(data.photos, data.annotations, data.object_masks) if data.photos else sample_sources()
    )
    kept, held = split_names([source.name for source in photos], data.validation_share)
    names = commonest_categories([photos[i] for i in kept], data.max_classes)
    objects = sum(len(source.instances or ()) for source in photos)
    log.info("Composites of %d photos with %d annotated objects.", len(photos), objects)
    maker, validator = (_composer([photos[i] for i in part], names, data) for part in (kept, held))
    return maker, validator, names


def _composer(photos: Sequence[Source], names: Sequence[str], data: ConfigDict) -> Composer:
    shares = (data.get(f"{extra}_share", 0.0) for extra in _EXTRAS)  # ManTra has none
    return Composer(photos, names, data.blending, Extras(*shares))


def split_names(names: Sequence[str], share: float) -> tuple[list[int], list[int]]:
    chosen = held_out(names, share)
    held = [index for index, name in enumerate(names) if name in chosen]
    kept = [index for index, name in enumerate(names) if name not in chosen]
    if not held:
        log.warning(_NONE_HELD)
    return kept, held or kept


def _labelled_parts(data: ConfigDict) -> tuple[LabelledSet, LabelledSet]:
    if data.manifest:
        return training_parts(data.manifest, data.validation_share, data.mask_rule)
    if not (data.images or data.masks):
        return _dataset(data)
    whole = _folders(data)
    if not whole.authentic:
        log.info(
            "Without data.authentic, untouched parts of the spliced images stand in for authentic photos."
        )
    return _split_set(whole, data.validation_share)


def _folders(data: ConfigDict) -> LabelledSet:
    """Given alone, `images` may be a folder that holds `images/`, `masks/` and perhaps `authentic/`."""
    images, masks, authentic = (Path(data.images, name) for name in ("images", "masks", "authentic"))
    if data.images and not data.masks and images.is_dir() and masks.is_dir():
        return open_folders(
            images, masks, data.authentic or (authentic if authentic.is_dir() else None), data.mask_rule
        )
    if not (data.images and data.masks):
        raise UsageError(
            "data.images and data.masks go together: give both, or a folder with images/ and masks/."
        )
    return open_folders(data.images, data.masks, data.authentic or None, data.mask_rule)


def _options(data: ConfigDict) -> dict[str, Any]:
    return {key: data[key] or None for key in _LISTS} | {"copy_moves": data.copy_moves}


def _dataset(data: ConfigDict) -> tuple[LabelledSet, LabelledSet]:
    place, options = (data.source or None, data.data_dir or None), _options(data)
    try:
        counts = prepare(data.dataset, *place, **options).counts
    except UsageError as error:
        if data.source:
            raise
        raise UsageError(f"{error}\nName its folder with --config.data.source=DIR. {_OTHER_WAYS}") from error
    if "train" not in counts:
        whole = open_dataset(data.dataset, "test", *place, **options)
        log.warning("%s has one split, so figures on it will come from training images.", data.dataset)
        return _split_set(whole, data.validation_share)
    training = open_dataset(data.dataset, "train", *place, **options)
    if "validation" not in counts:
        return _split_set(training, data.validation_share)
    return training, open_dataset(data.dataset, "validation", *place, **options)


def _split_set(whole: LabelledSet, share: float) -> tuple[LabelledSet, LabelledSet]:
    parts = split_names(whole.names[: len(whole.spliced)], share)
    kept, held = (replace(whole, spliced=Lazy(part, whole.spliced.__getitem__), names=()) for part in parts)
    return kept, held


def _report(images: LabelledSet) -> None:
    for sentence in images.skipped:
        log.warning("Skipped: %s", sentence)
    if not images.spliced:
        raise UsageError("The data has no usable spliced image.")
