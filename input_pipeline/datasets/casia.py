"""The builders of CASIA v1 and v2. Neither has official masks, and many file names are wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import Listing, masked, subfolders, without_copies
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under

_MASK_FOLDER = re.compile(r"gt|ground.?truth|mask", re.IGNORECASE)


class _Casia(ImageBuilder, skip_registration=True):  # type: ignore[call-arg]
    BUILDER_CONFIGS: ClassVar = [
        tfds.core.BuilderConfig("default", description="Without the copy-moves."),
        tfds.core.BuilderConfig("copy_moves", description="The copy-moves count as spliced."),
    ]
    CITATION = """@inproceedings{dong2013casia,
  title = {{CASIA} Image Tampering Detection Evaluation Database},
  author = {Dong, Jing and Wang, Wei and Tan, Tieniu},
  booktitle = {IEEE China Summit and International Conference on Signal and Information Processing},
  year = {2013}
}
@article{pham2019hybrid,
  title = {Hybrid Image-Retrieval Method for Image-Splicing Validation},
  author = {Pham, Nam Thanh and Lee, Jong-Weon and Kwon, Goo-Rak and Park, Chun-Su},
  journal = {Symmetry},
  year = {2019}
}"""
    PREFIX: str  # how a forgery's name starts
    UNIQUE_NUMBERS: bool  # whether no two forgeries' names end in the same number

    def __init__(self, *, config: Any = None, **options: Any) -> None:
        self.copy_moves = config in ("copy_moves", self.builder_configs["copy_moves"])
        if self.copy_moves:
            self.variant_prefix = "copy_moves_"
            self.variant_words = " with copy-moves"
        super().__init__(config=config, **options)

    def list_items(self, root: Path) -> Listing:
        files = files_under(root)
        masks_inside = _masks(files, root, self.PREFIX)
        masks = masks_inside or _masks_beside(root, self.source, self.PREFIX)
        by_folder = defaultdict(list)
        for path in set(files) - set(masks_inside):
            top = path.relative_to(root).parts[0]
            if top == "Au" or path.stem.startswith(f"{self.PREFIX}_"):
                by_folder[top].append(path)
        photos = without_copies(by_folder["Au"])
        # Modified Tp has the same pictures as Original Tp, with mistakes in their names corrected.
        corrected = [path for top in ("Sp", "CM", "Tp", "Modified Tp") for path in by_folder[top]]
        superseded = [Item(path) for path in by_folder["Original Tp"] if corrected]
        forgeries = without_copies(corrected or by_folder["Original Tp"])

        mask_of = join_masks(forgeries, masks, unique_numbers=self.UNIQUE_NUMBERS)
        kept, copy_moves, notes = [], [], []
        for image in forgeries:
            if self.copy_moves or (image.parent.name != "CM" and is_splice(image, mask_of.get(image))):
                kept.append(image)
            else:
                copy_moves.append(Item(image, mask=mask_of.get(image)))
        if masks:
            items = [
                masked(image, mask_of.get(image), masks[0].parent / f"{image.stem}_gt.png") for image in kept
            ]
        else:
            items = to_subtract(kept, photos)
            notes.append(
                "No third-party masks were found, so the masks are made by subtracting the background."
            )
            if outside := _masks_beside(root, root.parent, self.PREFIX):
                notes.append(f"To use the masks in {outside[0].parent}, name {root.parent} as the download.")
        if self.copy_moves:
            notes.append("Copy-moves count as spliced.")
        left_out = {
            "Copy-moves left out: {}. --copy_moves counts them.": copy_moves,
            "Pictures of Original Tp left out in favour of their renamed copies: {}.": superseded,
        }
        config = self.variant_prefix + ("given_masks" if masks else "subtracted_masks")
        return Listing(
            root, {"test": [*items, *map(Item, photos)]}, config, notes=tuple(notes), left_out=left_out
        )


@SPLICES.register("casia1")
class Casia1(_Casia):
    """The splices and authentic photos of CASIA v1."""

    TITLE = "CASIA v1"
    HOMEPAGE = "https://github.com/namtpham/casia1groundtruth"
    # The masks' download has a folder Sp as well, of PNGs.
    MARKERS = ("Sp/Sp_*.jpg", "Tp/**/Sp_*.jpg", "Modified Tp/**/Sp_*.jpg", "Original Tp/**/Sp_*.jpg")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      Au/Au_pla_0005.jpg
      Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg  (or in Tp/{{CM,Sp}}/, or in Modified Tp/Tp/{{CM,Sp}}/)
      masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png  (optional)
    The official server is gone; see {HOMEPAGE}"""
    PREFIX = "Sp"
    UNIQUE_NUMBERS = False


