"""Opens a source of labelled photos or videos, for training and evaluation alike.

A source is a folder, a manifest or a data set, which may be a plug-in's. `open_source` opens one of its
splits, and `open_for_training` divides it. `configured_sources` reads the sources from a config.
"""

import functools
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline import datasets, folders, manifests
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.files import held_out
from input_pipeline.media.masks import check_rule

log = logging.getLogger("magjax")

# Splice configs name this data set by default. `data.samples` replaces it if no download is given.
DEFAULT_DATASET = "fantastic_reality"
# This maps each KIND of `data.sources` to the config key that names a single source of that kind.
_KEYS = {
    "image": {"photos": "photos", "folders": "images", "manifest": "manifest"},
    "video": {"real": "real", "videos": "videos", "crops": "crops", "manifest": "manifest"},
}
_SINGLE_SOURCE_KEYS = ("source", "masks", "authentic", "annotations", "object_masks")
_SHARED_KEYS = (
    *("mask_rule", "data_dir", "train_list", "test_list", "copy_moves"),
    *("face_model", "rate", "calibration_files"),
)
_FEWEST_TO_CALIBRATE = 19  # A false-alarm rate of 5% needs this many honest files.


@dataclass(frozen=True)
class Source:
    """Where labelled items come from, and how they are read.

    | kind | path |
    | --- | --- |
    | `dataset` | the download of `dataset`, or None for its prepared copy |
    | `manifest` | a CSV file |
    | `folders` | a folder of spliced images; for videos, a folder with `real/` and `fake/` |
    | `real` | a list of folders of authentic files, of which training makes its own forgeries |
    | `samples` | None: the built-in authentic photos |
    """

    kind: str
    path: Any = None
    media: str = "image"  # or "video", which loads face tracks, from photos too
    _: KW_ONLY
    dataset: str = ""
    masks: PathLike | None = None
    authentic: PathLike | None = None
    mask_rule: str = ""
    data_dir: PathLike | None = None  # where prepared sets and face tracks are kept
    train_list: PathLike | None = None
    test_list: PathLike | None = None
    copy_moves: bool = False
    face_model: PathLike | None = None
    rate: int | None = None  # the frames a second at which faces are tracked
    cropped: bool = False  # each file shows one cropped face, so no face finder is needed
    calibration_files: int = 0  # the most authentic photos that training holds out for its calibration

    @property
    def unlabelled(self) -> bool:
        """Whether the source has no forgeries of its own."""
        return self.kind in ("real", "samples")


def open_source(source: Source, split: str | None = None) -> ItemSet:
    """Returns one split of a source, or "all" of it. A folder has no splits. Raises `UsageError`.

    The default split is "test", or "validation" for a data set of videos that has one.
    """
    # A build takes minutes, so a mistyped split is refused before it.
    if source.kind == "dataset" and source.media == "image" and split:
        _require_split(source, split, datasets.SPLICES[source.dataset].SPLITS)
    found = _open_all(source)
    if source.kind == "dataset":
        has_validation = source.media == "video" and "validation" in found.splits
        split = split or ("validation" if has_validation else "test")
        if split != "test" or source.media == "video":
            found = replace(found, notes=(f"Split: {split}.", *found.notes))
    found = found.subset(_select_split(source, found, split or "test"))
    if source.media == "video":
        return found
    order = sorted(found.usable, key=lambda item: (_lacks_mask(item), not item.forged))
    return found.subset(found.skipped + order)


def open_for_training(source: Source, validation_share: float) -> tuple[ItemSet, ItemSet]:
    """Returns the usable items to train on and to validate on, and logs what is left out.

    A source without a validation split has `validation_share` held out, which may leave the second set empty.
    """
    found = _open_all(source)
    if source.kind == "manifest":
        training, validation = manifests.training_parts(found.items, validation_share, source.path)
        manifests.require_trainable(training, source.media, source.path)
    elif source.kind != "dataset":
        training, validation = _hold_out(source, found.items, validation_share)
    elif source.media == "video" or {"train", "validation"} <= set(found.splits):
        training = _select_split(source, found, "train")
        validation = [item for item in found.items if item.split == "validation"]
    elif "train" in found.splits:
        training, validation = _hold_out(source, _select_split(source, found, "train"), validation_share)
    else:
        log.warning(
            "%s has one split, so an evaluation has only the files that are held out.", source.dataset
        )
        training, validation = _hold_out(source, _select_split(source, found, "test"), validation_share)
    if not source.unlabelled:
        training, validation = _hold_out_authentic(training, validation, source.calibration_files)
    _log_omissions(source, found.subset(training + validation))
    return _trainable(source, found.subset(training)), _trainable(source, found.subset(validation))


