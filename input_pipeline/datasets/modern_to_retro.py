"""Two folders of unpaired photos, modern and retro, to TFDS records and back."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders.dataset import Dataset, Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.reading import labelled, open_records
from input_pipeline.builders.records import IMAGES
from input_pipeline.builders.store import Prepared
from input_pipeline.datasets._papers import MAG
from input_pipeline.entries import Entry
from input_pipeline.media.files import images_in
from input_pipeline.media.images import upright_size
from input_pipeline.media.masks import read_indices
from input_pipeline.splices.folders import ByName, by_stem
from input_pipeline.splices.labelled import Labelled
from input_pipeline.splices.sources import Source, commonest_categories, find_sources

SPLITS = ("modern", "retro")


@dataclass(frozen=True)
class Labels:
    """Where the modern photos' classes come from. With neither path, a COCO file is looked for."""

    class_maps: PathLike = ""
    annotations: PathLike = ""
    count: int = 10


def _plan(modern: PathLike, retro: PathLike, labels: Labels) -> Plan:
    if labels.class_maps and labels.annotations:
        raise UsageError("Give class maps or COCO annotations, and not both.")
    old = [Entry(path) for path in images_in(Path(retro).resolve())]
    new, names, read = (_with_maps if labels.class_maps else _with_coco)(Path(modern).resolve(), labels)
    root = Path(os.path.commonpath([Path(modern).resolve(), Path(retro).resolve()]))
    return Plan(root, {"modern": new, "retro": old}, class_names=names, read_classes=read)


def _plan_of_tree(root: Path, _request: Request) -> Plan:
    maps = root / "modern_labels"
    return _plan(root / "modern", root / "retro", Labels(maps if maps.is_dir() else ""))


DATASET = Dataset(
    "modern_to_retro",
    replace(IMAGES, item="photo", supervised=("image", "classes"), needs_fakes=False),
    _plan_of_tree,
    "modern and retro photos",
    markers=("modern/*",),
    tree="""
        modern/*.jpg
        modern_labels/*.png   (optional class maps)
        retro/*.jpg
    """,
    description="Unpaired modern and old photographs; the modern ones may have class maps.",
    **MAG,
)


def prepare_streets(modern: PathLike, retro: PathLike, labels: Labels, data_dir: PathLike | None) -> Prepared:
    """Builds the records in `data_dir`, unless they are there. Raises `UsageError`."""
    prepared = DATASET.build(_plan(modern, retro, labels), data_dir)
    for split, folder in zip(SPLITS, (modern, retro), strict=True):
        if not prepared.names_by_split[split]:
            raise UsageError(f"No photo in {folder} can be used. {prepared.skipped_by_split[split][0]}")
    return prepared


def read_streets(prepared: Prepared, split: str) -> Sequence[Labelled]:
    records = open_records(prepared.folder, split)
    return labelled(records, range(len(records)))


_Found = tuple[list[Entry], tuple[str, ...], Callable[[Entry], np.ndarray]]


def _with_maps(folder: Path, labels: Labels) -> _Found:
    """A map's values 0 to count − 1 are classes. Higher ones, such as a void of 255, are in none."""
    names = [path.relative_to(folder).as_posix() for path in images_in(folder)]
    finder = ByName(Path(labels.class_maps).resolve(), "class map", [folder])
    rivals, entries = by_stem(names), []
    for name in names:
        try:
            entries.append(Entry(folder / name, classes=finder.find(name, rivals[name])))
        except BadFile as error:
            entries.append(Entry(folder / name, fault=str(error)))

    def read(entry: Entry) -> np.ndarray:
        assert entry.classes
        values = read_indices(entry.classes)
        return np.where(values < labels.count, values + 1, 0).astype(np.uint8)

    return entries, tuple(map(str, range(labels.count))), read


def _with_coco(folder: Path, labels: Labels) -> _Found:
    sources = {source.path: source for source in find_sources([str(folder)], os.fspath(labels.annotations))}
    names = commonest_categories(list(sources.values()), labels.count)
    entries = [Entry(path, classes=source.annotations) for path, source in sources.items()]
    return entries, names, functools.partial(_drawn, sources, names)


def _drawn(sources: Mapping[Path, Source], names: Sequence[str], entry: Entry) -> np.ndarray:
    classes = sources[entry.image].class_map(names)
    return cv2.resize(classes, upright_size(entry.image), interpolation=cv2.INTER_NEAREST_EXACT)
