"""A tree of generated faces, to TFDS records and back."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders.dataset import Dataset, Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.reading import open_records
from input_pipeline.builders.records import Schema
from input_pipeline.builders.store import Prepared
from input_pipeline.datasets._papers import FFIW
from input_pipeline.entries import Entry
from input_pipeline.faces.generated import SPLITS, FaceSet, Sample, open_tree, samples_named, split
from input_pipeline.media.images import read_upright, upright_size


def _features(features: Any, generators: tuple[str, ...]) -> dict[str, Any]:
    generator = features.ClassLabel(names=generators)
    return {"image": features.Image(), "generator": generator, "iteration": np.int64, "label": np.float32}


def _plan(root: Path, _request: Request) -> Plan:
    faces = open_tree(root)
    if len(faces.generators) < 2:
        raise UsageError(f"{root} has one generator, {faces.generators[0]}. The domain head needs two.")
    samples = {root / sample.name: sample for sample in faces.samples}

    def read(entry: Entry) -> dict[str, Any]:
        upright_size(entry.image)  # raises if it is damaged
        labels = {key: getattr(samples[entry.image], key) for key in ("generator", "iteration", "label")}
        return {"image": entry.image.read_bytes(), **labels}

    splits = {key: [Entry(root / s.name) for s in part.samples] for key, part in split(faces).items()}
    return Plan(root, splits, class_names=faces.generators, read_record=read)


DATASET = Dataset(
    "generated_faces",
    Schema("image", _features, ("image", "label"), counted=False),
    _plan,
    "generated faces",
    description="Faces sampled from generators as they train, labelled by their progress.",
    **FFIW,
)


def prepare_faces(source: PathLike, data_dir: PathLike | None = None) -> Prepared:
    return DATASET.prepare(Request(source, data_dir))


def read_faces(prepared: Prepared) -> dict[str, FaceSet]:
    """Each split."""
    names = {key: prepared.names_by_split.get(key, ()) for key in SPLITS}
    samples = {sample.name: sample for sample in samples_named([n for key in SPLITS for n in names[key]])}
    found = {}
    for key in SPLITS:
        records = open_records(prepared.folder, key, ["image"]) if names[key] else ()
        read = functools.partial(_read, records, {name: index for index, name in enumerate(names[key])})
        found[key] = FaceSet([samples[name] for name in names[key]], read)
    return found


def _read(records: Sequence[Any], places: Mapping[str, int], sample: Sample) -> np.ndarray:
    return read_upright(records[places[sample.name]]["image"])
