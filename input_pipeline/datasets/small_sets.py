"""Four small test sets of photos: Columbia, Carvalho's DSO-1, COVERAGE and Korus's Realistic Tampering."""

import re
from pathlib import Path

import numpy as np

from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import (
    Listing,
    files_by_stem,
    masked,
    subfolders,
    undoubled,
    without_copies,
)
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_grey, read_mask

_COLOURED = 64  # Green and red differ by more than this in Columbia's own masks, and not in binarised ones.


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
        for image in _columbia_photos(splices):
            mask = masks.get(f"{image.stem}_edgemask") or masks.get(image.stem)
            items.append(masked(image, mask, folder / (image.stem + ending)))
        items += map(Item, _columbia_photos(authentic))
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


def _columbia_photos(paths: list[Path]) -> list[Path]:
    return without_copies(path for path in paths if path.parent.name in ("4cam_splc", "4cam_auth", "images"))


@SPLICES.register("carvalho")
class Carvalho(ImageBuilder):
    """DSO-1: photos of people, some with a person added."""

    TITLE = "Carvalho's DSO-1"
    HOMEPAGE = "https://recodbr.wordpress.com/code-n-data/#dso1_dsi1"
    CITATION = """@article{carvalho2013exposing,
  title = {Exposing Digital Image Forgeries by Illumination Color Classification},
  author = {de Carvalho, T. J. and Riess, C. and Angelopoulou, E. and Pedrini, H. and Rocha, A.},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2013}
}"""
    MARKERS = ("DSO-1/splicing-*",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = """The download should look like this:
      DSO-1/normal-01.png
      DSO-1/splicing-01.png
      DSO-1-Fake-Images-Masks/splicing-01.png
    Get it from http://ic.unicamp.br/~rocha/pub/downloads/2014-tiago-carvalho-thesis/tifs-database.zip"""

    def list_items(self, root: Path) -> Listing:
        folder = root / "DSO-1-Fake-Images-Masks"
        masks = files_by_stem(folder)
        items = []
        for image in without_copies(files_under(root / "DSO-1")):
            if image.stem.startswith("normal"):
                items.append(Item(image))
            else:
                items.append(masked(image, masks.get(image.stem), folder / image.name))
        return Listing(root, {"test": items})

    def read_mask(self, path: Path) -> np.ndarray:
        """Reads black as the splice."""
        return read_mask(path, rule="dark")


@SPLICES.register("coverage")
class Coverage(ImageBuilder):
    """Copy-moves in photos of similar but genuine objects, and their originals."""

    TITLE = "COVERAGE"
    HOMEPAGE = "https://github.com/wenbihan/coverage"
    CITATION = """@inproceedings{wen2016coverage,
  title = {{COVERAGE}: A Novel Database for Copy-Move Forgery Detection},
  author = {Wen, B. and Zhu, Y. and Subramanian, R. and Ng, T.-T. and Shen, X. and Winkler, S.},
  booktitle = {IEEE International Conference on Image Processing},
  year = {2016}
}"""
    MARKERS = ("image/[0-9]*t.*",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      image/1.tif
      image/1t.tif
      mask/1forged.tif
    Get it as {HOMEPAGE} describes."""

    def list_items(self, root: Path) -> Listing:
        masks = files_by_stem(root / "mask")
        items = []
        for image in without_copies(files_under(root / "image")):
            if image.stem.isdecimal():
                items.append(Item(image))
            elif re.fullmatch(r"\d+t", image.stem):
                stem = f"{image.stem[:-1]}forged"
                items.append(masked(image, masks.get(stem), root / "mask" / f"{stem}.tif"))
        unused = [Item(path) for stem, path in masks.items() if stem.endswith(("copy", "paste"))]
        return Listing(
            root,
            {"test": items},
            notes=("Every forgery is a copy-move, and its mask marks the forged region only.",),
            left_out={"Masks of the copied and the pasted object, which are not used: {}.": unused},
        )


@SPLICES.register("realistic_tampering")
class RealisticTampering(ImageBuilder):
    """Uncompressed photos with objects inserted or removed by hand, and their originals."""

    TITLE = "Realistic Tampering"
    HOMEPAGE = "https://pkorus.pl/downloads/dataset-realistic-tampering"
    CITATION = """@article{korus2017multiscale,
  title = {Multi-scale Analysis Strategies in {PRNU}-based Tampering Localization},
  author = {Korus, Pawel and Huang, Jiwu},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2017}
}"""
    MARKERS = ("*/tampered-realistic",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      data-images/<camera>/pristine/X.TIF
      data-images/<camera>/tampered-realistic/X.TIF
      data-images/<camera>/ground-truth/X.PNG
    Get it from {HOMEPAGE}"""

    def list_items(self, root: Path) -> Listing:
        items = []
        for camera in map(undoubled, subfolders(root)):
            folder = camera / "ground-truth"
            masks = files_by_stem(folder)
            for image in without_copies(files_under(camera / "tampered-realistic")):
                items.append(masked(image, masks.get(image.stem), folder / f"{image.stem}.PNG"))
            items += map(Item, without_copies(files_under(camera / "pristine")))
        return Listing(root, {"test": items})

    def read_mask(self, path: Path) -> np.ndarray:
        """Reads grey as tampered too, as most papers do. It marks collateral change, such as a shadow."""
        levels = read_grey(path)
        return levels > levels.max() / 8
