"""Carvalho's DSO-1."""

from pathlib import Path

import numpy as np

from input_pipeline.builders.layouts.layout import Layout, by_stem
from input_pipeline.builders.plan import Entry, Plan, masked
from input_pipeline.media.files import files_under
from input_pipeline.media.masks import read_mask


def _black_is_spliced(path: Path) -> np.ndarray:
    return ~read_mask(path)


def _plan(root: Path, _source: Path) -> Plan:
    folder = root / "DSO-1-Fake-Images-Masks"
    masks = by_stem(folder)
    entries = [
        Entry(image)
        if image.stem.startswith("normal")
        else masked(image, masks.get(image.stem), folder / image.name)
        for image in files_under(root / "DSO-1")
    ]
    return Plan(root, {"test": entries}, read_mask=_black_is_spliced)


LAYOUT = Layout(
    title="Carvalho's DSO-1",
    markers=("DSO-1/splicing-*",),
    tree="""
        DSO-1/normal-01.png
        DSO-1/splicing-01.png
        DSO-1-Fake-Images-Masks/splicing-01.png
    """,
    origin="Get it from http://ic.unicamp.br/~rocha/pub/downloads/2014-tiago-carvalho-thesis/tifs-database.zip",
    plan=_plan,
)
