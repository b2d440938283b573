"""Columbia's uncompressed splices: the official tree, or a copy with binarised masks."""

from pathlib import Path

import numpy as np

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, once, undoubled
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_mask

_COLOURED = 64  # green and red are further apart than this in an official mask, and equal in a binarised one


def _green_or_white_is_spliced(path: Path) -> np.ndarray:
    pixels = read_upright(path).astype(np.int16)
    greener = pixels[..., 1] - pixels[..., 0]
    return greener > 0 if np.abs(greener).max() > _COLOURED else read_mask(path)


@splice_set(
    "columbia",
    title="Columbia",
    markers=("4cam_splc/*_sub_*", "images/*_sub_*"),
    tree="""
        4cam_auth/*.tif
        4cam_splc/canong3_canonxt_sub_01.tif
        4cam_splc/edgemask/canong3_canonxt_sub_01_edgemask.jpg
        (or images/canong3_canonxt_sub_01.tif, with a black and white mask of that name in masks/)
    """,
    origin="Ask for it at https://www.ee.columbia.edu/ln/dvmm/downloads/authsplcuncmp/",
    description="Uncompressed photos from four cameras, and splices between them.",
    homepage="https://www.ee.columbia.edu/ln/dvmm/downloads/authsplcuncmp/",
    citation="""@inproceedings{hsu2006detecting,
  title = {Detecting Image Splicing Using Geometry Invariants and Camera Characteristics Consistency},
  author = {Hsu, Yu-Feng and Chang, Shih-Fu},
  booktitle = {International Conference on Multimedia and Expo},
  year = {2006}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    official = (root / "4cam_splc").is_dir()
    images = files_under(root / ("4cam_splc" if official else "images"))
    photos = files_under(root / "4cam_auth")
    folder = undoubled(root / "4cam_splc") / "edgemask" if official else root / "masks"
    ending, masks = "_edgemask" * official, by_stem(folder)
    entries = [
        masked(
            image,
            masks.get(f"{image.stem}_edgemask") or masks.get(image.stem),
            folder / f"{image.stem}{ending}.jpg",
        )
        for image in _photos(images)
    ]
    entries += map(Entry, _photos(photos))
    used = {entry.mask for entry in entries}
    spare = [Entry(path) for path in images + photos if path.parent.name == "edgemask" and path not in used]
    left_out = {"Edge masks that are not needed, being variants or those of authentic photos: {}.": spare}
    return Plan(root, {"test": entries}, read_mask=_green_or_white_is_spliced, left_out=left_out)


def _photos(paths: list[Path]) -> list[Path]:
    return once(path for path in paths if path.parent.name in ("4cam_splc", "4cam_auth", "images"))