def open_for_validation(source: Source) -> ItemSet:
    """Returns the usable items of a source that only validates: its validation split, if it has one."""
    found = _open_all(source)
    preferred = ("validation", "test") if source.kind == "dataset" else ("validation",)
    split = next((split for split in preferred if split in found.splits), "all")
    found = found.subset(_select_split(source, found, split))
    _log_omissions(source, found)
    return _trainable(source, found)


def _open_all(source: Source) -> ItemSet:
    """Returns the items of every split."""
    if source.kind == "dataset":
        return _open_dataset(source)
    read = _reader(source)
    if source.kind == "manifest":
        items = manifests.read_manifest(source.path, source.media)
        return ItemSet(items, read, splits=tuple({item.split for item in items}))
    if source.kind == "real":
        return ItemSet(folders.list_real(source.path, source.media), read)
    if source.kind == "samples":
        return ItemSet(folders.list_samples(), read)
    if source.media == "video":
        items, notes = folders.list_videos(source.path)
    else:
        items, notes = folders.list_splices(source.path, source.masks, source.authentic)
    return ItemSet(items, read, notes)


def _reader(source: Source) -> Callable[[Item], Any]:
    if source.media == "video":
        from input_pipeline.faces.tracks import open_cache

        return open_cache(source.data_dir, source.face_model, source.cropped, source.rate)
    check_rule(source.mask_rule)
    return functools.partial(folders.load_image, mask_rule=source.mask_rule, manifest=source.path)


def _open_dataset(source: Source) -> ItemSet:
    from input_pipeline.datasets.reading import read_items  # It is slow to import.

    where = source.dataset, source.path or None, source.data_dir
    if source.media == "image":
        lists: dict[str, Any] = {"train_list": source.train_list, "test_list": source.test_list}
        return read_items(datasets.prepare(*where, copy_moves=source.copy_moves, **lists))
    found = read_items(datasets.prepare_videos(*where, source.face_model, source.rate))
    # A download of videos often lacks a whole split, which then does not count as one.
    return replace(found, splits=tuple(dict.fromkeys(item.split for item in found.usable)))


def _select_split(source: Source, found: ItemSet, split: str) -> list[Item]:
    if source.kind == "manifest":
        items = manifests.select_split(found.items, split, source.path)
        manifests.require_a_usable_row(items)
        return items
    if source.kind != "dataset" or split == "all":
        return list(found.items)
    _require_split(source, split, found.splits)
    return [item for item in found.items if item.split == split]


def _require_split(source: Source, split: str, splits: Sequence[str]) -> None:
    if split not in ("all", *splits):
        raise UsageError(f"{source.dataset} has no split {split!r}. It has: {', '.join(splits)}.")


