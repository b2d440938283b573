"""CASIA v1 and v2. Neither has official masks, and many file names are wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from input_pipeline.builders.dataset import Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.store import COPY_MOVES
from input_pipeline.builders.trees import once, subfolders
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under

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
_MASK_FOLDER = re.compile(r"gt|ground.?truth|mask", re.IGNORECASE)


def plan(root: Path, request: Request, prefix: str, *, unique_numbers: bool) -> Plan:
    files = files_under(root)
    inside, notes = _masks(files, root, prefix), []
    found = inside or _masks_beside(root, Path(request.source or root), prefix)
    tops = defaultdict(list)
    for path in set(files) - set(inside):
        if (top := path.relative_to(root).parts[0]) == "Au" or path.stem.startswith(f"{prefix}_"):
            tops[top].append(path)
    # Modified Tp has the same pictures as Original Tp, with mistakes in their names corrected.
    corrected = [path for top in ("Sp", "CM", "Tp", "Modified Tp") for path in tops[top]]
    photos, forgeries = once(tops["Au"]), once(corrected or tops["Original Tp"])
    masks = join_masks(forgeries, found, unique_numbers=unique_numbers)
    kept, copy_moves = [], []
    for image in forgeries:
        if request.copy_moves or (image.parent.name != "CM" and is_splice(image, masks.get(image))):
            kept.append(image)
        else:
            copy_moves.append(Entry(image, mask=masks.get(image)))

    if found:
        entries = [
            masked(image, masks.get(image), found[0].with_name(f"{image.stem}_gt.png")) for image in kept
        ]
    else:
        entries = to_subtract(kept, photos)
        notes.append("No third-party masks were found, so the masks are made by subtracting the background.")
        if outside := _masks_beside(root, root.parent, prefix):
            notes.append(f"To use the masks in {outside[0].parent}, name {root.parent} as the download.")
    if request.copy_moves:
        notes.append("Copy-moves count as spliced.")
    left_out = {
        "Copy-moves left out: {}. --copy_moves counts them.": copy_moves,
        "Pictures of Original Tp left out in favour of their renamed copies: {}.": [
            Entry(path) for path in tops["Original Tp"] if corrected
        ],
    }
    config = COPY_MOVES * request.copy_moves + ("given_masks" if found else "subtracted_masks")
    return Plan(
        root, {"test": [*entries, *map(Entry, photos)]}, config, notes=tuple(notes), left_out=left_out
    )


def _masks(files: Iterable[Path], top: Path, prefix: str) -> list[Path]:
    def is_mask(path: Path) -> bool:
        among_masks = path.suffix.lower() == ".png" and _MASK_FOLDER.search(str(path.parent.relative_to(top)))
        return path.stem.startswith(f"{prefix}_") and bool(path.stem.endswith("_gt") or among_masks)

    return list(filter(is_mask, files))


def _masks_beside(root: Path, source: Path, prefix: str) -> list[Path]:
    """They are a download of their own, so they may lie anywhere on the way from `source` to the root."""
    for parent in root.parents:
        if source == root or not (parent == root.parent or parent.is_relative_to(source)):
            break
        folders = [
            each for each in subfolders(parent) if each.name == prefix or _MASK_FOLDER.search(each.name)
        ]
        if found := _masks((path for folder in folders for path in files_under(folder)), parent, prefix):
            return found
    return []


def to_subtract(splices: list[Path], photos: list[Path]) -> list[Entry]:
    """Each splice with the authentic photos that its name points to."""
    by_id = {id_: photo for photo in photos for id_ in photo_ids(photo)}
    entries = []
    for image in splices:
        ids = photo_ids(image)
        backgrounds = tuple(by_id[id_] for id_ in ids if id_ in by_id)
        fault = f"{image} has no mask, and Au holds no photo {' or '.join(ids)} to subtract."
        entries.append(
            Entry(image, spliced=True, backgrounds=backgrounds, fault="" if backgrounds else fault)
        )
    return entries


def photo_ids(path: Path) -> list[str]:
    """`pla00035` and `pla00033` from a forgery's name, the background first; `pla00035` from a photo's."""
    return [kind + number for kind, number in re.findall(r"_([a-z]{3})_?(\d+)", path.stem)]


def is_splice(image: Path, mask: Path | None) -> bool:
    """Tells a splice from a copy-move.

    A name says it twice: by `D` or `S`, and by two different ids or the same one. A name that agrees with
    itself is believed; failing that the ids are, since they are wrong less often than the letter.
    """
    for path in (image, mask):
        if path and _has_two_photos(path) == (path.stem[3:4] == "D"):
            return _has_two_photos(path)
    return _has_two_photos(image)


def join_masks(images: Sequence[Path], masks: Iterable[Path], *, unique_numbers: bool) -> dict[Path, Path]:
    """Each image's mask: the one of its name, or else the one with its last number.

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
