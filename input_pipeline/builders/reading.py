"""A prepared split as a lazy set of labelled images."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.records import from_record
from input_pipeline.builders.store import Prepared, damaged
from input_pipeline.splices.labelled import Labelled, LabelledSet, Lazy


def read_split(prepared: Prepared, split: str) -> LabelledSet:
    spliced, authentic = prepared.counts[split]
    records = open_records(prepared.folder, split) if spliced or authentic else ()
    return LabelledSet(
        spliced=labelled(records, range(spliced)),
        authentic=labelled(records, range(spliced, spliced + authentic)),
        class_names=prepared.class_names,
        skipped=prepared.skipped_by_split[split],
        names=prepared.names_by_split[split],
        notes=prepared.notes,
    )


def open_records(
    folder: Path, split: str, images: Sequence[str] = ("image", "mask", "classes")
) -> Sequence[Any]:
    """The features named in `images` stay encoded."""
    if not (folder / "dataset_info.json").is_file():
        raise damaged(folder)
    with quiet():
        import tensorflow_datasets as tfds

        # TFDS would decode with OpenCV, which gives other pixels than our one reader for some files.
        undecoded = {feature: tfds.decode.SkipDecoding() for feature in images}
        records = tfds.builder_from_directory(folder).as_data_source(split, decoders=undecoded)
        if not all(path.exists() for path in records.dataset_info.splits[split].filepaths):
            raise damaged(folder)
        records[0]  # TFDS finishes its lazy imports here, before threads can race for them
    return records


def labelled(records: Sequence[Any], places: range) -> Sequence[Labelled]:
    return Lazy(places, functools.partial(_load, records))


def _load(records: Sequence[Any], index: int) -> Labelled:
    return from_record(records[index])
