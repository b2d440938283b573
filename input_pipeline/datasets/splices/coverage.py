"""COVERAGE, which holds copy-moves only."""

import re
from pathlib import Path

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, once
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under


@splice_set(
    "coverage",
    title="COVERAGE",
    markers=("image/[0-9]*t.*",),
    tree="""
        image/1.tif
        image/1t.tif
        mask/1forged.tif
    """,
    origin="Get it as https://github.com/wenbihan/coverage describes.",
    description="Copy-moves in photos of similar but genuine objects, and their originals.",
    homepage="https://github.com/wenbihan/coverage",
    citation="""@inproceedings{wen2016coverage,
  title = {{COVERAGE}: A Novel Database for Copy-Move Forgery Detection},
  author = {Wen, B. and Zhu, Y. and Subramanian, R. and Ng, T.-T. and Shen, X. and Winkler, S.},
  booktitle = {IEEE International Conference on Image Processing},
  year = {2016}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    masks, entries = by_stem(root / "mask"), []
    for image in once(files_under(root / "image")):
        if image.stem.isdecimal():
            entries.append(Entry(image))
        elif re.fullmatch(r"\d+t", image.stem):
            stem = f"{image.stem[:-1]}forged"
            entries.append(masked(image, masks.get(stem), root / "mask" / f"{stem}.tif"))
    spare = [Entry(path) for stem, path in masks.items() if stem.endswith(("copy", "paste"))]
    return Plan(
        root,
        {"test": entries},
        notes=("Every forgery is a copy-move, and its mask marks the forged region only.",),
        left_out={"Masks of the copied and the pasted object, which are not used: {}.": spare},
    )