def _hold_out(source: Source, items: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Divides the items by a hash of their names, so that every machine divides them alike."""

    def group(item: Item) -> str:
        if source.media == "video":  # A fake that is named like its original stays on the same side.
            return PurePosixPath(item.name).stem.removesuffix("_fake")
        # Validation takes no authentic photos, unless it makes its splices from them.
        return item.name if item.forged or source.unlabelled else ""

    held = held_out({group(item) for item in items if not item.fault} - {""}, share)
    kept = [item for item in items if group(item) not in held]
    return kept, [item for item in items if group(item) in held]


def _hold_out_authentic(training: list[Item], held: list[Item], most: int) -> tuple[list[Item], list[Item]]:
    """Also holds out about a third of the authentic photos, if that gives enough to calibrate on."""
    with_forgery = {item.group for item in training if item.forged} - {""}
    free = [item for item in training if not (item.forged or item.fault or item.group in with_forgery)]
    lacking = _FEWEST_TO_CALIBRATE - sum(not (item.forged or item.fault) for item in held)
    if not (most and 0 < lacking < len(free)):
        return training, held
    share = min(max(len(free) // 3, lacking), most) / len(free)
    groups = held_out({item.group or item.name for item in free}, share)
    moved = {item for item in free if (item.group or item.name) in groups}
    log.info("Authentic photos that are held out to calibrate on: %d (data.calibration_files).", len(moved))
    return [item for item in training if item not in moved], held + [item for item in free if item in moved]


def _lacks_mask(item: Item) -> bool:
    return item.forged and not (item.mask or item.dataset)


def _trainable(source: Source, found: ItemSet) -> ItemSet:
    return found.subset(item for item in found.usable if source.media == "video" or not _lacks_mask(item))


def _log_omissions(source: Source, found: ItemSet) -> None:
    for note in found.notes:
        log.log(logging.WARNING if source.media == "video" else logging.INFO, "%s", note)
    for item in found.skipped:
        log.warning("Skipped: %s", item.fault)
    if count := len(found.usable) - len(_trainable(source, found).items):
        log.warning("Forgeries that training leaves out for having no mask: %d.", count)


class ConfiguredSources(NamedTuple):
    """The sources of a run."""

    training: list[Source]  # empty if the config names no data
    weights: list[float]  # how often each is drawn from; empty to draw each example once an epoch
    validation: Source | None  # a source that validates in place of what the others hold out


def configured_sources(data: ConfigDict, media: str) -> ConfiguredSources:
    """Returns the sources that a config's `data` section names, and reads no file. Raises `UsageError`."""
    shared = Source("dataset", None, media, **{key: data[key] for key in _SHARED_KEYS if data.get(key)})
    validation = _parse_source(data.validation, shared) if data.get("validation") else None
    if data.get("sources"):
        training = [_parse_source(text, shared) for text in data.sources]
        # `data.photos` is one source of several folders, whose objects are pasted into each other's photos.
        with_photos = data.get("photos") and not any(source.unlabelled for source in training)
        allowed = ("photos", "annotations", "object_masks") if with_photos else ()
        keys = (key for key in (*_KEYS[media].values(), *_SINGLE_SOURCE_KEYS) if key not in allowed)
        if given := list(filter(data.get, keys)):
            raise UsageError(f"Give either data.sources or data.{given[0]}, and not both.")
        if with_photos:
            training.append(_own_files("photos", data.photos, shared))
        names = [each.dataset for each in (*training, validation) if each]
        if (shared.train_list or shared.test_list) and not any(map(datasets.takes_lists, names)):
            raise UsageError("List files are for fantastic_reality, which is not among data.sources.")
    else:
        training = _single_source(data, shared)
    return ConfiguredSources(training, _weights(data.get("weights", ()), len(training)), validation)


def _single_source(data: ConfigDict, shared: Source) -> list[Source]:
    """Returns the one source, if any, of a config without `data.sources`. Own files win over a data set."""
    keys = _KEYS[shared.media]
    given = {kind: data[key] for kind, key in keys.items() if data.get(key)}
    if data.get("masks"):
        given["folders"] = data.images
    if len(given) > 1:
        choices = ", or ".join(f"data.{key}" for key in keys.values())
        raise UsageError(f"Give either {choices}. data.sources joins several.")
    if given:
        source = _own_files(*given.popitem(), shared)
        return [replace(source, masks=data.get("masks"), authentic=data.get("authentic"))]
    dataset, download = data.get("dataset"), data.get("source")
    if data.get("samples") and (not dataset or (dataset == DEFAULT_DATASET and not download)):
        return [replace(shared, kind="samples")]
    return [replace(shared, dataset=dataset, path=download)] if dataset else []


def _parse_source(text: str, shared: Source) -> Source:
    """Returns the source that KIND:PATH names."""
    kind, _, path = text.partition(":")
    if not datasets.takes_lists(kind):
        shared = replace(shared, train_list=None, test_list=None)
    kinds = _KEYS[shared.media]
    if kind in kinds and path:
        return _own_files(kind, [path] if kind in ("photos", "real") else path, shared)
    names = datasets.VIDEOS if shared.media == "video" else datasets.SPLICES
    if kind not in names:
        choices = ", ".join([*kinds, *names])
        raise UsageError(f"The source {text} must be KIND:PATH, with a kind from {choices}.")
    return replace(shared, dataset=kind, path=path)


def _own_files(kind: str, path: Any, shared: Source) -> Source:
    """Returns the source of the user's files, whose `kind` is as a config writes it."""
    kinds = {"photos": "real", "videos": "folders", "crops": "folders"}
    return replace(shared, kind=kinds.get(kind, kind), path=path, cropped=kind == "crops")


def _weights(given: Sequence[Any], count: int) -> list[float]:
    message = f"--config.data.weights must be a number over 0 for each of {count} sources, not {given}."
    try:
        weights = [float(weight) for weight in given]
    except ValueError:
        raise UsageError(message) from None
    if weights and (len(weights) != count or not all(0 < weight < math.inf for weight in weights)):
        raise UsageError(message)
    return weights
