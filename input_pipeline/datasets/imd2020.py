"""IMD2020. This is the shortest builder, so copy it to start a new one."""

from pathlib import Path

from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import Listing, masked, subfolders, without_copies
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under


@SPLICES.register("imd2020")
class Imd2020(ImageBuilder):
    """Forgeries found on the web, with their originals and masks."""

    TITLE = "IMD2020"
    HOMEPAGE = "https://staff.utia.cas.cz/novozada/db/"
    CITATION = """@inproceedings{novozamsky2020imd,
  title = {{IMD2020}: A Large-Scale Annotated Dataset Tailored for Detecting Manipulated Images},
  author = {Novozámský, Adam and Mahdian, Babak and Saic, Stanislav},
  booktitle = {IEEE Winter Applications of Computer Vision Workshops},
  year = {2020}
}"""
    MARKERS = ("*/*_orig.*",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      <post>/<post>_orig.jpg
      <post>/c8umnyd_0.jpg
      <post>/c8umnyd_0_mask.png
    Get its real-life manipulated images from {HOMEPAGE}"""

    def list_items(self, root: Path) -> Listing:
        items = []
        for post in subfolders(root):
            files = without_copies(files_under(post))
            masks = {path.stem.removesuffix("_mask"): path for path in files if path.stem.endswith("_mask")}
            for image in files:
                if image.stem.endswith("_orig"):
                    items.append(Item(image))
                elif not image.stem.endswith("_mask"):
                    expected = image.with_name(f"{image.stem}_mask.png")
                    items.append(masked(image, masks.get(image.stem), expected))
        return Listing(root, {"test": items})
