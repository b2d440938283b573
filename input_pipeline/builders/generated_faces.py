"""A tree of generated faces, to TFDS records and back."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.builders import store
from input_pipeline.builders.plan import Entry, Plan
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.store import Prepared
from input_pipeline.errors import UsageError
from input_pipeline.faces.generated import SPLITS, FaceSet, Sample, open_tree, samples_named, split
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import read_upright

NAME = "generated_faces"


def prepare_faces(source: PathLike, data_dir: PathLike | None = None) -> Prepared:
    """Builds the tree's records in `data_dir`, unless they are there. Raises `UsageError`."""
    faces, root = open_tree(Path(source).expanduser()), Path(source).expanduser().resolve()
    if len(faces.generators) < 2:
        raise UsageError(f"{source} has one generator, {faces.generators[0]}. The domain head needs two.")
    splits = {key: [Entry(root / s.name) for s in part.samples] for key, part in split(faces).items()}
    plan = Plan(root, splits, class_names=faces.generators)
    return store.describe(store.ensure(store.home_of(data_dir, NAME), plan))


def read_faces(prepared: Prepared) -> dict[str, FaceSet]:
    """Each split."""
    with quiet():
        from input_pipeline.builders.reading import open_records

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
