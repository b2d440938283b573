"""From a config's `data` section to training and validation examples."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ml_collections import ConfigDict

from input_pipeline.batches import Examples
from input_pipeline.builders import open_dataset, prepare
from input_pipeline.errors import UsageError
from input_pipeline.media.files import held_out
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.examples import ExampleSpec, from_composites, from_labelled
from input_pipeline.splices.folders import open_folders
from input_pipeline.splices.labelled import LabelledSet, Lazy
from input_pipeline.splices.samples import sample_sources
from input_pipeline.splices.sources import commonest_categories, find_sources

PATHS: tuple[str, ...] = ("source", "data_dir", "train_list", "test_list", "images", "masks", "authentic")
PATHS += ("manifest", "photos", "annotations", "sources", "validation")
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
    """Photos or folders, when given, replace the config's data set."""
    spec = ExampleSpec(data.size, data.edge_width, with_authentic, data.turned_share)
    for_validation = ExampleSpec(data.size, data.edge_width, with_authentic=False)
    if data.photos and (data.images or data.masks):
        raise UsageError("Give either data.photos, or data.images with data.masks, and not both.")
    if data.images or data.masks or (data.dataset and not data.photos):
        training, validation = _folders(data) if data.images or data.masks else _dataset(data)
        names = training.class_names[: data.max_classes]
        return Data(from_labelled(training, spec), from_labelled(validation, for_validation), names)
    maker, validator, names = composers(data)
    return Data(
        from_composites(maker, spec, data.untouched_share), from_composites(validator, for_validation), names
    )


def composers(data: ConfigDict) -> tuple[Composer, Composer, tuple[str, ...]]:
    """For training and for validation, with no photo in common, and the class names."""
    if not (data.photos or data.samples):
        raise UsageError(
            "This config trains on composites and has no photos. For real objects, download val2017.zip and "
            f"its annotations from https://cocodataset.org. {_OTHER_WAYS}"
        )
    sources = find_sources(data.photos, data.annotations) if data.photos else sample_sources()
    kept, held = split_names([source.name for source in sources], data.validation_share)
    names = commonest_categories([sources[i] for i in kept], data.max_classes)
    objects = sum(len(source.instances or ()) for source in sources)
    log.info("Composites of %d photos with %d annotated objects.", len(sources), objects)
    return Composer([sources[i] for i in kept], names), Composer([sources[i] for i in held], names), names


def split_names(names: Sequence[str], share: float) -> tuple[list[int], list[int]]:
    chosen = held_out(names, share)
    held = [index for index, name in enumerate(names) if name in chosen]
    kept = [index for index, name in enumerate(names) if name not in chosen]
    if not held:
        log.warning("No image is held out, so the validation figures come from training images.")
    return kept, held or kept


def _folders(data: ConfigDict) -> tuple[LabelledSet, LabelledSet]:
    if not (data.images and data.masks):
        raise UsageError("data.images and data.masks go together: give both.")
    whole = open_folders(data.images, data.masks, data.authentic or None)
    if not whole.authentic:
        log.info(
            "Without data.authentic, untouched parts of the spliced images stand in for authentic photos."
        )
    return _split_set(whole, data.validation_share)


def _dataset(data: ConfigDict) -> tuple[LabelledSet, LabelledSet]:
    place = data.source or None, data.data_dir or None
    lists = {"train_list": data.train_list or None, "test_list": data.test_list or None}
    try:
        counts = prepare(data.dataset, *place, copy_moves=False, **lists).counts
    except UsageError as error:
        if data.source:
            raise
        raise UsageError(f"{error}\nName its folder with --config.data.source=DIR. {_OTHER_WAYS}") from error
    if "train" not in counts:
        whole = open_dataset(data.dataset, "test", *place)
        log.warning("%s has one split, so figures on it will come from training images.", data.dataset)
        return _split_set(whole, data.validation_share)
    training, validation = (open_dataset(data.dataset, s, *place, **lists) for s in ("train", "validation"))
    _report(training)
    return training, validation if validation.spliced else training


def _split_set(whole: LabelledSet, share: float) -> tuple[LabelledSet, LabelledSet]:
    _report(whole)
    parts = split_names(whole.names[: len(whole.spliced)], share)
    kept, held = (replace(whole, spliced=Lazy(part, whole.spliced.__getitem__), names=()) for part in parts)
    return kept, held


def _report(images: LabelledSet) -> None:
    for sentence in images.skipped:
        log.warning("Skipped: %s", sentence)
    if not images.spliced:
        raise UsageError("The data has no usable spliced image to train on.")
