"""A prepared split as a lazy set of labelled images."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

# Registered names spare TFDS a search of its catalogue.
from input_pipeline.builders import datasets  # noqa: F401
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.records import from_record
from input_pipeline.builders.store import Prepared, damaged
from input_pipeline.splices.labelled import Labelled, LabelledSet, Lazy

IMAGES = ("image", "mask", "classes")


def read_split(prepared: Prepared, split: str) -> LabelledSet:
    spliced, authentic = prepared.counts[split]
    total = spliced + authentic
    load = functools.partial(_load, open_records(prepared.folder, split, IMAGES) if total else ())
    return LabelledSet(
        spliced=Lazy(range(spliced), load),
        authentic=Lazy(range(spliced, total), load),
        class_names=prepared.class_names,
        skipped=prepared.skipped_by_split[split],
        names=prepared.names_by_split[split],
        notes=prepared.notes,
    )


def open_records(folder: Path, split: str, images: Sequence[str]) -> Sequence[Any]:
    """The features named in `images` stay encoded."""
    name, config, version = folder.parts[-3:]
    # TFDS would decode with OpenCV, which gives other pixels than our one reader for some files.
    undecoded = {feature: tfds.decode.SkipDecoding() for feature in images}
    if not (folder / "dataset_info.json").is_file():
        raise damaged(folder)
    with quiet():
        records = tfds.data_source(
            f"{name}/{config}:{version}",
            split=split,
            data_dir=folder.parents[2],
            download=False,
            decoders=undecoded,
        )
        if not all(path.exists() for path in records.dataset_info.splits[split].filepaths):
            raise damaged(folder)
        records[0]  # TFDS finishes its lazy imports here, before threads can race for them
    return records


def _load(records: Sequence[Any], index: int) -> Labelled:
    return from_record(records[index])
