"""Opens prepared sets. A record is read when it is asked for, from any thread."""

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import absl.logging

from input_pipeline.datasets.store import UNDECIDED, Prepared, damaged
from input_pipeline.faces.generated import SPLITS, FaceSet, samples_named
from input_pipeline.faces.tracks import Tracks
from input_pipeline.items import Item, ItemSet, LabelledImage
from input_pipeline.media.images import read_photo, read_upright
from input_pipeline.media.masks import read_grey


def read_items(prepared: Prepared) -> ItemSet:
    """Returns the items of all splits of a set of images or videos. A skipped file is a faulty item."""
    items = []
    for split, names in prepared.names_by_split.items():
        for index, name in enumerate(names):
            forged = index < prepared.counts[split].spliced
            path = Path(prepared.source, name)
            items.append(Item(path, forged, split=split, name=name, dataset=prepared.name))
        items += [Item(Path(), True, split=split, fault=fault) for fault in prepared.skipped_by_split[split]]
    read = functools.partial(_read_item, Records(prepared))
    notes = prepared.notes + prepared.cautions
    return ItemSet(items, read, notes, prepared.class_names, tuple(prepared.counts))


def read_faces(prepared: Prepared) -> dict[str, FaceSet]:
    """Returns each split of a set of generated faces."""
    every_name = [name for names in prepared.names_by_split.values() for name in names]
    samples = {sample.name: sample for sample in samples_named(every_name)}
    records = Records(prepared)

    def part(split: str) -> FaceSet:
        own = [samples[name] for name in prepared.names_by_split.get(split, ())]
        return FaceSet(own, lambda sample: read_upright(records[split, sample.name]["image"]))

    return {split: part(split) for split in SPLITS}


class Records:
    """The TFDS records of a prepared set, by split and name. Images stay encoded."""

    def __init__(self, prepared: Prepared) -> None:
        if not (prepared.folder / "dataset_info.json").is_file():
            raise damaged(prepared.folder)
        self._places: dict[tuple[str, str], tuple[Sequence[Any], int]] = {}
        with quiet_tfds():
            import tensorflow_datasets as tfds

            builder = tfds.builder_from_directory(prepared.folder)
            # TFDS would decode with OpenCV, which gives other pixels than our reader for some files.
            images = [
                key for key, kind in builder.info.features.items() if isinstance(kind, tfds.features.Image)
            ]
            decoders = {key: tfds.decode.SkipDecoding() for key in images}
            for split, names in prepared.names_by_split.items():
                if not names:
                    continue
                if not all(path.exists() for path in builder.info.splits[split].filepaths):
                    raise damaged(prepared.folder)
                source = builder.as_data_source(split, decoders=decoders)
                source[0]  # TFDS finishes its lazy imports here, before threads can race for them.
                self._places |= {(split, name): (source, index) for index, name in enumerate(names)}

    def __getitem__(self, key: tuple[str, str]) -> dict[str, Any]:
        source, index = self._places[key]
        return source[index]


@contextlib.contextmanager
def quiet_tfds() -> Iterator[None]:
    """Keeps the log lines of TFDS, except errors, from the user."""

    def only_errors(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger = absl.logging.get_absl_logger()
    # If the root logger has no handler, absl installs one for good, and the caller's lines appear twice.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    logger.addFilter(only_errors)
    try:
        yield
    finally:
        logger.removeFilter(only_errors)
        logging.root.removeHandler(placeholder)


def _read_item(records: Records, item: Item) -> LabelledImage | Tracks:
    record = records[item.split, item.name]
    if "jpegs" in record:
        return Tracks.of(record)
    image = LabelledImage.of(item.name, read_photo(record["image"]))
    if record["label"]:
        levels = read_grey(record["mask"])
        undecided = levels == UNDECIDED
        image = replace(image, mask=levels > UNDECIDED, ignored=undecided if undecided.any() else None)
    return replace(image, classes=read_grey(record["classes"])) if record["has_classes"] else image
