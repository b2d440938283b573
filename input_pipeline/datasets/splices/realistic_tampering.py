"""Korus's Realistic Tampering."""

from pathlib import Path

import numpy as np

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, once, subfolders, undoubled
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under
from input_pipeline.media.masks import read_grey


def _grey_and_white_are_spliced(path: Path) -> np.ndarray:
    """Grey marks collateral change, such as a shadow, which most papers count as tampered."""
    levels = read_grey(path)
    return levels > levels.max() / 8


@splice_set(
    "realistic_tampering",
    title="Realistic Tampering",
    markers=("*/tampered-realistic",),
    tree="""
        data-images/<camera>/pristine/X.TIF
        data-images/<camera>/tampered-realistic/X.TIF
        data-images/<camera>/ground-truth/X.PNG
    """,
    origin="Get it from https://pkorus.pl/downloads/dataset-realistic-tampering",
    description="Uncompressed photos with objects inserted or removed by hand, and their originals.",
    homepage="https://pkorus.pl/downloads/dataset-realistic-tampering",
    citation="""@article{korus2017multiscale,
  title = {Multi-scale Analysis Strategies in {PRNU}-based Tampering Localization},
  author = {Korus, Pawel and Huang, Jiwu},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2017}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    entries = []
    for camera in map(undoubled, subfolders(root)):
        folder = camera / "ground-truth"
        masks = by_stem(folder)
        for image in once(files_under(camera / "tampered-realistic")):
            entries.append(masked(image, masks.get(image.stem), folder / f"{image.stem}.PNG"))
        entries += map(Entry, once(files_under(camera / "pristine")))
    return Plan(root, {"test": entries}, read_mask=_grey_and_white_are_spliced)
