"""Columbia's uncompressed splices: the official tree, or a copy with binarised masks."""

from pathlib import Path

import numpy as np

from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import Listing, files_by_stem, undoubled, without_copies
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.items import Item, masked
from input_pipeline.media.files import files_under
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_mask

_COLOURED = 64  # Green and red differ by more than this in an official mask, and not in a binarised one.


@SPLICES.register("columbia")
class Columbia(ImageBuilder):
    """Uncompressed photos from four cameras, and splices between them."""

    TITLE = "Columbia"
    HOMEPAGE = "https://www.ee.columbia.edu/ln/dvmm/downloads/authsplcuncmp/"
    CITATION = """@inproceedings{hsu2006detecting,
  title = {Detecting Image Splicing Using Geometry Invariants and Camera Characteristics Consistency},
  author = {Hsu, Yu-Feng and Chang, Shih-Fu},
  booktitle = {International Conference on Multimedia and Expo},
  year = {2006}
}"""
    MARKERS = ("4cam_splc/*_sub_*", "images/*_sub_*")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      4cam_auth/*.tif
      4cam_splc/canong3_canonxt_sub_01.tif
      4cam_splc/edgemask/canong3_canonxt_sub_01_edgemask.jpg
      (or images/canong3_canonxt_sub_01.tif, with a black and white mask of that name in masks/)
    Ask for it at {HOMEPAGE}"""

    def list_items(self, root: Path) -> Listing:
        if (root / "4cam_splc").is_dir():
            splices = files_under(root / "4cam_splc")
            folder, ending = undoubled(root / "4cam_splc") / "edgemask", "_edgemask.jpg"
        else:
            splices = files_under(root / "images")
            folder, ending = root / "masks", ".jpg"
        authentic = files_under(root / "4cam_auth")
        masks = files_by_stem(folder)
        items = []
        for image in _photos(splices):
            mask = masks.get(f"{image.stem}_edgemask") or masks.get(image.stem)
            items.append(masked(image, mask, folder / (image.stem + ending)))
        items += map(Item, _photos(authentic))
        used = {item.mask for item in items}
        unused = [
            Item(path) for path in splices + authentic if path.parent.name == "edgemask" and path not in used
        ]
        left_out = {
            "Edge masks that are not needed, being variants or those of authentic photos: {}.": unused
        }
        return Listing(root, {"test": items}, left_out=left_out)

    def read_mask(self, path: Path) -> np.ndarray:
        """Reads green as the splice, or white in a binarised mask."""
        pixels = read_upright(path).astype(np.int16)
        greener = pixels[..., 1] - pixels[..., 0]
        return greener > 0 if np.abs(greener).max() > _COLOURED else read_mask(path)


def _photos(paths: list[Path]) -> list[Path]:
    return without_copies(path for path in paths if path.parent.name in ("4cam_splc", "4cam_auth", "images"))
