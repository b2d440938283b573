"""A split of a data set, loaded whole for the tests to look at."""

from types import SimpleNamespace

from input_pipeline.datasets import SPLICES, VIDEOS, prepare
from input_pipeline.datasets.reading import read_items


def load_split(prepared, split):
    found = read_items(prepared)
    items = [item for item in found.usable if item.split == split]
    return SimpleNamespace(
        spliced=[found.load(item) for item in items if item.forged],
        authentic=[found.load(item) for item in items if not item.forged],
        names=tuple(item.name for item in items),
        skipped=tuple(item.fault for item in found.skipped if item.split == split),
        notes=found.notes,
        class_names=found.class_names,
    )


def open_dataset(name, split, source, data_dir=None, **options):
    return load_split(prepare(name, source, data_dir, **options), split)


def survey(name, source, **options):
    """Lists a download without reading its files."""
    return (VIDEOS if name in VIDEOS else SPLICES)[name](open_latest=False, **options).survey(source)