@SPLICES.register("casia2")
class Casia2(_Casia):
    """The splices and authentic photos of CASIA v2."""

    TITLE = "CASIA v2"
    HOMEPAGE = "https://github.com/namtpham/casia2groundtruth"
    MARKERS = ("Tp/Tp_*.jpg", "Tp/Tp_*.tif")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      Au/Au_pla_00035.jpg
      Tp/Tp_D_CRN_M_N_pla00035_pla00033_10997.jpg  (or .tif)
      Gt/Tp_D_CRN_M_N_pla00035_pla00033_10997_gt.png  (optional)
    The official server is gone; {HOMEPAGE} links to a copy."""
    PREFIX = "Tp"
    UNIQUE_NUMBERS = True


def _masks(files: Iterable[Path], top: Path, prefix: str) -> list[Path]:
    def is_mask(path: Path) -> bool:
        among_masks = path.suffix.lower() == ".png" and _MASK_FOLDER.search(str(path.parent.relative_to(top)))
        return path.stem.startswith(f"{prefix}_") and bool(path.stem.endswith("_gt") or among_masks)

    return list(filter(is_mask, files))


def _masks_beside(root: Path, source: Path, prefix: str) -> list[Path]:
    """Looks for masks in the folders from the root up to `source`, since they are a separate download."""
    for parent in root.parents:
        if source == root or not (parent == root.parent or parent.is_relative_to(source)):
            break
        folders = [
            each for each in subfolders(parent) if each.name == prefix or _MASK_FOLDER.search(each.name)
        ]
        if found := _masks((path for folder in folders for path in files_under(folder)), parent, prefix):
            return found
    return []


def to_subtract(splices: list[Path], photos: list[Path]) -> list[Item]:
    """Returns an item for each splice, with the authentic photos that its name points to as backgrounds."""
    by_id = {id_: photo for photo in photos for id_ in photo_ids(photo)}
    items = []
    for image in splices:
        ids = photo_ids(image)
        backgrounds = tuple(by_id[id_] for id_ in ids if id_ in by_id)
        fault = f"{image} has no mask, and Au holds no photo {' or '.join(ids)} to subtract."
        items.append(Item(image, forged=True, backgrounds=backgrounds, fault="" if backgrounds else fault))
    return items


def photo_ids(path: Path) -> list[str]:
    """Returns the ids in a name, such as `pla00035`. A forgery has two, and its background's comes first."""
    return [kind + number for kind, number in re.findall(r"_([a-z]{3})_?(\d+)", path.stem)]


def is_splice(image: Path, mask: Path | None) -> bool:
    """Returns whether a forgery is a splice, and not a copy-move.

    A splice's name has the letter `D` and two different ids. The image's name decides if its letter and ids
    agree, and then the mask's. If neither does, the image's ids decide, as they are wrong less often.
    """
    for path in (image, mask):
        if path and _has_two_photos(path) == (path.stem[3:4] == "D"):
            return _has_two_photos(path)
    return _has_two_photos(image)


def join_masks(images: Sequence[Path], masks: Iterable[Path], *, unique_numbers: bool) -> dict[Path, Path]:
    """Returns each image's mask: the one of its name, or else the one with its last number.

    Where numbers repeat, as in v1, the two must share a photo id, and each be the other's one best match.
    """
    spare = {mask.stem.removesuffix("_gt"): mask for mask in masks}
    joined = {image: spare[image.stem] for image in images if image.stem in spare}
    free_images = _by_number(image for image in images if image not in joined)
    free_masks = _by_number(set(spare.values()) - set(joined.values()))
    least = 0 if unique_numbers else 1
    for number, rivals in free_images.items():
        for image in rivals:
            mask = _best_match(image, free_masks[number], least)
            if mask and _best_match(mask, rivals, least) == image:
                joined[image] = mask
    return joined


def _has_two_photos(path: Path) -> bool:
    return len(set(photo_ids(path))) > 1


def _by_number(paths: Iterable[Path]) -> defaultdict[int, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        if numbers := re.findall(r"\d+", path.stem):
            groups[int(numbers[-1])].append(path)
    return groups


def _best_match(path: Path, others: Sequence[Path], least: int) -> Path | None:
    shared = [len(set(photo_ids(path)) & set(photo_ids(other))) for other in others]
    most = max(shared, default=-1)
    return others[shared.index(most)] if most >= least and shared.count(most) == 1 else None
