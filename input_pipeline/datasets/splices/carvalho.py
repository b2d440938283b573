"""Carvalho's DSO-1."""

import functools
from pathlib import Path

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, once
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under
from input_pipeline.media.masks import read_mask


@splice_set(
    "carvalho",
    title="Carvalho's DSO-1",
    markers=("DSO-1/splicing-*",),
    tree="""
        DSO-1/normal-01.png
        DSO-1/splicing-01.png
        DSO-1-Fake-Images-Masks/splicing-01.png
    """,
    origin="Get it from http://ic.unicamp.br/~rocha/pub/downloads/2014-tiago-carvalho-thesis/tifs-database.zip",
    description="DSO-1: photos of people, some with a person added.",
    homepage="https://recodbr.wordpress.com/code-n-data/#dso1_dsi1",
    citation="""@article{carvalho2013exposing,
  title = {Exposing Digital Image Forgeries by Illumination Color Classification},
  author = {de Carvalho, T. J. and Riess, C. and Angelopoulou, E. and Pedrini, H. and Rocha, A.},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2013}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    folder = root / "DSO-1-Fake-Images-Masks"
    masks = by_stem(folder)
    entries = [
        Entry(image)
        if image.stem.startswith("normal")
        else masked(image, masks.get(image.stem), folder / image.name)
        for image in once(files_under(root / "DSO-1"))
    ]
    return Plan(root, {"test": entries}, read_mask=functools.partial(read_mask, rule="dark"))
