"""IMD2020's forgeries from the web."""

from pathlib import Path

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import once, subfolders
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under


@splice_set(
    "imd2020",
    title="IMD2020",
    markers=("*/*_orig.*",),
    tree="""
        <post>/<post>_orig.jpg
        <post>/c8umnyd_0.jpg
        <post>/c8umnyd_0_mask.png
    """,
    origin="Get its real-life manipulated images from https://staff.utia.cas.cz/novozada/db/",
    description="Forgeries found on the web, with their originals and masks.",
    homepage="https://staff.utia.cas.cz/novozada/db/",
    citation="""@inproceedings{novozamsky2020imd,
  title = {{IMD2020}: A Large-Scale Annotated Dataset Tailored for Detecting Manipulated Images},
  author = {Novozámský, Adam and Mahdian, Babak and Saic, Stanislav},
  booktitle = {IEEE Winter Applications of Computer Vision Workshops},
  year = {2020}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    entries = []
    for post in subfolders(root):
        files = once(files_under(post))
        masks = {path.stem.removesuffix("_mask"): path for path in files if path.stem.endswith("_mask")}
        for image in files:
            if image.stem.endswith("_orig"):
                entries.append(Entry(image))
            elif not image.stem.endswith("_mask"):
                entries.append(
                    masked(image, masks.get(image.stem), image.with_name(f"{image.stem}_mask.png"))
                )
    return Plan(root, {"test": entries})
